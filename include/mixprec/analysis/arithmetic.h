// Computing a product as a plan has it, and what that costs.
#ifndef MIXPREC_ANALYSIS_ARITHMETIC_H_
#define MIXPREC_ANALYSIS_ARITHMETIC_H_

#include <string>
#include <string_view>
#include <vector>

#include "mixprec/numerics/matmul.h"
#include "mixprec/numerics/quantize.h"
#include "mixprec/profile.h"
#include "mixprec/recipe_decision.h"
#include "mixprec/resolve.h"

namespace mixprec {

// ModulePlan::ArithmeticFor gives the arithmetic of a layer under a policy.
inline Summation SummationOf(const Arithmetic& arithmetic) {
  return {arithmetic.core, arithmetic.accumulator};
}

// An algorithm, a narrow dtype or a recipe by its name, on a chip or with a chain of float32 sums.
MIXPREC_API absl::StatusOr<Arithmetic> ParseArithmetic(std::string_view name,
                                                       const Hardware* hardware);
// A recipe's forward product, for any shape and in a bfloat16 region. It is refused where the chip
// lacks its formats.
MIXPREC_API absl::StatusOr<Arithmetic> RecipeArithmetic(const Recipe& recipe,
                                                        const Hardware* hardware);

// Writes lhs x rhs to `product`, before any rounding of the result to 16 bits.
MIXPREC_API absl::Status Multiply(MatrixView<float> lhs, MatrixView<float> rhs,
                                  const Arithmetic& arithmetic, absl::Span<float> product,
                                  const MatmulOptions& options = {});

// Whether the chip's way of adding changes a product by about as much as its operands' rounding.
// If not, a float32 product of what NarrowOperand gives is as good for measuring a model.
MIXPREC_API bool SumsMatter(const Arithmetic& arithmetic);

// Writes the values that the chip multiplies, where its sums do not matter. The rows of `lines` run
// along the inner dimension, so a right operand is given as its transpose.
MIXPREC_API absl::Status NarrowOperand(absl::Span<const float> lines, std::size_t inner,
                                       bool is_right, const Arithmetic& arithmetic,
                                       absl::Span<float> narrowed,
                                       const MatmulOptions& options = {});

// The time of a product at the chip's peak rate, where its most accurate algorithm takes 1. fp4 is
// taken to be twice as fast as fp8. Where rates are not known, 16 bits take 0.5, fp8 half of that,
// and every float32 algorithm 1.
MIXPREC_API double CostOf(const Arithmetic& arithmetic, const Hardware& hardware);

struct MeasuredRecipe {
  RecipeName name;
  RecipeAccuracy accuracy;
  // Why the chip cannot run it, or "". It is then measured with a chain of float32 additions.
  std::string obstacle;
};

// Every named recipe, in the chip's own formats if there is a chip.
MIXPREC_API absl::StatusOr<std::vector<MeasuredRecipe>> MeasureRecipes(
    const Hardware* hardware, MatrixView<double> lhs, MatrixView<double> rhs,
    const MatmulOptions& options = {});

}  // namespace mixprec

#endif  // MIXPREC_ANALYSIS_ARITHMETIC_H_
