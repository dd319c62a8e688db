#include "mixprec/resolve.h"

#include <memory>

#include "mixprec/chips/running.h"
#include "mixprec/chips/target_findings.h"
#include "mixprec/rules/model_findings.h"
#include "policy/sections/extensions.h"
#include "process/registry.h"

namespace mixprec {
namespace detail {
namespace {

// The device whose settings apply under Target::follows_file.
DeviceType DeviceOfFile(const Vocabulary& names, const Layer& policy, DeviceType device) {
  if (MentionsDevice(policy, device) || ModelDType(policy).value != DType::kNone) return device;
  std::optional<DeviceType> first;
  for (const DeviceType other : names.Devices()) {
    const AutocastState state = ResolveState(policy, other, names.Device(other));
    if (!state.enabled) continue;
    if (first && state.dtype != ResolveDType(policy, *first, names.Device(*first)).value)
      return device;
    first = first.value_or(other);
  }
  return first.value_or(device);
}

Platform PlatformFor(const Vocabulary& names, const Layer& policy, const Target& target,
                     DeviceType device, bool tf32_veto) {
  Platform platform(device);
  // A device of the user's own runs on the backend of its name.
  platform.backend = names.ParseBackend(names.Name(device)).value_or(platform.backend);
  platform.accepts = names.Accepted(platform.backend);
  if (target.follows_file) platform.device = DeviceOfFile(names, policy, device);
  platform.facts = names.Device(platform.device);
  platform.opens_region = target.opens_region;
  platform.lacks_recipes = target.lacks_recipes;
  platform.keeps_storage = target.keeps_storage;
  if (target.hardware.has_value()) {
    platform.chip = target.hardware->Units();
    platform.runs = [chip = std::make_shared<const Hardware>(*target.hardware), tf32_veto](
                        Node node, Precision allowed) {
      return Runs(*chip, node, allowed, tf32_veto);
    };
  }
  return platform;
}

}  // namespace
}  // namespace detail

absl::StatusOr<ModelPlan> Resolve(const Policy& policy, const Target& target,
                                  const std::vector<Module>& modules) {
  const detail::Vocabulary names = detail::NamesFor(policy);
  const std::optional<Hardware>& chip = target.hardware;
  DeviceType device = target.device.value_or(chip ? DeviceTypeOf(*chip) : DeviceType::kCuda);
  MIXPREC_RETURN_IF_ERROR(names.Check(device));
  const rules::Layer layer = LayerFor(detail::PolicyAccess::Of(policy), chip ? chip->name : "");
  const bool is_named = target.device || chip;
  if (!is_named && target.follows_file) device = detail::DeviceOfFile(names, layer, device);
  const bool tf32_veto = policy.NvidiaTf32Vetoed();
  for (const Alias& alias : target.aliases)
    MIXPREC_RETURN_IF_ERROR(detail::FromProblem(alias.Problem()));
  std::shared_ptr<const rules::ModuleNames> aliased;
  if (!target.aliases.empty())
    aliased = std::make_shared<const rules::ModuleNames>(PathsOf(modules), target.aliases);
  ModelPlan model = PlanModel(layer, detail::PlatformFor(names, layer, target, device, tf32_veto),
                              modules, aliased);

  std::vector<Finding> findings;
  if (modules.empty()) {
    for (const ModuleMatch one : layer.modules->counting_from_end())
      findings.push_back(detail::NeedsNames(*layer.modules, one));
  } else {
    FindIdleRules(model, modules, findings);
  }
  if (const DeviceType lender = model.unruled.platform.device; lender != device) {
    findings.push_back(
        {FindingKind::kBorrowedDevice,
         Format("the policy says nothing for {}, so its autocast settings for {} apply",
                names.Name(device), names.Name(lender))});
  }
  if (is_named) FindIdleSettings(names, model, findings);
  detail::FindScaledRules(model, findings);
  if (chip) FindChipLimits(names, model, *chip, tf32_veto, findings);
  FindRecipesNotRun(model, modules, findings);
  FindStorageLimits(model, modules, findings);
  model.findings = std::move(findings);
  return model;
}

ModelPlan PlanMore(const ModelPlan& model, const std::vector<Module>& modules) {
  return PlanModel(model.policy, model.unruled.platform, modules, model.names);
}

std::optional<std::string> Extension(const ModulePlan& plan, std::string_view key) {
  return detail::FindExtension(plan.settings, key);
}

std::map<std::string, std::string> Extensions(const ModulePlan& plan) {
  std::map<std::string, std::string> all;
  for (const auto& [key, setting] : detail::WholeExtensions(plan.settings))
    all[key] = setting.value;
  return all;
}

Policy AsPolicy(const ModulePlan& plan) { return detail::PolicyAccess::Make({plan.settings}); }

}  // namespace mixprec
