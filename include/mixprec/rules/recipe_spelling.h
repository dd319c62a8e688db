// How a recipe is spelt: as a name, and changes to it.
#ifndef MIXPREC_RULES_RECIPE_SPELLING_H_
#define MIXPREC_RULES_RECIPE_SPELLING_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "mixprec/recipe.h"

namespace mixprec {
namespace detail {

inline constexpr const char* kRecipeNameKey = "name";
inline constexpr const char* kElementKey = "element";
inline constexpr const char* kScalingKey = "scaling";
inline constexpr const char* kBlockKey = "block";
inline constexpr const char* kScaleKey = "scale";
inline constexpr const char* kScaleDTypeKey = "dtype";
inline constexpr const char* kRoundingKey = "rounding";
inline constexpr const char* kFastAccumulationKey = "fast_accumulation";

// A dotted key under "recipe", and its value as --set takes it.
struct RecipeChange {
  std::string key;
  std::string value;
};
using RecipeChanges = std::vector<RecipeChange>;

// The preset that has exactly this format's block and scale, or null.
constexpr const ScalingInfo* PresetOf(ScaledFormat format) {
  const ScalingInfo* preset = KernelFor(format);
  return preset != nullptr && ScaledFormat(format.element, preset->id) == format ? preset : nullptr;
}

inline std::string BlockText(ScaledFormat format) {
  return "[" + std::to_string(format.block_rows) + "," + std::to_string(format.block) + "]";
}

// Such as "mx_rceil", or "[1,64] float32 nearest" for what is no preset.
inline std::string ScalingText(ScaledFormat format) {
  if (const ScalingInfo* preset = PresetOf(format)) return preset->name;
  return BlockText(format) + " " + Name(format.scale) + " " + Name(format.rounding);
}

inline void AddFormatChanges(const std::string& operand, ScaledFormat from, ScaledFormat to,
                             RecipeChanges& changes) {
  if (from == to) return;
  if (to.empty()) return changes.push_back({operand, "none"});
  const std::string prefix = operand + ".";
  if (from.element != to.element) changes.push_back({prefix + kElementKey, Name(to.element)});
  from.element = to.element;
  if (from == to) return;
  if (const ScalingInfo* preset = PresetOf(to))
    return changes.push_back({prefix + kScalingKey, preset->name});
  if (BlockText(from) != BlockText(to)) changes.push_back({prefix + kBlockKey, BlockText(to)});
  if (from.scale != to.scale)
    changes.push_back({prefix + kScaleKey + "." + kScaleDTypeKey, Name(to.scale)});
  if (from.rounding != to.rounding)
    changes.push_back({prefix + kScaleKey + "." + kRoundingKey, Name(to.rounding)});
}

// The value of `read` in all of a recipe's products that are not left out and that `applies` to.
// There is none if they differ.
template <typename Applies, typename Read>
auto InAllProducts(const Recipe& recipe, Applies applies, Read read) {
  std::optional<decltype(read(recipe, LinearProduct::kForward))> shared;
  for (const LinearProductInfo& product : kLinearProducts) {
    if (recipe[product.id].empty() || !applies(product)) continue;
    if (shared.has_value() && !(*shared == read(recipe, product.id))) return decltype(shared)();
    shared = read(recipe, product.id);
  }
  return shared;
}

// What turns `from` into `to`: first the changes to all products, and then those to single ones.
// The first kind passes over the products that `from` leaves out.
inline RecipeChanges ChangesBetween(const Recipe& from, const Recipe& to) {
  RecipeChanges changes;
  Recipe changed = from;
  for (const RoleInfo& role : kRoles) {
    const auto has_it = [&](const LinearProductInfo& one) {
      return one.left == role.id || one.right == role.id;
    };
    const auto read = [&](const Recipe& recipe, LinearProduct one) {
      return recipe.Operand(role.id, one);
    };
    const auto before = InAllProducts(from, has_it, read);
    const auto after = InAllProducts(to, has_it, read);
    if (!before || !after) continue;
    AddFormatChanges(role.name, *before, *after, changes);
    changed.Set(role.id, *after);
  }
  const auto fast = InAllProducts(
      to, [](const auto& /*product*/) { return true; },
      [](const Recipe& recipe, LinearProduct one) { return recipe[one].fast_accumulation; });
  bool changes_fast = false;
  for (const ProductRecipe& product : from.products)
    changes_fast = changes_fast || (fast && !product.empty() && product.fast_accumulation != *fast);
  if (changes_fast) changes.push_back({kFastAccumulationKey, *fast ? "true" : "false"});

  for (const LinearProductInfo& product : kLinearProducts) {
    const bool was_left_out = from[product.id].empty();
    ProductRecipe now = was_left_out ? ProductRecipe() : changed[product.id];
    if (changes_fast && !was_left_out) now.fast_accumulation = *fast;
    const ProductRecipe& wanted = to[product.id];
    if (now == wanted) continue;
    if (wanted.empty()) {
      changes.push_back({product.name, "none"});
      continue;
    }
    const std::string prefix = std::string(product.name) + ".";
    AddFormatChanges(prefix + Name(product.left), now.left, wanted.left, changes);
    AddFormatChanges(prefix + Name(product.right), now.right, wanted.right, changes);
    if (now.fast_accumulation != wanted.fast_accumulation)
      changes.push_back(
          {prefix + kFastAccumulationKey, wanted.fast_accumulation ? "true" : "false"});
  }
  return changes;
}

}  // namespace detail

// The first of the named recipes from which this one differs least.
inline RecipeName NearestName(const Recipe& recipe) {
  RecipeName nearest = RecipeName::kNone;
  std::size_t least = recipe.empty() ? 0 : ~std::size_t{0};
  for (const RecipeInfo& row : kRecipes) {
    if (least == 0 || row.recipe.empty()) continue;
    const std::size_t changes = detail::ChangesBetween(row.recipe, recipe).size();
    if (changes < least) nearest = row.id;
    least = changes < least ? changes : least;
  }
  return nearest;
}

// The nearest name and then any changes to it, as in "mxfp8 grad.element=float8_e5m2".
inline std::string Describe(const Recipe& recipe) {
  const RecipeName name = NearestName(recipe);
  std::string text = Name(name);
  for (const auto& [key, value] : detail::ChangesBetween(NamedRecipe(name), recipe))
    text.append(" ").append(key).append("=").append(value);
  return text;
}

}  // namespace mixprec

#endif  // MIXPREC_RULES_RECIPE_SPELLING_H_
