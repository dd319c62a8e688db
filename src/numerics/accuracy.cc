// Each algorithm's error against a float64 product.
#include <algorithm>
#include <limits>
#include <mutex>

#include "mixprec/numerics/matmul.h"
#include "numerics/float_mode.h"
#include "numerics/scaled_product.h"
#include "numerics/tiles.h"

namespace mixprec {
namespace detail {
namespace {

// The size of a matrix in both norms. The squares of doubles need a wider range.
struct Norms {
  void Add(const Norms& other) {
    squares += other.squares;
    largest = std::max(largest, other.largest);
  }

  template <typename Element>
  static Norms Of(const Tile& tile, Element element) {
    Norms norms;
    for (std::size_t i = 0; i < tile.rows; ++i) {
      for (std::size_t j = 0; j < tile.columns; ++j) {
        const long double x = std::abs(element(i, j));
        norms.Add({x * x, x});
      }
    }
    return norms;
  }

  long double squares = 0;
  long double largest = 0;
};

Accuracy AccuracyOf(Precision algorithm, const Norms& error, const Norms& reference) {
  using Limits = std::numeric_limits<double>;
  if (!std::isfinite(error.squares)) return {algorithm, Limits::quiet_NaN(), Limits::quiet_NaN()};
  if (error.largest == 0) return {algorithm, Limits::infinity(), Limits::infinity()};
  return {algorithm, static_cast<double>(std::log2(reference.squares / error.squares) / 2),
          static_cast<double>(std::log2(reference.largest / error.largest))};
}

template <typename In>
struct Trial {
  Precision algorithm;
  Product<In> product;
  Norms error{};
};

// Least accurate first.
std::vector<Trial<double>> TrialsOn(const Summation& summation, MatrixView<double> lhs,
                                    MatrixView<double> rhs, const MatmulOptions& options) {
  Summation chain;
  chain.tf32_rounding = summation.tf32_rounding;
  std::vector<Trial<double>> trials;
  for (const PrecisionInfo& row : kPrecisions) {
    absl::StatusOr<Passes> passes = PassesFor(row.id, summation, options);
    if (!passes.ok()) passes = PassesFor(row.id, chain, options);
    if (passes.ok()) trials.push_back({row.id, {lhs, rhs, *passes}});
  }
  std::sort(trials.begin(), trials.end(),
            [](const auto& a, const auto& b) { return !Satisfies(a.algorithm, b.algorithm); });
  return trials;
}

template <typename In>
absl::StatusOr<std::vector<Accuracy>> RunTrials(std::vector<Trial<In>> trials,
                                                MatrixView<double> lhs, MatrixView<double> rhs,
                                                const MatmulOptions& options) {
  const Product<double> exact{lhs, rhs, *PassesFor(Precision::kIeee, {}, options)};
  const Tiling tiling(lhs.rows, rhs.columns, lhs.columns, trials.size(), options);
  // Where there are too few tiles for the threads, the algorithms are shared out as well.
  const std::size_t shares =
      std::min(trials.size(), DivideUp(tiling.threads(), std::max<std::size_t>(tiling.count(), 1)));
  Watch watch(options);
  Norms reference;
  std::mutex totals;
  const auto add = [&](Norms& total, const Norms& part) {
    const std::scoped_lock lock(totals);
    total.Add(part);
  };
  const auto measure = [&, r = TileMultiplier<double>(watch),
                        c = TileMultiplier<float>(watch)](std::size_t job) mutable {
    const Tile tile = tiling.At(job / shares);
    r.Compute(exact, tile);
    if (job % shares == 0) {
      add(reference, Norms::Of(tile, [&](auto i, auto j) { return r.At(i, j); }));
    }
    for (std::size_t n = job % shares; n < trials.size(); n += shares) {
      c.Compute(trials[n].product, tile);
      add(trials[n].error,
          Norms::Of(tile, [&](auto i, auto j) { return c.At(i, j) - r.At(i, j); }));
    }
  };
  MIXPREC_RETURN_IF_ERROR(
      ForEachJob(tiling.count() * shares, tiling.threads(), watch, options.progress, measure));
  std::vector<Accuracy> results;
  results.reserve(trials.size());
  for (const Trial<In>& trial : trials)
    results.push_back(AccuracyOf(trial.algorithm, trial.error, reference));
  return results;
}

}  // namespace
}  // namespace detail

absl::StatusOr<std::vector<Accuracy>> MeasureAccuracyOn(const Summation& summation,
                                                        MatrixView<double> lhs,
                                                        MatrixView<double> rhs,
                                                        const MatmulOptions& options) {
  MIXPREC_RETURN_IF_ERROR(detail::CheckOperands(lhs, rhs));
  if (summation.accumulator != DType::kFloat32) {
    return detail::Invalid("the float32 algorithms add in float32, not in {}",
                           Name(summation.accumulator));
  }
  const detail::DefaultFloatMode mode;
  return RunTrials(detail::TrialsOn(summation, lhs, rhs, options), lhs, rhs, options);
}

absl::StatusOr<RecipeAccuracy> MeasureRecipe(const Recipe& recipe, const Summation& summation,
                                             MatrixView<double> lhs, MatrixView<double> rhs,
                                             const MatmulOptions& options) {
  const detail::DefaultFloatMode mode;
  MIXPREC_ASSIGN_OR_RETURN(
      scaled,
      detail::ScaledProduct::Make(lhs, rhs, recipe, LinearProduct::kForward, summation, options));
  MIXPREC_ASSIGN_OR_RETURN(
      results, detail::RunTrials<float>({{Precision::kNone, scaled.View()}}, lhs, rhs, options));
  return RecipeAccuracy{results[0].rms_bits, results[0].worst_bits};
}

}  // namespace mixprec
