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
  kTeFp8 = 8,
  kTeFp8Blockwise = 9,
  kTeNvfp4 = 10,
  kTorchaoTensorwise = 11,
  kTorchaoRowwise = 12,
  kTorchaoRowwiseWithGwHp = 13,
  kInt8 = 14,
  kFp8Weights = 15,
  kFp8RowwiseWeights = 16,
  kFp8BlockwiseWeights = 17,
  kMxfp8Weights = 18,
  kMxfp6Weights = 19,
  kMxfp4Weights = 20,
  kNvfp4Weights = 21,
  kInt8Weights = 22,
  kInt4Weights = 23,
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

constexpr const LinearProductInfo& Info(LinearProduct product) {
  return detail::RowOf(kLinearProducts, product);
}

// One product of a linear layer. The default leaves it in the region's dtype.
struct ProductRecipe {
  [[nodiscard]] constexpr bool empty() const { return left.empty() && right.empty(); }
  // Otherwise an operand that is narrowed is widened again, to be multiplied in the region's dtype.
  [[nodiscard]] constexpr bool narrows_both() const { return !left.empty() && !right.empty(); }

  friend constexpr bool operator==(const ProductRecipe& a, const ProductRecipe& b) {
    return a.left == b.left && a.right == b.right &&
           (a.empty() || a.fast_accumulation == b.fast_accumulation);
  }

  ScaledFormat left{};  // LinearProductInfo has their roles.
  ScaledFormat right{};
  // Lets sums stay in the tensor cores throughout. It acts only under tensor and row scales.
  bool fast_accumulation = false;
};

// The default is `none`. Under float32 scales, float8_e4m3fn and float8_e5m2 stand for the chip's
// own formats with those bits.
struct Recipe {
  [[nodiscard]] constexpr bool empty() const {
    return products[0].empty() && products[1].empty() && products[2].empty();
  }

  constexpr ProductRecipe& operator[](LinearProduct product) {
    return products[detail::Index(Info(product).id)];
  }
  constexpr const ProductRecipe& operator[](LinearProduct product) const {
    return products[detail::Index(Info(product).id)];
  }

  // An operand in the given product, or else in the first one that has it.
  [[nodiscard]] constexpr ScaledFormat Operand(Role role, LinearProduct product) const {
    if (role != Info(product).left && role != Info(product).right)
      product = role == Role::kGrad ? LinearProduct::kInputGrad : LinearProduct::kForward;
    return role == Info(product).left ? (*this)[product].left : (*this)[product].right;
  }
  constexpr ScaledFormat operator[](Role role) const {
    return Operand(role, LinearProduct::kForward);
  }

  // Gives an operand this format in both of its products.
  constexpr Recipe& Set(Role role, ScaledFormat format) {
    for (const LinearProductInfo& product : kLinearProducts) {
      if (product.left == role) (*this)[product.id].left = format;
      if (product.right == role) (*this)[product.id].right = format;
    }
    return *this;
  }

  friend constexpr bool operator==(const Recipe& a, const Recipe& b) {
    return a.products[0] == b.products[0] && a.products[1] == b.products[1] &&
           a.products[2] == b.products[2];
  }
  friend constexpr bool operator!=(const Recipe& a, const Recipe& b) { return !(a == b); }

  ProductRecipe products[3] = {};
};

struct RecipeInfo {
  RecipeName id;
  const char* name;
  Recipe recipe;
};

