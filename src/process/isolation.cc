#include "process/isolation.h"

#include <memory>

#include "process/registry.h"

namespace mixprec::detail {

Policy IsolatedPolicy(const Policy& other) {
  auto names = std::make_shared<Vocabulary>(NamesFor(other));
  names->redeclares = true;
  Policy policy;
  PolicyAccess::Edit(policy).own_names = std::move(names);
  return policy;
}

absl::StatusOr<Hardware> FindHardwareFor(const Policy& policy, std::string_view name) {
  MIXPREC_ASSIGN_OR_RETURN(index, NamesFor(policy).FindHardware(name));
  return static_cast<const Hardware&>(*NamesFor(policy).hardware[index]);
}

absl::Status CheckNotIsolated(const Policy& policy) {
  if (PolicyAccess::Of(policy).own_names == nullptr) return absl::OkStatus();
  return absl::FailedPreconditionError("a policy that was loaded for comparison cannot be used");
}

}  // namespace mixprec::detail
