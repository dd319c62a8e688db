// The names that this process knows.
#ifndef MIXPREC_SRC_PROCESS_REGISTRY_H_
#define MIXPREC_SRC_PROCESS_REGISTRY_H_

#include <atomic>

#include "absl/functional/function_ref.h"
#include "policy/settings.h"

namespace mixprec::detail {

extern std::atomic<const Registry*> published_registry;

// Lock-free. The result never changes and is never freed.
inline const Registry& TheRegistry() {
  const Registry* registry = published_registry.load(std::memory_order_acquire);
  return registry != nullptr ? *registry : BuiltInNames().registry();
}

inline Vocabulary RegisteredNames() { return Vocabulary(TheRegistry()); }
inline Vocabulary NamesFor(const Settings& settings) { return {TheRegistry(), *settings.facts}; }
inline Vocabulary NamesFor(const Policy& policy) { return NamesFor(PolicyAccess::Of(policy)); }

// Runs `edit` on a copy of the registry, under the state's lock, and publishes the copy if it
// returns OK. `edit` must be pure.
absl::Status UpdateRegistry(absl::FunctionRef<absl::Status(Registry&)> edit);

// `facts`, and those of the process policy's names that are not known without them. A policy may
// use such a name, and then takes a copy of these.
Shared<Facts> WithProcessNames(Shared<Facts> facts);

// Runs a check on the policy's names. It takes the process policy's if only that lets it pass.
absl::Status Require(Policy& policy, absl::FunctionRef<absl::Status(const Vocabulary&)> check);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_REGISTRY_H_
