// The names that this process knows.
#ifndef MIXPREC_SRC_PROCESS_REGISTRY_H_
#define MIXPREC_SRC_PROCESS_REGISTRY_H_

#include <atomic>

#include "absl/functional/function_ref.h"
#include "hardware/profiles.h"
#include "policy/settings.h"

namespace mixprec::detail {

extern std::atomic<const Vocabulary*> registered_names;

// Lock-free. The result never changes and is never freed.
inline const Vocabulary& RegisteredNames() {
  const Vocabulary* names = registered_names.load(std::memory_order_acquire);
  return names != nullptr ? *names : BuiltInNames();
}

// The names that a policy's ids refer to.
inline const Vocabulary& NamesFor(const Policy& policy) {
  const Vocabulary* own = PolicyAccess::Of(policy).own_names.get();
  return own != nullptr ? *own : RegisteredNames();
}

// Runs `edit` on a copy of the names, under the state's lock, and publishes the copy if it returns
// OK. `edit` must be pure.
absl::Status UpdateNames(absl::FunctionRef<absl::Status(Vocabulary&)> edit);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_REGISTRY_H_
