#include "vocabulary/recipe_names.h"

#include "base/lookup.h"
#include "mixprec/names.h"

namespace mixprec {

std::vector<detail::FormatChange> detail::FormatChanges(const Recipe& recipe) {
  const Recipe named = NamedRecipe(NearestName(recipe));
  std::vector<FormatChange> changes;
  for (const RoleInfo& role : kRoles) {
    const auto [element, scaling] = recipe[role.id];
    if (element != named[role.id].element)
      changes.push_back({role.name, kElementKey, Name(element)});
    if (scaling != named[role.id].scaling)
      changes.push_back({role.name, kScalingKey, Name(scaling)});
  }
  return changes;
}

absl::StatusOr<Scaling> ParseScaling(std::string_view text) {
  return detail::ParseEnum<Scaling>("scaling", text, kScalings);
}

absl::StatusOr<Recipe> ParseRecipe(std::string_view text) {
  MIXPREC_ASSIGN_OR_RETURN(name, detail::ParseEnum<RecipeName>("recipe", text, kRecipes));
  return NamedRecipe(name);
}

std::string Describe(const Recipe& recipe) {
  std::string text = Name(NearestName(recipe));
  for (const auto& [role, key, value] : detail::FormatChanges(recipe)) {
    text += fmt::format(" {}.{}={}", role, key, value);
  }
  if (recipe.fast_accumulation) text += fmt::format(" {}=true", detail::kFastAccumulationKey);
  return text;
}

}  // namespace mixprec
