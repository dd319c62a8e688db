// The units that move together, and what each rung costs them and does to the error.
#ifndef MIXPREC_SRC_ANALYSIS_GROUPS_H_
#define MIXPREC_SRC_ANALYSIS_GROUPS_H_

#include <cstddef>
#include <vector>

#include "analysis/ladder.h"

namespace mixprec::detail {

struct RungOption {
  bool takes_recipe = true;
  bool is_allowed = true;
  double effect = 0;
  double cost = 0;
  double bits = 0;  // Of all its weights.
};

struct UnitGroup {
  std::vector<std::size_t> units;
  std::vector<RungOption> options{};  // For each rung, and then for float32.
  double weights = 0;                 // 0 if no rung changes them.
  // It has no product and little effect, so it has a rule only where everything is raised.
  bool is_minor = false;
  bool is_suspect = false;  // It had an infinity that was not seen to matter.
};

// For each unit, the position of the first that it is tied to.
absl::StatusOr<std::vector<std::size_t>> TieUnits(const std::vector<SearchUnit>& units,
                                                  const Ties& ties);

// Of the problem's units.
absl::StatusOr<std::vector<UnitGroup>> GroupUnits(const SearchProblem& problem,
                                                  const Ladder& ladder);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_ANALYSIS_GROUPS_H_
