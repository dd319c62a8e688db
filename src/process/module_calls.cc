// The public calls on a policy's module rules.
#include <utility>

#include "mixprec/modules.h"
#include "mixprec/rules/model_findings.h"
#include "policy/sections/modules.h"
#include "process/module_calls.h"
#include "process/registry.h"
#include "process/warn.h"

namespace mixprec {

using detail::DottedPath;
using detail::NamesFor;
using detail::PolicyAccess;

std::string NormalizeModulePath(std::string_view path) {
  return std::string(detail::StripPrefix(DottedPath(path), "."));
}

absl::StatusOr<bool> PatternMatches(std::string_view pattern, std::string_view path) {
  MIXPREC_ASSIGN_OR_RETURN(parsed, detail::ParsePattern(pattern));
  return parsed.Matches(DottedPath(path));
}

absl::Status AddModuleRule(Policy& policy, const ModuleRule& rule, CallSite site) {
  if (!rule.settings.HardwareSections().empty()) {
    return detail::Invalid(
        "a module rule cannot have hardware sections; put the rule in the section");
  }
  detail::StoredModuleRule stored{
      {}, rule.dtype, PolicyAccess::Of(rule.settings).base, SourceAt(site)};
  for (const std::string& text : rule.patterns) {
    MIXPREC_ASSIGN_OR_RETURN(pattern, detail::ParsePattern(text));
    stored.patterns.push_back(std::move(pattern));
  }
  detail::Shared<detail::Facts> facts = PolicyAccess::Of(policy).facts;
  AddMissing(facts, PolicyAccess::Of(rule.settings).facts);
  detail::Settings& settings = PolicyAccess::Edit(policy);
  MIXPREC_RETURN_IF_ERROR(
      detail::AddModuleRule({detail::TheRegistry(), *facts}, std::move(stored), settings.base));
  settings.facts = facts;
  return absl::OkStatus();
}

std::vector<ModuleRule> ModuleRules(const Policy& policy) {
  std::vector<ModuleRule> rules;
  for (const auto& stored : PolicyAccess::Of(policy).base.modules->rules()) {
    ModuleRule& rule = rules.emplace_back(ModuleRule{
        {},
        stored->dtype,
        PolicyAccess::Make({stored->settings, {}, {}, {}, PolicyAccess::Of(policy).facts})});
    for (const detail::Pattern& pattern : stored->patterns) rule.patterns.push_back(pattern.text());
  }
  return rules;
}

std::vector<ModuleMatch> MatchModule(const Policy& policy, std::string_view path) {
  return PolicyAccess::Of(policy).base.modules->Match(DottedPath(path));
}

void detail::WarnOfRangesFromTheEnd(const ModuleList& modules) {
  for (const ModuleMatch one : modules.counting_from_end()) Warn(NeedsNames(modules, one).message);
}

Policy Policy::ForModule(std::string_view path) const {
  detail::ForEachLayer(*settings_, [](const detail::Layer& layer) {
    detail::WarnOfRangesFromTheEnd(*layer.modules);
  });
  return PolicyAccess::Make(detail::ForModule(NamesFor(*this), *settings_, DottedPath(path)));
}

}  // namespace mixprec
