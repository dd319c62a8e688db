// A layer is a set of settings as plain data. A Policy is layers with names and checks around them,
// and a program that links nothing can fill one in itself.
#ifndef MIXPREC_RULES_LAYER_H_
#define MIXPREC_RULES_LAYER_H_

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "mixprec/accumulation.h"
#include "mixprec/precision.h"
#include "mixprec/recipe.h"
#include "mixprec/rules/op_rules.h"
#include "mixprec/rules/pattern.h"

namespace mixprec::rules {

// As a key of Layer::mode or Layer::dtype, this stands for each device that has no entry.
inline constexpr auto kEveryDevice = static_cast<DeviceType>(255);

using Tree = SettingMap<Node, Precision>;
// The JSON of each value under an `x-` key, by the keys that lead to it. An object is split into
// its members, so that they layer one by one.
using ExtensionValues = SettingMap<std::vector<std::string>, std::string>;
class ModuleList;

struct Layer {
  Tree fp32;
  SettingMap<Accumulation, bool> allows;
  SettingMap<DeviceType, detail::Mode> mode;
  SettingMap<DeviceType, DType> dtype;
  std::map<DeviceType, OpRules> rules;
  std::optional<Sourced<Recipe>> recipe;
  std::optional<Sourced<DType>> storage;
  ExtensionValues extensions;
  KnownOps known_ops;
  detail::Shared<ModuleList> modules;
};

struct StoredModuleRule {
  std::vector<Pattern> patterns;
  DType dtype = DType::kNone;
  Layer settings{};
  Source source{};
};

// Positions among the module rules, and in that rule's patterns.
struct ModuleMatch {
  friend bool operator<(ModuleMatch a, ModuleMatch b) {
    return a.rule != b.rule ? a.rule < b.rule : a.pattern < b.pattern;
  }

  std::size_t rule;
  std::size_t pattern;
};

// Rules by module, in order. An index of their patterns keeps matching fast among thousands.
class ModuleList {
 public:
  [[nodiscard]] const std::vector<std::shared_ptr<const StoredModuleRule>>& rules() const {
    return rules_;
  }
  // In the order of the rules and their patterns. A pattern can match any of the module's names.
  [[nodiscard]] std::vector<ModuleMatch> Match(std::string_view dotted_path,
                                               const ModuleNames* model = nullptr) const;
  // The patterns that match nothing without the model's names.
  [[nodiscard]] const std::vector<ModuleMatch>& counting_from_end() const {
    return counting_from_end_;
  }

  void Add(std::shared_ptr<const StoredModuleRule> rule);

  detail::Memo hash;

 private:
  void AddMatches(std::string_view dotted_path, const ModuleNames* model,
                  std::set<ModuleMatch>& matches) const;

  std::vector<std::shared_ptr<const StoredModuleRule>> rules_;
  // Each pattern is under one of its literal runs, or under "" if it has none.
  std::map<std::string, std::vector<ModuleMatch>, std::less<>> by_run_;
  std::vector<ModuleMatch> counting_from_end_;
};

inline void ModuleList::Add(std::shared_ptr<const StoredModuleRule> rule) {
  for (std::size_t i = 0; i < rule->patterns.size(); ++i) {
    // The run that the fewest patterns are under so far, and of those the longest.
    const auto cost = [&](const std::string& run) {
      const std::vector<ModuleMatch>* sharing = detail::FindOrNull(by_run_, run);
      return std::pair(sharing != nullptr ? sharing->size() : 0, -static_cast<int>(run.size()));
    };
    const std::vector<std::string>& runs = rule->patterns[i].literal_runs();
    const auto best = std::min_element(
        runs.begin(), runs.end(), [&](const auto& a, const auto& b) { return cost(a) < cost(b); });
    by_run_[best != runs.end() ? *best : ""].push_back({rules_.size(), i});
    if (rule->patterns[i].counts_from_end()) counting_from_end_.push_back({rules_.size(), i});
  }
  rules_.push_back(std::move(rule));
  hash.Forget();
}

inline std::vector<ModuleMatch> ModuleList::Match(std::string_view dotted_path,
                                                  const ModuleNames* model) const {
  std::set<ModuleMatch> matches;
  AddMatches(dotted_path, model, matches);
  if (model != nullptr) {
    for (const std::string& other : model->OtherNames(dotted_path))
      AddMatches(other, model, matches);
  }
  return {matches.begin(), matches.end()};
}

inline void ModuleList::AddMatches(std::string_view dotted_path, const ModuleNames* model,
                                   std::set<ModuleMatch>& matches) const {
  std::vector<const std::vector<ModuleMatch>*> candidates = {detail::FindOrNull(by_run_, "")};
  for (std::size_t start = 0; start < dotted_path.size();
       start = dotted_path.find('.', start + 1)) {
    for (std::size_t end = start; end < dotted_path.size();) {
      end = std::min(dotted_path.find('.', end + 1), dotted_path.size());
      const std::string_view run = dotted_path.substr(start, end - start);
      const auto found = by_run_.lower_bound(run);
      if (found == by_run_.end() || !detail::StartsWith(found->first, run)) break;
      if (found->first == run) candidates.push_back(&found->second);
    }
  }
  // A path can have one run twice.
  std::sort(candidates.begin(), candidates.end(), std::less<>());
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
  for (const std::vector<ModuleMatch>* group : candidates) {
    if (group == nullptr) continue;
    for (const ModuleMatch one : *group) {
      if (rules_[one.rule]->patterns[one.pattern].Matches(dotted_path, model)) matches.insert(one);
    }
  }
}

// Calls `visit(layer, rule)` for the policy's own settings, and for those of each module rule.
template <typename Visit>
void ForEachPart(const Layer& policy, Visit visit) {
  visit(policy, std::optional<std::size_t>());
  const auto& rules = policy.modules->rules();
  for (std::size_t i = 0; i < rules.size(); ++i) visit(rules[i]->settings, std::optional(i));
}

}  // namespace mixprec::rules

#endif  // MIXPREC_RULES_LAYER_H_
