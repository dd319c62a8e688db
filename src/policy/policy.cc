#include "mixprec/policy.h"

#include <utility>

#include "policy/fingerprint.h"
#include "policy/settings.h"
#include "status_macros.h"
#include "text.h"
#include "vocabulary/op_names.h"

namespace mixprec {

using detail::PolicyAccess;
using detail::SourceAt;
using detail::Vocabulary;

const detail::Settings& PolicyAccess::Of(const Policy& policy) {
  // Never destroyed, so that policies work in static destructors.
  static const Settings* const kDefaults = new Settings;
  return policy.settings_ != nullptr ? *policy.settings_ : *kDefaults;
}

detail::Settings& PolicyAccess::Edit(Policy& policy) {
  if (policy.settings_ == nullptr) policy.settings_ = std::make_unique<Settings>();
  return *policy.settings_;
}

Policy PolicyAccess::Make(Settings settings) {
  Policy policy;
  Edit(policy) = std::move(settings);
  return policy;
}

namespace {
const detail::Layer& BaseOf(const Policy& policy) { return PolicyAccess::Of(policy).base; }
detail::Layer& EditBase(Policy& policy) { return PolicyAccess::Edit(policy).base; }
}  // namespace

Policy::Policy() noexcept = default;
Policy::Policy(const Policy& other) : Policy(PolicyAccess::Make(PolicyAccess::Of(other))) {}
Policy::Policy(Policy&& other) noexcept = default;
Policy& Policy::operator=(const Policy& other) {
  *this = Policy(other);
  return *this;
}
Policy& Policy::operator=(Policy&& other) noexcept = default;
Policy::~Policy() = default;

absl::Status Policy::SetFp32Precision(Node node, Precision value, CallSite site) {
  MIXPREC_RETURN_IF_ERROR(Vocabulary::Current().CheckValue(node, value));
  EditBase(*this).fp32[node] = {value, SourceAt(site)};
  return absl::OkStatus();
}

std::optional<Precision> Policy::Stored(Node node) const {
  const auto* setting = detail::FindOrNull(BaseOf(*this).fp32, node);
  return setting != nullptr ? std::optional(setting->value) : std::nullopt;
}

Resolution Policy::Resolve(Node node) const {
  return detail::Resolve(Vocabulary::Current(), BaseOf(*this).fp32, node);
}

Precision Policy::Fp32Precision(Backend backend, Op op) const {
  return detail::NoneAsIeee(Resolve({backend, op}).value);
}

absl::Status Policy::SetAllows(Accumulation flag, bool allowed, CallSite site) {
  if (Info(flag).id != flag) {
    return detail::Invalid("no accumulation flag has the number {}", detail::Index(flag));
  }
  EditBase(*this).allows[flag] = {allowed, SourceAt(site)};
  return absl::OkStatus();
}

Sourced<bool> Policy::Allows(Accumulation flag) const {
  return detail::ResolveAllows(BaseOf(*this), flag);
}

absl::Status Policy::SetAutocastEnabled(DeviceType device, bool enabled, CallSite site) {
  MIXPREC_RETURN_IF_ERROR(Vocabulary::Current().Check(device));
  EditBase(*this).mode[device] = {enabled ? detail::Mode::kOn : detail::Mode::kOff, SourceAt(site)};
  return absl::OkStatus();
}

Sourced<bool> Policy::AutocastEnabled(DeviceType device) const {
  return {AutocastStateOf(device).enabled, detail::ResolveMode(BaseOf(*this), device).source};
}

absl::Status Policy::SetAutocastDType(DeviceType device, DType dtype, CallSite site) {
  MIXPREC_RETURN_IF_ERROR(Vocabulary::Current().Check(device));
  MIXPREC_RETURN_IF_ERROR(Vocabulary::Current().CheckRegionDType(device, dtype));
  EditBase(*this).dtype[device] = {dtype, SourceAt(site)};
  return absl::OkStatus();
}

Sourced<DType> Policy::AutocastDType(DeviceType device) const {
  return detail::ResolveDType(Vocabulary::Current(), BaseOf(*this), device);
}

AutocastState Policy::AutocastStateOf(DeviceType device) const {
  return detail::StateOf(device, detail::ResolveMode(BaseOf(*this), device).value,
                         AutocastDType(device).value);
}

absl::Status Policy::SetRule(DeviceType device, std::string_view op, OpRule rule, CallSite site) {
  MIXPREC_RETURN_IF_ERROR(Vocabulary::Current().Check(device));
  MIXPREC_ASSIGN_OR_RETURN(key, detail::RuleKey(op));
  const bool fixed = rule.policy == CastPolicy::kFixedDType;
  if (fixed ? !IsFloat(rule.dtype) : rule.policy > CastPolicy::kFixedDType) {
    return detail::Invalid("the rule for {} must be a cast policy or a floating-point dtype", key);
  }
  EditBase(*this).rules[device][key] = {fixed ? OpRule(rule.dtype) : OpRule(rule.policy),
                                        SourceAt(site)};
  return absl::OkStatus();
}

Sourced<OpRule> Policy::Rule(DeviceType device, std::string_view op) const {
  const bool any = detail::ConsumeSuffix(op, detail::kAnyOverload);
  absl::StatusOr<std::string> key = any ? detail::RuleKey(op) : detail::OverloadKey(op);
  if (!key.ok()) return {};
  if (any) *key += detail::kAnyOverload;
  if (const auto* own = detail::UserRule(BaseOf(*this), device, *key)) return *own;
  return detail::ResolveRule(Vocabulary::Current(), BaseOf(*this), AutocastStateOf(device).tables,
                             *key);
}

std::vector<std::string> Policy::ListedOps(DeviceType device) const {
  return detail::ListedOps(Vocabulary::Current(), BaseOf(*this), device);
}

Casts Policy::Autocast(DeviceType device, std::string_view op, Inputs inputs,
                       bool has_dtype_arg) const {
  const AutocastState state = AutocastStateOf(device);
  return detail::Decide(state, state.enabled ? Rule(device, op).value : OpRule(), inputs,
                        has_dtype_arg);
}

absl::Status Policy::SetHardwareSection(std::string_view hardware, const Policy& section) {
  const Vocabulary& vocabulary = Vocabulary::Current();
  MIXPREC_ASSIGN_OR_RETURN(index, vocabulary.FindHardware(hardware));
  if (!PolicyAccess::Of(section).hardware.empty()) {
    return detail::Invalid("a hardware section cannot have hardware sections of its own");
  }
  PolicyAccess::Edit(*this).hardware[vocabulary.hardware[index]->name] = BaseOf(section);
  return absl::OkStatus();
}

std::vector<std::string> Policy::HardwareSections() const {
  std::vector<std::string> names;
  for (const auto& entry : PolicyAccess::Of(*this).hardware) names.push_back(entry.first);
  return names;
}

Policy Policy::ForHardware(std::string_view hardware) const {
  const detail::Settings& settings = PolicyAccess::Of(*this);
  return PolicyAccess::Make(
      {detail::LayerFor(settings, detail::Fold(hardware)), {}, settings.tf32_veto});
}

bool Policy::NvidiaTf32Vetoed() const { return PolicyAccess::Of(*this).tf32_veto.value_or(false); }

std::uint64_t Policy::Fingerprint() const { return detail::Fingerprint(PolicyAccess::Of(*this)); }

absl::Status CastStatus(const Casts& casts, std::string_view op) {
  if (!casts.refused) return absl::OkStatus();
  if (casts.policy != CastPolicy::kBanned) {
    return absl::FailedPreconditionError(
        fmt::format("autocast gives {} the dtype {}, which is not native on this hardware",
                    detail::Escape(op), Name(casts.requested)));
  }
  const bool is_bce = detail::OverloadKey(op).value_or("") == "binary_cross_entropy.default";
  return absl::FailedPreconditionError(
      fmt::format("{} is banned under autocast on {}; {}run it where autocast is off",
                  detail::Escape(op), Vocabulary::Current().Device(casts.device).name,
                  is_bce ? "use binary_cross_entropy_with_logits, or " : ""));
}

std::string Describe(const Source& source) {
  constexpr const char* kKinds[] = {"default", "variable", "file", "call", "scope"};
  return detail::Escape(fmt::format("{}{}{}{}{}", detail::RowOf(kKinds, source.kind),
                                    source.name.empty() ? "" : " ", source.name,
                                    source.flag.empty() ? "" : " via ", source.flag));
}

}  // namespace mixprec
