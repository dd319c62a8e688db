// Each algorithm as data: how operands are cut into pieces, and which pieces are multiplied.
#ifndef MIXPREC_SRC_NUMERICS_RECIPE_H_
#define MIXPREC_SRC_NUMERICS_RECIPE_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "mixprec/numerics/matmul.h"

namespace mixprec::detail {

struct Recipe {
  DType piece;
  // How each piece is taken from what the earlier ones left: by a (m)ask, rounded to (e)ven or
  // (a)way, or as the caller's (o)ptions say. Empty for plain float32.
  std::string_view cuts;
  // Pairs of piece numbers, the left operand's first, in their order of addition.
  std::string_view products;
  bool chained = false;
  RoundOptions round{};

  // Replaces each value by its piece number `index`. `scratch` is as long as `values`.
  void TakePiece(std::size_t index, absl::Span<float> values, absl::Span<float> scratch) const;
};

absl::StatusOr<Recipe> RecipeFor(Precision algorithm, const MatmulOptions& options);
absl::StatusOr<Recipe> RecipeFor(DType operands, const MatmulOptions& options);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_RECIPE_H_
