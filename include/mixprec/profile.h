// Finding chips by name.
#ifndef MIXPREC_PROFILE_H_
#define MIXPREC_PROFILE_H_

#include <string>
#include <string_view>
#include <vector>

#include "mixprec/chips/chip.h"
#include "mixprec/chips/reasons.h"
#include "mixprec/policy.h"
#include "mixprec/recipe_decision.h"

namespace mixprec {

// A profile that is built in, registered, or declared by this thread's policy. "host" is this CPU.
// The names that runtimes report and those of products work too, such as "gfx942:sramecc+:xnack-"
// and "NVIDIA H100 80GB HBM3".
MIXPREC_API absl::StatusOr<Hardware> FindHardware(std::string_view name);
MIXPREC_API std::vector<Hardware> AllHardware();

// The same with the declarations of a given policy, which hide other chips of their names.
MIXPREC_API absl::StatusOr<Hardware> FindHardware(const Policy& policy, std::string_view name);
MIXPREC_API std::vector<Hardware> AllHardware(const Policy& policy);

// The built-in profile that "host" is a copy of.
MIXPREC_API const char* HostProfileName();

}  // namespace mixprec

#endif  // MIXPREC_PROFILE_H_
