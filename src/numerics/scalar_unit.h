// The reference for how tensor cores add. Every other path must equal it bit for bit.
#ifndef MIXPREC_SRC_NUMERICS_SCALAR_UNIT_H_
#define MIXPREC_SRC_NUMERICS_SCALAR_UNIT_H_

#include <cstddef>

#include "numerics/unit.h"

namespace mixprec::detail {

// c plus one step's products. `a` and `b` each have unit.Step() values of the operands' dtypes, in
// the order of Unit::ProductAt.
float AddStep(const Unit& unit, const float* a, const float* b, float c);

// The NaN that the unit gives, as float32.
float NanOf(const Unit& unit);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_SCALAR_UNIT_H_
