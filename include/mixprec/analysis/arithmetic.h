// How a chip computes the products of a linear layer under a policy, and what that costs.
#ifndef MIXPREC_ANALYSIS_ARITHMETIC_H_
#define MIXPREC_ANALYSIS_ARITHMETIC_H_

#include <string>
#include <string_view>
#include <vector>

#include "mixprec/numerics/matmul.h"
#include "mixprec/numerics/quantize.h"
#include "mixprec/policy.h"
#include "mixprec/profile.h"
#include "mixprec/recipe_decision.h"

namespace mixprec {

// Exactly one of `recipe`, `operands` and `algorithm` says what runs, in that order.
struct Arithmetic {
  // Such as "mxfp8", "bfloat16" or "tf32".
  [[nodiscard]] MIXPREC_API std::string Name() const;

  RecipeDecision recipe =
      DecideRecipe(Recipe(), DType::kNone, {});  // It also says why a recipe does not run.
  DType operands = DType::kNone;                 // A 16-bit dtype.
  Precision algorithm = Precision::kIeee;        // For float32 operands.
  LinearProduct product = LinearProduct::kForward;
  Summation summation{};
};

struct LinearCall {
  DType operands = DType::kFloat32;  // After autocast's casts: float32, bfloat16 or float16.
  bool takes_recipe = true;          // Autocast is on, and one operand is a weight.
  ProductShape shape{};              // Of the forward product.
  LinearProduct product = LinearProduct::kForward;
};

// Pass Policy::ForModule's result for one layer. Float32 operands never take the recipe.
MIXPREC_API Arithmetic ArithmeticFor(const Policy& policy, const Hardware& hardware,
                                     const LinearCall& call);

// An algorithm, a narrow dtype or a recipe by its name, on a chip or with a chain of float32 sums.
MIXPREC_API absl::StatusOr<Arithmetic> ParseArithmetic(std::string_view name,
                                                       const Hardware* hardware);
// A recipe for any shape. It is refused where the chip lacks its formats.
MIXPREC_API absl::StatusOr<Arithmetic> RecipeArithmetic(const Recipe& recipe,
                                                        const Hardware* hardware);

// Writes lhs x rhs to `product`, before any rounding of the result to 16 bits.
MIXPREC_API absl::Status Multiply(MatrixView<float> lhs, MatrixView<float> rhs,
                                  const Arithmetic& arithmetic, absl::Span<float> product,
                                  const MatmulOptions& options = {});

// The time of a product at the chip's peak rate, where its most accurate algorithm takes 1. fp8 is
// taken to be twice as fast as 16 bits, and fp4 four times. If the profile has no rates, 16 bits
// take 0.5 and every float32 algorithm takes 1.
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
