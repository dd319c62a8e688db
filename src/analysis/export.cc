#include "mixprec/analysis/export.h"

#include <algorithm>
#include <numeric>

#include "analysis/groups.h"
#include "analysis/layer_recipes.h"
#include "base/lookup.h"
#include "mixprec/rules/model_findings.h"

namespace mixprec {
namespace detail {
namespace {

using LayerKind = ExportLayer::Kind;

constexpr const char* kDestinations[] = {"compressed-tensors", "torchao"};
constexpr int kIntegerGroups[] = {128, 64, 32};  // Those that servers' kernels take.

struct Exportable {
  RecipeName name;
  bool in_torchao;
  bool in_experts;  // transformers loads the others into fused experts wrongly, or not at all.
};
// compressed-tensors has all of these. Of two that are as near to a recipe, the first is proposed.
constexpr Exportable kExportable[] = {
    {RecipeName::kFp8Rowwise, true, true},     {RecipeName::kFp8, true, false},
    {RecipeName::kFp8Blockwise, true, false},  {RecipeName::kMxfp8, true, false},
    {RecipeName::kNvfp4, true, false},         {RecipeName::kMxfp4, true, false},
    {RecipeName::kInt8, true, false},          {RecipeName::kInt8Weights, true, true},
    {RecipeName::kInt4Weights, true, true},    {RecipeName::kFp8RowwiseWeights, true, true},
    {RecipeName::kFp8Weights, true, false},    {RecipeName::kFp8BlockwiseWeights, false, false},
    {RecipeName::kMxfp8Weights, false, false}, {RecipeName::kNvfp4Weights, true, false},
    {RecipeName::kMxfp4Weights, false, false},
};

// One destination, for a model whose other tensors have one dtype.
class Holder {
 public:
  Holder(Destination destination, DType dtype)
      : is_torchao_(destination == Destination::kTorchao),
        name_(RowOf(kDestinations, destination)),
        dtype_(dtype) {}

  // Why no layer can have the recipe, or "".
  [[nodiscard]] std::string FormatProblem(const Recipe& recipe) const {
    const ProductRecipe& own = recipe[LinearProduct::kForward];
    if (!own.empty() && (Find(own) == nullptr || !HasRounding(own.left) || !HasRounding(own.right)))
      return Format("{} has no such format", name_);
    const bool needs_bfloat16 = !is_torchao_ && own.right.has_scale_codes();
    return needs_bfloat16 && dtype_ != DType::kBFloat16
               ? "that format loads only in a bfloat16 model"
               : "";
  }

  // Why this layer cannot have a recipe that has no such problem, or "".
  [[nodiscard]] std::string LayerProblem(const Recipe& recipe, const ExportLayer& layer) const {
    const ProductRecipe& own = recipe[LinearProduct::kForward];
    if (own.empty()) return "";
    if (layer.kind == LayerKind::kOther || (is_torchao_ && layer.kind == LayerKind::kExperts))
      return "it is no plain nn.Linear";
    if (layer.kind == LayerKind::kTied && !is_torchao_) return "its weight is tied to another";
    if (layer.kind == LayerKind::kExperts && !Find(own)->in_experts)
      return "transformers cannot load that format into fused experts";
    // torchao leaves other shapes of its scaled float products as they are.
    const bool needs_16 = is_torchao_ && !own.right.is_integer() &&
                          (own.narrows_both() || own.right.has_scale_codes());
    const int least = needs_16 ? 16 : 1;
    for (const auto& [size, group] : {std::pair(layer.inner, own.right.block),
                                      std::pair(layer.columns, own.right.block_rows)}) {
      const auto multiple = static_cast<std::size_t>(std::max(group, least));
      if (size % multiple != 0) return Format("its width {} is no multiple of {}", size, multiple);
    }
    return "";
  }

  [[nodiscard]] std::string Problem(const Recipe& recipe, const ExportLayer& layer) const {
    std::string problem = FormatProblem(recipe);
    return problem.empty() ? LayerProblem(recipe, layer) : problem;
  }

  [[nodiscard]] Recipe Nearest(const Recipe& recipe, const ExportLayer& layer) const {
    const ProductRecipe& own = recipe[LinearProduct::kForward];
    Recipe nearest;
    int best = -1;
    for (const Exportable& row : kExportable) {
      const Recipe other = WithGroupFor(NamedRecipe(row.name), layer.inner);
      const ScaledFormat weight = other[Role::kWeight];
      const int likeness =
          ((Info(weight.element).bits > 4) == (Info(own.right.element).bits > 4) ? 16 : 0) +
          (other[Role::kInput].empty() == own.left.empty() ? 8 : 0) +
          (weight.is_integer() == own.right.is_integer() ? 4 : 0) +
          (weight.scale == own.right.scale ? 2 : 0) +
          (weight.block == own.right.block && weight.block_rows == own.right.block_rows ? 1 : 0);
      if (own.right.empty() || likeness <= best || !Problem(other, layer).empty()) continue;
      best = likeness;
      nearest = other;
    }
    return nearest;
  }

