// From the float32 algorithm that a policy allows to the one that a chip runs.
#ifndef MIXPREC_CHIPS_RUNNING_H_
#define MIXPREC_CHIPS_RUNNING_H_

#include "mixprec/chips/chip.h"

namespace mixprec::detail {

// The algorithm that a value asks for, once XLA's levels are read for the chip.
inline Precision Wanted(const Hardware& hardware, Precision allowed) {
  const HardwareKindInfo& kind = RowOf(kHardwareKinds, hardware.kind);
  if (allowed == Precision::kXlaDefault) return kind.xla_default;
  return allowed == Precision::kXlaHigh ? kind.xla_high : NoneAsIeee(allowed);
}

inline bool Vetoed(const Hardware& hardware, Precision algorithm, bool tf32_veto) {
  return tf32_veto && hardware.kind == HardwareKind::kNvidiaGpu &&
         Info(algorithm).operand == DType::kTf32;
}

// The algorithm that `hardware` runs at `node` when the policy gives it `allowed`.
inline Precision Runs(const Hardware& hardware, Node node, Precision allowed, bool tf32_veto) {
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

}  // namespace mixprec::detail

#endif  // MIXPREC_CHIPS_RUNNING_H_
