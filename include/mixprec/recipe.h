// A recipe says how the operands of a linear layer's products are scaled and narrowed.
#ifndef MIXPREC_RECIPE_H_
#define MIXPREC_RECIPE_H_

#include <cstddef>
#include <cstdint>

#include "mixprec/detail/table.h"
#include "mixprec/scaling.h"

namespace mixprec {

// The numbers of these enums are shared with the C ABI: append, never renumber.

enum class Role : std::uint8_t { kInput = 0, kWeight = 1, kGrad = 2 };

enum class RecipeName : std::uint8_t {
  kNone = 0,
  kFp8 = 1,
  kFp8Rowwise = 2,
  kFp8Blockwise = 3,
  kMxfp8 = 4,
  kMxfp6 = 5,
  kMxfp4 = 6,
  kNvfp4 = 7,
};

// The three products of a layer y = x w: its result, and the gradients of x and of w.
enum class LinearProduct : std::uint8_t { kForward = 0, kInputGrad = 1, kWeightGrad = 2 };

struct RoleInfo {
  Role id;
  const char* name;
};
inline constexpr RoleInfo kRoles[] = {
    {Role::kInput, "input"}, {Role::kWeight, "weight"}, {Role::kGrad, "grad"}};
static_assert(detail::InEnumOrder(kRoles));

struct LinearProductInfo {
  LinearProduct id;
  const char* name;
  Role left;
  Role right;
};
inline constexpr LinearProductInfo kLinearProducts[] = {
    {LinearProduct::kForward, "forward", Role::kInput, Role::kWeight},
    {LinearProduct::kInputGrad, "input_grad", Role::kGrad, Role::kWeight},
    {LinearProduct::kWeightGrad, "weight_grad", Role::kGrad, Role::kInput},
};
static_assert(detail::InEnumOrder(kLinearProducts));

// The default is `none`. Under float32 scales, float8_e4m3fn and float8_e5m2 stand for the chip's
// own formats with those bits.
struct Recipe {
  [[nodiscard]] constexpr bool empty() const { return formats[0].element == DType::kNone; }
  constexpr ScaledFormat& operator[](Role role) { return formats[static_cast<std::size_t>(role)]; }
  constexpr ScaledFormat operator[](Role role) const {
    return formats[static_cast<std::size_t>(role)];
  }

  // The number of elements and scalings in which two recipes differ.
  [[nodiscard]] constexpr int Distance(const Recipe& other) const {
    int distance = 0;
    for (std::size_t i = 0; i < 3; ++i) {
      distance += formats[i].element != other.formats[i].element ? 1 : 0;
      distance += formats[i].scaling != other.formats[i].scaling ? 1 : 0;
    }
    return distance;
  }
  friend constexpr bool operator==(const Recipe& a, const Recipe& b) {
    return a.Distance(b) == 0 && a.fast_accumulation == b.fast_accumulation;
  }
  friend constexpr bool operator!=(const Recipe& a, const Recipe& b) { return !(a == b); }

  ScaledFormat formats[3] = {};  // By role.
  // Lets sums stay in the tensor cores throughout. It acts only under tensor and row scales.
  bool fast_accumulation = false;
};

struct RecipeInfo {
  RecipeName id;
  const char* name;
  Recipe recipe;
};

namespace detail::recipes {
inline constexpr DType kE4m3 = DType::kFloat8E4m3fn;
constexpr Recipe All(DType element, Scaling scaling) {
  return {{{element, scaling}, {element, scaling}, {element, scaling}}};
}
constexpr Recipe But(Recipe recipe, Role role, ScaledFormat format) {
  recipe[role] = format;
  return recipe;
}

// clang-format off
inline constexpr RecipeInfo kRecipes[] = {
  {RecipeName::kNone,         "none",          {}},
  {RecipeName::kFp8,          "fp8",           But(All(kE4m3, Scaling::kTensor), Role::kGrad, {DType::kFloat8E5m2, Scaling::kTensor})},
  {RecipeName::kFp8Rowwise,   "fp8_rowwise",   All(kE4m3, Scaling::kRow)},
  {RecipeName::kFp8Blockwise, "fp8_blockwise", But(All(kE4m3, Scaling::kBlock128), Role::kWeight, {kE4m3, Scaling::kBlock128x128})},
  {RecipeName::kMxfp8,        "mxfp8",         All(kE4m3, Scaling::kMxRceil)},
  {RecipeName::kMxfp6,        "mxfp6",         All(DType::kFloat6E2m3fn, Scaling::kMxRceil)},
  {RecipeName::kMxfp4,        "mxfp4",         All(DType::kFloat4E2m1fn, Scaling::kMxRceil)},
  {RecipeName::kNvfp4,        "nvfp4",         All(DType::kFloat4E2m1fn, Scaling::kNvfp4)},
};
// clang-format on
static_assert(InEnumOrder(kRecipes));
}  // namespace detail::recipes
using detail::recipes::kRecipes;

constexpr const char* Name(Role role) { return detail::RowOf(kRoles, role).name; }
constexpr const char* Name(RecipeName name) { return detail::RowOf(kRecipes, name).name; }
constexpr const LinearProductInfo& Info(LinearProduct product) {
  return detail::RowOf(kLinearProducts, product);
}

constexpr Recipe NamedRecipe(RecipeName name) { return detail::RowOf(kRecipes, name).recipe; }

// The named recipe from which this one differs least.
constexpr RecipeName NearestName(const Recipe& recipe) {
  const RecipeInfo* nearest = &kRecipes[recipe.empty() ? 0 : 1];
  for (const RecipeInfo& row : kRecipes) {
    if (!row.recipe.empty() && recipe.Distance(row.recipe) < recipe.Distance(nearest->recipe))
      nearest = &row;
  }
  return nearest->id;
}

namespace detail {

// A valid recipe in 31 bits. `none` is 0.
constexpr std::uint32_t PackRecipe(const Recipe& recipe) {
  std::uint32_t bits = recipe.fast_accumulation ? 1 : 0;
  for (const ScaledFormat format : recipe.formats) {
    bits = bits << 10U | static_cast<std::uint32_t>(format.element) << 4U |
           static_cast<std::uint32_t>(format.scaling);
  }
  return bits;
}
constexpr Recipe UnpackRecipe(std::uint32_t bits) {
  Recipe recipe;
  for (std::size_t i = 3; i-- > 0; bits >>= 10U) {
    recipe.formats[i] = {static_cast<DType>(bits >> 4U & 63U), static_cast<Scaling>(bits & 15U)};
  }
  recipe.fast_accumulation = (bits & 1U) != 0;
  return recipe;
}

}  // namespace detail

}  // namespace mixprec

#endif  // MIXPREC_RECIPE_H_
