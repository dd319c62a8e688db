#include "mixprec/numerics/matmul.h"

#include "base/errors.h"
#include "numerics/float_mode.h"
#include "numerics/product.h"

namespace mixprec {
namespace detail {
namespace {

template <typename How>
absl::Status CheckAndMultiply(MatrixView<float> lhs, MatrixView<float> rhs, How how,
                              const Summation& summation, absl::Span<float> product,
                              const MatmulOptions& options) {
  MIXPREC_ASSIGN_OR_RETURN(passes, PassesFor(how, summation, options));
  MIXPREC_RETURN_IF_ERROR(CheckOperands(lhs, rhs));
  MIXPREC_RETURN_IF_ERROR(CheckSize("product", product.size(), lhs.rows, rhs.columns));
  const DefaultFloatMode mode;
  return Multiply({lhs, rhs, passes}, product, options);
}

}  // namespace
}  // namespace detail

absl::Status Matmul(MatrixView<float> lhs, MatrixView<float> rhs, Precision algorithm,
                    const Summation& summation, absl::Span<float> product,
                    const MatmulOptions& options) {
  return detail::CheckAndMultiply(lhs, rhs, algorithm, summation, product, options);
}

absl::Status Matmul(MatrixView<float> lhs, MatrixView<float> rhs, DType operands,
                    const Summation& summation, absl::Span<float> product,
                    const MatmulOptions& options) {
  return detail::CheckAndMultiply(lhs, rhs, operands, summation, product, options);
}

absl::Status Mma(MatrixView<float> a, MatrixView<float> b, absl::Span<const float> c,
                 DType operands, const Summation& summation, absl::Span<float> d,
                 const MatmulOptions& options) {
  MIXPREC_ASSIGN_OR_RETURN(passes, detail::PassesFor(operands, summation, {}));
  const detail::Unit& unit = passes.unit;
  if (unit.model == nullptr)
    return detail::Invalid("there is no model of this chip's tensor cores");
  MIXPREC_RETURN_IF_ERROR(detail::CheckSize("matrix a", a.values.size(), a.rows, a.columns));
  MIXPREC_RETURN_IF_ERROR(detail::CheckSize("matrix b", b.values.size(), b.rows, b.columns));
  if (b.rows != a.rows || b.columns != a.columns || c.size() != a.rows || d.size() != a.rows) {
    return detail::Invalid("a is {} x {}, so b must be that too, and c and d must have {} elements",
                           a.rows, a.columns, a.rows);
  }
  const auto operand = [&](const MatrixView<float>& x, std::size_t i, std::size_t k) {
    if (k >= x.columns) return 0.0F;
    const float value = x.values[x.column_major ? k * x.rows + i : i * x.columns + k];
    // The chip never reads those bits, even of a NaN.
    return operands == DType::kTf32 ? detail::FloatOf(detail::BitsOf(value) & ~0x1FFFU)
                                    : Round(value, operands);
  };
  const detail::DefaultFloatMode mode;
  detail::Watch watch(options);
  std::size_t steps = 0;
  for (std::size_t i = 0; i < a.rows; ++i) {
    float sum = Round(c[i], unit.accumulator);
    for (std::size_t start = 0; start < a.columns; start += unit.Step()) {
      if (++steps % 4096 == 0 && watch.Stopped()) return watch.status();
      float left[detail::kLongestStep];
      float right[detail::kLongestStep];
      for (std::size_t n = 0; n < unit.Step(); ++n) {
        left[n] = operand(a, i, unit.ProductAt(start + n));
        right[n] = operand(b, i, unit.ProductAt(start + n));
      }
      sum = AddStep(unit, left, right, sum);
    }
    d[i] = sum;
  }
  return absl::OkStatus();
}

}  // namespace mixprec
