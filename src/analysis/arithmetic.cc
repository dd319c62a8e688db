#include "mixprec/analysis/arithmetic.h"

#include <algorithm>

#include "base/lookup.h"
#include "mixprec/chips/rates.h"
#include "mixprec/hardware.h"
#include "mixprec/names.h"

namespace mixprec {

absl::StatusOr<Arithmetic> RecipeArithmetic(const Recipe& recipe, const Hardware* hardware) {
  constexpr DType kRegion = DType::kBFloat16;
  if (recipe[LinearProduct::kForward].empty())
    return detail::Invalid(
        "the recipe {} scales nothing in the forward product; name a dtype instead",
        Describe(recipe));
  Arithmetic how{hardware != nullptr ? DecideRecipe(recipe, kRegion, hardware->Units())
                                     : DecideRecipe(recipe, kRegion, LinearProduct::kForward)};
  if (!how.is_scaled()) how.operands = kRegion;
  if (hardware == nullptr) return how;
  how.core = hardware->tensor_core;
  if (how.recipe.runs()) return how;
  return detail::Invalid("{} cannot run: {}", Describe(recipe), Reason(how.recipe, *hardware));
}

absl::StatusOr<Arithmetic> ParseArithmetic(std::string_view name, const Hardware* hardware) {
  if (const absl::StatusOr<Recipe> recipe = ParseRecipe(name); recipe.ok())
    return RecipeArithmetic(*recipe, hardware);
  Arithmetic how;
  if (hardware != nullptr) how.core = hardware->tensor_core;
  if (const absl::StatusOr<Precision> algorithm = ParsePrecision(name); algorithm.ok()) {
    how.algorithm = *algorithm;
  } else if (const absl::StatusOr<DType> dtype = ParseDType(name); dtype.ok()) {
    how.operands = *dtype == DType::kFloat32 ? DType::kNone : *dtype;
  } else {
    return detail::Invalid(
        "unknown arithmetic {}; expected an algorithm such as tf32, a dtype such as "
        "bfloat16, or a recipe such as mxfp8",
        detail::Quote(name));
  }
  return how;
}

absl::Status Multiply(MatrixView<float> lhs, MatrixView<float> rhs, const Arithmetic& arithmetic,
                      absl::Span<float> product, const MatmulOptions& options) {
  const RecipeDecision& decision = arithmetic.recipe;
  const Summation summation = SummationOf(arithmetic);
  if (arithmetic.is_scaled())
    return ScaledMatmul(lhs, rhs, decision.recipe, decision.product, summation, product, options);
  const ProductRecipe& own = decision.recipe[decision.product];
  absl::StatusOr<std::vector<float>> widened = std::vector<float>();
  if (!own.left.empty()) widened = QuantizeAndWiden(lhs, own.left);
  if (!own.right.empty())
    widened = QuantizeAndWiden({rhs.values, rhs.columns, rhs.rows, !rhs.column_major}, own.right);
  MIXPREC_RETURN_IF_ERROR(widened.status());
  if (!own.left.empty()) lhs = {*widened, lhs.rows, lhs.columns};
  if (!own.right.empty()) rhs = {*widened, rhs.rows, rhs.columns, true};
  if (arithmetic.operands != DType::kNone)
    return Matmul(lhs, rhs, arithmetic.operands, summation, product, options);
  return Matmul(lhs, rhs, arithmetic.algorithm, summation, product, options);
}

bool SumsMatter(const Arithmetic& arithmetic) {
  const RecipeDecision& decision = arithmetic.recipe;
  return arithmetic.accumulator != DType::kFloat32 || Info(arithmetic.algorithm).passes > 1 ||
         decision.recipe[decision.product].fast_accumulation;
}

absl::Status NarrowOperand(absl::Span<const float> lines, std::size_t inner, bool is_right,
                           const Arithmetic& arithmetic, absl::Span<float> narrowed,
                           const MatmulOptions& options) {
  if (inner == 0 || lines.size() != narrowed.size())
    return detail::Invalid("expected lines that are not empty, and room for as many values");
  const ProductRecipe& own = arithmetic.recipe.recipe[arithmetic.recipe.product];
  if (const ScaledFormat format = is_right ? own.right : own.left; !format.empty()) {
    MIXPREC_RETURN_IF_ERROR(
        QuantizeAndWiden({lines, lines.size() / inner, inner}, format, narrowed, options));
    if (arithmetic.is_scaled()) return absl::OkStatus();
    lines = narrowed;
  }
  const DType dtype = arithmetic.operands != DType::kNone ? arithmetic.operands
                                                          : Info(arithmetic.algorithm).operand;
  const bool is_cut =
      dtype == DType::kTf32 && detail::RowOf(detail::kTensorCores, arithmetic.core).truncates_tf32;
  if (IsNarrow(dtype))
    return RoundAll(lines, dtype, narrowed,
                    {is_cut ? Rounding::kTowardZero : Rounding::kNearestEven});
  if (lines.data() != narrowed.data()) std::copy(lines.begin(), lines.end(), narrowed.begin());
  return absl::OkStatus();
}

double CostOf(const Arithmetic& arithmetic, const Hardware& hardware) {
  const double half = hardware.bf16_speedup > 0 ? 1 / hardware.bf16_speedup : 0.5;
  if (arithmetic.is_scaled()) {
    const LinearProductInfo& roles = Info(arithmetic.recipe.product);
    const int bits = std::max(Info(arithmetic.recipe.Element(roles.left)).bits,
                              Info(arithmetic.recipe.Element(roles.right)).bits);
    const Rates* rates = RatesOf(hardware.name);
    // int8 is taken to be twice as fast as 16 bits.
    const bool is_known = rates != nullptr && rates->fp8_teraflops > 0 &&
                          IsFloat(arithmetic.recipe.Element(roles.left));
    const double fp8 = half * (is_known ? rates->teraflops / rates->fp8_teraflops : 0.5);
    return bits <= 4 ? fp8 / 2 : fp8;  // fp6 runs at the rate of fp8.
  }
  if (arithmetic.operands != DType::kNone)
    return hardware.SupportFor(arithmetic.operands) == Support::kEmulated ? 1 : half;
  return hardware.Cost(arithmetic.algorithm).value_or(1);
}

absl::StatusOr<std::vector<MeasuredRecipe>> MeasureRecipes(const Hardware* hardware,
                                                           MatrixView<double> lhs,
                                                           MatrixView<double> rhs,
                                                           const MatmulOptions& options) {
  std::vector<MeasuredRecipe> results;
  for (const RecipeInfo& row : kRecipes) {
    if (!row.recipe[LinearProduct::kForward].narrows_both()) continue;
    Recipe recipe = row.recipe;
    Summation summation;
    std::string obstacle;
    if (hardware != nullptr) {
      const MatrixUnits units = hardware->Units();
      const RecipeDecision decision = DecideRecipe(recipe, DType::kBFloat16, units);
      obstacle = Reason(decision, *hardware);
      if (decision.runs()) {
        recipe = decision.recipe;
        summation.core = units.core;
      }
    }
    MIXPREC_ASSIGN_OR_RETURN(accuracy, MeasureRecipe(recipe, summation, lhs, rhs, options));
    results.push_back({row.id, accuracy, obstacle});
  }
  return results;
}

}  // namespace mixprec
