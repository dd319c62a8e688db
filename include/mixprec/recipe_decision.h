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
  [[nodiscard]] constexpr ProductShape Of(LinearProduct which) const {
    if (which == LinearProduct::kInputGrad) return {rows, columns, inner, which};
    return which == LinearProduct::kWeightGrad ? ProductShape{columns, rows, inner, which} : *this;
  }

  std::size_t rows = 0;
  std::size_t inner = 0;
  std::size_t columns = 0;
  LinearProduct product = LinearProduct::kForward;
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
  kNoKernels = 9,
  kNotMatmul = 10,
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
  {Obstacle::kNoKernels,   "no_kernels",   "the runtime has no kernels for recipes"},
  {Obstacle::kNotMatmul,   "not_matmul",   "a recipe reaches only matrix products"},
};
// clang-format on
static_assert(detail::InEnumOrder(kObstacles));

constexpr const ObstacleInfo& Info(Obstacle obstacle) {
  return detail::RowOf(kObstacles, obstacle);
}

// What the chip's instructions run, but PyTorch's torch._scaled_mm refuses. These numbers are
// shared with the C ABI too.
enum class TorchRefusal : std::uint8_t {
  kNone = 0,
  kFp6 = 1,
  kMxfp4 = 2,
  kRowResult = 3,
  kMixedScales = 4
};

constexpr const char* Describe(TorchRefusal refusal) {
  constexpr const char* kReasons[] = {
      "", "torch._scaled_mm has no fp6", "torch._scaled_mm has no MXFP4 for sm_120 and its like",
      "torch._scaled_mm on ROCm gives only a bfloat16 result under row scales",
      "torch._scaled_mm does not take row scales against a tensor scale"};
  return detail::RowOf(kReasons, refusal);
}

// The answer is for the chip's own instructions, in the shapes that its vendor's library takes. A
// framework's kernels can take less, as `torch_refusal` shows.
struct RecipeDecision {
  [[nodiscard]] constexpr bool runs() const { return obstacle == Obstacle::kNone; }
  // A caller can repeat a tensor's scale for each row, as torchao does, and that changes no value.
  [[nodiscard]] constexpr bool runs_in_torch() const {
    return runs() &&
           (torch_refusal == TorchRefusal::kNone || torch_refusal == TorchRefusal::kMixedScales);
  }
  // The same request, which does not run after all.
  [[nodiscard]] constexpr RecipeDecision StoppedBy(Obstacle reason) const {
    RecipeDecision stopped{requested, {}, dtype, reason};
    stopped.product = product;
    return stopped;
  }
  // An operand's element type if the recipe runs, or else the dtype that it gets instead.
  [[nodiscard]] constexpr DType Element(Role role) const {
    return Format(role).empty() ? dtype : Format(role).element;
  }
  // An operand's format in this product, or else in its first. It is empty unless it is narrowed.
  [[nodiscard]] constexpr ScaledFormat Format(Role role) const {
    return recipe.Operand(role, product);
  }

  Recipe requested{};
  Recipe recipe{};             // What runs, in the chip's own formats; `none` otherwise.
  DType dtype = DType::kNone;  // The region's, for the bias and the result. kNone without autocast.
  Obstacle obstacle = Obstacle::kNone;
  // The obstacle's particulars: the format that the chip lacks, or a size and what must divide it.
  ScaledFormat lacking{};
  std::size_t size = 0;
  std::size_t multiple = 0;
  LinearProduct product = LinearProduct::kForward;  // The one that was asked about.
  TorchRefusal torch_refusal = TorchRefusal::kNone;
};

