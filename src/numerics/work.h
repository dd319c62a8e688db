// Checking the shapes of a product, and sharing it out among threads.
#ifndef MIXPREC_SRC_NUMERICS_WORK_H_
#define MIXPREC_SRC_NUMERICS_WORK_H_

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <future>
#include <thread>
#include <vector>

#include "base/errors.h"
#include "mixprec/numerics/matmul.h"
#include "numerics/float_mode.h"
#include "numerics/panels.h"

namespace mixprec::detail {

inline constexpr std::size_t kTileSide = 256;

struct Tile {
  std::size_t row;
  std::size_t column;
  std::size_t rows;
  std::size_t columns;
};

constexpr std::size_t DivideUp(std::size_t size, std::size_t by) { return (size + by - 1) / by; }
constexpr std::size_t RoundUp(std::size_t size, std::size_t to) { return DivideUp(size, to) * to; }

inline absl::Status CheckSize(const char* what, std::size_t size, std::size_t rows,
                              std::size_t columns) {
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

inline std::size_t ThreadsOf(const MatmulOptions& options) {
  return options.threads > 0 ? static_cast<std::size_t>(options.threads)
                             : std::max(std::thread::hardware_concurrency(), 1U);
}

// The tiles of a result. They are made smaller until every thread has one, or each is one strip.
// Strips are cut too if threads would still be idle, given that a tile's work has `shares` parts.
class Tiling {
 public:
  Tiling(std::size_t rows, std::size_t columns, std::size_t depth, std::size_t shares,
         const MatmulOptions& options)
      : rows_(rows),
        columns_(columns),
        height_(std::clamp<std::size_t>(rows, 1, kTileSide)),
        width_(std::clamp<std::size_t>(columns, 1, kTileSide)) {
    constexpr std::size_t kStripColumns = kStripBytes / sizeof(float);
    constexpr double kWorthAThread = 1 << 21;  // In products, padding included.
    const std::size_t padded = RoundUp(rows, kStripRows) * RoundUp(columns, kStripColumns);
    if (static_cast<double>(padded) * static_cast<double>(depth) > kWorthAThread)
      threads_ = ThreadsOf(options);
    Shrink(threads_, kStripRows, kStripColumns);
    Shrink(DivideUp(threads_, std::max<std::size_t>(shares, 1)), 1, 1);
  }

  [[nodiscard]] std::size_t threads() const { return threads_; }
  [[nodiscard]] std::size_t count() const { return DivideUp(rows_, height_) * across(); }
  [[nodiscard]] Tile At(std::size_t index) const {
    const std::size_t row = index / across() * height_;
    const std::size_t column = index % across() * width_;
    return {row, column, std::min(height_, rows_ - row), std::min(width_, columns_ - column)};
  }

 private:
  // Halves the tiles, in multiples of the given size, until there are `wanted`.
  void Shrink(std::size_t wanted, std::size_t height, std::size_t width) {
    while (count() < wanted && (height_ > height || width_ > width)) {
      if (width_ > width && (width_ >= height_ || height_ <= height)) {
        width_ = RoundUp(DivideUp(width_, 2), width);
      } else {
        height_ = RoundUp(DivideUp(height_, 2), height);
      }
    }
  }

  [[nodiscard]] std::size_t across() const { return DivideUp(columns_, width_); }

  std::size_t rows_, columns_, height_, width_;
  std::size_t threads_ = 1;
};

// Passes the caller's wish to stop on to every thread of a call.
class Watch {
 public:
  explicit Watch(const MatmulOptions& options) : options_(options) {}

  [[nodiscard]] const MatmulOptions& options() const { return options_; }
  [[nodiscard]] bool IsCaller() const { return std::this_thread::get_id() == caller_; }
  bool Stopped() {
    if (!stopped_ && options_.stop && IsCaller() && options_.stop()) stopped_ = true;
    return stopped_;
  }
  [[nodiscard]] absl::Status status() const {
    return stopped_ ? absl::CancelledError("stopped") : absl::OkStatus();
  }

 private:
  const MatmulOptions& options_;
  std::thread::id caller_ = std::this_thread::get_id();
  std::atomic<bool> stopped_{false};
};

// Gives each number below `count` to some thread's own copy of `work`.
template <typename Work>
absl::Status ForEachJob(std::size_t count, std::size_t threads, Watch& watch,
                        const std::function<void(double)>& progress, const Work& work) {
  std::atomic<std::size_t> next{0};
  std::atomic<std::size_t> done{0};
  std::atomic<bool> lacks_memory{false};
  const auto run = [&] {
    const DefaultFloatMode mode;  // A pool's thread has a mode of its own.
    try {
      Work own = work;
      for (std::size_t index = next++; index < count && !watch.Stopped(); index = next++) {
        own(index);
        const double fraction = static_cast<double>(++done) / static_cast<double>(count);
        if (progress && watch.IsCaller()) progress(fraction);
      }
    } catch (const std::bad_alloc&) {
      lacks_memory = true;
    }
  };
  threads = std::min(threads, count);
  if (threads > 1 && watch.options().pool) {
    watch.options().pool(threads, run);
  } else {
    std::vector<std::future<void>> helpers;
    // `deferred` lets the work go on here if no thread can be started.
    for (std::size_t i = 1; i < threads; ++i)
      helpers.push_back(std::async(std::launch::async | std::launch::deferred, run));
    run();
    for (std::future<void>& helper : helpers) {
      while (helper.wait_for(std::chrono::milliseconds(10)) == std::future_status::timeout)
        watch.Stopped();
      helper.get();
    }
  }
  return lacks_memory ? absl::ResourceExhaustedError("out of memory") : watch.status();
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_WORK_H_
