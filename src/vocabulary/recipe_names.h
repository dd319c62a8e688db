// How a recipe is spelt: as a name, and changes to it.
#ifndef MIXPREC_SRC_VOCABULARY_RECIPE_NAMES_H_
#define MIXPREC_SRC_VOCABULARY_RECIPE_NAMES_H_

#include <string>
#include <vector>

#include "mixprec/recipe.h"

namespace mixprec::detail {

inline constexpr const char* kRecipeNameKey = "name";
inline constexpr const char* kElementKey = "element";
inline constexpr const char* kScalingKey = "scaling";
inline constexpr const char* kFastAccumulationKey = "fast_accumulation";

struct FormatChange {
  const char* role;
  const char* key;
  const char* value;
};

// What turns the formats of the nearest named recipe into these.
std::vector<FormatChange> FormatChanges(const Recipe& recipe);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_VOCABULARY_RECIPE_NAMES_H_
