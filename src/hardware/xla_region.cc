#include "hardware/xla_region.h"

#include "base/lookup.h"

namespace mixprec::detail {
namespace {

// Empty if the chip takes the dtype.
std::string WhyRefused(const Hardware& hardware, DType dtype) {
  if (XlaActsAsCuda(hardware)) {
    if (RegionSupports(DeviceType::kXla, dtype)) return "";
    return Format("takes float16, bfloat16 or float32, not {}", Name(dtype));
  }
  if (hardware.kind != HardwareKind::kTpu && hardware.kind != HardwareKind::kNeuron) {
    return "is not supported";
  }
  if (dtype == DType::kBFloat16 || dtype == DType::kFloat32) return "";
  return Format("takes bfloat16 or float32, not {}", Name(dtype));
}

}  // namespace

absl::StatusOr<XlaRegionPlan> PlanXlaRegion(const Hardware& hardware,
                                            XlaAutocastRegion::Options options) {
  const DType dtype = options.dtype;
  const std::string refusal = WhyRefused(hardware, dtype);
  if (!options.enabled) return XlaRegionPlan{Mode::kOff, refusal.empty() ? dtype : DType::kNone};
  const std::string chip = Escape(hardware.name);
  if (!refusal.empty()) {
    return XlaRegionPlan{Mode::kOff, DType::kNone,
                         Format("XLA autocast on {} {}; the region is disabled", chip, refusal)};
  }
  if (!XlaActsAsCuda(hardware)) return XlaRegionPlan{Mode::kOn, dtype};
  if (dtype != DType::kBFloat16) return XlaRegionPlan{Mode::kOnCudaTables, dtype};
  if (hardware.SupportFor(dtype) == Support::kNative) {
    return XlaRegionPlan{options.cuda_runtime ? Mode::kOnCudaTables : Mode::kOn, dtype};
  }
  if (options.cuda_runtime) {
    return absl::FailedPreconditionError(
        Format("bfloat16 is not native on {}; use float16 for this region", chip));
  }
  return XlaRegionPlan{
      Mode::kOnCudaTables, DType::kFloat16,
      Format("bfloat16 is not native on {}; the XLA autocast region uses float16", chip)};
}

}  // namespace mixprec::detail