namespace detail {

// Puts the chip's own formats into one product. Any chip can widen a lone narrow operand again.
constexpr Obstacle FitFormats(const MatrixUnits& units, ProductRecipe& product,
                              ScaledFormat& lacking) {
  product.fast_accumulation = product.fast_accumulation && product.narrows_both() &&
                              product.left.block == 0 && !product.left.is_integer();
  if (!product.narrows_both()) return Obstacle::kNone;
  for (ScaledFormat* format : {&product.left, &product.right}) {
    const ScaledFormat asked = *format;
    const ScalingInfo* kernel = KernelFor(asked);
    if (!asked.has_scale_codes() && mma_operands::kFp8.Contains(asked.element))
      format->element = units.OwnVariant(asked.element);
    const bool has_element =
        asked.is_integer() ? units.MultipliesInt8() : units.native.Contains(format->element);
    if (!has_element || kernel == nullptr || !units.native.Contains(kernel->scale) ||
        !(kernel->cores.empty() || kernel->cores.Contains(units.core))) {
      lacking = asked;
      return has_element ? Obstacle::kScaling : Obstacle::kElement;
    }
  }
  const bool is_pair =
      product.left.element == DType::kFloat8E5m2 && product.right.element == DType::kFloat8E5m2;
  return is_pair && units.kind == HardwareKind::kNvidiaGpu ? Obstacle::kE5m2Pair : Obstacle::kNone;
}

constexpr TorchRefusal RefusedByTorch(const MatrixUnits& units, const ProductRecipe& product,
                                      DType region) {
  const bool is_amd = units.kind == HardwareKind::kAmdGpu;
  if (!product.narrows_both() || product.left.is_integer() ||
      !(is_amd || units.kind == HardwareKind::kNvidiaGpu))
    return TorchRefusal::kNone;
  const ScaledFormat left = product.left;
  if (Info(left.element).bits == 6 || Info(product.right.element).bits == 6)
    return TorchRefusal::kFp6;
  if (left.scale == DType::kFloat8E8m0fnu && Info(left.element).bits == 4 &&
      units.core == TensorCore::kBlackwellRtx)
    return TorchRefusal::kMxfp4;
  if (left.block != 0) return TorchRefusal::kNone;
  const bool has_row_scales = left.block_rows != 0 || product.right.block_rows != 0;
  if (is_amd && has_row_scales && region != DType::kBFloat16) return TorchRefusal::kRowResult;
  return left.block_rows != product.right.block_rows ? TorchRefusal::kMixedScales
                                                     : TorchRefusal::kNone;
}

constexpr Obstacle FitShape(const MatrixUnits& units, ProductShape shape,
                            RecipeDecision& decision) {
  const ProductRecipe& product = decision.recipe[shape.product];
  const ScalingInfo* kernel = product.narrows_both() ? KernelFor(product.left) : nullptr;
  if (kernel == nullptr) return Obstacle::kNone;
  const ScalingInfo& scaling = *kernel;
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

// For no particular chip. `region` is the dtype of autocast, or kNone where that is off.
constexpr RecipeDecision DecideRecipe(const Recipe& recipe, DType region, LinearProduct product) {
  RecipeDecision decision{recipe, {}, region};
  decision.product = product;
  if (recipe[product].empty()) {
    decision.obstacle = Obstacle::kNoRecipe;
  } else if (region == DType::kNone) {
    decision.obstacle = Obstacle::kAutocastOff;
  } else {
    decision.recipe = recipe;
  }
  return decision;
}

// A chip runs all of a recipe's formats or none, but each product of a layer has a shape of its
// own.
constexpr RecipeDecision DecideRecipe(const Recipe& recipe, DType region, const MatrixUnits& units,
                                      ProductShape shape = {}) {
  RecipeDecision decision = DecideRecipe(recipe, region, shape.product);
  for (ProductRecipe& product : decision.recipe.products) {
    if (decision.runs()) decision.obstacle = detail::FitFormats(units, product, decision.lacking);
  }
  if (decision.runs()) decision.obstacle = detail::FitShape(units, shape, decision);
  if (!decision.runs()) decision.recipe = Recipe();
  decision.torch_refusal = detail::RefusedByTorch(units, decision.recipe[shape.product], region);
  return decision;
}

// What the chip makes of the first product that the recipe narrows, for shapes that fit.
constexpr RecipeDecision DecideFormats(const Recipe& recipe, DType region,
                                       const MatrixUnits& units) {
  ProductShape shape;
  for (const LinearProduct product :
       {LinearProduct::kWeightGrad, LinearProduct::kInputGrad, LinearProduct::kForward}) {
    if (!recipe[product].empty()) shape.product = product;
  }
  RecipeDecision decision = DecideRecipe(recipe, region, units, shape);
  for (const ProductRecipe& product : decision.recipe.products) {
    if (decision.torch_refusal == TorchRefusal::kNone)
      decision.torch_refusal = detail::RefusedByTorch(units, product, region);
  }
  return decision;
}

}  // namespace mixprec

#endif  // MIXPREC_RECIPE_DECISION_H_
