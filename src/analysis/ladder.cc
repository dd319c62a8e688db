#include "analysis/ladder.h"

#include <algorithm>

#include "base/lookup.h"
#include "mixprec/chips/reasons.h"
#include "mixprec/modules.h"
#include "mixprec/names.h"

namespace mixprec {
namespace {

constexpr Rung kFloat32{DType::kFloat32};

absl::StatusOr<ModelPlan> PlansUnder(const Policy& policy, const SearchProblem& problem,
                                     const std::vector<std::string>& names) {
  return Resolve(policy, {problem.device, problem.hardware}, {names.begin(), names.end()});
}

Rung RungOf(const ModulePlan& plan) {
  const Precision algorithm = plan.matmul != Precision::kIeee ? plan.matmul : plan.conv;
  const bool counts = plan.default_dtype == DType::kFloat32 && algorithm != Precision::kIeee;
  return {plan.default_dtype, plan.recipe, counts ? algorithm : Precision::kNone};
}

// The policy with every module on the first rung, and with a top-level dtype.
absl::StatusOr<Policy> LowestPolicy(const SearchProblem& problem, const ModelPlan& given) {
  Policy policy = problem.policy;
  const Rung& first = problem.ladder[0];
  const ModulePlan& plan = given.unruled;
  if (first == Rung{}) {
    const DType dtype = IsMeasuredInRegion(given) ? plan.default_dtype : DType::kFloat32;
    MIXPREC_RETURN_IF_ERROR(policy.SetDType(dtype));
    // float32 implies ieee, so the algorithms that ran before are named again.
    if (dtype == DType::kFloat32 && plan.matmul != Precision::kIeee)
      MIXPREC_RETURN_IF_ERROR(policy.SetFp32Precision({}, plan.matmul));
    if (dtype == DType::kFloat32 && plan.conv != plan.matmul)
      MIXPREC_RETURN_IF_ERROR(
          policy.SetFp32Precision({plan.platform.backend, Op::kConv}, plan.conv));
    return policy;
  }
  // Recipes run in a region of the ladder's first 16-bit dtype.
  const auto narrow = std::find_if(problem.ladder.begin(), problem.ladder.end(),
                                   [](const Rung& rung) { return IsNarrow(rung.dtype); });
  const DType region = narrow != problem.ladder.end() ? narrow->dtype : plan.default_dtype;
  MIXPREC_RETURN_IF_ERROR(policy.SetDType(first.dtype != DType::kNone ? first.dtype : region));
  if (first.recipe != plan.recipe) MIXPREC_RETURN_IF_ERROR(policy.SetRecipe(first.recipe));
  if (first.algorithm != Precision::kNone)
    MIXPREC_RETURN_IF_ERROR(policy.SetFp32Precision({}, first.algorithm));
  return policy;
}

// A rung that silently gave way would be certified without having been computed.
absl::Status CheckRuns(const Rung& rung, const ModulePlan& plan, const Hardware& chip) {
  const RecipeDecision decision = DecideFormats(rung.recipe, DType::kBFloat16, chip.Units());
  if (!rung.recipe.empty() && !decision.runs())
    return detail::Invalid("the rung {} cannot run: {}", rung.Name(), Reason(decision, chip));
  const bool lacks_algorithm =
      rung.algorithm != Precision::kNone && plan.platform.runs &&
      plan.platform.runs({plan.platform.backend, Op::kMatmul}, rung.algorithm) != rung.algorithm;
  if (!lacks_algorithm) return absl::OkStatus();
  return detail::Invalid("the rung {} cannot run: {} has no such algorithm", rung.Name(),
                         detail::Escape(chip.name));
}

// The rules that modules need, each with the depth of its modules among those that have one.
struct Group {
  std::size_t depth;
  Rung rung;
  bool has_dtype;  // Otherwise only its recipe differs from what it inherits.
  std::vector<std::string> names;
};

absl::StatusOr<ModuleRule> RuleOf(const Group& group, std::vector<std::string> patterns) {
  ModuleRule rule{std::move(patterns), group.has_dtype ? group.rung.dtype : DType::kNone};
  if (!group.has_dtype || !group.rung.recipe.empty())
    MIXPREC_RETURN_IF_ERROR(rule.settings.SetRecipe(group.rung.recipe));
  if (group.has_dtype && group.rung.algorithm != Precision::kNone)
    MIXPREC_RETURN_IF_ERROR(rule.settings.SetFp32Precision({}, group.rung.algorithm));
  return rule;
}

}  // namespace

std::string Rung::Name() const {
  if (!recipe.empty()) return Describe(recipe);
  return algorithm != Precision::kNone ? mixprec::Name(algorithm) : mixprec::Name(dtype);
}

absl::StatusOr<Rung> ParseRung(std::string_view name) {
  if (const absl::StatusOr<Recipe> recipe = ParseRecipe(name); recipe.ok() && !recipe->empty())
    return Rung{DType::kNone, *recipe};
  const DType dtype = ParseDType(name).value_or(DType::kNone);
  if (dtype == DType::kFloat32 || dtype == DType::kBFloat16 || dtype == DType::kFloat16)
    return Rung{dtype};
  if (!RecipeOfElement(dtype).empty()) return Rung{DType::kNone, RecipeOfElement(dtype)};
  const Precision algorithm = ParsePrecision(name).value_or(Precision::kNone);
  if (algorithm == Precision::kIeee) return kFloat32;
  if (IsAlgorithm(algorithm)) return Rung{DType::kFloat32, {}, algorithm};
  return detail::Invalid(
      "{} is no rung; expected a dtype such as bfloat16, an algorithm such as tf32, or a recipe "
      "such as mxfp8",
      detail::Quote(name));
}

namespace detail {

absl::StatusOr<Ladder> Ladder::Make(const SearchProblem& problem) {
  if (problem.ladder.size() < 2) return Invalid("a ladder needs at least two rungs");
  std::vector<std::string> names = problem.names;
  for (const SearchUnit& unit : problem.units)
    names.insert(names.end(), unit.names.begin(), unit.names.end());
  names.insert(names.end(), problem.without_recipe.begin(), problem.without_recipe.end());
  names.emplace_back();
  MIXPREC_ASSIGN_OR_RETURN(given, PlansUnder(problem.policy, problem, names));
  MIXPREC_ASSIGN_OR_RETURN(lowest, LowestPolicy(problem, given));
  MIXPREC_ASSIGN_OR_RETURN(model, PlansUnder(lowest, problem, names));
  Ladder ladder(lowest, model);
  ladder.rungs_ = problem.ladder;
  if (ladder.rungs_[0] == Rung{}) ladder.rungs_[0].recipe = model.unruled.recipe;
  ladder.names_ = names;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const ModulePlan& plan = model[i];
    const bool has_own_recipe = plan.sources.recipe.module_rule >= 0;
    const bool is_pinned = plan.dtype != DType::kNone || plan.enabled.has_value() ||
                           plan.sources.algorithm.module_rule >= 0 ||
                           (has_own_recipe && !plan.recipe.empty());
    ladder.entries_[rules::DottedPath(names[i])] = {model.plan_of[i], RungOf(plan), is_pinned,
                                                    !has_own_recipe};
  }
  for (const std::string& name : problem.without_recipe)
    ladder.entries_[rules::DottedPath(name)].takes_recipe = false;

