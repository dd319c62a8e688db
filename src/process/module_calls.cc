// The public calls on a policy's module rules.
#include <set>
#include <utility>

#include "mixprec/modules.h"
#include "policy/sections/modules.h"
#include "process/registry.h"

namespace mixprec {

using detail::DottedPath;
using detail::NamesFor;
using detail::PolicyAccess;

std::string NormalizeModulePath(std::string_view path) {
  return std::string(detail::StripPrefix(DottedPath(path), "."));
}

absl::StatusOr<bool> PatternMatches(std::string_view pattern, std::string_view path) {
  MIXPREC_ASSIGN_OR_RETURN(parsed, detail::Pattern::Parse(pattern));
  return parsed.Matches(DottedPath(path));
}

absl::Status AddModuleRule(Policy& policy, const ModuleRule& rule, CallSite site) {
  if (!rule.settings.HardwareSections().empty()) {
    return detail::Invalid(
        "a module rule cannot have hardware sections; put the rule in the section");
  }
  detail::StoredModuleRule stored{
      {}, rule.dtype, PolicyAccess::Of(rule.settings).base, detail::OriginAt(site)};
  for (const std::string& text : rule.patterns) {
    MIXPREC_ASSIGN_OR_RETURN(pattern, detail::Pattern::Parse(text));
    stored.patterns.push_back(std::move(pattern));
  }
  const detail::Vocabulary& names = NamesFor(policy);
  return AddModuleRule(names, std::move(stored), PolicyAccess::Edit(policy).base);
}

std::vector<ModuleRule> ModuleRules(const Policy& policy) {
  std::vector<ModuleRule> rules;
  for (const auto& stored : PolicyAccess::Of(policy).base.modules->rules()) {
    ModuleRule& rule =
        rules.emplace_back(ModuleRule{{}, stored->dtype, PolicyAccess::Make({stored->settings})});
    for (const detail::Pattern& pattern : stored->patterns) rule.patterns.push_back(pattern.text());
  }
  return rules;
}

std::vector<ModuleMatch> MatchModule(const Policy& policy, std::string_view path) {
  return PolicyAccess::Of(policy).base.modules->Match(DottedPath(path));
}

std::vector<std::size_t> DecidingRules(const Policy& policy, std::string_view path) {
  detail::Layer layer =
      ModuleLayer(NamesFor(policy), PolicyAccess::Of(policy).base, DottedPath(path));
  std::set<std::size_t> rules;
  Sift(layer, [&](const detail::Origin& source) {
    if (source.module_rule >= 0) rules.insert(static_cast<std::size_t>(source.module_rule));
    return true;
  });
  return {rules.begin(), rules.end()};
}

Policy ModuleSettings(const Policy& policy, std::string_view path) {
  const detail::Settings& settings = PolicyAccess::Of(policy);
  return PolicyAccess::Make({ModuleLayer(NamesFor(policy), settings.base, DottedPath(path)),
                             {},
                             {},
                             {},
                             settings.own_names});
}

Policy Policy::ForModule(std::string_view path) const {
  return PolicyAccess::Make(detail::ForModule(NamesFor(*this), *settings_, DottedPath(path)));
}

}  // namespace mixprec
