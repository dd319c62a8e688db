// What torch_xla's autocast region means on each kind of chip.
#ifndef MIXPREC_SRC_HARDWARE_XLA_REGION_H_
#define MIXPREC_SRC_HARDWARE_XLA_REGION_H_

#include <string>

#include "absl/status/statusor.h"
#include "mixprec/hardware.h"

namespace mixprec::detail {

// On these, the region sets cuda's state too, and can take cuda's dtype and op table.
inline bool XlaActsAsCuda(const Hardware& hardware) {
  return hardware.kind == HardwareKind::kNvidiaGpu || hardware.kind == HardwareKind::kAmdGpu;
}

struct XlaRegionPlan {
  Mode mode;
  DType dtype;  // kNone if it was refused.
  std::string warning{};
};

// `options` has a dtype: the caller's, or else the one that the region inherits.
absl::StatusOr<XlaRegionPlan> PlanXlaRegion(const Hardware& hardware,
                                            XlaAutocastRegion::Options options);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_HARDWARE_XLA_REGION_H_
