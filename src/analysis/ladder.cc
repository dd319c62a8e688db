#include "analysis/ladder.h"

#include <algorithm>
#include <map>

#include "base/lookup.h"
#include "mixprec/analysis/arithmetic.h"
#include "mixprec/modules.h"
#include "mixprec/names.h"

namespace mixprec {
namespace {

// The plans of some of the problem's modules.
absl::StatusOr<ModelPlan> PlansUnder(const Policy& policy, const SearchProblem& problem,
                                     const std::optional<Hardware>& hardware,
                                     const std::vector<std::string>& names) {
  MIXPREC_ASSIGN_OR_RETURN(model, Resolve(policy, {problem.device, hardware}, {}));
  if (model.names != nullptr) {
    std::vector<std::string> all = problem.names;
    all.insert(all.end(), names.begin(), names.end());
    model.names = std::make_shared<const rules::ModuleNames>(all);
  }
  return PlanMore(model, {names.begin(), names.end()});
}

Rung RungOf(const ModulePlan& plan) { return {plan.default_dtype, plan.recipe}; }

// What a module gets on a rung, given what it has under the lowest policy.
Rung Raised(const SearchProblem& problem, const Rung& lowest, std::size_t rung) {
  if (rung == 0 || lowest.dtype == DType::kFloat32) return lowest;
  const Rung& step = problem.ladder[rung];
  return {step.dtype != DType::kNone ? step.dtype : lowest.dtype, step.recipe};
}

}  // namespace

absl::StatusOr<Rung> ParseRung(std::string_view name) {
  if (const absl::StatusOr<Recipe> recipe = ParseRecipe(name); recipe.ok() && !recipe->empty())
    return Rung{DType::kNone, *recipe};
  const DType dtype = ParseDType(name).value_or(DType::kNone);
  if (dtype == DType::kFloat32 || dtype == DType::kBFloat16 || dtype == DType::kFloat16)
    return Rung{dtype};
  return detail::Invalid(
      "{} is no rung; expected float32, bfloat16, float16 or a recipe such as mxfp8",
      detail::Quote(name));
}

absl::StatusOr<Policy> LowestPolicy(const SearchProblem& problem) {
  if (problem.ladder.size() < 2) return detail::Invalid("a ladder needs at least two rungs");
  Policy policy = problem.policy;
  MIXPREC_ASSIGN_OR_RETURN(given, PlansUnder(policy, problem, problem.hardware, {}));
  const Rung& first = problem.ladder[0];
  const bool keeps_policy = first == Rung{};
  // Recipes run in a region of the ladder's first 16-bit dtype.
  const auto region = std::find_if(problem.ladder.begin(), problem.ladder.end(),
                                   [](const Rung& rung) { return rung.dtype != DType::kNone; });
  const bool names_region =
      !keeps_policy && region != problem.ladder.end() && region->dtype != DType::kFloat32;
  MIXPREC_RETURN_IF_ERROR(
      policy.SetDType(names_region ? region->dtype : given.unruled.default_dtype));
  if (!keeps_policy && first.recipe != given.unruled.recipe)
    MIXPREC_RETURN_IF_ERROR(policy.SetRecipe(first.recipe));
  return policy;
}

absl::StatusOr<std::vector<double>> LadderCosts(const SearchProblem& problem,
                                                const Hardware& hardware, std::string_view name,
                                                const std::vector<UnitProduct>& products,
                                                double values) {
  MIXPREC_ASSIGN_OR_RETURN(lowest, LowestPolicy(problem));
  MIXPREC_ASSIGN_OR_RETURN(model, PlansUnder(lowest, problem, hardware, {std::string(name)}));
  std::vector<double> costs;
  for (std::size_t i = 0; i < problem.ladder.size(); ++i) {
    const Rung rung = Raised(problem, RungOf(model[0]), i);
    ModulePlan plan(model.unruled.platform);
    plan.recipe = rung.recipe;
    double cost = values * Info(rung.dtype).bits / 32;
    for (const auto& [shape, has_weight] : products) {
      const double terms =
          static_cast<double>(shape.rows * shape.columns) * static_cast<double>(shape.inner);
      cost += terms * CostOf(plan.ArithmeticFor(Region::On(rung.dtype),
                                                {shape, DType::kFloat32, has_weight}),
                             hardware);
    }
    costs.push_back(cost);
  }
  return costs;
}

namespace detail {

absl::StatusOr<Policy> PolicyFor(const SearchProblem& problem, const Rungs& rungs, bool fold) {
  MIXPREC_ASSIGN_OR_RETURN(lowest, LowestPolicy(problem));
  std::vector<std::string> names = problem.names;
  for (const SearchUnit& unit : problem.units)
    names.insert(names.end(), unit.names.begin(), unit.names.end());
  MIXPREC_ASSIGN_OR_RETURN(model, PlansUnder(lowest, problem, problem.hardware, names));
  std::map<std::string, Rung> unraised;
  std::map<std::string, Rung> wanted;  // A parent sorts before its children.
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string path = NormalizeModulePath(names[i]);
    unraised[path] = RungOf(model[i]);
    if (unraised[path].dtype == DType::kFloat32) wanted[path] = unraised[path];
  }
  for (std::size_t i = 0; i < rungs.size(); ++i) {
    for (const std::string& name : problem.units[i].names) {
      const std::string path = NormalizeModulePath(name);
      wanted[path] = Raised(problem, unraised[path], rungs[i]);
    }
  }

  // A module needs a rule if it differs from what it inherits. Rules for inner modules come later.
  struct Group {
    std::size_t depth;
    Rung rung;
    std::vector<std::string> names;
  };
  std::vector<Group> groups;
  std::map<std::string, std::size_t> ruled;  // The depth of each module's rule.
  for (const auto& entry : wanted) {
    const std::string& name = entry.first;
    std::string above = name;
    while (!above.empty() && ruled.count(above) == 0) {
      const std::size_t dot = above.rfind('.');
      above.resize(dot == std::string::npos ? 0 : dot);
    }
    const bool is_nested = ruled.count(above) != 0;
    if (entry.second == (is_nested ? wanted[above] : unraised[name])) continue;
    const std::size_t depth = is_nested ? ruled[above] + 1 : 0;
    ruled[name] = depth;
    auto group = std::find_if(groups.begin(), groups.end(), [&](const Group& one) {
      return one.depth == depth && one.rung == entry.second;
    });
    if (group == groups.end()) group = groups.insert(group, {depth, entry.second, {}});
    group->names.push_back(name);
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](const Group& a, const Group& b) { return a.depth < b.depth; });

  Policy policy = lowest;
  for (const Group& group : groups) {
    ModuleRule rule{group.names, group.rung.dtype};
    std::transform(rule.patterns.begin(), rule.patterns.end(), rule.patterns.begin(), ExactPattern);
    if (fold) rule.patterns = FoldIntoPatterns(group.names, names);
    if (!group.rung.recipe.empty())
      MIXPREC_RETURN_IF_ERROR(rule.settings.SetRecipe(group.rung.recipe));
    MIXPREC_RETURN_IF_ERROR(AddModuleRule(policy, rule));
  }
  return policy;
}

}  // namespace detail
}  // namespace mixprec
