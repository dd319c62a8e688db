// Finding the point on the curve at which the measured error reaches the budget.
#ifndef MIXPREC_SRC_ANALYSIS_BRACKET_H_
#define MIXPREC_SRC_ANALYSIS_BRACKET_H_

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "analysis/ladder.h"

namespace mixprec::detail {

// A policy that has been run.
struct Trial {
  Rungs rungs;  // For each group.
  double effect = 0;
  double cost = 0;
  double bits = 0;
  std::vector<double> seen{};  // Each batch's error.
  std::vector<double> held_out{};
  double coverage = 1;
};

// The mean on the held-out batches if they were run, and else on the others.
double ErrorOf(const Trial& trial);
// The spread between batches is estimated from all that were run.
std::optional<std::pair<double, double>> IntervalOf(const Trial& trial, Metric metric);
// What must be within the budget: the interval's upper end, and where that is likely to lie.
double BoundOf(const Trial& trial, const SearchOptions& options);

// From summed effects to errors, through the measured points.
class Correction {
 public:
  explicit Correction(Metric metric) : power_(metric == Metric::kKl ? 1 : 2) {}

  void Add(double effect, double error);
  [[nodiscard]] double ErrorAt(double effect) const;
  [[nodiscard]] double EffectAt(double error) const;

 private:
  double power_;
  std::vector<std::pair<double, double>> points_;  // Effects, and errors to that power.
};

// The cheapest trial that meets the budget, and the nearest cheaper one that does not.
struct Bracket {
  Bracket(const std::vector<Trial>& trials, const SearchOptions& options);

  const Trial* good = nullptr;
  const Trial* bad = nullptr;
  bool is_close = false;  // Little is left to gain.
  bool is_stuck = false;  // The last trials fell on the same side, or the bad one is not finite.
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_ANALYSIS_BRACKET_H_
