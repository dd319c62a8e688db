#include "analysis/costs.h"

#include <algorithm>

#include "mixprec/analysis/arithmetic.h"
#include "mixprec/chips/rates.h"

namespace mixprec::detail {
namespace {

// Calls `visit(product, shape, arithmetic)` for each forward product and, in training, its
// gradients'.
template <typename Visit>
void ForEachProduct(const SearchUnit& unit, const ModulePlan& plan, bool trains, Visit visit) {
  for (const UnitProduct& product : unit.products) {
    for (const LinearProductInfo& pass : kLinearProducts) {
      if (pass.id != LinearProduct::kForward && !trains) continue;
      const ProductShape shape = product.shape.Of(pass.id);
      visit(product, shape,
            plan.ArithmeticFor(
                plan.region, {shape, DType::kFloat32, product.has_weight, "linear", product.node}));
    }
  }
}

double RegionBits(const ModulePlan& plan) {
  return plan.region.is_open() ? Info(plan.region.dtype).bits : 32;
}

double RightBits(const ModulePlan& plan, const ScaledFormat& format, ProductShape shape) {
  if (format.empty()) return RegionBits(plan);
  const double values = static_cast<double>(shape.inner) * static_cast<double>(shape.columns);
  const auto scales = static_cast<double>(GridOf(format, shape.columns, shape.inner).size());
  return Info(format.element).bits + Info(format.scale).bits * scales / std::max(values, 1.0);
}

}  // namespace

bool RunsRecipe(const SearchUnit& unit, const ModulePlan& plan, bool trains) {
  bool runs = true;
  ForEachProduct(unit, plan, trains, [&](auto& /*product*/, auto /*shape*/, const Arithmetic& how) {
    runs = runs && how.recipe.obstacle <= Obstacle::kAutocastOff;
  });
  return runs;
}

double BitsPerWeight(const SearchUnit& unit, const ModulePlan& plan) {
  const auto first = std::find_if(unit.products.begin(), unit.products.end(),
                                  [](const UnitProduct& one) { return one.has_weight; });
  constexpr ProductShape kUsual{0, 1024, 1024};  // For a layer that never ran.
  return RightBits(plan, plan.recipe[LinearProduct::kForward].right,
                   first != unit.products.end() ? first->shape : kUsual);
}

double TimeOf(const SearchUnit& unit, const ModulePlan& plan, const Hardware& chip, bool trains) {
  const Rates* rates = RatesOf(chip.name);
  const double half = chip.bf16_speedup > 0 ? 1 / chip.bf16_speedup : 0.5;
  const double per_term = rates != nullptr ? 2e-12 / rates->teraflops / half : 1;
  const double per_bit = rates != nullptr ? 1e-9 / 8 / rates->gigabytes_per_second : 1.0 / 32;
  double time = unit.values * RegionBits(plan) * per_bit;
  const auto add = [&](const UnitProduct& product, ProductShape shape, const Arithmetic& how) {
    const auto rows = static_cast<double>(shape.rows);
    const auto inner = static_cast<double>(shape.inner);
    const auto columns = static_cast<double>(shape.columns);
    const double right = RightBits(plan, how.recipe.recipe[shape.product].right, shape);
    const double bits = inner * columns * right +
                        product.activations.value_or(rows * (inner + columns)) * RegionBits(plan);
    time += product.count *
            std::max(rows * inner * columns * CostOf(how, chip) * per_term, bits * per_bit);
  };
  ForEachProduct(unit, plan, trains, add);
  return time;
}

}  // namespace mixprec::detail
