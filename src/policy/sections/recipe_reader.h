// Reading a recipe: a name, changes to all of its products, and then changes to single ones.
#ifndef MIXPREC_SRC_POLICY_SECTIONS_RECIPE_READER_H_
#define MIXPREC_SRC_POLICY_SECTIONS_RECIPE_READER_H_

#include <optional>
#include <vector>

#include "policy/section.h"

namespace mixprec::detail {

// Without a name, the changes are to `recipe`. It gives nothing after an error, or if nothing is
// said.
std::optional<Recipe> ReadRecipe(const std::vector<Cursor>& parts, Recipe recipe);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SECTIONS_RECIPE_READER_H_
