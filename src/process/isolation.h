// Policies that keep what they declare out of the registry, so that two files which declare one
// name differently can be compared. Such a policy can be read and listed, but not installed or
// entered.
#ifndef MIXPREC_SRC_PROCESS_ISOLATION_H_
#define MIXPREC_SRC_PROCESS_ISOLATION_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "mixprec/policy.h"
#include "mixprec/profile.h"

namespace mixprec::detail {

// An empty isolated policy that knows the names of `other`, and may declare them anew.
MIXPREC_API Policy IsolatedPolicy(const Policy& other = Policy());

// FindHardware among the names that `policy` knows.
MIXPREC_API absl::StatusOr<Hardware> FindHardwareFor(const Policy& policy, std::string_view name);

absl::Status CheckNotIsolated(const Policy& policy);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_ISOLATION_H_
