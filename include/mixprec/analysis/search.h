// The search for the cheapest policy within a budget of error. It knows nothing of any framework.
#ifndef MIXPREC_ANALYSIS_SEARCH_H_
#define MIXPREC_ANALYSIS_SEARCH_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/profile.h"
#include "mixprec/resolve.h"

namespace mixprec {

// One level of precision. A recipe with no dtype runs in the region that the policy has there.
struct Rung {
  friend bool operator==(const Rung& a, const Rung& b) {
    return a.dtype == b.dtype && a.recipe == b.recipe;
  }

  DType dtype = DType::kNone;
  Recipe recipe{};
};

// From the name of a recipe, or of float32, bfloat16 or float16.
MIXPREC_API absl::StatusOr<Rung> ParseRung(std::string_view name);

// A module that the search can move. A module beneath it can be a unit too.
struct SearchUnit {
  std::vector<std::string> names;  // A module that is used in several places has several.
  std::vector<double> costs;       // On each rung.
  // Hints, as an audit gives them. They save passes, and the search works without them.
  double own_error = 0;
  bool is_suspect = false;  // It has a part in an overflow.
};

struct SearchProblem {
  Policy policy;  // Modules that its rules keep in float32 stay there.
  DeviceType device = DeviceType::kCuda;
  // From the cheapest up. The first becomes the policy's own dtype or recipe, unless it is empty.
  std::vector<Rung> ladder = {{}, {DType::kFloat32}};
  std::vector<SearchUnit> units{};
  std::vector<std::string> names{};    // The model's other modules, which no pattern may catch.
  std::optional<Hardware> hardware{};  // The chip on which `score` runs, if its section matters.
};

// The policy with every unit on the first rung. It has a top-level dtype, in place of each
// device's.
MIXPREC_API absl::StatusOr<Policy> LowestPolicy(const SearchProblem& problem);

struct UnitProduct {
  ProductShape shape;
  bool has_weight;  // Only then can it take a recipe.
};

// SearchUnit::costs for a module that computes these products and `values` results in all.
MIXPREC_API absl::StatusOr<std::vector<double>> LadderCosts(
    const SearchProblem& problem, const Hardware& hardware, std::string_view name,
    const std::vector<UnitProduct>& products, double values);

struct SearchResult {
  Policy policy;
  std::vector<std::size_t> rungs;  // For each unit.
  double error = 0;
  double cost = 0;
  std::size_t passes = 0;     // The calls of `score`.
  bool meets_budget = false;  // If not, this is the most accurate policy that was tried.
};

struct SearchOptions {
  double max_error = 0;
  // If the first rung is not enough, the search aims this share below the budget, since other
  // inputs give other errors.
  double headroom = 0.05;
  std::size_t max_passes = 200;
  // Told the best so far after each pass, without its policy.
  std::function<void(const SearchResult&)> progress{};
};

// Runs the model under a policy. NaN counts as infinity, and a failure ends the search.
using Score = std::function<absl::StatusOr<double>(const Policy&)>;

MIXPREC_API absl::StatusOr<SearchResult> Search(const SearchProblem& problem, const Score& score,
                                                const SearchOptions& options);

// A few patterns that together match the `chosen` modules, what lies beneath them, and no other of
// `names`.
MIXPREC_API std::vector<std::string> FoldIntoPatterns(const std::vector<std::string>& chosen,
                                                      const std::vector<std::string>& names);

}  // namespace mixprec

#endif  // MIXPREC_ANALYSIS_SEARCH_H_
