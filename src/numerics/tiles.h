// A matmul in tiles of the output. Operands are copied and cut block by block, so memory does not
// grow with the matrices.
#ifndef MIXPREC_SRC_NUMERICS_TILES_H_
#define MIXPREC_SRC_NUMERICS_TILES_H_

#include <algorithm>
#include <cstddef>
#include <vector>

#include "numerics/panels.h"
#include "numerics/product.h"

namespace mixprec::detail {

// One thread's buffers for computing tiles in the arithmetic of T.
template <typename T>
class TileMultiplier {
 public:
  explicit TileMultiplier(Watch& watch) : watch_(&watch) {}

  // Element (i, j) of the last tile computed.
  [[nodiscard]] T At(std::size_t i, std::size_t j) const { return sum_[i * width_ + j]; }

  template <typename In>
  void Compute(const Product<In>& product, const Tile& tile) {
    Start(tile);
    const Sums<T> sums{sum_.data(), width_, tile};
    for (std::size_t index = 0; index < product.PartCount() && !watch_->Stopped(); ++index) {
      const Part part = product.PartAt(index);
      if (product.PartsStandAlone()) {
        part_.assign(sum_.size(), 0);
        AddPart(product, tile, part, part_);
        product.Add(part, part_.data(), sums);
      } else {
        product.Prepare(part, sums);
        AddPart(product, tile, part, sum_);
      }
    }
    product.Finish(sums);
  }

  // Only one part, from zero.
  template <typename In>
  void ComputePart(const Product<In>& product, const Tile& tile, const Part& part) {
    Start(tile);
    AddPart(product, tile, part, sum_);
  }

 private:
  void Start(const Tile& tile) {
    height_ = RoundUp(tile.rows, kStripRows);
    width_ = RoundUp(tile.columns, kStripBytes / sizeof(T));
    sum_.assign(height_ * width_, 0);
  }

  template <typename In>
  void AddPart(const Product<In>& product, const Tile& tile, const Part& part,
               std::vector<T>& sums) {
    const Passes& passes = product.passes;
    const std::string_view pieces = passes.Pair(part.pass);
    for (std::size_t k = part.start; k < part.end && !watch_->Stopped(); k += kTileSide) {
      const std::size_t depth = std::min(kTileSide, part.end - k);
      Pack(product.lhs, {tile.row, k, tile.rows, depth}, passes, pieces[0], left_);
      Pack(product.rhs, {k, tile.column, depth, tile.columns}, passes, pieces[1], right_);
      const bool has_powers = product.scales != nullptr && product.scales->narrow_block != 0 &&
                              passes.unit.model != nullptr;
      if (has_powers) PackPowers(*product.scales, tile, k, depth, passes.unit);
      AddPacked(passes.unit, tile, depth, has_powers, sums);
    }
  }

  void PackPowers(const Scales& scales, const Tile& tile, std::size_t start, std::size_t depth,
                  const Unit& unit) {
    const std::size_t runs = RoundUp(depth, unit.Step()) / kScaleRun;
    left_powers_.assign(height_ * runs, 0);
    right_powers_.assign(runs * width_, 0);
    for (std::size_t run = 0; run < DivideUp(depth, kScaleRun); ++run) {
      const std::size_t group = (start + run * kScaleRun) / scales.narrow_block;
      const auto of = [&](const OperandScales& side, std::size_t line) {
        return side.powers[line * side.groups + group];
      };
      for (std::size_t i = 0; i < tile.rows; ++i)
        left_powers_[i * runs + run] = of(scales.left, tile.row + i);
      for (std::size_t j = 0; j < tile.columns; ++j)
        right_powers_[run * width_ + j] = of(scales.right, tile.column + j);
    }
  }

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
    const bool reorders = unit.Reorders();
    // Every step has the same order, so what an earlier block needed can stay.
    if (unit.model != ordered_for_) order_.clear();
    ordered_for_ = unit.model;
    while (order_.size() < padded) order_.push_back(unit.ProductAt(order_.size()));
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

  void AddPacked(const Unit& unit, const Tile& tile, std::size_t depth, bool has_powers,
                 std::vector<T>& sums) {
    const std::size_t padded = unit.model != nullptr ? RoundUp(depth, unit.Step()) : depth;
    Arrange(unit, tile, depth, padded);
    const Panels<T> panels{left_.data(),
                           right_.data(),
                           sums.data(),
                           height_,
                           width_,
                           padded,
                           tile.rows,
                           tile.columns,
                           has_powers ? left_powers_.data() : nullptr,
                           has_powers ? right_powers_.data() : nullptr};
    if constexpr (std::is_same_v<T, float>) {
      if (unit.sums_fp4_groups) return AddByFp4Unit(panels);
      if (unit.model != nullptr) return AddByUnit(unit, panels, unit_scratch_);
    }
    AddByChain(panels);
  }

  Watch* watch_;
  std::size_t height_ = 0;
  std::size_t width_ = 0;
  std::vector<T> left_, right_, scratch_, part_, sum_;
  std::vector<float> left_powers_, right_powers_;
  std::vector<std::size_t> order_;
  const MmaModel* ordered_for_ = nullptr;
  UnitScratch unit_scratch_;
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_TILES_H_