namespace detail::recipes {

inline constexpr DType kE4m3 = DType::kFloat8E4m3fn;
inline constexpr DType kE2m1 = DType::kFloat4E2m1fn;

constexpr Recipe All(ScaledFormat format) {
  return {{{format, format}, {format, format}, {format, format}}};
}

constexpr Recipe WeightsAlone(ScaledFormat format) { return Recipe().Set(Role::kWeight, format); }

constexpr ScaledFormat PowersOfTwo(Scaling preset) {
  ScaledFormat format(kE4m3, preset);
  format.rounding = ScaleRounding::kPowerOfTwo;
  return format;
}

constexpr ScaledFormat Square(ScaledFormat format) {
  format.block_rows = format.block;
  return format;
}

constexpr Recipe FastForward(Recipe recipe) {
  recipe[LinearProduct::kForward].fast_accumulation = true;
  return recipe;
}

constexpr Recipe SquareWeights(ScaledFormat format) {
  return All(format).Set(Role::kWeight, Square(format));
}

inline constexpr Recipe kHybrid =
    All({kE4m3, Scaling::kTensor}).Set(Role::kGrad, {DType::kFloat8E5m2, Scaling::kTensor});
inline constexpr ScaledFormat kByRow = PowersOfTwo(Scaling::kRow);

// clang-format off
inline constexpr RecipeInfo kRecipes[] = {
  {RecipeName::kNone,                   "none",                       {}},
  {RecipeName::kFp8,                    "fp8",                        kHybrid},
  {RecipeName::kFp8Rowwise,             "fp8_rowwise",                All({kE4m3, Scaling::kRow})},
  {RecipeName::kFp8Blockwise,           "fp8_blockwise",              SquareWeights({kE4m3, Scaling::kBlock128})},
  {RecipeName::kMxfp8,                  "mxfp8",                      All({kE4m3, Scaling::kMxRceil})},
  {RecipeName::kMxfp6,                  "mxfp6",                      All({DType::kFloat6E2m3fn, Scaling::kMxRceil})},
  {RecipeName::kMxfp4,                  "mxfp4",                      All({kE2m1, Scaling::kMxRceil})},
  {RecipeName::kNvfp4,                  "nvfp4",                      All({kE2m1, Scaling::kNvfp4})},
  {RecipeName::kTeFp8,                  "te_fp8",                     FastForward(kHybrid)},
  {RecipeName::kTeFp8Blockwise,         "te_fp8_blockwise",           SquareWeights(PowersOfTwo(Scaling::kBlock128))},
  {RecipeName::kTeNvfp4,                "te_nvfp4",                   SquareWeights({kE2m1, Scaling::kNvfp4})},
  {RecipeName::kTorchaoTensorwise,      "torchao_tensorwise",         FastForward(kHybrid)},
  {RecipeName::kTorchaoRowwise,         "torchao_rowwise",            FastForward(All(kByRow))},
  {RecipeName::kTorchaoRowwiseWithGwHp, "torchao_rowwise_with_gw_hp", FastForward({{{kByRow, kByRow}, {kByRow, PowersOfTwo(Scaling::kTensor)}, {}}})},
  {RecipeName::kInt8,                   "int8",                       All({DType::kInt8, Scaling::kRow})},
  {RecipeName::kFp8Weights,             "fp8_weights",                WeightsAlone({kE4m3, Scaling::kTensor})},
  {RecipeName::kFp8RowwiseWeights,      "fp8_rowwise_weights",        WeightsAlone({kE4m3, Scaling::kRow})},
  {RecipeName::kFp8BlockwiseWeights,    "fp8_blockwise_weights",      WeightsAlone({kE4m3, Scaling::kBlock128x128})},
  {RecipeName::kMxfp8Weights,           "mxfp8_weights",              WeightsAlone({kE4m3, Scaling::kMxRceil})},
  {RecipeName::kMxfp6Weights,           "mxfp6_weights",              WeightsAlone({DType::kFloat6E2m3fn, Scaling::kMxRceil})},
  {RecipeName::kMxfp4Weights,           "mxfp4_weights",              WeightsAlone({kE2m1, Scaling::kMxRceil})},
  {RecipeName::kNvfp4Weights,           "nvfp4_weights",              WeightsAlone({kE2m1, Scaling::kNvfp4})},
  {RecipeName::kInt8Weights,            "int8_weights",               WeightsAlone({DType::kInt8, Scaling::kRow})},
  {RecipeName::kInt4Weights,            "int4_weights",               WeightsAlone({DType::kInt4, Scaling::kBlock128})},
};
// clang-format on
static_assert(InEnumOrder(kRecipes));

}  // namespace detail::recipes
using detail::recipes::kRecipes;

constexpr const char* Name(Role role) { return detail::RowOf(kRoles, role).name; }
constexpr const char* Name(LinearProduct product) { return Info(product).name; }
constexpr const char* Name(RecipeName name) { return detail::RowOf(kRecipes, name).name; }
constexpr Recipe NamedRecipe(RecipeName name) { return detail::RowOf(kRecipes, name).recipe; }

// The recipe that an op rule means by a dtype of 8 bits or fewer. It is `none` for any other.
constexpr Recipe RecipeOfElement(DType element) {
  if (element == detail::recipes::kE4m3) return detail::recipes::kHybrid;
  if (detail::scaling::kFp8.Contains(element))
    return detail::recipes::All({element, Scaling::kTensor});
  if (detail::scaling::kMx.Contains(element))
    return detail::recipes::All({element, Scaling::kMxRceil});
  return NamedRecipe(RecipeName::kNone);
}

}  // namespace mixprec

#endif  // MIXPREC_RECIPE_H_
