// A matmul in tiles of the output. Operands are copied and cut block by block, so memory does not
// grow with the matrices.
#ifndef MIXPREC_SRC_NUMERICS_TILES_H_
#define MIXPREC_SRC_NUMERICS_TILES_H_

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "mixprec/numerics/matmul.h"
#include "numerics/panels.h"
#include "numerics/passes.h"
#include "numerics/scalar_unit.h"
#include "numerics/work.h"

namespace mixprec::detail {

// One thread's buffers for computing tiles in the arithmetic of T.
template <typename T>
class TileMultiplier {
 public:
  // Element (i, j) of the last tile computed.
  [[nodiscard]] T At(std::size_t i, std::size_t j) const { return sum_[i * width_ + j]; }

  template <typename In>
  void Compute(const MatrixView<In>& lhs, const MatrixView<In>& rhs, const Passes& passes,
               const Tile& tile) {
    height_ = RoundUp(tile.rows, kStripRows);
    width_ = RoundUp(tile.columns, kStripBytes / sizeof(T));
    sum_.assign(height_ * width_, 0);
    const Unit& unit = passes.unit;
    const std::size_t inner = lhs.columns;
    // A part of the sums starts from zero, and is then added to them.
    const bool in_parts = unit.promote_every != 0 || (passes.Count() > 1 && !passes.chained);
    const std::size_t part = unit.promote_every != 0 ? unit.promote_every : inner;
    for (std::size_t pass = 0; pass < passes.Count(); ++pass) {
      // An infinite operand makes NaN of the small products; then the leading one decides alone.
      if (pass > 0 && pass + 1 == passes.Count()) {
        for (T& x : sum_) x = std::isnan(x) ? 0 : x;
      }
      for (std::size_t start = 0; start < inner; start += part) {
        if (in_parts) part_.assign(sum_.size(), 0);
        const std::size_t end = std::min(start + part, inner);
        for (std::size_t k = start; k < end; k += kTileSide) {
          const std::size_t depth = std::min(kTileSide, end - k);
          Pack(lhs, {tile.row, k, tile.rows, depth}, passes, passes.Pair(pass)[0], left_);
          Pack(rhs, {k, tile.column, depth, tile.columns}, passes, passes.Pair(pass)[1], right_);
          AddPacked(unit, tile, depth, in_parts ? part_ : sum_);
        }
        if (in_parts)
          std::transform(sum_.begin(), sum_.end(), part_.begin(), sum_.begin(), std::plus<>());
      }
    }
    if (in_parts && unit.model != nullptr) {
      std::replace_if(
          sum_.begin(), sum_.end(), [](T x) { return std::isnan(x); }, NanOf(unit));
    }
  }

 private:
  // One piece of a block, by rows.
  template <typename In>
  void Pack(const MatrixView<In>& from, const Tile& block, const Passes& passes, char piece,
            std::vector<T>& out) {
    out.resize(block.rows * block.columns);
    for (std::size_t i = 0; i < block.rows; ++i) {
      T* to = &out[i * block.columns];
      if (from.column_major) {
        const In* row = &from.values[block.column * from.rows + block.row + i];
        for (std::size_t j = 0; j < block.columns; ++j) to[j] = static_cast<T>(row[j * from.rows]);
      } else {
        const In* row = &from.values[(block.row + i) * from.columns + block.column];
        for (std::size_t j = 0; j < block.columns; ++j) to[j] = static_cast<T>(row[j]);
      }
    }
    if constexpr (std::is_same_v<T, float>) {
      scratch_.resize(out.size());
      passes.TakePiece(static_cast<std::size_t>(piece - '0'), absl::MakeSpan(out),
                       absl::MakeSpan(scratch_));
    }
  }

  // Pads the packed blocks with zeros, and puts their products in the unit's order.
  void Arrange(const Unit& unit, const Tile& tile, std::size_t depth, std::size_t padded) {
    const bool reorders = unit.model != nullptr && unit.ProductAt(2) != 2;
    order_.resize(padded);
    for (std::size_t k = 0; k < padded; ++k) order_[k] = reorders ? unit.ProductAt(k) : k;
    if (reorders || padded != depth) {
      scratch_.assign(height_ * padded, 0);
      for (std::size_t i = 0; i < tile.rows; ++i) {
        for (std::size_t k = 0; k < padded; ++k) {
          if (order_[k] < depth) scratch_[i * padded + k] = left_[i * depth + order_[k]];
        }
      }
      left_.swap(scratch_);
    }
    left_.resize(height_ * padded);
    if (!reorders && padded == depth && width_ == tile.columns) return;
    scratch_.assign(padded * width_, 0);
    for (std::size_t k = 0; k < padded; ++k) {
      if (order_[k] >= depth) continue;
      std::copy_n(&right_[order_[k] * tile.columns], tile.columns, &scratch_[k * width_]);
    }
    right_.swap(scratch_);
  }

  void AddPacked(const Unit& unit, const Tile& tile, std::size_t depth, std::vector<T>& sums) {
    const std::size_t padded = unit.model != nullptr ? RoundUp(depth, unit.Step()) : depth;
    Arrange(unit, tile, depth, padded);
    const Panels<T> panels{left_.data(), right_.data(), sums.data(), height_,
                           width_,       padded,        tile.rows,   tile.columns};
    if constexpr (std::is_same_v<T, float>) {
      if (unit.model != nullptr) return AddByUnit(unit, panels, exponents_);
    }
    AddByChain(panels);
  }

  std::size_t height_ = 0;
  std::size_t width_ = 0;
  std::vector<T> left_, right_, scratch_, part_, sum_;
  std::vector<std::size_t> order_;
  std::vector<std::uint32_t> exponents_;
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_TILES_H_
