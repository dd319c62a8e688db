// Choosing the cheapest float32 algorithm that is accurate enough on a chip.
#ifndef MIXPREC_ANALYSIS_RECOMMEND_H_
#define MIXPREC_ANALYSIS_RECOMMEND_H_

#include <map>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/detail/macros.h"
#include "mixprec/numerics/matmul.h"
#include "mixprec/policy.h"
#include "mixprec/profile.h"

namespace mixprec {

struct Recommendation {
  Precision algorithm = Precision::kNone;   // The cheapest of any backend; kNone if none suffices.
  std::map<Backend, Precision> by_backend;  // The cheapest of each backend that has one.
  Policy policy;                            // Gives each of those to its backend's matmul.
};

// The backends of `hardware` whose matmul runs `algorithm` when it is asked for on top of `policy`.
MIXPREC_API std::vector<Backend> BackendsRunning(const Policy& policy, const Hardware& hardware,
                                                 Precision algorithm);

// Picks among `measured` by Accuracy::rms_bits, for one backend or, given kGeneric, for all. Where
// the chip's rates are unknown, one narrow pass is taken to beat `ieee`, and several to lose to it.
// At equal cost the more accurate algorithm wins.
MIXPREC_API Recommendation Recommend(const Policy& policy, const Hardware& hardware,
                                     std::vector<Accuracy> measured, double min_bits,
                                     Backend only = Backend::kGeneric);

}  // namespace mixprec

#endif  // MIXPREC_ANALYSIS_RECOMMEND_H_
