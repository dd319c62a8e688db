// From what a policy allows to what a chip runs.
#ifndef MIXPREC_SRC_POLICY_EFFECTIVE_H_
#define MIXPREC_SRC_POLICY_EFFECTIVE_H_

#include <string>

#include "absl/status/statusor.h"
#include "mixprec/hardware.h"
#include "policy/settings.h"

namespace mixprec::detail {

inline constexpr const char* kTf32VetoVariable = "NVIDIA_TF32_OVERRIDE";

// The algorithm that `hardware` runs at `node` when the policy gives it `allowed`.
Precision Runs(const Hardware& hardware, Node node, Precision allowed, bool tf32_veto);

struct XlaRegionPlan {
  Mode mode;
  DType dtype;
  bool sets_cuda;
  std::string warning{};
};

// `layer` is the view in which the region is entered.
absl::StatusOr<XlaRegionPlan> PlanXlaRegion(const Layer& layer, const Hardware& hardware,
                                            XlaAutocastRegion::Options options);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_EFFECTIVE_H_
