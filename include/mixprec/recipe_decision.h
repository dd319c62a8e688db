// Whether a chip runs a recipe on a product of a given shape, and in which formats.
#ifndef MIXPREC_RECIPE_DECISION_H_
#define MIXPREC_RECIPE_DECISION_H_

#include <cstddef>
#include <cstdint>

#include "mixprec/chips/matrix_units.h"
#include "mixprec/recipe.h"

namespace mixprec {

// A product of rows x inner by inner x columns. A size of 0 is not known, and passes every limit.
struct ProductShape {
  // Of one of a layer's products, given that of its forward product.
  [[nodiscard]] constexpr ProductShape Of(LinearProduct product) const {
    if (product == LinearProduct::kInputGrad) return {rows, columns, inner};
    return product == LinearProduct::kWeightGrad ? ProductShape{columns, rows, inner} : *this;
  }

  std::size_t rows = 0;
  std::size_t inner = 0;
  std::size_t columns = 0;
};

// Why no recipe runs. These numbers are shared with the C ABI: append, never renumber.
enum class Obstacle : std::uint8_t {
  kNone = 0,  // It runs.
  kNoRecipe = 1,
  kAutocastOff = 2,
  kElement = 3,
  kScaling = 4,
  kE5m2Pair = 5,
  kInner = 6,
  kColumns = 7,
  kRows = 8,
};

struct ObstacleInfo {
  Obstacle id;
  const char* name;
  const char* reason;
};
// clang-format off
inline constexpr ObstacleInfo kObstacles[] = {
  {Obstacle::kNone,        "none",         ""},
  {Obstacle::kNoRecipe,    "no_recipe",    "there is no recipe"},
  {Obstacle::kAutocastOff, "autocast_off", "autocast is off"},
  {Obstacle::kElement,     "element",      "the chip lacks the element type"},
  {Obstacle::kScaling,     "scaling",      "the chip lacks the scaling"},
  {Obstacle::kE5m2Pair,    "e5m2_pair",    "cuBLASLt has no product of e5m2 by e5m2"},
  {Obstacle::kInner,       "inner",        "the inner dimension does not fit"},
  {Obstacle::kColumns,     "columns",      "the number of columns does not fit"},
  {Obstacle::kRows,        "rows",         "the number of rows does not fit"},
};
// clang-format on
static_assert(detail::InEnumOrder(kObstacles));

constexpr const ObstacleInfo& Info(Obstacle obstacle) {
  return detail::RowOf(kObstacles, obstacle);
}

struct RecipeDecision {
  [[nodiscard]] constexpr bool runs() const { return obstacle == Obstacle::kNone; }
  // An operand's element type if the recipe runs, or else the dtype that it gets instead.
  [[nodiscard]] constexpr DType Element(Role role) const {
    return runs() ? recipe[role].element : dtype;
  }
  // An operand's block and scales; null unless the recipe runs.
  [[nodiscard]] constexpr const ScalingInfo* ScalingOf(Role role) const {
    return runs() ? &Info(recipe[role].scaling) : nullptr;
  }

  Recipe requested{};
  Recipe recipe{};             // What runs, in the chip's own formats; `none` otherwise.
  DType dtype = DType::kNone;  // The region's, for the bias and the result. kNone without autocast.
  Obstacle obstacle = Obstacle::kNone;
  // The obstacle's particulars: the format that the chip lacks, or a size and what must divide it.
  ScaledFormat lacking{};
  std::size_t size = 0;
  std::size_t multiple = 0;
};

namespace detail {

// Puts the chip's own formats into the decision's recipe.
constexpr Obstacle FitFormats(const MatrixUnits& units, RecipeDecision& decision) {
  int in_e5m2 = 0;
  for (ScaledFormat& format : decision.recipe.formats) {
    const ScalingInfo& scaling = Info(format.scaling);
    const ScaledFormat asked = format;
    if (scaling.scale == DType::kFloat32 && mma_operands::kFp8.Contains(format.element))
      format.element = units.OwnVariant(format.element);
    const bool has_element = units.native.Contains(format.element);
    if (!has_element || !units.native.Contains(scaling.scale) ||
        !(scaling.cores.empty() || scaling.cores.Contains(units.core))) {
      decision.lacking = asked;
      return has_element ? Obstacle::kScaling : Obstacle::kElement;
    }
    in_e5m2 += format.element == DType::kFloat8E5m2 ? 1 : 0;
  }
  // Any two roles meet in one of a layer's products.
  return units.kind == HardwareKind::kNvidiaGpu && in_e5m2 > 1 ? Obstacle::kE5m2Pair
                                                               : Obstacle::kNone;
}

constexpr Obstacle FitShape(const MatrixUnits& units, ProductShape shape,
                            RecipeDecision& decision) {
  const ScalingInfo& scaling = Info(decision.recipe[Role::kInput].scaling);
  const bool is_amd = units.kind == HardwareKind::kAmdGpu;
  const bool has_limits = is_amd || units.kind == HardwareKind::kNvidiaGpu;
  // ROCm takes MX operands only in whole blocks, both ways.
  const int outer = is_amd && scaling.scale == DType::kFloat8E8m0fnu ? scaling.block : 0;
  const auto misfits = [&](std::size_t size, int multiple) {
    if (multiple == 0 || size % static_cast<std::size_t>(multiple) == 0) return false;
    decision.size = size;
    decision.multiple = static_cast<std::size_t>(multiple);
    return true;
  };
  if (misfits(shape.inner, has_limits ? scaling.inner_multiple : scaling.block))
    return Obstacle::kInner;
  if (misfits(shape.columns, outer) ||
      (has_limits && misfits(shape.columns, scaling.columns_multiple)))
    return Obstacle::kColumns;
  return misfits(shape.rows, outer) ? Obstacle::kRows : Obstacle::kNone;
}

}  // namespace detail

// `region` is the dtype of autocast, or kNone where that is off. A chip runs all of a recipe's
// formats or none, but each product of a layer has a shape of its own.
constexpr RecipeDecision DecideRecipe(const Recipe& recipe, DType region, const MatrixUnits& units,
                                      ProductShape shape = {}) {
  RecipeDecision decision{recipe, recipe, region};
  if (recipe.empty() || region == DType::kNone) {
    decision.obstacle = recipe.empty() ? Obstacle::kNoRecipe : Obstacle::kAutocastOff;
  }
  if (decision.runs()) decision.obstacle = detail::FitFormats(units, decision);
  if (decision.runs()) decision.obstacle = detail::FitShape(units, shape, decision);
  if (!decision.runs()) decision.recipe = Recipe();
  if (Info(recipe[Role::kInput].scaling).block != 0) decision.recipe.fast_accumulation = false;
  return decision;
}

}  // namespace mixprec

#endif  // MIXPREC_RECIPE_DECISION_H_
