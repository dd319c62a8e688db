#include "numerics/recipe.h"

#include <cmath>

#include "base/errors.h"
#include "base/lookup.h"

namespace mixprec {
namespace detail {
namespace {

struct Algorithm {
  Precision id;
  std::string_view xla_cuts;
  std::string_view xla_products;
  std::string_view triton_cuts;
  std::string_view triton_products;  // Empty if Triton does not offer it.
  // Under the worse split: the relative error of an operand's pieces together, and the relative
  // size of the products left out. A masked bfloat16 leaves less than 2^-7, and two leave 2^-15.
  double operand_error;
  double dropped;
};

// clang-format off
constexpr Algorithm kRecipes[] = {
  {Precision::kIeee,   "",    "00",                         "",    "00",                0,       0},
  {Precision::kTf32,   "o",   "00",                         "o",   "00",                0x1p-10, 0},
  {Precision::kBf16,   "e",   "00",                         "e",   "00",                0x1p-8,  0},
  {Precision::kTf32x3, "mm",  "10 01 00",                   "am",  "10 01 00",          0x1p-21, 0x1p-20},
  {Precision::kBf16x3, "me",  "10 01 00",                   "ee",  "10 01 00",          0x1p-16, 0x1p-14},
  {Precision::kBf16x6, "mme", "11 02 20 01 10 00",          "eee", "11 20 02 10 01 00", 0,       0x1p-21 + 0x1p-30},
  {Precision::kBf16x9, "mme", "22 21 12 11 02 20 01 10 00", "",    "",                  0,       0},
};
// clang-format on

absl::StatusOr<Algorithm> FindAlgorithm(Precision algorithm) {
  for (const Algorithm& row : kRecipes) {
    if (row.id == algorithm) return row;
  }
  return Invalid("{} is not an algorithm; ask for the effective precision on some hardware",
                 Name(algorithm));
}

absl::Status CheckNarrow(DType operands) {
  if (IsNarrow(operands)) return absl::OkStatus();
  return Invalid("operands must be a floating-point format narrower than float32, not {}",
                 Name(operands));
}

double Bound(double operand_error, double dropped, int passes, std::size_t inner_dimension) {
  // Each addition can lose a whole ulp. The small products come first, and sum to less than 2^-5
  // of the whole, so their additions count for that much.
  const double additions = (static_cast<double>(inner_dimension) + 1) * (1 + (passes - 1) / 32.0);
  return ((1 + operand_error) * (1 + operand_error) + dropped) * std::exp(additions * 0x1p-23) - 1;
}

}  // namespace

void Recipe::TakePiece(std::size_t index, absl::Span<float> values,
                       absl::Span<float> scratch) const {
  for (std::size_t i = 0; i <= index && i < cuts.size(); ++i) {
    const absl::Span<float> taken = i == index ? values : scratch;
    if (cuts[i] == 'm') {
      const std::uint32_t mask = ~0U << static_cast<unsigned>(23 - Info(piece).mantissa_bits);
      for (std::size_t j = 0; j < values.size(); ++j) taken[j] = FloatOf(BitsOf(values[j]) & mask);
    } else {
      const Rounding nearest = cuts[i] == 'a' ? Rounding::kNearestAway : Rounding::kNearestEven;
      RoundAll(values, piece, taken, cuts[i] == 'o' ? round : RoundOptions{nearest}).IgnoreError();
    }
    for (std::size_t j = 0; i != index && j < values.size(); ++j) values[j] -= taken[j];
  }
}

absl::StatusOr<Recipe> RecipeFor(Precision algorithm, const MatmulOptions& options) {
  MIXPREC_ASSIGN_OR_RETURN(row, FindAlgorithm(algorithm));
  const DType piece = Info(algorithm).operand;
  if (options.split == Split::kXla) {
    return Recipe{piece, row.xla_cuts, row.xla_products, false, options.round};
  }
  if (row.triton_products.empty()) return Invalid("Triton does not offer {}", Name(algorithm));
  return Recipe{piece, row.triton_cuts, row.triton_products, true, options.round};
}

absl::StatusOr<Recipe> RecipeFor(DType operands, const MatmulOptions& options) {
  MIXPREC_RETURN_IF_ERROR(CheckNarrow(operands));
  return Recipe{operands, "o", "00", false, options.round};
}

}  // namespace detail

absl::StatusOr<double> ErrorBound(Precision algorithm, std::size_t inner_dimension) {
  MIXPREC_ASSIGN_OR_RETURN(row, detail::FindAlgorithm(algorithm));
  return detail::Bound(row.operand_error, row.dropped, Info(algorithm).passes, inner_dimension);
}

absl::StatusOr<double> ErrorBound(DType operands, std::size_t inner_dimension) {
  MIXPREC_RETURN_IF_ERROR(detail::CheckNarrow(operands));
  return detail::Bound(Info(operands).Epsilon() / 2, 0, 1, inner_dimension);
}

}  // namespace mixprec
