#include "analysis/layer_recipes.h"

#include <algorithm>

#include "base/errors.h"
#include "mixprec/analysis/search.h"

namespace mixprec::detail {

bool HaveOneLayout(ScaledFormat a, ScaledFormat b) {
  const bool scales_agree = a.has_scale_codes() || b.has_scale_codes() ? a.scale == b.scale : true;
  return a.element == b.element && a.block == b.block && a.block_rows == b.block_rows &&
         scales_agree;
}

Recipe RecipeOfForward(ScaledFormat input, ScaledFormat weight) {
  if (input.empty()) return recipes::WeightsAlone(weight);
  ScaledFormat grad = input;
  for (const RecipeInfo& row : kRecipes) {
    if (!HaveOneLayout(row.recipe[Role::kInput], input)) continue;
    grad.element = row.recipe[Role::kGrad].element;
    break;
  }
  return recipes::All(input).Set(Role::kWeight, weight).Set(Role::kGrad, grad);
}

ScaledFormat AsCompressed(ScaledFormat format, DType dtype) {
  if (format.empty()) return format;
  if (!format.has_scale_codes()) format.scale = dtype;
  format.rounding = ScaleRounding::kNearest;
  // For fp4 the two roundings are one.
  if (format.scale == DType::kFloat8E8m0fnu)
    format.rounding =
        Info(format.element).bits == 4 ? ScaleRounding::kEven : ScaleRounding::kThreeQuarters;
  return format;
}

absl::StatusOr<std::vector<ModuleRule>> RulesFor(const LayerRecipes& layers, const Recipe& usual,
                                                 const std::vector<std::string>& names) {
  std::vector<std::pair<Recipe, std::vector<std::string>>> groups;
  for (const auto& layer : layers) {
    if (layer.second == usual) continue;
    auto group = std::find_if(groups.begin(), groups.end(),
                              [&](const auto& one) { return one.first == layer.second; });
    if (group == groups.end()) group = groups.insert(group, {layer.second, {}});
    group->second.push_back(layer.first);
  }
  std::vector<ModuleRule> rules;
  for (const auto& [recipe, chosen] : groups) {
    rules.push_back({FoldIntoPatterns(chosen, names)});
    MIXPREC_RETURN_IF_ERROR(rules.back().settings.SetRecipe(recipe));
  }
  return rules;
}

}  // namespace mixprec::detail
