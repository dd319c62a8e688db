// Module rules from the lists of layers that a Hugging Face model keeps out of low precision.
#ifndef MIXPREC_ANALYSIS_SKIP_LISTS_H_
#define MIXPREC_ANALYSIS_SKIP_LISTS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/policy.h"

namespace mixprec {

struct ImportedRules {
  Policy policy;
  std::vector<std::string> not_carried;  // One sentence for each thing that has no rule.
};

// Reads the text of a config.json. The skip lists of its "quantization_config" become a rule with
// the recipe `none`, and "_keep_in_fp32_modules" becomes a float32 rule. Given the model's module
// `names`, an entry that matches none of them is listed and left out.
MIXPREC_API absl::StatusOr<ImportedRules> ImportSkipLists(
    std::string_view config, const std::vector<std::string>& names = {});
MIXPREC_API absl::StatusOr<ImportedRules> ImportSkipListsFromFile(
    std::string_view path, const std::vector<std::string>& names = {});

}  // namespace mixprec

#endif  // MIXPREC_ANALYSIS_SKIP_LISTS_H_
