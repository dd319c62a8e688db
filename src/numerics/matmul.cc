#include "mixprec/numerics/matmul.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <limits>
#include <mutex>
#include <thread>

#include "base/errors.h"
#include "numerics/tiles.h"

namespace mixprec {
namespace detail {
namespace {

absl::Status CheckSize(const char* what, std::size_t size, std::size_t rows, std::size_t columns) {
  std::size_t expected = 0;
  if (!__builtin_mul_overflow(rows, columns, &expected) && size == expected)
    return absl::OkStatus();
  return Invalid("the {} has {} elements; expected {} x {}", what, size, rows, columns);
}

template <typename T>
absl::Status CheckOperands(const MatrixView<T>& lhs, const MatrixView<T>& rhs) {
  MIXPREC_RETURN_IF_ERROR(CheckSize("left operand", lhs.values.size(), lhs.rows, lhs.columns));
  MIXPREC_RETURN_IF_ERROR(CheckSize("right operand", rhs.values.size(), rhs.rows, rhs.columns));
  if (lhs.columns == rhs.rows) return absl::OkStatus();
  return Invalid("cannot multiply {} x {} by {} x {}: the inner dimensions differ", lhs.rows,
                 lhs.columns, rhs.rows, rhs.columns);
}

// Gives every tile of a rows x columns output to some thread's own copy of `work`.
template <typename Work>
absl::Status ForEachTile(std::size_t rows, std::size_t columns, const MatmulOptions& options,
                         const Work& work) {
  const std::size_t across = (columns + kTileSide - 1) / kTileSide;
  const std::size_t count = (rows + kTileSide - 1) / kTileSide * across;
  std::atomic<std::size_t> next{0};
  std::atomic<std::size_t> done{0};
  const auto run = [&](bool reports) {
    Work own = work;
    for (std::size_t index = next++; index < count; index = next++) {
      const std::size_t row = index / across * kTileSide;
      const std::size_t column = index % across * kTileSide;
      own(Tile{row, column, std::min(kTileSide, rows - row),
               std::min(kTileSide, columns - column)});
      const double fraction = static_cast<double>(++done) / static_cast<double>(count);
      if (reports && options.progress) options.progress(fraction);
    }
  };
  const std::size_t threads = options.threads > 0 ? static_cast<std::size_t>(options.threads)
                                                  : std::thread::hardware_concurrency();
  try {
    std::vector<std::future<void>> helpers;
    // `deferred` lets the work go on here if no thread can be started.
    for (std::size_t i = 1; i < std::min(threads, count); ++i) {
      helpers.push_back(std::async(std::launch::async | std::launch::deferred, run, false));
    }
    run(true);
    for (std::future<void>& helper : helpers) helper.get();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  }
  return absl::OkStatus();
}

template <typename How>
absl::Status Multiply(MatrixView<float> lhs, MatrixView<float> rhs, How how,
                      absl::Span<float> product, const MatmulOptions& options) {
  MIXPREC_ASSIGN_OR_RETURN(recipe, RecipeFor(how, options));
  MIXPREC_RETURN_IF_ERROR(CheckOperands(lhs, rhs));
  MIXPREC_RETURN_IF_ERROR(CheckSize("product", product.size(), lhs.rows, rhs.columns));
  return ForEachTile(lhs.rows, rhs.columns, options,
                     [&, multiplier = TileMultiplier<float>()](const Tile& tile) mutable {
                       multiplier.Compute(lhs, rhs, recipe, tile);
                       for (std::size_t i = 0; i < tile.rows; ++i) {
                         float* row = &product[(tile.row + i) * rhs.columns + tile.column];
                         for (std::size_t j = 0; j < tile.columns; ++j)
                           row[j] = multiplier.At(i, j);
                       }
                     });
}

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

}  // namespace
}  // namespace detail

absl::Status Matmul(MatrixView<float> lhs, MatrixView<float> rhs, Precision algorithm,
                    absl::Span<float> product, const MatmulOptions& options) {
  return detail::Multiply(lhs, rhs, algorithm, product, options);
}

absl::Status Matmul(MatrixView<float> lhs, MatrixView<float> rhs, DType operands,
                    absl::Span<float> product, const MatmulOptions& options) {
  return detail::Multiply(lhs, rhs, operands, product, options);
}

absl::StatusOr<std::vector<Accuracy>> MeasureAccuracy(MatrixView<double> lhs,
                                                      MatrixView<double> rhs,
                                                      const MatmulOptions& options) {
  using detail::Norms;
  MIXPREC_RETURN_IF_ERROR(detail::CheckOperands(lhs, rhs));
  struct Trial {
    Precision algorithm;
    detail::Recipe recipe;
    Norms error;
  };
  std::vector<Trial> trials;
  for (const PrecisionInfo& row : kPrecisions) {
    if (const auto recipe = detail::RecipeFor(row.id, options); recipe.ok()) {
      trials.push_back({row.id, *recipe, {}});
    }
  }
  std::sort(trials.begin(), trials.end(),
            [](const Trial& a, const Trial& b) { return !Satisfies(a.algorithm, b.algorithm); });

  const detail::Recipe plain = *detail::RecipeFor(Precision::kIeee, options);
  Norms reference;
  std::mutex totals;
  const auto add = [&](Norms& total, const Norms& part) {
    const std::lock_guard lock(totals);
    total.Add(part);
  };
  const auto measure = [&, r = detail::TileMultiplier<double>(),
                        c = detail::TileMultiplier<float>()](const detail::Tile& tile) mutable {
    r.Compute(lhs, rhs, plain, tile);
    add(reference, Norms::Of(tile, [&](auto i, auto j) { return r.At(i, j); }));
    for (Trial& trial : trials) {
      c.Compute(lhs, rhs, trial.recipe, tile);
      add(trial.error, Norms::Of(tile, [&](auto i, auto j) { return c.At(i, j) - r.At(i, j); }));
    }
  };
  MIXPREC_RETURN_IF_ERROR(detail::ForEachTile(lhs.rows, rhs.columns, options, measure));

  std::vector<Accuracy> results;
  results.reserve(trials.size());
  for (const Trial& trial : trials) {
    results.push_back(detail::AccuracyOf(trial.algorithm, trial.error, reference));
  }
  return results;
}

}  // namespace mixprec
