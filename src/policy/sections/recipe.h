// The recipe of a layer.
#ifndef MIXPREC_SRC_POLICY_SECTIONS_RECIPE_H_
#define MIXPREC_SRC_POLICY_SECTIONS_RECIPE_H_

#include "policy/section.h"

namespace mixprec::detail {

inline Sourced<Recipe> ResolveRecipe(const Layer& layer) {
  if (!layer.recipe.has_value()) return {};
  return {layer.recipe->value, layer.recipe->source};
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SECTIONS_RECIPE_H_
