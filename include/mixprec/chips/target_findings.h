// The findings that follow from a policy's settings and its target, whatever the model. `Names`
// lists and spells the nodes and device types that the policy knows.
#ifndef MIXPREC_CHIPS_TARGET_FINDINGS_H_
#define MIXPREC_CHIPS_TARGET_FINDINGS_H_

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "mixprec/chips/reasons.h"
#include "mixprec/rules/model_plan.h"

namespace mixprec::detail {

template <typename Test>
bool AnyPart(const Layer& policy, Test test) {
  bool found = false;
  ForEachPart(policy, [&](const Layer& layer, auto /*rule*/) { found = found || test(layer); });
  return found;
}

// Whether the layer or one of its module rules has an autocast setting for this very device.
inline bool MentionsDevice(const Layer& policy, DeviceType device) {
  return AnyPart(policy, [&](const Layer& layer) {
    return layer.mode.count(device) + layer.dtype.count(device) + layer.rules.count(device) != 0;
  });
}

inline void AddOnce(std::vector<Finding>& findings, FindingKind kind,
                    std::optional<std::size_t> rule, const std::string& what) {
  const std::string message =
      rule ? Concat("module rule ", std::to_string(*rule), ": ", what) : what;
  if (findings.empty() || findings.back().message != message)
    findings.push_back({kind, message, rule});
}

template <typename Names>
void FindOtherDevices(const Names& names, const ModelPlan& model, std::vector<Finding>& findings) {
  const Layer& policy = model.policy;
  const DeviceType device = model.unruled.platform.device;
  const bool has_region =
      ForDevice(policy.mode, device) != nullptr || ForDevice(policy.dtype, device) != nullptr;
  std::vector<std::string> others;
  for (const DeviceType other : names.Devices()) {
    const bool gets_region = policy.mode.count(other) + policy.dtype.count(other) != 0;
    const bool gets_more = AnyPart(policy, [&](const Layer& layer) {
      return layer.rules.count(other) != 0 ||
             (&layer != &policy && layer.mode.count(other) + layer.dtype.count(other) != 0);
    });
    if ((gets_region && !has_region) || (gets_more && !MentionsDevice(policy, device)))
      others.push_back(names.Name(other));
  }
  if (others.empty()) return;
  findings.push_back({FindingKind::kOtherDevice,
                      Concat("the autocast settings for ", Join(others, ", "),
                             " have no effect on ", names.Name(device),
                             has_region ? "" : R"(; a top-level "dtype" holds on every device)")});
}

template <typename Names>
void FindOtherBackends(const Names& names, const ModelPlan& model, std::vector<Finding>& findings) {
  const Platform& platform = model.unruled.platform;
  std::set<std::string> others;
  ForEachPart(model.policy, [&](const Layer& layer, auto /*rule*/) {
    for (const auto& entry : layer.fp32) {
      const Backend backend = entry.first.backend;
      if (backend != Backend::kGeneric && backend != platform.backend)
        others.insert(names.Name(Node{backend}));
    }
  });
  if (others.empty()) return;
  findings.push_back(
      {FindingKind::kOtherBackend,
       Concat("the float32 precision of ", Join({others.begin(), others.end()}, ", "),
              " has no effect where ", names.Name(Node{platform.backend}), " runs")});
}

template <typename Names>
void FindAutocastOff(const Names& names, const ModelPlan& model, std::vector<Finding>& findings) {
  const DeviceType device = model.unruled.platform.device;
  std::set<std::string> idle;
  const auto look_at = [&](const ModulePlan& plan) {
    if (plan.region.is_open() || plan.enabled == false) return;
    const Sourced<DType>* dtype = ForDevice(plan.settings.dtype, device);
    if (dtype != nullptr && dtype->value != DType::kFloat32) idle.insert(Name(dtype->value));
    if (!plan.recipe.empty()) idle.insert("the recipe " + Describe(plan.recipe));
    if (plan.settings.rules.count(device) != 0) idle.insert("op rules");
  };
  if (model.plans.empty()) look_at(model.unruled);
  std::for_each(model.plans.begin(), model.plans.end(), look_at);
  if (idle.empty()) return;
  findings.push_back(
      {FindingKind::kAutocastOff,
       Concat("autocast is off on ", names.Name(device),
              ", so this has no effect unless the caller opens a region: ",
              Join({idle.begin(), idle.end()}, ", "), "; a top-level \"dtype\" turns it on")});
}

// Why the chip cannot give both operands of a product this dtype, or "".
inline std::string OperandProblem(DType dtype, const Hardware& hardware) {
  if (dtype == DType::kTf32 || !Info(dtype).HasSign())
    return Concat("no operand is stored as ", Name(dtype));
  if (hardware.SupportFor(dtype) == Support::kUnsupported)
    return Concat(Escape(hardware.name), " lacks ", Name(dtype));
  const bool is_pair = dtype == DType::kFloat8E5m2 && hardware.kind == HardwareKind::kNvidiaGpu;
  return is_pair ? Info(Obstacle::kE5m2Pair).reason : "";
}

// Settings for other devices and backends, and those that need a region which nobody opens.
template <typename Names>
void FindIdleSettings(const Names& names, const ModelPlan& model, std::vector<Finding>& findings) {
  FindOtherDevices(names, model, findings);
  FindOtherBackends(names, model, findings);
  FindAutocastOff(names, model, findings);
}

// Op rules that mean a recipe.
inline void FindScaledRules(const ModelPlan& model, std::vector<Finding>& findings) {
  ForEachPart(model.policy, [&](const Layer& layer, std::optional<std::size_t> rule) {
    const OpRules* ops = FindOrNull(layer.rules, model.unruled.platform.device);
    if (ops == nullptr) return;
    for (const auto& [key, setting] : ops->all()) {
      if (IsScaledRule(model.policy.known_ops, key, setting.value))
        AddOnce(findings, FindingKind::kScaledRule, rule, ExplainScaledRule(key, setting.value));
    }
  });
}

// What the chip cannot give.
template <typename Names>
void FindChipLimits(const Names& names, const ModelPlan& model, const Hardware& hardware,
                    bool tf32_veto, std::vector<Finding>& findings) {
  const Platform& platform = model.unruled.platform;
  ForEachPart(model.policy, [&](const Layer& layer, std::optional<std::size_t> rule) {
    const auto add = [&](FindingKind kind, const std::string& what) {
      AddOnce(findings, kind, rule, what);
    };
    for (const Node node : layer.fp32.empty() ? std::vector<Node>() : names.Nodes()) {
      const Resolution asked = ResolveNode(layer.fp32, node, names.Accepted(node.backend));
      if (node.op == Op::kAll || asked.value == Precision::kNone) continue;
      const Effective effective = Explain(names, hardware, node, asked, tf32_veto);
      if (effective.falls_short) add(FindingKind::kChipLacks, effective.reason);
    }
    for (const auto& [device, ops] : layer.rules) {
      if (device != platform.device &&
          !(device == DeviceType::kXla && hardware.Serves(Backend::kXla)))
        continue;
      for (const auto& [key, setting] : ops.all()) {
        const DType dtype = AsCast(model.policy.known_ops, key, setting.value).dtype;
        const std::string problem = dtype != DType::kNone ? OperandProblem(dtype, hardware) : "";
        if (problem.empty()) continue;
        add(FindingKind::kChipLacks, Concat("the ", names.Name(device), " rule for ",
                                            Quote(FamilyOf(key)), " cannot run: ", problem));
      }
    }
    const Recipe recipe = ResolveRecipe(layer, platform.device).value;
    if (recipe.empty() || platform.lacks_recipes) return;
    const DType own = rule ? model.policy.modules->rules()[*rule]->dtype : DType::kNone;
    const RecipeDecision decision = DecideFormats(
        recipe, own != DType::kNone ? own : model.unruled.default_dtype, hardware.Units());
    if (!decision.runs()) {
      add(FindingKind::kChipLacks,
          Concat("the recipe ", Describe(recipe),
                 " gives way to the region's dtype: ", Reason(decision, hardware)));
    } else if (!decision.runs_in_torch()) {
      add(FindingKind::kTorchRefuses,
          Concat(Escape(hardware.name), " has the instructions for the recipe ", Describe(recipe),
                 ", but ", Describe(decision.torch_refusal)));
    }
  });
}

}  // namespace mixprec::detail

#endif  // MIXPREC_CHIPS_TARGET_FINDINGS_H_
