// From what a policy allows to what a chip runs.
#ifndef MIXPREC_SRC_HARDWARE_EFFECTIVE_H_
#define MIXPREC_SRC_HARDWARE_EFFECTIVE_H_

#include "mixprec/hardware.h"
#include "vocabulary/vocabulary.h"

namespace mixprec::detail {

inline constexpr const char* kTf32VetoVariable = "NVIDIA_TF32_OVERRIDE";

// The algorithm that `hardware` runs at `node` when the policy gives it `allowed`.
Precision Runs(const Hardware& hardware, Node node, Precision allowed, bool tf32_veto);

// The same with its reason.
Effective Explain(const Vocabulary& names, const Hardware& hardware, Node node,
                  const Resolution& requested, bool tf32_veto);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_HARDWARE_EFFECTIVE_H_
