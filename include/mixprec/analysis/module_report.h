// What a policy's module rules do to a whole model, and which of them do nothing.
#ifndef MIXPREC_ANALYSIS_MODULE_REPORT_H_
#define MIXPREC_ANALYSIS_MODULE_REPORT_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/detail/macros.h"
#include "mixprec/modules.h"

namespace mixprec {

// Reads a text file with one name on each line, or the modules that own the tensors of a
// .safetensors file or of its index.json. No weights are read. "-" is text on standard input.
MIXPREC_API absl::StatusOr<std::vector<std::string>> ReadModuleNames(std::string_view path);

// What the module rules alone give a module.
struct ModuleOutcome {
  std::vector<std::size_t> rules;  // Those that match.
  DType dtype = DType::kNone;      // The last one that they give.
  std::optional<Recipe> recipe;    // Likewise, unless a later dtype ends it.
};

struct ModuleReport {
  // What the modules that the same patterns match have in common.
  struct Group : ModuleOutcome {
    std::vector<std::size_t> deciding;  // The rules that no later one overrides.
    std::string example;                // One of the modules.
  };
  struct DeadPattern {
    std::size_t rule;
    std::string pattern;
    std::string suggestion;  // A near pattern that would match; may be empty.
  };

  // One sentence for each dead pattern and each shadowed rule.
  [[nodiscard]] MIXPREC_API std::vector<std::string> Complaints() const;

  std::vector<Group> groups;
  std::vector<std::size_t> group_of;  // For each name, in the order given.
  std::vector<DeadPattern> dead;      // Patterns that match no name.
  std::vector<std::size_t> shadowed;  // Rules that match some name, and never decide a setting.
};

// Pass Policy::ForHardware's result to include a hardware section's rules.
MIXPREC_API ModuleReport ReportModules(const Policy& policy, const std::vector<std::string>& names);

struct ModuleLine : ModuleOutcome {
  std::size_t depth = 0;
  std::string label{};  // One or more segments. Like siblings are folded, as in "{0..29}".
};

// The names as a tree, parents first.
MIXPREC_API std::vector<ModuleLine> ModuleTree(const Policy& policy,
                                               const std::vector<std::string>& names);

}  // namespace mixprec

#endif  // MIXPREC_ANALYSIS_MODULE_REPORT_H_
