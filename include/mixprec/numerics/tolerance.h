// How far a product C that a chip computed may be from the exact product R of A and B.
#ifndef MIXPREC_NUMERICS_TOLERANCE_H_
#define MIXPREC_NUMERICS_TOLERANCE_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "mixprec/detail/macros.h"
#include "mixprec/numerics/matmul.h"

namespace mixprec {

struct ToleranceOptions {
  Summation summation{};
  DType result = DType::kFloat32;  // What C was rounded to in the end.
  bool exact_operands = false;     // A and B were already in the narrow dtype.
};

// Both kinds assume that no operand or sum overflows or underflows.
struct Tolerance {
  // In every element, |C - R| <= worst_case * (|A| x |B|).
  double worst_case;
  // In all but about one element in 10^8, |C - R| <= relative * |R| + noise * sqrt(A^2 x B^2),
  // where the squares are taken element by element. This assumes that the terms of a sum are drawn
  // independently from one distribution, so that they are neither sorted nor all alike.
  double relative;
  double noise;
};

MIXPREC_API absl::StatusOr<Tolerance> ToleranceFor(Precision algorithm, std::size_t inner_dimension,
                                                   const ToleranceOptions& options = {});
MIXPREC_API absl::StatusOr<Tolerance> ToleranceFor(DType operands, std::size_t inner_dimension,
                                                   const ToleranceOptions& options = {});

}  // namespace mixprec

#endif  // MIXPREC_NUMERICS_TOLERANCE_H_
