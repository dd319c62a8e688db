// The plans of all of a model's modules. Resolve, in resolve.h, makes one from a Policy.
#ifndef MIXPREC_RULES_MODEL_PLAN_H_
#define MIXPREC_RULES_MODEL_PLAN_H_

#include <algorithm>
#include <iterator>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "mixprec/rules/finding.h"
#include "mixprec/rules/module_plan.h"

namespace mixprec::rules {

// What the caller knows of a module.
struct Module {
  Module(std::string path) : name(std::move(path)) {}
  Module(const char* path) : name(path) {}
  // A linear layer, with the shape of its forward product.
  Module(std::string path, ProductShape forward)
      : name(std::move(path)), is_linear(true), shape(forward) {}

  std::string name;
  bool is_linear = false;
  ProductShape shape{};
  DType stored = DType::kNone;  // The dtype of its own parameters, if it has any and that is known.
  DType buffers = DType::kNone;  // That of its buffers, if they have values that a cast can round.
  bool keeps_storage = false;    // The runtime cannot change `stored`.
  // A pattern for any of these matches it too, as for the parts of a fused op.
  std::vector<std::string> other_names{};
  // The whole names of a graph's node in it, such as "/attn/MatMul_1". Only a pattern that tells
  // the last segment from any other matches by these, so "attn.*" still means attn's children.
  std::vector<std::string> node_names{};
};

struct ModelPlan {
  // The plan of the module at this position.
  const ModulePlan& operator[](std::size_t module) const { return plans[plan_of[module]]; }

  // The region in which the model starts. One that its caller has opened wins over the policy's,
  // and has the policy's dtype if the caller named none.
  [[nodiscard]] Region Entered(Region caller, bool names_dtype = true) const {
    if (!caller.is_open()) return unruled.region;
    return names_dtype ? caller : Region::On(unruled.default_dtype);
  }

  ModulePlan unruled;  // Of a module that no rule matches.
  // Modules that the same patterns match share a plan.
  std::vector<ModulePlan> plans{};
  std::vector<std::size_t> plan_of{};
  std::vector<std::vector<ModuleMatch>> matches{};  // For each plan.
  std::vector<Finding> findings{};
  // What it was made from. `names` is null unless there are aliases or ranges from the end.
  Layer policy{};
  std::shared_ptr<const ModuleNames> names{};
};

inline std::vector<std::string> PathsOf(const std::vector<Module>& modules) {
  std::vector<std::string> names;
  names.reserve(modules.size());
  for (const Module& module : modules) {
    names.push_back(module.name);
    names.insert(names.end(), module.other_names.begin(), module.other_names.end());
  }
  return names;
}

// ModuleList::Match, for all of a module's names.
inline std::vector<ModuleMatch> MatchesOf(const ModuleList& list, const Module& module,
                                          const ModuleNames* names) {
  std::set<ModuleMatch> all;
  for (const ModuleMatch match : list.Match(DottedPath(module.name), names)) all.insert(match);
  for (const std::string& name : module.other_names) {
    for (const ModuleMatch match : list.Match(DottedPath(name), names)) all.insert(match);
  }
  for (const std::string& name : module.node_names) {
    const std::string path = DottedPath(name);
    const std::vector<ModuleMatch> own = list.Match(path, names);
    if (own.empty()) continue;
    const std::vector<ModuleMatch> any = list.Match(path.substr(0, path.rfind('.')) + ". ", names);
    std::set_difference(own.begin(), own.end(), any.begin(), any.end(),
                        std::inserter(all, all.end()));
  }
  return {all.begin(), all.end()};
}

// The plans, without findings. Pass `names` if the modules have aliases, or are only a part of the
// model.
inline ModelPlan PlanModel(const Layer& policy, const Platform& platform,
                           const std::vector<Module>& modules,
                           std::shared_ptr<const ModuleNames> names = nullptr) {
  if (names == nullptr && !policy.modules->counting_from_end().empty())
    names = std::make_shared<const ModuleNames>(PathsOf(modules));
  ModelPlan model{PlanModule(policy, platform, {})};
  model.policy = policy;
  model.names = std::move(names);
  std::map<std::vector<ModuleMatch>, std::size_t> known;
  model.plan_of.reserve(modules.size());
  for (const Module& module : modules) {
    const auto [entry, is_new] =
        known.try_emplace(MatchesOf(*policy.modules, module, model.names.get()), known.size());
    model.plan_of.push_back(entry->second);
    if (is_new) model.matches.push_back(entry->first);
  }
  model.plans.reserve(known.size());
  for (const std::vector<ModuleMatch>& matches : model.matches)
    model.plans.push_back(PlanModule(policy, platform, matches));
  return model;
}

}  // namespace mixprec::rules

#endif  // MIXPREC_RULES_MODEL_PLAN_H_
