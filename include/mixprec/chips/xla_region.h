// What torch_xla's autocast region means on each kind of chip.
#ifndef MIXPREC_CHIPS_XLA_REGION_H_
#define MIXPREC_CHIPS_XLA_REGION_H_

#include <string>

#include "mixprec/chips/chip.h"
#include "mixprec/detail/quote.h"
#include "mixprec/detail/text.h"

namespace mixprec::detail {

// On these, the region sets cuda's state too, and can take cuda's dtype and op table.
inline bool XlaActsAsCuda(const Hardware& hardware) {
  return hardware.kind == HardwareKind::kNvidiaGpu || hardware.kind == HardwareKind::kAmdGpu;
}

struct XlaRegionPlan {
  Mode mode;
  DType dtype;  // kNone if it was refused.
  std::string warning{};
  std::string error{};  // Why the region cannot be entered at all.
};

// Empty if the chip takes the dtype.
inline std::string WhyXlaRefuses(const Hardware& hardware, DType dtype) {
  if (XlaActsAsCuda(hardware)) {
    if (RegionSupports(DeviceType::kXla, dtype)) return "";
    return Concat("takes float16, bfloat16 or float32, not ", Name(dtype));
  }
  if (hardware.kind != HardwareKind::kTpu && hardware.kind != HardwareKind::kNeuron) {
    return "is not supported";
  }
  if (dtype == DType::kBFloat16 || dtype == DType::kFloat32) return "";
  return Concat("takes bfloat16 or float32, not ", Name(dtype));
}

// `dtype` is the caller's, or else the one that the region inherits.
inline XlaRegionPlan PlanXlaRegion(const Hardware& hardware, DType dtype, bool enabled,
                                   bool cuda_runtime) {
  const std::string refusal = WhyXlaRefuses(hardware, dtype);
  if (!enabled) return {Mode::kOff, refusal.empty() ? dtype : DType::kNone};
  const std::string chip = Escape(hardware.name);
  if (!refusal.empty()) {
    return {Mode::kOff, DType::kNone,
            Concat("XLA autocast on ", chip, " ", refusal, "; the region is disabled")};
  }
  if (!XlaActsAsCuda(hardware)) return {Mode::kOn, dtype};
  if (dtype != DType::kBFloat16) return {Mode::kOnCudaTables, dtype};
  if (hardware.SupportFor(dtype) == Support::kNative) {
    return {cuda_runtime ? Mode::kOnCudaTables : Mode::kOn, dtype};
  }
  if (cuda_runtime) {
    return {Mode::kOff, DType::kNone, "",
            Concat("bfloat16 is not native on ", chip, "; use float16 for this region")};
  }
  return {Mode::kOnCudaTables, DType::kFloat16,
          Concat("bfloat16 is not native on ", chip, "; the XLA autocast region uses float16")};
}

}  // namespace mixprec::detail

#endif  // MIXPREC_CHIPS_XLA_REGION_H_
