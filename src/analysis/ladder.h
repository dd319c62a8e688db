// From a rung for each unit to a policy.
#ifndef MIXPREC_ANALYSIS_LADDER_H_
#define MIXPREC_ANALYSIS_LADDER_H_

#include <cstddef>
#include <string>
#include <vector>

#include "mixprec/analysis/search.h"

namespace mixprec::detail {

using Rungs = std::vector<std::size_t>;

// Folding the names into patterns takes time, and changes no module's settings.
absl::StatusOr<Policy> PolicyFor(const SearchProblem& problem, const Rungs& rungs, bool fold);

// Matches this module and what lies beneath it.
std::string ExactPattern(const std::string& name);

}  // namespace mixprec::detail

#endif  // MIXPREC_ANALYSIS_LADDER_H_
