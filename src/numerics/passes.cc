#include "numerics/passes.h"

#include "base/errors.h"
#include "base/lookup.h"

namespace mixprec::detail {
namespace {

struct Algorithm {
  Precision id;
  std::string_view xla_cuts;
  std::string_view xla_products;
  std::string_view triton_cuts;
  std::string_view triton_products;  // Empty if Triton does not offer it.
  // As in Passes. A masked bfloat16 leaves less than 2^-7, and two leave 2^-15.
  double operand_error;
  double dropped;
};

// clang-format off
constexpr Algorithm kPasses[] = {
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
  for (const Algorithm& row : kPasses) {
    if (row.id == algorithm) return row;
  }
  return Invalid("{} is not an algorithm; ask for the effective precision on some hardware",
                 Name(algorithm));
}

Rounding Tf32Rounding(const Summation& summation, const MatmulOptions& options) {
  const bool truncates = RowOf(kTensorCores, summation.core).truncates_tf32;
  return summation.tf32_rounding.value_or(truncates ? Rounding::kTowardZero
                                                    : options.round.rounding);
}

}  // namespace

void Passes::TakePiece(std::size_t index, absl::Span<float> values,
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

absl::StatusOr<Passes> PassesFor(Precision algorithm, const Summation& summation,
                                 const MatmulOptions& options) {
  MIXPREC_ASSIGN_OR_RETURN(row, FindAlgorithm(algorithm));
  const DType piece = Info(algorithm).operand;
  MIXPREC_ASSIGN_OR_RETURN(unit, FindUnit(summation, piece, piece));
  const bool chained = options.split != Split::kXla;
  if (chained && row.triton_products.empty()) {
    return Invalid("Triton does not offer {}", Name(algorithm));
  }
  return Passes{piece,
                chained ? row.triton_cuts : row.xla_cuts,
                chained ? row.triton_products : row.xla_products,
                chained,
                {Tf32Rounding(summation, options), options.round.saturate},
                unit,
                row.operand_error,
                row.dropped};
}

absl::StatusOr<Passes> PassesFor(DType operands, const Summation& summation,
                                 const MatmulOptions& options) {
  if (!IsNarrow(operands)) {
    return Invalid("operands must be a floating-point format narrower than float32, not {}",
                   Name(operands));
  }
  MIXPREC_ASSIGN_OR_RETURN(unit, FindUnit(summation, operands, operands));
  RoundOptions round = options.round;
  if (operands == DType::kTf32) round.rounding = Tf32Rounding(summation, options);
  const double error = Info(operands).Epsilon() / (round.rounding == Rounding::kTowardZero ? 1 : 2);
  return Passes{operands, "o", "00", false, round, unit, error};
}

}  // namespace mixprec::detail
