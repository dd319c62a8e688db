// From what a policy allows to what a chip runs.
#ifndef MIXPREC_SRC_HARDWARE_EFFECTIVE_H_
#define MIXPREC_SRC_HARDWARE_EFFECTIVE_H_

#include "mixprec/chips/running.h"
#include "mixprec/hardware.h"
#include "vocabulary/vocabulary.h"

namespace mixprec::detail {

inline constexpr const char* kTf32VetoVariable = "NVIDIA_TF32_OVERRIDE";

// What `hardware` runs at `node`, with the reason.
Effective Explain(const Vocabulary& names, const Hardware& hardware, Node node,
                  const Resolution& requested, bool tf32_veto);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_HARDWARE_EFFECTIVE_H_
