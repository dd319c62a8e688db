#include "numerics/scaled_product.h"

#include <algorithm>
#include <cmath>

#include "mixprec/rules/recipe_problems.h"
#include "numerics/divided.h"
#include "numerics/float_mode.h"
#include "numerics/groups.h"
#include "numerics/scale_rules.h"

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
        wide_(format.has_scale_codes() ? 0 : GridOf(format, rows, columns).size()),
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

// Quantises some lines at a time, so that `use(first line, band, tensor's scale)` finds them in the
// cache. Threads share the bands.
template <typename Use>
absl::Status ForEachBand(absl::Span<const float> values, std::size_t lines, std::size_t inner,
                         ScaledFormat format, const MatmulOptions& options, Use use) {
  constexpr std::size_t kBandValues = 1 << 13;
  if (values.empty()) return absl::OkStatus();
  const auto group = static_cast<std::size_t>(format.block_rows);
  const std::size_t height = group == 0 ? lines : RoundUp(DivideUp(kBandValues, inner), group);
  const std::uint32_t largest = LargestOfTensor(values, format);
  Watch watch(options);
  const std::size_t bands = DivideUp(lines, height);
  const std::size_t threads = std::min(ThreadsOf(options), DivideUp(bands, 4));
  return ForEachJob(bands, threads, watch, {}, [&](std::size_t band) {
    const std::size_t first = band * height;
    const QuantizedStore store(format, std::min(height, lines - first), inner);
    const absl::Span<const float> own = values.subspan(first * inner, height * inner);
    use(first, store.view(), QuantizePart(own, largest, store.buffers()).value_or(kNan));
  });
}

// Fills `values` with the operand's elements, line by line. Narrow scales go into them, since that
// is exact, and float32 ones into `scales`. The fp4 unit takes only a narrow scale's significand.
template <typename In>
absl::Status Narrow(const MatrixView<In>& matrix, bool is_right, ScaledFormat format,
                    const Unit& unit, const MatmulOptions& options, float* values,
                    OperandScales& scales) {
  const std::size_t lines = is_right ? matrix.columns : matrix.rows;
  const std::size_t inner = is_right ? matrix.rows : matrix.columns;
  const bool is_narrow = format.has_scale_codes();
  const auto least = static_cast<float>(Info(format.scale).MinNormal());
  scales.groups = GridOf(format, lines, inner).columns;
  scales.outer.assign(lines * (is_narrow ? 1 : scales.groups), 1);
  scales.powers.resize(is_narrow ? lines * scales.groups : 0);
  const auto use = [&](std::size_t first, const QuantizedView& band, float tensor_scale) {
    const absl::Span<float> own(values + first * inner, band.codes.size());
    DecodeElements(band.codes, format, own).IgnoreError();
    if (is_narrow) std::fill_n(&scales.outer[first], band.rows, tensor_scale);
    float* next = &(is_narrow ? scales.powers : scales.outer)[first * scales.groups];
    ForEachRun(band, own.data(), [&](absl::Span<float> run, float scale) {
      const float power =
          std::isnan(scale) ? 1 : std::max(FloatOf(BitsOf(scale) & kInfinityBits), least);
      *next++ = is_narrow && scale != 0 ? power : scale;
      const float inside = unit.sums_fp4_groups ? scale / power : scale;
      for (float& x : is_narrow ? run : absl::Span<float>()) x *= inside;
    });
  };
  std::vector<float> room;
  return ForEachBand(Lines(matrix, is_right, room), lines, inner, format, options, use);
}

}  // namespace

template <typename In>
absl::StatusOr<ScaledProduct> ScaledProduct::Make(MatrixView<In> lhs, MatrixView<In> rhs,
                                                  const Recipe& recipe, LinearProduct which,
                                                  Summation summation,
                                                  const MatmulOptions& options) {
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
  // A chip adds integers exactly. So does float32, up to 2^24, and beyond that it is off by 1e-7.
  if (left.is_integer()) summation = {};
  MIXPREC_ASSIGN_OR_RETURN(unit, FindUnit(summation, left.element, right.element));
  ScaledProduct made;
  if (left.has_scale_codes()) {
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
  made.passes_ = {left.is_integer() ? DType::kBFloat16 : left.element, "", "00", false, {}, unit};
  // NOLINTNEXTLINE(modernize-make-unique): that would fill it with zeros first.
  made.values_.reset(new float[lhs.values.size() + rhs.values.size()]);
  float* values = made.values_.get();
  MIXPREC_RETURN_IF_ERROR(Narrow(lhs, false, left, unit, options, values, made.scales_.left));
  MIXPREC_RETURN_IF_ERROR(
      Narrow(rhs, true, right, unit, options, values + lhs.values.size(), made.scales_.right));
  return made;
}

template absl::StatusOr<ScaledProduct> ScaledProduct::Make(MatrixView<double>, MatrixView<double>,
                                                           const Recipe&, LinearProduct, Summation,
                                                           const MatmulOptions&);

}  // namespace detail

absl::Status QuantizeAndWiden(MatrixView<float> matrix, ScaledFormat format,
                              absl::Span<float> widened, const MatmulOptions& options) {
  MIXPREC_RETURN_IF_ERROR(detail::FromProblem(detail::ProblemWithFormat(format)));
  MIXPREC_RETURN_IF_ERROR(
      detail::CheckSize("matrix", matrix.values.size(), matrix.rows, matrix.columns));
  MIXPREC_RETURN_IF_ERROR(detail::CheckSize("result", widened.size(), matrix.rows, matrix.columns));
  std::vector<float> room;
  return detail::ForEachBand(
      detail::Lines(matrix, false, room), matrix.rows, matrix.columns, format, options,
      [&](std::size_t first, const QuantizedView& band, float tensor_scale) {
        Dequantize(band, tensor_scale, widened.subspan(first * matrix.columns, band.codes.size()))
            .IgnoreError();
      });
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
  MIXPREC_ASSIGN_OR_RETURN(
      scaled, detail::ScaledProduct::Make(lhs, rhs, recipe, which, summation, options));
  return detail::Multiply(scaled.View(), product, options);
}

}  // namespace mixprec
