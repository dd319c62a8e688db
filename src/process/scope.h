// This thread's view of the policy.
#ifndef MIXPREC_SRC_PROCESS_SCOPE_H_
#define MIXPREC_SRC_PROCESS_SCOPE_H_

#include "mixprec/policy.h"
#include "process/scope_cache.h"

namespace mixprec::detail {

// What a thread at `place` sees. It is valid until this thread next calls into the library.
const Policy& CaptureAt(Place place);

// For a change that is not in this thread's cache. Gives null, and sets `failure`, if it is
// refused.
[[gnu::cold]] const Outcome* TakeAndRemember(const Change& change, absl::Status* failure);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_SCOPE_H_
