// The parts of Policy that need no names. process/policy_calls.cc has the rest.
#include "mixprec/policy.h"

#include <utility>

#include "mixprec/answers.h"
#include "mixprec/rules/recipe_problems.h"
#include "policy/sections/autocast.h"
#include "vocabulary/declaring.h"

namespace mixprec {

using detail::PolicyAccess;

Policy::Policy() noexcept = default;
Policy::Policy(const Policy& other) = default;
Policy::Policy(Policy&& other) noexcept = default;
Policy& Policy::operator=(const Policy& other) = default;
Policy& Policy::operator=(Policy&& other) noexcept = default;
Policy::~Policy() = default;

std::optional<Precision> Policy::Stored(Node node) const {
  const auto* setting = detail::FindOrNull(settings_->base.fp32, node);
  return setting != nullptr ? std::optional(setting->value) : std::nullopt;
}

absl::Status Policy::SetAllows(Accumulation flag, bool allowed, CallSite site) {
  if (Info(flag).id != flag) {
    return detail::Invalid("no accumulation flag has the number {}", detail::Index(flag));
  }
  PolicyAccess::Edit(*this).base.allows[flag] = {allowed, SourceAt(site)};
  return absl::OkStatus();
}

Sourced<bool> Policy::Allows(Accumulation flag) const {
  return detail::ResolveAllows(settings_->base, flag);
}

Sourced<bool> Policy::AutocastEnabled(DeviceType device) const {
  const auto [mode, source] = detail::ResolveMode(settings_->base, device);
  return {mode != detail::Mode::kOff, source};
}

absl::Status Policy::DeclareOp(std::string_view op, const OpFacts& facts, CallSite site) {
  return detail::DeclareOp(PolicyAccess::Edit(*this).base.known_ops, op, facts, SourceAt(site));
}

absl::Status Policy::SetRecipe(const Recipe& recipe, CallSite site) {
  MIXPREC_RETURN_IF_ERROR(detail::FromProblem(detail::ProblemWithRecipe(recipe)));
  PolicyAccess::Edit(*this).base.recipe = {recipe, SourceAt(site)};
  return absl::OkStatus();
}

Sourced<Recipe> Policy::RequestedRecipe() const { return detail::ResolveRecipe(settings_->base); }

absl::Status Policy::SetDType(DType dtype, CallSite site) {
  MIXPREC_RETURN_IF_ERROR(detail::CheckModelDType(dtype));
  detail::Layer& base = PolicyAccess::Edit(*this).base;
  base = WithoutImplied(std::move(base));
  base.mode.clear();
  base.dtype.clear();
  SetModelDType(base, dtype, SourceAt(site));
  return absl::OkStatus();
}

std::vector<std::string> Policy::HardwareSections() const {
  std::vector<std::string> names;
  for (const auto& entry : settings_->hardware) names.push_back(entry.first);
  return names;
}

bool Policy::NvidiaTf32Vetoed() const { return settings_->tf32_veto.holds; }

std::string Describe(const Source& source) {
  constexpr const char* kKinds[] = {"default", "variable", "file", "call", "scope"};
  return detail::Escape(Format("{}{}{}{}{}", detail::RowOf(kKinds, source.kind),
                               source.name.empty() ? "" : " ", source.name,
                               source.flag.empty() ? "" : " via ", source.flag));
}

std::string Answer::Key() const { return Format("{}", fmt::join(path, ".")); }

const std::string* Answer::Detail(std::string_view name) const {
  for (const auto& [key, text] : details) {
    if (key == name) return &text;
  }
  return nullptr;
}

}  // namespace mixprec
