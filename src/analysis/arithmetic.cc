#include "mixprec/analysis/arithmetic.h"

#include <algorithm>

#include "base/lookup.h"
#include "mixprec/hardware.h"
#include "mixprec/names.h"

namespace mixprec {
namespace {

// The chip's own library comes before XLA, which also serves GPUs and CPUs.
Node MatmulNodeOf(const Hardware& hardware) {
  for (const Backend backend : {Backend::kCuda, Backend::kXpu, Backend::kMkldnn}) {
    if (hardware.Serves(backend)) return {backend, Op::kMatmul};
  }
  return {Backend::kXla, Op::kMatmul};
}

}  // namespace

std::string Arithmetic::Name() const {
  if (recipe.runs()) return Describe(recipe.requested);
  return operands != DType::kNone ? mixprec::Name(operands) : mixprec::Name(algorithm);
}

Arithmetic ArithmeticFor(const Policy& policy, const Hardware& hardware, const LinearCall& call) {
  const Policy view = policy.ForHardware(hardware.name);
  const MatrixUnits units = hardware.Units();
  const bool is_narrow = call.operands != DType::kFloat32;
  Arithmetic how;
  how.product = call.product;
  how.recipe = DecideRecipe(view.RequestedRecipe().value,
                            is_narrow && call.takes_recipe ? call.operands : DType::kNone, units,
                            call.shape.Of(call.product));
  how.summation.core = units.core;
  if (how.recipe.runs()) return how;
  if (is_narrow) {
    how.operands = call.operands;
    if (call.operands == DType::kFloat16 && hardware.kind == HardwareKind::kNvidiaGpu &&
        view.Allows(Accumulation::kFp16Accumulation).value) {
      how.summation.accumulator = DType::kFloat16;
    }
  } else if (const Node node = MatmulNodeOf(hardware); hardware.Serves(node.backend)) {
    how.algorithm = EffectivePrecision(policy, hardware, node).value;
  }
  // What the tensor cores lack, software does with float32 sums.
  if (!units.native.Contains(is_narrow ? call.operands : Info(how.algorithm).operand))
    how.summation = {};
  return how;
}

absl::StatusOr<Arithmetic> RecipeArithmetic(const Recipe& recipe, const Hardware* hardware) {
  if (recipe.empty())
    return detail::Invalid("the recipe none is no arithmetic; name a dtype instead");
  Arithmetic how{{recipe, recipe}};
  if (hardware == nullptr) return how;
  how.recipe = DecideRecipe(recipe, DType::kBFloat16, hardware->Units());
  how.summation.core = TensorCoreOf(*hardware);
  if (how.recipe.runs()) return how;
  return detail::Invalid("{} cannot run: {}", Describe(recipe), Reason(how.recipe, *hardware));
}

absl::StatusOr<Arithmetic> ParseArithmetic(std::string_view name, const Hardware* hardware) {
  if (const absl::StatusOr<Recipe> recipe = ParseRecipe(name); recipe.ok())
    return RecipeArithmetic(*recipe, hardware);
  Arithmetic how;
  if (hardware != nullptr) how.summation.core = TensorCoreOf(*hardware);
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
  if (arithmetic.recipe.runs()) {
    return ScaledMatmul(lhs, rhs, arithmetic.recipe.recipe, arithmetic.product,
                        arithmetic.summation, product, options);
  }
  if (arithmetic.operands != DType::kNone)
    return Matmul(lhs, rhs, arithmetic.operands, arithmetic.summation, product, options);
  return Matmul(lhs, rhs, arithmetic.algorithm, arithmetic.summation, product, options);
}

double CostOf(const Arithmetic& arithmetic, const Hardware& hardware) {
  const double half = hardware.bf16_speedup > 0 ? 1 / hardware.bf16_speedup : 0.5;
  if (arithmetic.recipe.runs()) {
    const LinearProductInfo& roles = Info(arithmetic.product);
    const int bits = std::max(Info(arithmetic.recipe.Element(roles.left)).bits,
                              Info(arithmetic.recipe.Element(roles.right)).bits);
    return half / (bits <= 4 ? 4 : 2);  // fp6 runs at the rate of fp8.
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
    if (row.recipe.empty()) continue;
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
