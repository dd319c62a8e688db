// Each algorithm as data: how operands are cut into pieces, and which pieces are multiplied.
#ifndef MIXPREC_SRC_NUMERICS_PASSES_H_
#define MIXPREC_SRC_NUMERICS_PASSES_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "mixprec/numerics/matmul.h"
#include "numerics/unit.h"

namespace mixprec::detail {

struct Passes {
  DType piece;
  // How each piece is taken from what the earlier ones left: by a (m)ask, rounded to (e)ven or
  // (a)way, or as the caller's (o)ptions say. Empty for plain float32.
  std::string_view cuts;
  // Pairs of piece numbers, the left operand's first, in their order of addition.
  std::string_view products;
  bool chained = false;
  RoundOptions round{};
  Unit unit{};
  // Under the worse split: the relative error of an operand's pieces together, and the relative
  // size of the products left out.
  double operand_error = 0;
  double dropped = 0;

  [[nodiscard]] std::size_t Count() const { return (products.size() + 1) / 3; }
  [[nodiscard]] std::string_view Pair(std::size_t pass) const {
    return products.substr(3 * pass, 2);
  }

  // Replaces each value by its piece number `index`. `scratch` is as long as `values`.
  void TakePiece(std::size_t index, absl::Span<float> values, absl::Span<float> scratch) const;
};

absl::StatusOr<Passes> PassesFor(Precision algorithm, const Summation& summation,
                                 const MatmulOptions& options);
absl::StatusOr<Passes> PassesFor(DType operands, const Summation& summation,
                                 const MatmulOptions& options);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_PASSES_H_
