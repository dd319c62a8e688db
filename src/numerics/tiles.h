// A matmul in tiles of the output. Operands are copied and cut block by block, so memory does not
// grow with the matrices.
#ifndef MIXPREC_SRC_NUMERICS_TILES_H_
#define MIXPREC_SRC_NUMERICS_TILES_H_

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "base/lookup.h"
#include "mixprec/numerics/matmul.h"
#include "numerics/dispatch.h"
#include "numerics/recipe.h"

namespace mixprec::detail {

inline constexpr std::size_t kTileSide = 256;

struct Tile {
  std::size_t row;
  std::size_t column;
  std::size_t rows;
  std::size_t columns;
};

// One thread's buffers for computing tiles in the arithmetic of T.
template <typename T>
class TileMultiplier {
 public:
  // Element (i, j) of the last tile computed.
  [[nodiscard]] T At(std::size_t i, std::size_t j) const { return sum_[i * width_ + j]; }

  template <typename In>
  void Compute(const MatrixView<In>& lhs, const MatrixView<In>& rhs, const Recipe& recipe,
               const Tile& tile) {
    height_ = (tile.rows + kStripRows - 1) / kStripRows * kStripRows;
    width_ = (tile.columns + kStripColumns - 1) / kStripColumns * kStripColumns;
    sum_.assign(height_ * width_, 0);
    const std::vector<std::string> products = Words(recipe.products);
    for (const std::string& pieces : products) {
      // An infinite operand makes NaN of the small products; then the leading one decides alone.
      if (&pieces == &products.back()) {
        for (T& x : sum_) x = std::isnan(x) ? 0 : x;
      }
      if (recipe.chained || products.size() == 1) {
        AddDot(lhs, rhs, recipe, pieces, tile, sum_);
        continue;
      }
      dot_.assign(sum_.size(), 0);
      AddDot(lhs, rhs, recipe, pieces, tile, dot_);
      for (std::size_t i = 0; i < sum_.size(); ++i) sum_[i] += dot_[i];
    }
  }

 private:
  // A strip is as many sums as stay in registers: four rows of up to four vectors.
  static constexpr std::size_t kStripRows = 4;
  static constexpr std::size_t kStripColumns = 256 / sizeof(T);

  // Copies a block into `out`, whose rows are `stride` apart. The padding is zero.
  template <typename In>
  static void Pack(const MatrixView<In>& from, const Tile& block, std::size_t rows,
                   std::size_t stride, std::vector<T>& out) {
    out.assign(rows * stride, 0);
    const std::size_t step = from.column_major ? from.rows : 1;
    for (std::size_t i = 0; i < block.rows; ++i) {
      const In* row = from.values.data() +
                      (block.row + i) * (from.column_major ? 1 : from.columns) +
                      block.column * step;
      for (std::size_t j = 0; j < block.columns; ++j) {
        out[i * stride + j] = static_cast<T>(row[j * step]);
      }
    }
  }

  void TakePiece(const Recipe& recipe, char digit, std::vector<T>& block) {
    if constexpr (std::is_same_v<T, float>) {
      scratch_.resize(block.size());
      recipe.TakePiece(static_cast<std::size_t>(digit - '0'), absl::MakeSpan(block),
                       absl::MakeSpan(scratch_));
    }
  }

  template <typename In>
  void AddDot(const MatrixView<In>& lhs, const MatrixView<In>& rhs, const Recipe& recipe,
              std::string_view pieces, const Tile& tile, std::vector<T>& sums) {
    for (std::size_t k = 0; k < lhs.columns; k += kTileSide) {
      const std::size_t depth = std::min(kTileSide, lhs.columns - k);
      Pack(lhs, {tile.row, k, tile.rows, depth}, height_, depth, left_);
      Pack(rhs, {k, tile.column, depth, tile.columns}, depth, width_, right_);
      TakePiece(recipe, pieces[0], left_);
      TakePiece(recipe, pieces[1], right_);
      Vectorized([a = left_.data(), b = right_.data(), c = sums.data(), depth, height = height_,
                  width = width_](auto bytes) {
        constexpr std::size_t kColumns = (bytes == 64 ? 256 : 2 * bytes) / sizeof(T);
        for (std::size_t j = 0; j < width; j += kColumns) {
          for (std::size_t i = 0; i < height; i += kStripRows) {
            AddStrip<kColumns>(a + i * depth, b + j, c + i * width + j, depth, width);
          }
        }
      });
    }
  }

  template <std::size_t kColumns>
  [[gnu::always_inline]] static void AddStrip(const T* a, const T* b, T* c, std::size_t depth,
                                              std::size_t width) {
    T sums[kStripRows][kColumns];
    for (std::size_t i = 0; i < kStripRows; ++i) std::copy_n(c + i * width, kColumns, sums[i]);
    for (std::size_t k = 0; k < depth; ++k) {
#pragma GCC unroll 4
      for (std::size_t i = 0; i < kStripRows; ++i) {
#pragma omp simd
        for (std::size_t j = 0; j < kColumns; ++j) {
          sums[i][j] = std::fma(a[i * depth + k], b[k * width + j], sums[i][j]);
        }
      }
    }
    for (std::size_t i = 0; i < kStripRows; ++i) std::copy_n(sums[i], kColumns, c + i * width);
  }

  std::size_t height_ = 0;
  std::size_t width_ = 0;
  std::vector<T> left_, right_, scratch_, dot_, sum_;
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_TILES_H_
