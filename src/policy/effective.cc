#include "policy/effective.h"

#include "policy/fingerprint.h"
#include "text.h"

namespace mixprec {
namespace detail {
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

std::string Reason(const Hardware& hardware, Node node, const Effective& answer, bool tf32_veto) {
  const std::string chip = Escape(hardware.name);
  const Vocabulary& vocabulary = Vocabulary::Current();
  if (!hardware.Serves(node.backend)) {
    return fmt::format("{} does not serve {}", chip, vocabulary.Name({node.backend}));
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
                     vocabulary.Name(node), Name(answer.value),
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

absl::StatusOr<XlaRegionPlan> PlanXlaRegion(const Layer& layer, const Hardware& hardware,
                                            XlaAutocastRegion::Options options) {
  const bool gpu =
      hardware.kind == HardwareKind::kNvidiaGpu || hardware.kind == HardwareKind::kAmdGpu;
  const bool inherits_from_cuda = gpu && layer.dtype.count(DeviceType::kXla) == 0;
  DType dtype = options.dtype;
  if (dtype == DType::kNone) {
    const DeviceType from = inherits_from_cuda ? DeviceType::kCuda : DeviceType::kXla;
    dtype = ResolveDType(Vocabulary::BuiltIn(), layer, from).value;
  }
  if (!options.enabled) return XlaRegionPlan{Mode::kOff, dtype, gpu};

  const std::string chip = Escape(hardware.name);
  const auto disabled = [&](std::string_view why) {
    return XlaRegionPlan{Mode::kOff, dtype, gpu,
                         fmt::format("XLA autocast on {} {}; the region is disabled", chip, why)};
  };
  if (!gpu) {
    if (hardware.kind != HardwareKind::kTpu && hardware.kind != HardwareKind::kNeuron) {
      return disabled("is not supported");
    }
    if (dtype != DType::kBFloat16 && dtype != DType::kFloat32) {
      return disabled(fmt::format("takes bfloat16 or float32, not {}", Name(dtype)));
    }
    return XlaRegionPlan{Mode::kOn, dtype, false};
  }
  if (!RegionSupports(DeviceType::kXla, dtype)) {
    return disabled(fmt::format("takes float16, bfloat16 or float32, not {}", Name(dtype)));
  }
  if (dtype != DType::kBFloat16) return XlaRegionPlan{Mode::kOnCudaTables, dtype, true};
  if (hardware.SupportFor(dtype) == Support::kNative) {
    return XlaRegionPlan{options.cuda_runtime ? Mode::kOnCudaTables : Mode::kOn, dtype, true};
  }
  if (options.cuda_runtime) {
    return absl::FailedPreconditionError(
        fmt::format("bfloat16 is not native on {}; use float16 for this region", chip));
  }
  return XlaRegionPlan{
      Mode::kOnCudaTables, DType::kFloat16, true,
      fmt::format("bfloat16 is not native on {}; the XLA autocast region uses float16", chip)};
}

}  // namespace detail

Effective EffectivePrecision(const Policy& policy, const Hardware& hardware, Node node) {
  const bool tf32_veto = policy.NvidiaTf32Vetoed();
  Effective answer{policy.ForHardware(hardware.name).Resolve(node), Precision::kIeee, false, ""};
  answer.value = detail::Runs(hardware, node, answer.requested.value, tf32_veto);
  answer.falls_short = !Satisfies(answer.value, detail::Wanted(hardware, answer.requested.value));
  answer.reason = detail::Reason(hardware, node, answer, tf32_veto);
  return answer;
}

std::uint64_t EffectiveFingerprint(const Policy& policy, const Hardware& hardware) {
  return detail::Fingerprint(detail::PolicyAccess::Of(policy), hardware);
}

}  // namespace mixprec
