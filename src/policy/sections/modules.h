// Rules by module: what they come to for one path.
#ifndef MIXPREC_SRC_POLICY_SECTIONS_MODULES_H_
#define MIXPREC_SRC_POLICY_SECTIONS_MODULES_H_

#include <string_view>

#include "policy/section.h"

namespace mixprec::detail {

// Its errors say how to mend the text.
absl::StatusOr<Pattern> ParsePattern(std::string_view text);

// Checks a rule, and adds it after those of `layer`.
absl::Status AddModuleRule(const Vocabulary& names, StoredModuleRule rule, Layer& layer);

// As Policy::ForModule.
Settings ForModule(const Vocabulary& names, const Settings& settings, std::string_view dotted_path);

// `settings` as a rule for every module, so that they still win where module rules apply later.
Settings ForEveryModule(const Vocabulary& names, const Settings& settings, const Source& source);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SECTIONS_MODULES_H_
