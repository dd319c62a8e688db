// What a unit costs under a plan.
#ifndef MIXPREC_SRC_ANALYSIS_COSTS_H_
#define MIXPREC_SRC_ANALYSIS_COSTS_H_

#include "mixprec/analysis/search.h"

namespace mixprec::detail {

// Whether every product with a weight runs the plan's recipe.
bool RunsRecipe(const SearchUnit& unit, const ModulePlan& plan, bool trains);

// The stored bits of one of its weights, with its part of the scales.
double BitsPerWeight(const SearchUnit& unit, const ModulePlan& plan);

// The time of each product is that of its arithmetic or of its memory traffic, whichever is longer.
// It is in seconds if the chip's rates are known, and else in float32 multiplications.
double TimeOf(const SearchUnit& unit, const ModulePlan& plan, const Hardware& chip, bool trains);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_ANALYSIS_COSTS_H_
