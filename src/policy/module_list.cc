// Finding the module rules that match a path.
#include <algorithm>
#include <utility>

#include "policy/settings.h"

namespace mixprec::detail {

void ModuleList::Add(std::shared_ptr<const StoredModuleRule> rule) {
  for (std::size_t i = 0; i < rule->patterns.size(); ++i) {
    // The run that the fewest patterns are under so far, and of those the longest.
    const auto cost = [&](const std::string& run) {
      const std::vector<ModuleMatch>* sharing = FindOrNull(by_run_, run);
      return std::pair(sharing != nullptr ? sharing->size() : 0, -static_cast<int>(run.size()));
    };
    const std::vector<std::string>& runs = rule->patterns[i].literal_runs();
    const auto best = std::min_element(
        runs.begin(), runs.end(), [&](const auto& a, const auto& b) { return cost(a) < cost(b); });
    by_run_[best != runs.end() ? *best : ""].push_back({rules_.size(), i});
  }
  rules_.push_back(std::move(rule));
  hash.Forget();
}

std::vector<ModuleMatch> ModuleList::Match(std::string_view dotted_path) const {
  std::vector<const std::vector<ModuleMatch>*> candidates = {FindOrNull(by_run_, "")};
  for (std::size_t start = 0; start < dotted_path.size();
       start = dotted_path.find('.', start + 1)) {
    for (std::size_t end = start; end < dotted_path.size();) {
      end = std::min(dotted_path.find('.', end + 1), dotted_path.size());
      const std::string_view run = dotted_path.substr(start, end - start);
      const auto found = by_run_.lower_bound(run);
      if (found == by_run_.end() || !StartsWith(found->first, run)) break;
      if (found->first == run) candidates.push_back(&found->second);
    }
  }
  // A path can have one run twice.
  std::sort(candidates.begin(), candidates.end(), std::less<>());
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
  std::vector<ModuleMatch> matches;
  for (const std::vector<ModuleMatch>* group : candidates) {
    if (group == nullptr) continue;
    for (const ModuleMatch one : *group) {
      if (rules_[one.rule]->patterns[one.pattern].Matches(dotted_path)) matches.push_back(one);
    }
  }
  std::sort(matches.begin(), matches.end());
  return matches;
}

}  // namespace mixprec::detail
