#include "mixprec/analysis/module_report.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "analysis/name_tree.h"
#include "base/lookup.h"

namespace mixprec {
namespace {

// Each matching rule once, and the last dtype and recipe that they give.
ModuleOutcome OutcomeOf(const std::vector<ModuleRule>& rules,
                        const std::vector<ModuleMatch>& matches) {
  ModuleOutcome outcome;
  for (const ModuleMatch match : matches) {
    const ModuleRule& rule = rules[match.rule];
    if (outcome.rules.empty() || outcome.rules.back() != match.rule)
      outcome.rules.push_back(match.rule);
    if (rule.dtype != DType::kNone) {
      outcome.dtype = rule.dtype;
      outcome.recipe.reset();
    }
    const auto [recipe, source] = rule.settings.RequestedRecipe();
    if (source.kind != Source::Kind::kDefault) outcome.recipe = recipe;
  }
  return outcome;
}

bool IsParameter(std::string_view segment) { return segment == "weight" || segment == "bias"; }

// Finds near patterns that would match, among the segments that the names have.
class Suggester {
 public:
  explicit Suggester(const std::vector<std::string>& names) : names_(names) {
    for (const std::string& name : names) {
      for (const std::string& segment : detail::Words(NormalizeModulePath(name), '.'))
        by_folded_.emplace(detail::Fold(segment), segment);
    }
    for (const auto& entry : by_folded_) folded_.push_back(entry.first);
  }

  [[nodiscard]] std::string For(std::string_view pattern) const {
    const bool at_root = detail::ConsumePrefix(pattern, "^");
    std::vector<std::string> segments = detail::Words(pattern, '.');
    for (std::string& segment : segments) segment = Mend(segment);
    if (segments.size() > 1 && IsParameter(segments.back())) segments.pop_back();
    const std::string mended = fmt::format("{}", fmt::join(segments, "."));
    // The first segment is often what differs between a checkpoint and its model.
    const std::string rest(segments.size() > 2 ? detail::Cut(mended, '.').second : "");
    for (const std::string& candidate : {(at_root ? "^" : "") + mended, mended, rest}) {
      if (MatchesAny(candidate)) return candidate;
    }
    return "";
  }

 private:
  // The segment that was probably meant: a near miss, or one that has this one inside it.
  [[nodiscard]] std::string Mend(const std::string& segment) const {
    const bool is_word = segment.find_first_of("*{}[/") == std::string::npos &&
                         segment.find_first_not_of("0123456789") != std::string::npos;
    if (!is_word || IsParameter(segment)) return segment;
    const std::string folded = detail::Fold(segment);
    if (const std::string near = detail::NearMiss(folded, folded_); !near.empty())
      return by_folded_.at(near);
    const auto has_it = [&](const std::string& known) {
      return known.find(folded) != std::string::npos;
    };
    return std::any_of(folded_.begin(), folded_.end(), has_it) ? "*" + segment + "*" : segment;
  }

  [[nodiscard]] bool MatchesAny(const std::string& pattern) const {
    Policy trial;
    return AddModuleRule(trial, {{pattern}, DType::kFloat32}).ok() &&
           std::any_of(names_.begin(), names_.end(),
                       [&](const std::string& name) { return !MatchModule(trial, name).empty(); });
  }

  const std::vector<std::string>& names_;
  std::map<std::string, std::string> by_folded_;
  std::vector<std::string> folded_;
};

}  // namespace

ModuleReport ReportModules(const Policy& policy, const std::vector<std::string>& names) {
  const std::vector<ModuleRule> rules = ModuleRules(policy);
  ModuleReport report;
  std::map<std::vector<ModuleMatch>, std::size_t> groups;
  std::set<ModuleMatch> alive;
  std::set<std::size_t> matching;
  std::set<std::size_t> deciding;
  for (const std::string& name : names) {
    const auto [entry, is_new] = groups.try_emplace(MatchModule(policy, name), groups.size());
    report.group_of.push_back(entry->second);
    if (!is_new) continue;
    ModuleReport::Group group{OutcomeOf(rules, entry->first), DecidingRules(policy, name), name};
    alive.insert(entry->first.begin(), entry->first.end());
    matching.insert(group.rules.begin(), group.rules.end());
    deciding.insert(group.deciding.begin(), group.deciding.end());
    report.groups.push_back(std::move(group));
  }
  std::set_difference(matching.begin(), matching.end(), deciding.begin(), deciding.end(),
                      std::back_inserter(report.shadowed));
  for (std::size_t rule = 0; rule < rules.size(); ++rule) {
    for (std::size_t i = 0; i < rules[rule].patterns.size(); ++i) {
      if (alive.count({rule, i}) == 0) report.dead.push_back({rule, rules[rule].patterns[i], ""});
    }
  }
  if (report.dead.empty()) return report;
  // Each suggestion goes through all of the names, so a large model gets only the first few.
  constexpr std::size_t kWork = 200000;
  const Suggester suggester(names);
  for (std::size_t i = 0; i < report.dead.size() && i * names.size() <= kWork; ++i) {
    report.dead[i].suggestion = suggester.For(report.dead[i].pattern);
  }
  return report;
}

std::vector<ModuleLine> ModuleTree(const Policy& policy, const std::vector<std::string>& names) {
  const std::vector<ModuleRule> rules = ModuleRules(policy);
  const auto line_for = [&](const detail::NameTree& node) {
    return ModuleLine{OutcomeOf(rules, MatchModule(policy, node.path))};
  };
  detail::NameTree root;
  for (const std::string& name : names) root.At(name);
  const std::function<void(detail::NameTree&)> mark = [&](detail::NameTree& node) {
    node.mark = fmt::format("{}", fmt::join(line_for(node).rules, " "));
    std::for_each(node.children.begin(), node.children.end(), mark);
  };
  mark(root);
  std::vector<ModuleLine> lines;
  const std::function<void(const detail::NameTree&, std::size_t)> add =
      [&](const detail::NameTree& parent, std::size_t depth) {
        for (auto [label, node] : parent.Folds()) {
          // An only child with its parent's rules goes on its parent's line.
          for (auto folds = node->Folds(); folds.size() == 1 && folds[0].first->mark == node->mark;
               folds = node->Folds()) {
            label += "." + folds[0].label;
            node = folds[0].first;
          }
          ModuleLine& line = lines.emplace_back(line_for(*node));
          line.depth = depth;
          line.label = label;
          add(*node, depth + 1);
        }
      };
  add(root, 0);
  return lines;
}

std::vector<std::string> ModuleReport::Complaints() const {
  std::vector<std::string> complaints;
  complaints.reserve(dead.size());
  for (const DeadPattern& one : dead) {
    complaints.push_back(
        fmt::format("module rule {}: {} matches no module{}", one.rule, detail::Quote(one.pattern),
                    one.suggestion.empty()
                        ? ""
                        : fmt::format(" (did you mean {}?)", detail::Quote(one.suggestion))));
  }
  for (const std::size_t rule : shadowed) {
    complaints.push_back(
        fmt::format("module rule {} never wins: later rules override all that it sets", rule));
  }
  return complaints;
}

}  // namespace mixprec
