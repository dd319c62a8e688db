#include "mixprec/numerics/tolerance.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "numerics/passes.h"

namespace mixprec {
namespace detail {
namespace {

// The largest relative error of one product.
double ProductError(const Passes& passes) {
  return (1 + passes.operand_error) * (1 + passes.operand_error) + passes.dropped - 1;
}

// The small products come first, and sum to less than 2^-5 of the whole, so their additions count
// for that much.
double WeightOf(const Passes& passes) { return 1 + static_cast<double>(passes.Count() - 1) / 32; }

template <typename How>
absl::StatusOr<double> Float32Bound(How how, std::size_t inner_dimension) {
  MIXPREC_ASSIGN_OR_RETURN(passes, PassesFor(how, {}, {}));
  // Each addition can lose a whole ulp.
  const double additions = (static_cast<double>(inner_dimension) + 1) * WeightOf(passes);
  return (1 + ProductError(passes)) * std::exp(additions * 0x1p-23) - 1;
}

void operator+=(Tolerance& total, const Tolerance& part) {
  total = {total.worst_case + part.worst_case, total.relative + part.relative,
           total.noise + part.noise};
}

// In these, a partial sum runs from 0 to R, and strays from that line by less than 2.5 Q, where Q
// is the root of the terms' squares. Each factor allows about six standard deviations.

// Roundings to nearest cancel, so they grow with the root of their number.
Tolerance Rounded(double steps, double half_ulp) {
  const double spread = std::sqrt(steps) * half_ulp;
  return {steps * half_ulp, 2.5 * spread, 4 * spread};
}

// Cutting a sum toward zero loses up to half an ulp on average, always on the side of its sign.
Tolerance CutSums(double steps, double ulp) {
  return {steps * ulp, (1 + 0.4 * steps) * ulp, steps * ulp};
}

// Cutting terms is a bias only as far as they have one sign.
Tolerance CutTerms(double terms, double ulp) {
  return {terms * ulp, 0.4 * terms * ulp, 3 * std::sqrt(terms) * ulp};
}

Tolerance OfSummation(const Unit& unit, double terms) {
  if (unit.model == nullptr) return Rounded(terms, 0x1p-24);
  const MmaModel& model = *unit.model;
  const double half_ulp = Info(unit.accumulator).Epsilon() / 2;
  Tolerance total{};
  // Sums that start again from zero, and are then added as IEEE has it.
  const std::size_t restart = model.path == MmaPath::kViaFloat16 ? unit.Step() : 0;
  for (const std::size_t interval : {unit.promote_every, restart}) {
    if (interval == 0) continue;
    total += Rounded(std::ceil(terms / static_cast<double>(interval)), half_ulp);
    terms = std::min(terms, static_cast<double>(interval));
  }
  const double blocks = std::max(std::ceil(terms / model.block), restart != 0 ? 2.0 : 1.0);
  const double term_ulp = std::ldexp(1, -model.fraction_bits);
  if (unit.IsAmd()) {
    // Its terms are cut against their own block alone, and each block has four further roundings.
    total += CutTerms(2 * model.block, term_ulp);
    total += Rounded(4 * blocks, half_ulp);
    return total;
  }
  total += CutTerms(terms + blocks, term_ulp);
  total += unit.AddsInFloat16() ? Rounded(blocks, half_ulp)
                                : CutSums(blocks, std::ldexp(1, -model.result_bits));
  return total;
}

template <typename How>
absl::StatusOr<Tolerance> Estimate(How how, std::size_t inner_dimension,
                                   const ToleranceOptions& options) {
  MIXPREC_ASSIGN_OR_RETURN(passes, PassesFor(how, options.summation, {}));
  if (!IsFloat(options.result)) {
    return Invalid("the result must have a floating-point dtype, not {}", Name(options.result));
  }
  // The table allows for any rounding to tf32, but here it is known.
  if (passes.cuts == "o" && passes.round.rounding != Rounding::kTowardZero) {
    passes.operand_error = Info(passes.piece).Epsilon() / 2;
  }
  const double product = options.exact_operands ? 0 : ProductError(passes);
  Tolerance sums = OfSummation(passes.unit, static_cast<double>(inner_dimension));
  sums.worst_case *= WeightOf(passes);
  if (passes.Count() > 1) sums += Rounded(2, 0x1p-24);
  const double last = IsNarrow(options.result) ? Info(options.result).Epsilon() / 2 : 0;
  // An operand's error can be a bias, or noise with a deviation under 0.41 of the largest error.
  return Tolerance{(1 + product) * std::exp(sums.worst_case) * (1 + last) - 1,
                   (1 + product + sums.relative) * (1 + last) - 1,
                   (2.5 * product + sums.noise) * (1 + last)};
}

}  // namespace
}  // namespace detail

absl::StatusOr<double> ErrorBound(Precision algorithm, std::size_t inner_dimension) {
  return detail::Float32Bound(algorithm, inner_dimension);
}

absl::StatusOr<double> ErrorBound(DType operands, std::size_t inner_dimension) {
  return detail::Float32Bound(operands, inner_dimension);
}

absl::StatusOr<Tolerance> ToleranceFor(Precision algorithm, std::size_t inner_dimension,
                                       const ToleranceOptions& options) {
  return detail::Estimate(algorithm, inner_dimension, options);
}

absl::StatusOr<Tolerance> ToleranceFor(DType operands, std::size_t inner_dimension,
                                       const ToleranceOptions& options) {
  return detail::Estimate(operands, inner_dimension, options);
}

}  // namespace mixprec
