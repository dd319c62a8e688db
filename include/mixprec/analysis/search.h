// The search for a policy within a budget of error or of bits. It knows nothing of any framework.
#ifndef MIXPREC_ANALYSIS_SEARCH_H_
#define MIXPREC_ANALYSIS_SEARCH_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/analysis/audit.h"
#include "mixprec/profile.h"
#include "mixprec/resolve.h"

namespace mixprec {

// One level of precision. A recipe with no dtype runs in the region that the policy has there.
struct Rung {
  // Such as "mxfp8", "bfloat16" or "tf32".
  [[nodiscard]] MIXPREC_API std::string Name() const;

  friend bool operator==(const Rung& a, const Rung& b) {
    return a.dtype == b.dtype && a.recipe == b.recipe && a.algorithm == b.algorithm;
  }

  DType dtype = DType::kNone;
  Recipe recipe{};
  Precision algorithm = Precision::kNone;  // Of float32, unless that is ieee.
};

// From the name of a recipe, a dtype or a float32 algorithm. A dtype of 8 bits or fewer stands for
// its usual recipe.
MIXPREC_API absl::StatusOr<Rung> ParseRung(std::string_view name);

// Forward products of one shape.
struct UnitProduct {
  ProductShape shape;
  bool has_weight = true;  // Only then can it take a recipe.
  double count = 1;
  Op node = Op::kMatmul;
  // The values other than the right operand that each moves through memory, if a kernel keeps some
  // of its left operand and its result to itself.
  std::optional<double> activations{};
};

// A module that the search can move. A module beneath it can be a unit too.
struct SearchUnit {
  std::vector<std::string> names;  // A module that is used in several places has several.
  std::vector<double> costs{};     // On each rung. Without them, they follow from the next two.
  std::vector<UnitProduct> products{};
  double values = 0;   // The narrow results of its ops.
  double weights = 0;  // The elements of the weights that its products take.
  // What its products add to the error on each rung: to its square, or to a KL divergence.
  std::vector<double> effects{};
  // Under the scoring policy, with the effect of only its other ops. Positions are those of units.
  Observation observed{};
};

// Modules that the patterns of one list match directly beneath the same module get the same rung.
using Ties = std::vector<std::vector<std::string>>;
// What servers fuse: a block's experts, its query, key and value, and its gate and up projections.
MIXPREC_API Ties UsualTies();

struct SearchProblem {
  Policy policy;  // A module keeps the dtype, the recipe or the algorithm that a rule gives it.
  DeviceType device = DeviceType::kCuda;
  // From the cheapest up. The first becomes the policy's own setting, unless it is empty.
  std::vector<Rung> ladder = {{}, {DType::kFloat32}};
  std::vector<SearchUnit> units{};     // Only for Search. A Tuning is told them.
  std::vector<std::string> names{};    // The model's modules. No pattern may catch one by accident.
  std::optional<Hardware> hardware{};  // The chip. A rung that it cannot run is refused.
  Ties ties = UsualTies();
  std::vector<std::string> without_recipe{};  // Such as a head that is tied to an embedding.
  bool trains = false;                        // The products of the gradients count too.
  std::string subject{};                      // The model's name, for the file's record.
  bool is_simulated = false;  // The record then says that the device itself did not run it.
};

// A policy that the search knows of.
struct CurvePoint {
  double cost = 0;  // Without SearchUnit::costs, seconds if the chip's rates are known.
  double bits = 0;  // The mean stored bits of the weights that it chooses for, with their scales.
  double error = 0;
  bool is_measured = false;  // Otherwise it is a prediction, corrected by those that are.
};

struct SearchResult {
  Policy policy;
  // For each unit. One past the ladder is float32, for a range that no rung has.
  std::vector<std::size_t> rungs{};
  // The units that do not have the first rung's setting, each with the name of its own.
  std::vector<std::pair<std::string, std::string>> raised{};
  double error = 0;  // The mean on held-out batches, or without any on the others.
  double cost = 0;
  std::size_t passes = 0;  // The most times that it had one batch measured.
  // It never does for a policy that was not all computed, or with an error and without an interval.
  bool meets_budget = false;
  std::optional<double> search_error{};  // On the batches that were scored, if they were run.
  std::optional<std::pair<double, double>> interval{};  // 95%, of the mean error on unseen data.
  double bits = 0;
  double coverage = 1;
  bool ran_out = false;  // The passes did, so a cheaper policy may meet the budget.
};

// These numbers are shared with the C ABI: append, never renumber.
enum class Metric : std::uint8_t {
  kRelative = 0,  // The effects add up to its square.
  kKl = 1,        // They add up to it.
  kOther = 2,     // They only give the order. Lower is better.
};

struct SearchOptions {
  double max_error = 0;
  double headroom = 0.05;  // The search aims at least this share below `max_error`.
  std::size_t max_passes = 200;
  // Search tells it the best so far after each measurement.
  std::function<void(const SearchResult&)> progress{};
  std::optional<double> max_bits{};  // If it is set, it is the budget.
  Metric metric = Metric::kRelative;
  std::size_t held_out = 0;  // The number of batches that are kept for checks.
};

// These numbers are shared with the C ABI: append, never renumber.
enum class StepKind : std::uint8_t {
  kDone = 0,
  kScore = 1,    // Run the search's batches under `policy`, and call TellScores.
  kMeasure = 2,  // Run them under it, and call TellErrors.
  kCheck = 3,    // The same, for the held-out batches.
};

// What a runtime is to do next.
struct SearchStep {
  StepKind kind = StepKind::kDone;
  Policy policy{};
  CurvePoint predicted{};
  std::vector<Policy> rungs{};  // For kScore: with every module on each rung in turn.
};

// The search, driven by ask and tell. It bars each unit from the dtypes whose range it lacks,
// solves a knapsack on the scores, and corrects their prediction by at most ten measurements.
class MIXPREC_API Tuning {
 public:
  static absl::StatusOr<Tuning> Start(const SearchProblem& problem, const SearchOptions& options);
  Tuning(Tuning&& other) noexcept;
  Tuning& operator=(Tuning&& other) noexcept;
  ~Tuning();

