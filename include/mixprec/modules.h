// Rules by module: settings for the layers of a model whose paths a pattern matches. A graph
// compiler calls Resolve of resolve.h, and an eager runtime enters a ScopedModule of process.h.
#ifndef MIXPREC_MODULES_H_
#define MIXPREC_MODULES_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/detail/macros.h"
#include "mixprec/policy.h"
#include "mixprec/rules/layer.h"

namespace mixprec {

// The path with dots between its segments, and without the segments of wrappers.
MIXPREC_API std::string NormalizeModulePath(std::string_view path);

// Whether `pattern` matches the module or one above it. The error says how to mend a bad pattern.
MIXPREC_API absl::StatusOr<bool> PatternMatches(std::string_view pattern, std::string_view path);

struct ModuleRule {
  std::vector<std::string> patterns;
  // Of every device's region. It ends the recipe, and float32 also implies `generic = ieee`,
  // float32 sums and float32 storage.
  DType dtype = DType::kNone;
  Policy settings{};  // Anything but hardware sections and module rules.
};

// Adds a rule after those that `policy` has, so that it wins over them.
MIXPREC_API absl::Status AddModuleRule(Policy& policy, const ModuleRule& rule,
                                       CallSite site = CallSite::Here());

// The calls below leave hardware sections aside. Pass Policy::ForHardware's result to include one.

MIXPREC_API std::vector<ModuleRule> ModuleRules(const Policy& policy);

using rules::ModuleMatch;

// Every pattern that matches `path`, in order.
MIXPREC_API std::vector<ModuleMatch> MatchModule(const Policy& policy, std::string_view path);

}  // namespace mixprec

#endif  // MIXPREC_MODULES_H_
