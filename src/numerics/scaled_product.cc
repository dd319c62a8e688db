#include "numerics/scaled_product.h"

#include <algorithm>
#include <cmath>

#include "mixprec/rules/recipe_problems.h"
#include "numerics/float_mode.h"
#include "numerics/groups.h"

namespace mixprec {
namespace detail {
namespace {

// The rows of a left operand, or the columns of a right one, one after another. They are put into
// `values` unless the matrix has them so.
template <typename In>
absl::Span<const float> Lines(const MatrixView<In>& matrix, bool is_right,
                              std::vector<float>& values) {
  if (matrix.column_major == is_right) {
    if constexpr (std::is_same_v<In, float>) return matrix.values;
    values.assign(matrix.values.begin(), matrix.values.end());
    return values;
  }
  const std::size_t lines = is_right ? matrix.columns : matrix.rows;
  const std::size_t inner = is_right ? matrix.rows : matrix.columns;
  values.resize(matrix.values.size());
  constexpr std::size_t kBand = 16;  // Read together, for the cache.
  for (std::size_t start = 0; start < inner; start += kBand) {
    for (std::size_t line = 0; line < lines; ++line) {
      for (std::size_t k = start; k < std::min(start + kBand, inner); ++k) {
        values[line * inner + k] = static_cast<float>(matrix.values[k * lines + line]);
      }
    }
  }
  return values;
}

// Room for a quantised matrix.
class QuantizedStore {
 public:
  QuantizedStore(ScaledFormat format, std::size_t rows, std::size_t columns)
      : codes_(rows * columns),
        wide_(IsNarrow(format.scale) ? 0 : GridOf(format, rows, columns).size()),
        narrow_(GridOf(format, rows, columns).size() - wide_.size()),
        buffers_{format,
                 rows,
                 columns,
                 absl::MakeSpan(codes_),
                 absl::MakeSpan(wide_),
                 absl::MakeSpan(narrow_)} {}

  [[nodiscard]] const QuantizedBuffers& buffers() const { return buffers_; }
  [[nodiscard]] QuantizedView view() const {
    return {buffers_.format, buffers_.rows, buffers_.columns, codes_, wide_, narrow_};
  }

