// What exports and imports share: a layer's formats as a recipe, and layers' recipes as rules.
#ifndef MIXPREC_SRC_ANALYSIS_LAYER_RECIPES_H_
#define MIXPREC_SRC_ANALYSIS_LAYER_RECIPES_H_

#include <string>
#include <utility>
#include <vector>

#include "mixprec/modules.h"
#include "mixprec/recipe.h"

namespace mixprec::detail {

// The two have the same elements, groups and kind of scale.
bool HaveOneLayout(ScaledFormat a, ScaledFormat b);

// A checkpoint has only a forward product. The gradients' are those of a named recipe like it.
Recipe RecipeOfForward(ScaledFormat input, ScaledFormat weight);

// With the scales that compressed-tensors gives a model of this dtype.
ScaledFormat AsCompressed(ScaledFormat format, DType dtype);

using LayerRecipes = std::vector<std::pair<std::string, Recipe>>;

// One for each recipe other than `usual`. `names` is as for FoldIntoPatterns.
absl::StatusOr<std::vector<ModuleRule>> RulesFor(const LayerRecipes& layers, const Recipe& usual,
                                                 const std::vector<std::string>& names);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_ANALYSIS_LAYER_RECIPES_H_
