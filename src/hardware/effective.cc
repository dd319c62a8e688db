#include "hardware/effective.h"

#include "base/lookup.h"

namespace mixprec::detail {
namespace {

// The algorithm that a value asks for, once XLA's levels are read for the chip.
Precision Wanted(const Hardware& hardware, Precision allowed) {
  const HardwareKindInfo& kind = RowOf(kHardwareKinds, hardware.kind);
  if (allowed == Precision::kXlaDefault) return kind.xla_default;
  return allowed == Precision::kXlaHigh ? kind.xla_high : NoneAsIeee(allowed);
}

bool Vetoed(const Hardware& hardware, Precision algorithm, bool tf32_veto) {
  return tf32_veto && hardware.kind == HardwareKind::kNvidiaGpu &&
         Info(algorithm).operand == DType::kTf32;
}

std::string Reason(const Vocabulary& names, const Hardware& hardware, Node node,
                   const Effective& answer, bool tf32_veto) {
  const std::string chip = Escape(hardware.name);
  if (!hardware.Serves(node.backend)) {
    return fmt::format("{} does not serve {}", chip, names.Name({node.backend}));
  }
  const Precision allowed = NoneAsIeee(answer.requested.value);
  const Precision wanted = Wanted(hardware, allowed);
  const std::string level =
      wanted == allowed ? "" : fmt::format("{} asks for {}; ", Name(allowed), Name(wanted));
  if (answer.value == wanted) return fmt::format("{}{} runs {}", level, chip, Name(wanted));
  if (hardware.Algorithms(node).Contains(wanted) && Vetoed(hardware, wanted, tf32_veto)) {
    return fmt::format("{}{}=0 forbids {}", level, kTf32VetoVariable, Name(wanted));
  }
  return fmt::format("{}{} has no {} for {}, so {} runs{}", level, chip, Name(wanted),
                     names.Name(node), Name(answer.value),
                     answer.falls_short ? ", which falls short of the request" : "");
}

}  // namespace

Precision Runs(const Hardware& hardware, Node node, Precision allowed, bool tf32_veto) {
  const Precision wanted = Wanted(hardware, allowed);
  const PrecisionSet algorithms = hardware.Algorithms(node);
  const auto runs = [&](Precision algorithm) {
    return algorithms.Contains(algorithm) && !Vetoed(hardware, algorithm, tf32_veto);
  };
  if (runs(wanted)) return wanted;
  // AMD's emulation of tf32 is three bf16 passes. Every other stack falls back to plain float32.
  if (wanted == Precision::kTf32 && hardware.SupportFor(DType::kTf32) == Support::kEmulated &&
      runs(Precision::kBf16x3)) {
    return Precision::kBf16x3;
  }
  if (runs(Precision::kIeee)) return Precision::kIeee;
  // Without that: the least accurate algorithm that suffices, or else the most accurate.
  Precision best = Precision::kNone;
  for (const PrecisionInfo& row : kPrecisions) {
    if (!runs(row.id)) continue;
    if (best == Precision::kNone ||
        (Satisfies(best, wanted) ? Satisfies(row.id, wanted) && row.rank < Info(best).rank
                                 : row.rank > Info(best).rank)) {
      best = row.id;
    }
  }
  return NoneAsIeee(best);
}

Effective Explain(const Vocabulary& names, const Hardware& hardware, Node node,
                  const Resolution& requested, bool tf32_veto) {
  Effective answer{requested, Runs(hardware, node, requested.value, tf32_veto), false, ""};
  answer.falls_short = !Satisfies(answer.value, Wanted(hardware, requested.value));
  answer.reason = Reason(names, hardware, node, answer, tf32_veto);
  return answer;
}

}  // namespace mixprec::detail
