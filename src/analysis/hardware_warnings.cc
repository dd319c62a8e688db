// What a policy asks for that a chip cannot give.
#include <algorithm>

#include "base/lookup.h"
#include "mixprec/analysis/report.h"
#include "mixprec/hardware.h"
#include "mixprec/modules.h"
#include "mixprec/names.h"

namespace mixprec {
namespace {

// Why the chip cannot give both operands of a product this dtype, or "".
std::string OperandProblem(DType dtype, const Hardware& hardware) {
  if (dtype == DType::kTf32 || !Info(dtype).HasSign())
    return fmt::format("no operand is stored as {}", Name(dtype));
  if (hardware.SupportFor(dtype) == Support::kUnsupported)
    return fmt::format("{} lacks {}", detail::Escape(hardware.name), Name(dtype));
  const bool is_pair = dtype == DType::kFloat8E5m2 && hardware.kind == HardwareKind::kNvidiaGpu;
  return is_pair ? Info(Obstacle::kE5m2Pair).reason : "";
}

// `settings` has no hardware sections.
std::vector<std::string> Shortfalls(const Policy& settings, const Hardware& hardware) {
  std::vector<std::string> found;
  for (const Node node : AllNodes()) {
    const Effective effective = EffectivePrecision(settings, hardware, node);
    if (node.op != Op::kAll && effective.falls_short &&
        effective.requested.value != Precision::kNone) {
      found.push_back(effective.reason);
    }
  }
  std::vector<DeviceType> devices = {DeviceTypeOf(hardware)};
  if (hardware.Serves(Backend::kXla)) devices.push_back(DeviceType::kXla);
  for (const DeviceType device : devices) {
    for (const std::string& op : settings.ListedOps(device)) {
      const OpRule rule = settings.Rule(device, op).value;
      if (rule.policy != CastPolicy::kFixedDType) continue;
      const std::string problem = OperandProblem(rule.dtype, hardware);
      if (problem.empty()) continue;
      found.push_back(fmt::format("the {} rule for {} cannot run: {}", Name(device),
                                  detail::Quote(detail::Cut(op, '.').first), problem));
    }
  }
  const Recipe recipe = settings.RequestedRecipe().value;
  const RecipeDecision decision = DecideRecipe(recipe, DType::kBFloat16, hardware.Units());
  if (!recipe.empty() && !decision.runs()) {
    found.push_back(fmt::format("the recipe {} gives way to the region's dtype: {}",
                                Describe(recipe), Reason(decision, hardware)));
  }
  return found;
}

}  // namespace

std::vector<std::string> HardwareWarnings(const Policy& policy, const Hardware& hardware) {
  std::vector<std::string> warnings;
  const auto add = [&](const std::string& where, const Policy& settings) {
    for (const std::string& problem : Shortfalls(settings, hardware)) {
      if (std::count(warnings.begin(), warnings.end(), where + problem) == 0)
        warnings.push_back(where + problem);
    }
  };
  const Policy view = policy.ForHardware(hardware.name);
  add("", view);
  const std::vector<ModuleRule> rules = ModuleRules(view);
  for (std::size_t i = 0; i < rules.size(); ++i)
    add(fmt::format("module rule {}: ", i), rules[i].settings);
  return warnings;
}

}  // namespace mixprec
