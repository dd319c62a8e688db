// The findings that follow from a model's modules.
#ifndef MIXPREC_RULES_MODEL_FINDINGS_H_
#define MIXPREC_RULES_MODEL_FINDINGS_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "mixprec/detail/quote.h"
#include "mixprec/detail/suggester.h"
#include "mixprec/rules/model_plan.h"

namespace mixprec {
namespace detail {

inline Finding AboutPattern(FindingKind kind, const ModuleList& modules, ModuleMatch which,
                            const std::string& what) {
  const std::string& text = modules.rules()[which.rule]->patterns[which.pattern].text();
  return {kind, "module rule " + std::to_string(which.rule) + ": " + Quote(text) + " " + what,
          which.rule, text};
}

inline Finding NeedsNames(const ModuleList& modules, ModuleMatch which) {
  return AboutPattern(FindingKind::kNeedsNames, modules, which,
                      "counts from the end, so it matches only where the model's names are given");
}

inline std::vector<std::string> EveryName(const ModelPlan& model,
                                          const std::vector<Module>& modules) {
  std::vector<std::string> names = PathsOf(modules);
  if (model.names == nullptr) return names;
  for (const Module& module : modules) {
    for (const std::string& other : model.names->OtherNames(DottedPath(module.name)))
      names.push_back(other.substr(1));
  }
  return names;
}

// Gathers the modules of which the same can be said into one finding.
class Gatherer {
 public:
  explicit Gatherer(const std::vector<Module>& modules) : modules_(modules) {}

  void Add(FindingKind kind, const std::string& what, std::size_t module) {
    std::vector<std::size_t>& found = found_[{kind, what}];
    if (found.empty() || found.back() != module) found.push_back(module);
  }

  void MoveTo(std::vector<Finding>& findings) {
    for (auto& [key, positions] : found_) {
      const std::string where = " (" + std::to_string(positions.size()) + " module(s), the first " +
                                Quote(modules_[positions[0]].name) + ")";
      findings.push_back({key.first, key.second + where, {}, {}, std::move(positions)});
    }
  }

 private:
  const std::vector<Module>& modules_;
  std::map<std::pair<FindingKind, std::string>, std::vector<std::size_t>> found_;
};

}  // namespace detail

namespace rules {

// The patterns that match none of the modules, and the rules that never win.
inline void FindIdleRules(const ModelPlan& model, const std::vector<Module>& modules,
                          std::vector<Finding>& findings) {
  const ModuleList& list = *model.policy.modules;
  std::set<ModuleMatch> alive;
  for (const std::vector<ModuleMatch>& matches : model.matches)
    alive.insert(matches.begin(), matches.end());
  std::optional<detail::Suggester> suggester;
  // Each suggestion goes through all of the names, so a large model gets only the first few.
  std::size_t suggestions = 1 + 200000 / std::max<std::size_t>(modules.size(), 1);
  for (std::size_t rule = 0; rule < list.rules().size(); ++rule) {
    const std::vector<Pattern>& patterns = list.rules()[rule]->patterns;
    for (std::size_t i = 0; i < patterns.size(); ++i) {
      if (alive.count({rule, i}) != 0) continue;
      if (!suggester) suggester.emplace(detail::EveryName(model, modules), model.names.get());
      const std::string near = suggestions != 0 ? suggester->For(patterns[i].text()) : "";
      suggestions -= suggestions != 0 ? 1 : 0;
      findings.push_back(detail::AboutPattern(
          FindingKind::kDeadPattern, list, {rule, i},
          "matches no module" +
              (near.empty() ? "" : " (did you mean " + detail::Quote(near) + "?)")));
    }
  }
  std::set<std::size_t> shadowed;
  for (const ModuleMatch match : alive) shadowed.insert(match.rule);
  for (const ModulePlan& plan : model.plans) {
    for (const std::size_t rule : plan.deciding) shadowed.erase(rule);
  }
  for (const std::size_t rule : shadowed) {
    findings.push_back({FindingKind::kShadowedRule,
                        "module rule " + std::to_string(rule) +
                            " never wins: later rules override all that it sets",
                        rule});
  }
}

// The linear layers whose recipe gives way because of their shape, or of the runtime.
inline void FindRecipesNotRun(const ModelPlan& model, const std::vector<Module>& modules,
                              std::vector<Finding>& findings) {
  detail::Gatherer gatherer(modules);
  for (std::size_t i = 0; i < modules.size(); ++i) {
    const ModulePlan& plan = model[i];
    if (!modules[i].is_linear || plan.recipe.empty()) continue;
    for (const LinearProductInfo& product : kLinearProducts) {
      const RecipeDecision decision =
          plan.RecipeIn(plan.default_dtype, modules[i].shape.Of(product.id));
      const bool lacks_kernels = decision.obstacle == Obstacle::kNoKernels;
      if (!lacks_kernels && decision.multiple == 0) continue;
      std::string what = "the recipe " + Describe(plan.recipe) + " gives way to the region's dtype";
      if (!lacks_kernels) what.append(" in ").append(product.name);
      what.append(": ").append(Info(decision.obstacle).reason);
      if (!lacks_kernels)
        what.append(", as it is no multiple of ").append(std::to_string(decision.multiple));
      gatherer.Add(lacks_kernels ? FindingKind::kRecipeNotRun : FindingKind::kRecipeShape, what, i);
    }
  }
  gatherer.MoveTo(findings);
}

// The modules whose tensors cannot get their storage, or have lost what it would have kept.
inline void FindStorageLimits(const ModelPlan& model, const std::vector<Module>& modules,
                              std::vector<Finding>& findings) {
  detail::Gatherer gatherer(modules);
  for (std::size_t i = 0; i < modules.size(); ++i) {
    const ModulePlan& plan = model[i];
    const Module& module = modules[i];
    const auto changes = [&](DType given) {
      return given != DType::kNone && plan.Stored(given) != given;
    };
    const auto find_rounded = [&](FindingKind kind, const char* what, DType given) {
      if (!changes(given) || Info(given).bits >= Info(plan.storage).bits) return;
      gatherer.Add(kind,
                   detail::Concat(what, " were already in ", Name(given), ", and ",
                                  Name(plan.storage), " cannot bring back what a cast has rounded"),
                   i);
    };
    // A runtime that keeps every tensor widens the operands of full precision instead.
    const bool is_kept =
        module.keeps_storage || (plan.platform.keeps_storage && plan.names_storage());
    if (is_kept && changes(module.stored)) {
      gatherer.Add(FindingKind::kStorageKept,
                   detail::Concat("storage in ", Name(plan.storage),
                                  " is not applied, so parameters stay in ", Name(module.stored)),
                   i);
    } else {
      find_rounded(FindingKind::kRoundedWeights, "parameters", module.stored);
    }
    find_rounded(FindingKind::kRoundedBuffers, "buffers", module.buffers);
  }
  gatherer.MoveTo(findings);
}

}  // namespace rules
}  // namespace mixprec

#endif  // MIXPREC_RULES_MODEL_FINDINGS_H_
