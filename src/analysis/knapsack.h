// Choosing one option for each item, for the least effect within a cost or the other way round.
#ifndef MIXPREC_SRC_ANALYSIS_KNAPSACK_H_
#define MIXPREC_SRC_ANALYSIS_KNAPSACK_H_

#include <cstddef>
#include <vector>

namespace mixprec::detail {

// An option with an infinite cost cannot be chosen. Each item needs one that can.
struct Choice {
  double cost = 0;
  double effect = 0;
};

// It takes steps along each item's convex hull, those that gain most for their cost first. Then it
// chooses again, exactly, for the items whose steps lie near the limit.
class Knapsack {
 public:
  using Chosen = std::vector<std::size_t>;
  struct Step {
    std::size_t item;
    std::size_t from;
    std::size_t to;
  };

  explicit Knapsack(std::vector<std::vector<Choice>> items);

  [[nodiscard]] const Chosen& cheapest() const { return cheapest_; }
  [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }
  // If nothing is within the limit, these give what comes nearest.
  [[nodiscard]] Chosen WithinCost(double limit) const { return Solve(limit, true); }
  [[nodiscard]] Chosen WithinEffect(double limit) const { return Solve(limit, false); }

 private:
  [[nodiscard]] Chosen Solve(double limit, bool limits_cost) const;

  std::vector<std::vector<Choice>> items_;
  Chosen cheapest_;
  std::vector<Step> steps_;
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_ANALYSIS_KNAPSACK_H_
