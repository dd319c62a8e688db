// The `declare` section: backends, device types, hardware and ops that a file brings along. It
// stands only at the top level.
#ifndef MIXPREC_SRC_POLICY_SECTIONS_DECLARE_H_
#define MIXPREC_SRC_POLICY_SECTIONS_DECLARE_H_

#include <cstdint>
#include <vector>

#include "policy/section.h"

namespace mixprec::detail {

inline constexpr const char* kDeclareKey = "declare";

// Gives the names their numbers in `registry`, and their facts to `settings`.
void ReadDeclarations(const std::vector<Cursor>& parts, const Source& source, Registry& registry,
                      Settings& settings);

// Whether `names` has each name that `settings` uses.
bool KnowsEveryName(const Vocabulary& names, const Settings& settings);

// The facts of the names that `settings` itself declares.
Facts DeclaredFacts(const Vocabulary& names, const Settings& settings);

// Every name that is not built in, so that the file loads in another process.
void WriteDeclarations(const Vocabulary& names, const Settings& settings, Json& out);

Json DescribeDeclarations(Schema& schema);

// The facts of the names that `settings` declares or uses. Other names do not concern the policy.
// On `hardware`, its own facts and the devices' are all that matter.
std::vector<Answer> ListDeclarations(const Vocabulary& names, const Settings& settings,
                                     const Hardware* hardware);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SECTIONS_DECLARE_H_
