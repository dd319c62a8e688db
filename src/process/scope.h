// This thread's view of the policy.
#ifndef MIXPREC_SRC_PROCESS_SCOPE_H_
#define MIXPREC_SRC_PROCESS_SCOPE_H_

#include "mixprec/policy.h"
#include "process/scope_state.h"

namespace mixprec::detail {

// What a thread at `place` sees. It is valid until this thread next calls into the library.
const Policy& CaptureAt(Place place);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_SCOPE_H_
