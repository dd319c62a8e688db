// Adding the product of two packed blocks to a tile of sums.
#ifndef MIXPREC_SRC_NUMERICS_PANELS_H_
#define MIXPREC_SRC_NUMERICS_PANELS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "numerics/unit.h"

namespace mixprec::detail {

// A strip is as many sums as stay in registers. A tile is padded to whole strips.
inline constexpr std::size_t kStripRows = 4;
inline constexpr std::size_t kStripBytes = 256;

// Narrow scales are given for runs of this many products, the shortest block.
inline constexpr std::size_t kScaleRun = 16;

// sums += left x right. All three are dense, by rows.
template <typename T>
struct Panels {
  const T* left;
  const T* right;
  T* sums;
  std::size_t height;
  std::size_t width;
  std::size_t depth;
  // The sums that matter; the rest are padding.
  std::size_t rows;
  std::size_t columns;
  // Under narrow scales, the power of two in each run's scale. Laid out as the operands are.
  const float* left_powers = nullptr;
  const float* right_powers = nullptr;
};

// By a chain of fused multiply-adds for each sum.
void AddByChain(const Panels<float>& panels);
void AddByChain(const Panels<double>& panels);

// Memory that is kept between calls only to save allocating.
struct UnitScratch {
  std::vector<std::uint32_t> exponents;
  std::vector<float> fresh;
  std::vector<double> wide;
};

// As AddStep would, for each step in turn. The depth is whole steps, in the order of
// Unit::ProductAt.
void AddByUnit(const Unit& unit, const Panels<float>& panels, UnitScratch& scratch);
// The same for values of any size, but slower. It fills in the new sums that are NaN in
// `scratch.fresh`, which is laid out as the sums are.
void AddByWideUnit(const Unit& unit, const Panels<float>& panels, UnitScratch& scratch);

// The operands have the significands of their scales in them, and not the powers.
void AddByFp4Unit(const Panels<float>& panels);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_PANELS_H_
