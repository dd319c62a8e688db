// The public calls on a Policy that depend on names. They hand the registry to the pure rules.
#include "mixprec/answers.h"
#include "mixprec/chips/reasons.h"
#include "mixprec/hardware.h"
#include "mixprec/policy.h"
#include "policy/listing.h"
#include "policy/sections/autocast.h"
#include "policy/sections/fp32_precision.h"
#include "process/registry.h"
#include "vocabulary/op_names.h"

namespace mixprec {

using detail::NamesFor;
using detail::PolicyAccess;

absl::Status Policy::SetFp32Precision(Node node, Precision value, CallSite site) {
  MIXPREC_RETURN_IF_ERROR(
      detail::Require(*this, [&](const auto& names) { return names.CheckValue(node, value); }));
  PolicyAccess::Edit(*this).base.fp32[node] = {value, SourceAt(site)};
  return absl::OkStatus();
}

Resolution Policy::Resolve(Node node) const {
  return detail::Resolve(NamesFor(*this), settings_->base.fp32, node);
}

Precision Policy::Fp32Precision(Backend backend, Op op) const {
  return detail::NoneAsIeee(Resolve({backend, op}).value);
}

absl::Status Policy::SetAutocastEnabled(DeviceType device, bool enabled, CallSite site) {
  MIXPREC_RETURN_IF_ERROR(
      detail::Require(*this, [&](const auto& names) { return names.Check(device); }));
  const detail::Mode mode = enabled ? detail::Mode::kOn : detail::Mode::kOff;
  PolicyAccess::Edit(*this).base.mode[device] = {mode, SourceAt(site)};
  return absl::OkStatus();
}

absl::Status Policy::SetAutocastDType(DeviceType device, DType dtype, CallSite site) {
  MIXPREC_RETURN_IF_ERROR(detail::Require(*this, [&](const auto& names) {
    const absl::Status known = names.Check(device);
    return known.ok() ? names.CheckRegionDType(device, dtype) : known;
  }));
  PolicyAccess::Edit(*this).base.dtype[device] = {dtype, SourceAt(site)};
  return absl::OkStatus();
}

Sourced<DType> Policy::AutocastDType(DeviceType device) const {
  return ResolveDType(settings_->base, device, NamesFor(*this).Device(device));
}

AutocastState Policy::AutocastStateOf(DeviceType device) const {
  return ResolveState(settings_->base, device, NamesFor(*this).Device(device));
}

absl::Status Policy::SetRule(DeviceType device, std::string_view op, OpRule rule, CallSite site) {
  MIXPREC_ASSIGN_OR_RETURN(key, detail::RuleKey(op));
  const bool fixed = rule.policy == CastPolicy::kFixedDType;
  if (fixed ? !IsFloat(rule.dtype) : rule.policy > CastPolicy::kFixedDType) {
    return detail::Invalid("the rule for {} must be a cast policy or a floating-point dtype", key);
  }
  MIXPREC_RETURN_IF_ERROR(
      detail::Require(*this, [&](const auto& names) { return names.Check(device); }));
  PolicyAccess::Edit(*this).base.rules[device].Edit()[key] = {
      fixed ? OpRule(rule.dtype) : OpRule(rule.policy), SourceAt(site)};
  return absl::OkStatus();
}

Sourced<OpRule> Policy::Rule(DeviceType device, std::string_view op) const {
  const bool any = detail::ConsumeSuffix(op, detail::kAnyOverload);
  absl::StatusOr<std::string> key = any ? detail::RuleKey(op) : detail::OverloadKey(op);
  if (!key.ok()) return {};
  if (any) *key += detail::kAnyOverload;
  return ResolveRule(settings_->base, device, NamesFor(*this).Device(device), *key);
}

std::vector<std::string> Policy::ListedOps(DeviceType device) const {
  const auto ops = rules::ListedOps(settings_->base, device, NamesFor(*this).Device(device));
  return {ops.begin(), ops.end()};
}

Casts Policy::Autocast(DeviceType device, std::string_view op, Inputs inputs,
                       bool has_dtype_arg) const {
  const AutocastState state = AutocastStateOf(device);
  return detail::Decide(
      state,
      state.enabled ? rules::AsCast(settings_->base.known_ops, detail::OverloadKey(op).value_or(""),
                                    Rule(device, op).value)
                    : OpRule(),
      inputs, has_dtype_arg);
}

absl::Status Policy::SetHardwareSection(std::string_view hardware, const Policy& section) {
  if (!section.settings_->hardware.empty()) {
    return detail::Invalid("a hardware section cannot have hardware sections of its own");
  }
  MIXPREC_RETURN_IF_ERROR(detail::Require(
      *this, [&](const auto& names) { return names.FindHardware(hardware).status(); }));
  const std::string name = FindHardware(*this, hardware)->name;
  const detail::Settings given = *section.settings_;
  detail::Settings& settings = PolicyAccess::Edit(*this);
  detail::Layer& own = settings.hardware[name] = given.base;
  settings.base.known_ops.Lay(std::exchange(own.known_ops, {}));
  AddMissing(settings.facts, given.facts);
  return absl::OkStatus();
}

Policy Policy::ForHardware(std::string_view hardware) const {
  const absl::StatusOr<const Hardware*> chip = NamesFor(*this).FindHardware(hardware);
  return PolicyAccess::Make(detail::OnChip(*settings_, chip.ok() ? (*chip)->name : ""));
}

std::uint64_t Policy::Fingerprint() const {
  return settings_->fingerprint.Get(
      [&] { return detail::Fingerprint(NamesFor(*this), *settings_); });
}

absl::Status CastStatus(const Casts& casts, std::string_view op) {
  if (!casts.refused) return absl::OkStatus();
  if (casts.policy != CastPolicy::kBanned) {
    return absl::FailedPreconditionError(
        Format("autocast gives {} the dtype {}, which is not native on this hardware",
               detail::Escape(op), Name(casts.requested)));
  }
  const bool is_bce = detail::OverloadKey(op).value_or("") == "binary_cross_entropy.default";
  return absl::FailedPreconditionError(
      Format("{} is banned under autocast on {}; {}run it where autocast is off",
             detail::Escape(op), detail::RegisteredNames().Name(casts.device),
             is_bce ? "use binary_cross_entropy_with_logits, or " : ""));
}

Effective EffectivePrecision(const Policy& policy, const Hardware& hardware, Node node) {
  const Policy view = PolicyAccess::Make(detail::OnChip(PolicyAccess::Of(policy), hardware.name));
  return detail::Explain(NamesFor(policy), hardware, node, view.Resolve(node),
                         policy.NvidiaTf32Vetoed());
}

RecipeDecision EffectiveRecipe(const Policy& policy, const Hardware& hardware, DeviceType device,
                               ProductShape shape) {
  const Policy view = PolicyAccess::Make(detail::OnChip(PolicyAccess::Of(policy), hardware.name));
  const AutocastState state = view.AutocastStateOf(device);
  return DecideRecipe(ResolveRecipe(PolicyAccess::Of(view).base, device).value,
                      state.enabled ? state.dtype : DType::kNone, hardware.Units(), shape);
}

std::uint64_t EffectiveFingerprint(const Policy& policy, const Hardware& hardware) {
  return detail::Fingerprint(NamesFor(policy), PolicyAccess::Of(policy), hardware);
}

std::vector<Answer> Answers(const Policy& policy, const Hardware* hardware, const Policy& beside) {
  return detail::ListAnswers(NamesFor(policy), PolicyAccess::Of(policy), hardware,
                             PolicyAccess::Of(beside));
}

}  // namespace mixprec
