// A policy from what a Hugging Face model's config says of its precision.
#ifndef MIXPREC_ANALYSIS_IMPORT_H_
#define MIXPREC_ANALYSIS_IMPORT_H_

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/policy.h"

namespace mixprec {

struct ImportOptions {
  // The model's modules, as it is stored or as transformers loads it. With them, each entry means
  // exactly what its own tool takes it for. Without them, it becomes a pattern that comes close.
  std::vector<std::string> names{};
  // For some of those, their classes and the bases of those.
  std::map<std::string, std::vector<std::string>> classes{};
  // Those that a recipe would reach although they are no linear layers, as routers and Conv1D are.
  std::set<std::string> other_products{};
  // What transformers leaves alone where a config lists nothing: the head, and tied weights.
  std::vector<std::string> usual_skips = {"lm_head"};
  bool skip_lists_only = false;  // The policy then has no dtype, and no recipe but `none`.
};

struct ImportedRules {
  Policy policy;
  std::vector<std::string> not_carried;  // One sentence for each thing that has no rule.
};

// Reads the text of a config.json, or of ModelOpt's hf_quant_config.json. Each layer gets the
// recipe of its format, and "_keep_in_fp32_modules" becomes a float32 rule.
MIXPREC_API absl::StatusOr<ImportedRules> ImportConfig(std::string_view config,
                                                       const ImportOptions& options = {});
MIXPREC_API absl::StatusOr<ImportedRules> ImportConfigFile(std::string_view path,
                                                           const ImportOptions& options = {});

}  // namespace mixprec

#endif  // MIXPREC_ANALYSIS_IMPORT_H_