 private:
  std::vector<std::uint8_t> codes_;
  std::vector<float> wide_;
  std::vector<std::uint8_t> narrow_;
  QuantizedBuffers buffers_;
};

// Fills `values` with the operand's elements, line by line. Narrow scales go into them, since that is exact, and float32
// ones into `scales`. The fp4 unit takes only a narrow scale's significand there.
template <typename In>
absl::Status Narrow(const MatrixView<In>& matrix, bool is_right, ScaledFormat format,
                    const Unit& unit, std::vector<float>& values, OperandScales& scales) {
  const std::size_t lines = is_right ? matrix.columns : matrix.rows;
  const std::size_t inner = is_right ? matrix.rows : matrix.columns;
  const DTypeInfo& type = Info(format.scale);
  const QuantizedStore store(format, lines, inner);
  const QuantizedBuffers& quantized = store.buffers();
  MIXPREC_ASSIGN_OR_RETURN(tensor_scale, Quantize(Lines(matrix, is_right, values), quantized));
  values.resize(matrix.values.size());
  MIXPREC_RETURN_IF_ERROR(DecodeAll(store.view().codes, format.element, absl::MakeSpan(values)));
  scales.groups = GridOf(format, lines, inner).columns;
  if (IsNarrow(type.id)) scales.outer.assign(lines, tensor_scale);
  const auto least = static_cast<float>(type.MinNormal());
  ForEachRun(quantized, values.data(), [&](absl::Span<float> run, float scale) {
    if (!IsNarrow(type.id)) return scales.outer.push_back(scale);
    const float power =
        std::isnan(scale) ? 1 : std::max(FloatOf(BitsOf(scale) & 0x7F800000), least);
    scales.powers.push_back(scale == 0 ? 0 : power);
    const float inside = unit.sums_fp4_groups ? scale / power : scale;
    for (float& x : run) x *= inside;
  });
  return absl::OkStatus();
}

}  // namespace

template <typename In>
absl::StatusOr<ScaledProduct> ScaledProduct::Make(MatrixView<In> lhs, MatrixView<In> rhs,
                                                  const Recipe& recipe, LinearProduct which,
                                                  Summation summation) {
  if (!recipe[which].narrows_both())
    return Invalid("the recipe does not scale both operands in {}; multiply in a dtype instead",
                   Info(which).name);
  MIXPREC_RETURN_IF_ERROR(FromProblem(ProblemWithProduct(recipe, Info(which))));
  MIXPREC_RETURN_IF_ERROR(CheckOperands(lhs, rhs));
  if (summation.accumulator != DType::kFloat32)
    return Invalid("a recipe adds in float32, not in {}", Name(summation.accumulator));
  const ScaledFormat left = recipe[which].left;
  const ScaledFormat right = recipe[which].right;
  const auto block = static_cast<std::size_t>(left.block);
  summation.fast_accumulation = summation.fast_accumulation || recipe[which].fast_accumulation;
  MIXPREC_ASSIGN_OR_RETURN(unit, FindUnit(summation, left.element, right.element));
  ScaledProduct made;
  if (IsNarrow(left.scale)) {
    if (unit.model != nullptr &&
        (unit.model->operands != mma_operands::kFp864 || KernelFor(left) == nullptr)) {
      return Invalid("these {} instructions take no {} scales", Name(summation.core),
                     ScalingText(left));
    }
    unit.promote_every = 0;
    unit.sums_fp4_groups = unit.model != nullptr && left.element == DType::kFloat4E2m1fn &&
                           right.element == left.element;
    made.scales_.narrow_block = block;
  } else if (block != 0) {
    unit.promote_every = block;
    made.scales_.by_part = true;
  }
  made.rows_ = lhs.rows;
  made.inner_ = lhs.columns;
  made.columns_ = rhs.columns;
  made.passes_ = {left.element, "", "00", false, {}, unit};
  MIXPREC_RETURN_IF_ERROR(
      Narrow(lhs, false, left, unit, made.values_[0], made.scales_.left));
  MIXPREC_RETURN_IF_ERROR(
      Narrow(rhs, true, right, unit, made.values_[1], made.scales_.right));
  return made;
}

template absl::StatusOr<ScaledProduct> ScaledProduct::Make(MatrixView<double>, MatrixView<double>,
                                                           const Recipe&, LinearProduct, Summation);

}  // namespace detail

absl::Status QuantizeAndWiden(MatrixView<float> matrix, ScaledFormat format,
                              absl::Span<float> widened) {
  MIXPREC_RETURN_IF_ERROR(detail::FromProblem(detail::ProblemWithFormat(format)));
  MIXPREC_RETURN_IF_ERROR(
      detail::CheckSize("matrix", matrix.values.size(), matrix.rows, matrix.columns));
  std::vector<float> room;
  const detail::QuantizedStore store(format, matrix.rows, matrix.columns);
  MIXPREC_ASSIGN_OR_RETURN(tensor_scale,
                           Quantize(detail::Lines(matrix, false, room), store.buffers()));
  return Dequantize(store.view(), tensor_scale, widened);
}

absl::StatusOr<std::vector<float>> QuantizeAndWiden(MatrixView<float> matrix, ScaledFormat format) {
  std::vector<float> widened(matrix.values.size());
  MIXPREC_RETURN_IF_ERROR(QuantizeAndWiden(matrix, format, absl::MakeSpan(widened)));
  return widened;
}

absl::Status ScaledMatmul(MatrixView<float> lhs, MatrixView<float> rhs, const Recipe& recipe,
                          LinearProduct which, const Summation& summation,
                          absl::Span<float> product, const MatmulOptions& options) {
  MIXPREC_RETURN_IF_ERROR(detail::CheckSize("product", product.size(), lhs.rows, rhs.columns));
  const detail::DefaultFloatMode mode;
  MIXPREC_ASSIGN_OR_RETURN(scaled, detail::ScaledProduct::Make(lhs, rhs, recipe, which, summation));
  return detail::Multiply(scaled.View(), product, options);
}

}  // namespace mixprec