  DTypeSet dtypes = {model.unruled.default_dtype};
  for (const Rung& rung : ladder.rungs_) {
    if (problem.hardware.has_value())
      MIXPREC_RETURN_IF_ERROR(CheckRuns(rung, model.unruled, *problem.hardware));
    if (rung.dtype != DType::kNone) dtypes.Insert(rung.dtype);
  }
  if (dtypes == DTypeSet{DType::kBFloat16, DType::kFloat32})
    ladder.scoring_dtype_ = DType::kBFloat16;
  if (dtypes.Contains(DType::kFloat16)) ladder.scoring_dtype_ = DType::kFloat16;
  return ladder;
}

const Ladder::Entry& Ladder::Find(const std::string& name) const {
  const Entry* entry = FindOrNull(entries_, rules::DottedPath(name));
  return entry != nullptr ? *entry : entries_.begin()->second;
}

Rung Ladder::At(const std::string& name, std::size_t rung, bool takes_recipe) const {
  const Entry& entry = Find(name);
  if (entry.is_pinned) return entry.lowest;
  Rung setting = rung == 0 ? entry.lowest : rung < size() ? rungs_[rung] : kFloat32;
  if (setting.dtype == DType::kNone) setting.dtype = entry.lowest.dtype;
  if (!takes_recipe || !entry.takes_recipe) setting.recipe = Recipe();
  return setting;
}

ModulePlan Ladder::PlanOf(const std::string& name, const Rung& setting) const {
  const Entry& entry = Find(name);
  ModulePlan plan = model_.plans[entry.plan];
  if (setting == entry.lowest) return plan;
  plan.region = Region::On(setting.dtype);
  plan.recipe = setting.recipe;
  plan.matmul = plan.conv = NoneAsIeee(setting.algorithm);
  return plan;
}

absl::StatusOr<Policy> Ladder::ForScoring() const {
  std::map<std::string, Rung> settings;
  for (const auto& entry : entries_) settings[entry.first] = {scoring_dtype_};
  return PolicyFor(settings, false);
}

absl::StatusOr<Policy> Ladder::AllOn(std::size_t rung) const {
  std::map<std::string, Rung> settings;
  for (const auto& entry : entries_) settings[entry.first] = At(entry.first, rung);
  return PolicyFor(settings, false);
}

absl::StatusOr<Policy> Ladder::PolicyFor(const std::map<std::string, Rung>& settings,
                                         bool fold) const {
  std::map<std::string, Rung> wanted;  // A parent sorts before its children.
  for (const auto& [name, setting] : settings) wanted[rules::DottedPath(name)] = setting;
  for (const auto& [path, entry] : entries_) {
    if (entry.is_pinned) wanted[path] = entry.lowest;
    if (!entry.takes_recipe && !entry.is_pinned) wanted.try_emplace(path, At(path, 0));
  }

  // A module needs a rule if it differs from what it inherits. Rules for inner modules come later.
  std::vector<Group> groups;
  std::map<std::string, std::size_t> ruled;  // The depth of each module's rule.
  for (const auto& [path, rung] : wanted) {
    std::string above = path;
    while (!above.empty() && ruled.count(above) == 0) above.resize(above.rfind('.'));
    const bool is_nested = ruled.count(above) != 0;
    const Rung& inherited = is_nested ? wanted[above] : Find(path).lowest;
    if (rung == inherited) continue;
    const Group own{is_nested ? ruled[above] + 1 : 0,
                    rung,
                    rung.dtype != inherited.dtype || rung.algorithm != inherited.algorithm,
                    {}};
    ruled[path] = own.depth;
    auto group = std::find_if(groups.begin(), groups.end(), [&](const Group& one) {
      return one.depth == own.depth && one.rung == own.rung && one.has_dtype == own.has_dtype;
    });
    if (group == groups.end()) group = groups.insert(group, own);
    group->names.push_back(path);
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](const Group& a, const Group& b) { return a.depth < b.depth; });

  Policy policy = lowest_;
  for (const Group& group : groups) {
    std::vector<std::string> patterns = fold ? FoldIntoPatterns(group.names, names_) : group.names;
    if (!fold) std::transform(patterns.begin(), patterns.end(), patterns.begin(), ExactPattern);
    MIXPREC_ASSIGN_OR_RETURN(rule, RuleOf(group, std::move(patterns)));
    MIXPREC_RETURN_IF_ERROR(AddModuleRule(policy, rule));
  }
  return policy;
}

}  // namespace detail
}  // namespace mixprec