  [[nodiscard]] Recipe AsStored(const Recipe& recipe) const {
    const auto stored = [&](ScaledFormat format) {
      return is_torchao_ && !format.is_integer() ? format : AsCompressed(format, dtype_);
    };
    const ProductRecipe& own = recipe[LinearProduct::kForward];
    return RecipeOfForward(stored(own.left), stored(own.right));
  }

  static Recipe WithGroupFor(Recipe recipe, std::size_t inner) {
    ScaledFormat weight = recipe[Role::kWeight];
    for (const int group : kIntegerGroups) {
      if (!weight.is_integer() || group > weight.block ||
          inner % static_cast<std::size_t>(group) != 0)
        continue;
      weight.block = group;
      return recipe.Set(Role::kWeight, weight);
    }
    return recipe;
  }

 private:
  [[nodiscard]] const Exportable* Find(const ProductRecipe& product) const {
    for (const Exportable& row : kExportable) {
      ProductRecipe named = NamedRecipe(row.name)[LinearProduct::kForward];
      const int group = product.right.block;
      const bool is_usual = group == 0 || std::count(std::begin(kIntegerGroups),
                                                     std::end(kIntegerGroups), group) != 0;
      if (named.right.is_integer() && named.left.empty() && is_usual) named.right.block = group;
      if (HaveOneLayout(named.left, product.left) && HaveOneLayout(named.right, product.right) &&
          (row.in_torchao || !is_torchao_))
        return &row;
    }
    return nullptr;
  }

  // A named recipe's rounding stands for the destination's own.
  [[nodiscard]] bool HasRounding(ScaledFormat format) const {
    if (format.empty() || format.rounding == ScaleTypeOf(format.scale)->usual) return true;
    if (is_torchao_)
      return format.has_scale_codes() && format.rounding != ScaleRounding::kThreeQuarters;
    return format.rounding == AsCompressed(format, dtype_).rounding;
  }