  // It gives the same step until it has been told.
  [[nodiscard]] absl::StatusOr<SearchStep> Ask() const;
  absl::Status TellScores(std::vector<SearchUnit> units);
  // Each batch's error, where NaN counts as infinity, and the share of multiplications that were
  // computed as the policy says.
  absl::Status TellErrors(std::vector<double> errors, double coverage = 1);

  // Starts again for another budget, with the scores and the corrections that it has.
  absl::Status Aim(double max_error, std::optional<double> max_bits);

  // The best so far among those that have been checked. Its policy has a top-level dtype, and
  // records the check under "x-mixprec".
  [[nodiscard]] absl::StatusOr<SearchResult> Result() const;
  // From the cheapest policy to the most accurate.
  [[nodiscard]] std::vector<CurvePoint> Curve() const;

 private:
  class State;
  explicit Tuning(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

// Runs the model under a policy. NaN counts as infinity, and a failure ends the search.
using Score = std::function<absl::StatusOr<double>(const Policy&)>;

// A Tuning for a runtime without gradients or held-out data. It scores each unit by lowering it
// alone, or with its neighbours if the passes are too few. The budget is met on what `score` runs.
MIXPREC_API absl::StatusOr<SearchResult> Search(const SearchProblem& problem, const Score& score,
                                                const SearchOptions& options);

// A few patterns that together match the `chosen` modules, what lies beneath them, and no other of
// `names`. Without those, each is spelt from the root.
MIXPREC_API std::vector<std::string> FoldIntoPatterns(const std::vector<std::string>& chosen,
                                                      const std::vector<std::string>& names);

}  // namespace mixprec

#endif  // MIXPREC_ANALYSIS_SEARCH_H_
