// A matrix product as a list of parts, and how their sums are put together.
#ifndef MIXPREC_SRC_NUMERICS_PRODUCT_H_
#define MIXPREC_SRC_NUMERICS_PRODUCT_H_

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "mixprec/numerics/matmul.h"
#include "numerics/passes.h"
#include "numerics/scalar_unit.h"
#include "numerics/work.h"

namespace mixprec::detail {

// The sums of a tile, whose rows are `stride` apart.
template <typename T>
struct Sums {
  // Calls `visit(sum, i, j)`, with the place in the tile.
  template <typename Visit>
  void ForEach(Visit visit) const {
    for (std::size_t i = 0; i < tile.rows; ++i) {
      for (std::size_t j = 0; j < tile.columns; ++j) visit(data[i * stride + j], i, j);
    }
  }

  T* data;
  std::size_t stride;
  Tile tile;
};

// One pass over a stretch of the inner dimension.
struct Part {
  std::size_t pass;
  std::size_t start;
  std::size_t end;
};

// Both lists go through the rows of a left operand, or the columns of a right one, group by group.
struct OperandScales {
  std::size_t groups = 0;
  std::vector<float> outer;   // What sums are multiplied by. Under narrow scales, one for a line.
  std::vector<float> powers;  // The power of two in each narrow scale, or 0 for a scale of 0.
};

struct Scales {
  OperandScales left;
  OperandScales right;
  bool by_part = false;          // Whether each part has outer scales of its own.
  std::size_t narrow_block = 0;  // The length of a group under narrow scales, or else 0.
};

template <typename In>
struct Product {
  // Whether each part is summed from zero and then added. If not, they share one accumulator.
  [[nodiscard]] bool PartsStandAlone() const {
    return passes.unit.promote_every != 0 || (passes.Count() > 1 && !passes.chained);
  }
  [[nodiscard]] std::size_t PartCount() const { return passes.Count() * PartsOfAPass(); }
  [[nodiscard]] Part PartAt(std::size_t index) const {
    const std::size_t start = index % PartsOfAPass() * PartLength();
    return {index / PartsOfAPass(), start, std::min(start + PartLength(), lhs.columns)};
  }

  // Comes before each part.
  template <typename T>
  void Prepare(const Part& part, const Sums<T>& sums) const {
    // An infinite operand makes NaN of the small products; then the leading one decides alone.
    if (part.start != 0 || part.pass == 0 || part.pass + 1 != passes.Count()) return;
    sums.ForEach([](T& x, auto, auto) { x = std::isnan(x) ? 0 : x; });
  }

  // Adds a part that stands alone. `own` is laid out as the sums are.
  template <typename T>
  void Add(const Part& part, const T* own, const Sums<T>& sums) const {
    Prepare(part, sums);
    if (scales != nullptr && scales->by_part) {
      const std::size_t group = part.start / PartLength();
      sums.ForEach([&](T& x, auto i, auto j) {
        x += ScaleAt(sums.tile, i, j, scales->left.groups, group) * own[i * sums.stride + j];
      });
    } else {
      sums.ForEach([&](T& x, auto i, auto j) { x += own[i * sums.stride + j]; });
    }
  }

  // Comes after the last part.
  template <typename T>
  void Finish(const Sums<T>& sums) const {
    if (scales != nullptr && !scales->by_part) {
      sums.ForEach([&](T& x, auto i, auto j) { x *= ScaleAt(sums.tile, i, j, 1, 0); });
    }
    if (passes.unit.model == nullptr || (!PartsStandAlone() && scales == nullptr)) return;
    sums.ForEach([nan = NanOf(passes.unit)](T& x, auto, auto) { x = std::isnan(x) ? nan : x; });
  }

  MatrixView<In> lhs;
  MatrixView<In> rhs;
  Passes passes;
  const Scales* scales = nullptr;

 private:
  [[nodiscard]] float ScaleAt(const Tile& tile, std::size_t i, std::size_t j, std::size_t groups,
                              std::size_t group) const {
    return scales->left.outer[(tile.row + i) * groups + group] *
           scales->right.outer[(tile.column + j) * groups + group];
  }
  [[nodiscard]] std::size_t PartLength() const {
    const std::size_t promoted = passes.unit.promote_every;
    return promoted != 0 ? promoted : std::max<std::size_t>(lhs.columns, 1);
  }
  [[nodiscard]] std::size_t PartsOfAPass() const { return DivideUp(lhs.columns, PartLength()); }
};

// Writes the product by rows, on as many threads as the options allow.
absl::Status Multiply(const Product<float>& product, absl::Span<float> result,
                      const MatmulOptions& options);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_PRODUCT_H_