  bool is_torchao_;
  const char* name_;
  DType dtype_;
};

absl::StatusOr<ModelPlan> PlansFor(const Policy& policy, const std::vector<std::string>& names) {
  Target target;
  target.follows_file = true;
  return Resolve(policy, target, {names.begin(), names.end()});
}

// A checkpoint has one dtype, which is bfloat16 unless the policy names float16.
absl::StatusOr<DType> DTypeFor(const ModelPlan& plans, Destination destination,
                               const ExportModel& model) {
  if (destination == Destination::kTorchao) return model.stored;
  const Region region = plans.unruled.region;
  if (region.state == Region::State::kFullPrecision)
    return Invalid("a compressed checkpoint loads in 16 bits; give the policy the dtype bfloat16");
  return region.is_open() ? region.dtype : DType::kBFloat16;
}

absl::Status CheckFused(const ExportModel& model, const ExportPlan& plan) {
  const auto is_experts = [](const ExportLayer& one) { return one.kind == LayerKind::kExperts; };
  const auto experts = static_cast<std::size_t>(
      std::find_if(model.layers.begin(), model.layers.end(), is_experts) - model.layers.begin());
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    const bool has_experts = is_experts(model.layers[i]);
    const std::size_t first = has_experts ? experts : plan.fused[i];
    if (plan.recipes[i] == plan.recipes[first]) continue;
    return Invalid("cannot export {} as {}, since {}; give it {}, as {} has",
                   Quote(model.layers[i].name), Describe(plan.recipes[i]),
                   has_experts ? "transformers loads all experts in one format"
                               : "servers fuse it with another layer",
                   Describe(plan.recipes[first]), Quote(model.layers[first].name));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace detail

absl::StatusOr<Destination> ParseDestination(std::string_view name) {
  return detail::ParseEnum<Destination>("destination", name, detail::kDestinations);
}

std::vector<std::size_t> FusedLayers(const ExportModel& model) {
  std::vector<SearchUnit> units;
  units.reserve(model.layers.size());
  for (const ExportLayer& layer : model.layers) units.push_back({{layer.name}});
  return detail::TieUnits(units, UsualTies()).value_or(std::vector<std::size_t>());
}

absl::StatusOr<ExportPlan> PlanExport(const Policy& policy, Destination destination,
                                      const ExportModel& model) {
  MIXPREC_ASSIGN_OR_RETURN(whole, detail::PlansFor(policy, model.names));
  MIXPREC_ASSIGN_OR_RETURN(dtype, detail::DTypeFor(whole, destination, model));
  const bool is_torchao = destination == Destination::kTorchao;
  const detail::Holder holder(destination, dtype);
  std::vector<Module> modules;
  modules.reserve(model.layers.size());
  for (const ExportLayer& layer : model.layers) modules.emplace_back(layer.name);
  const ModelPlan plans = PlanMore(whole, modules);
  ExportPlan plan{dtype, {}, FusedLayers(model), policy, whole.findings};
  detail::Gatherer skipped(modules);
  detail::LayerRecipes stored;
  bool is_as_written = true;
  for (std::size_t i = 0; i < modules.size(); ++i) {
    const ExportLayer& layer = model.layers[i];
    Recipe recipe = plans[i].recipe;
    if (!is_torchao && plans[i].dtype != DType::kNone && plans[i].dtype != dtype) {
      return detail::Invalid(
          "cannot export {} in {}, since a checkpoint loads in one dtype; the nearest is the "
          "recipe none, in {}",
          detail::Quote(layer.name), Name(plans[i].dtype), Name(dtype));
    }
    if (const std::string problem = holder.Problem(recipe, layer); !problem.empty()) {
      const std::string nearest = Describe(holder.Nearest(recipe, layer));
      if (!is_torchao || !holder.FormatProblem(recipe).empty()) {
        return detail::Invalid(
            "cannot export {} as {}, since {}; the nearest recipe that fits is {}",
            detail::Quote(layer.name), Describe(recipe), problem, nearest);
      }
      skipped.Add(FindingKind::kRecipeNotRun,
                  Format("torchao does not convert a layer to {}, since {}; the nearest recipe "
                         "that fits is {}",
                         Describe(recipe), problem, nearest),
                  i);
      recipe = Recipe();
    }
    plan.recipes.push_back(holder.AsStored(recipe));
    stored.emplace_back(layer.name, plan.recipes.back());
    is_as_written = is_as_written && plan.recipes.back() == plans[i].recipe;
  }
  skipped.MoveTo(plan.findings);
  if (!is_torchao) MIXPREC_RETURN_IF_ERROR(detail::CheckFused(model, plan));
  if (is_as_written && whole.unruled.region.is_open()) return plan;
  plan.policy = Policy();
  MIXPREC_RETURN_IF_ERROR(plan.policy.SetDType(dtype));
  MIXPREC_ASSIGN_OR_RETURN(rules, detail::RulesFor(stored, Recipe(), model.names));
  for (const ModuleRule& rule : rules) MIXPREC_RETURN_IF_ERROR(AddModuleRule(plan.policy, rule));
  return plan;
}

absl::StatusOr<SearchProblem> ForDestination(SearchProblem problem, Destination destination,
                                             const ExportModel& model) {
  using Kind = ExportLayer::Kind;
  MIXPREC_ASSIGN_OR_RETURN(plans, detail::PlansFor(problem.policy, {}));
  MIXPREC_ASSIGN_OR_RETURN(dtype, detail::DTypeFor(plans, destination, model));
  const bool is_torchao = destination == Destination::kTorchao;
  const detail::Holder holder(destination, dtype);
  // Autocast keeps a wider model's residual sums wide, and so would hide their overflow.
  if (!is_torchao && dtype == DType::kFloat16 && model.stored != dtype) {
    return detail::Invalid(
        "a float16 checkpoint runs wholly in float16; load the model in that dtype to tune it, or "
        "give the policy the dtype bfloat16");
  }
  if (!problem.ladder.empty() && problem.ladder[0] == Rung{}) {
    const Recipe own = plans.unruled.recipe;
    problem.ladder = {{DType::kNone, own.empty() ? NamedRecipe(RecipeName::kInt4Weights) : own},
                      {dtype}};
    if (own.empty())
      problem.ladder.insert(problem.ladder.begin() + 1,
                            {DType::kNone, NamedRecipe(RecipeName::kInt8Weights)});
  }
  std::size_t widths = 0;
  for (const ExportLayer& layer : model.layers) {
    if (layer.kind != Kind::kOther && layer.inner % 32 == 0) widths = std::gcd(widths, layer.inner);
  }
  for (Rung& rung : problem.ladder) {
    if (rung.recipe.empty() && rung.dtype != dtype)
      return detail::Invalid("the rung {} does not export, since the other layers are in {}",
                             rung.Name(), Name(dtype));
    rung.recipe = detail::Holder::WithGroupFor(rung.recipe, widths);
    for (const ExportLayer& layer : model.layers) {
      const std::string why = holder.Problem(rung.recipe, layer);
      if (why.empty()) continue;
      if (!holder.FormatProblem(rung.recipe).empty() ||
          (layer.kind == Kind::kExperts && !is_torchao)) {
        return detail::Invalid(
            "the rung {} does not export, since {}; the nearest recipe that fits is {}",
            rung.Name(), why,
            Describe(holder.Nearest(rung.recipe,
                                    {"", layer.kind == Kind::kExperts ? layer.kind : Kind::kLinear,
                                     layer.inner, layer.columns})));
      }
      problem.without_recipe.push_back(layer.name);
    }
    rung = {dtype, holder.AsStored(rung.recipe)};
  }
  if (is_torchao) return problem;
  Ties ties = UsualTies();
  for (const ExportLayer& layer : model.layers) {
    if (layer.kind != Kind::kExperts) continue;
    ties.insert(ties.begin(), {layer.name.substr(0, layer.name.find('.')) + ".**.experts"});
    break;
  }
  problem.ties.insert(problem.ties.begin(), ties.begin(), ties.end());
  return problem;
}

}  // namespace mixprec
