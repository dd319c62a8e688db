// The `declare` section: backends, device types and hardware that a file brings along. It stands
// only at the top level, and its facts go into a vocabulary.
#ifndef MIXPREC_SRC_POLICY_SECTIONS_DECLARE_H_
#define MIXPREC_SRC_POLICY_SECTIONS_DECLARE_H_

#include <cstdint>
#include <vector>

#include "policy/section.h"

namespace mixprec::detail {

inline constexpr const char* kDeclareKey = "declare";

// Adds the names to `names`, and notes in `settings` that the policy declares them.
void ReadDeclarations(const std::vector<Cursor>& parts, const Origin& source, Vocabulary& names,
                      Settings& settings);

// Every name that is not built in, so that the file loads in another process.
void WriteDeclarations(const Vocabulary& names, const Settings& settings, Json& out);

Json DescribeDeclarations(Schema& schema);

// The facts of the names that `settings` declares or uses. Other names do not concern the policy.
// On `hardware`, its own facts and the devices' are all that matter.
std::vector<Answer> ListDeclarations(const Vocabulary& names, const Settings& settings,
                                     const Hardware* hardware);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SECTIONS_DECLARE_H_
