// Scaled formats: quantising a matrix, and multiplying under a recipe. The results are the same in
// every floating-point mode.
#ifndef MIXPREC_NUMERICS_QUANTIZE_H_
#define MIXPREC_NUMERICS_QUANTIZE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/detail/macros.h"
#include "mixprec/numerics/matmul.h"
#include "mixprec/recipe.h"

namespace mixprec {

// Where the scales of a matrix lie: by rows, with one for each group. Groups run along the rows,
// and those at an edge can be short.
struct ScaleGrid {
  [[nodiscard]] std::size_t size() const { return rows * columns; }

  std::size_t rows;
  std::size_t columns;
};
MIXPREC_API ScaleGrid GridOf(ScaledFormat format, std::size_t rows, std::size_t columns);

// A quantised matrix in memory that someone else owns. A value is its code x its group's scale x
// `tensor_scale`.
template <typename Byte, typename Float>
struct QuantizedSpans {
  ScaledFormat format;
  std::size_t rows = 0;
  std::size_t columns = 0;
  absl::Span<Byte>
      codes;  // One for each value, by rows. None is packed, and an integer's is an int8's.
  // One of these has GridOf's size, as ScaledFormat::has_scale_codes says, and the other is empty.
  absl::Span<Float> scales;
  absl::Span<Byte> scale_codes;
};
using QuantizedBuffers = QuantizedSpans<std::uint8_t, float>;
using QuantizedView = QuantizedSpans<const std::uint8_t, const float>;

// Fills `out` from `values`, which are by rows, and gives the tensor's scale: NVFP4's, or else 1.
// A group with a NaN or an infinity gets the scale NaN and codes of 0. For NVFP4 all groups then
// do.
MIXPREC_API absl::StatusOr<float> Quantize(absl::Span<const float> values,
                                           const QuantizedBuffers& out);
MIXPREC_API absl::Status Dequantize(const QuantizedView& quantized, float tensor_scale,
                                    absl::Span<float> values);

// The values, by rows, that a matrix has once it is quantised along its rows and widened again.
MIXPREC_API absl::StatusOr<std::vector<float>> QuantizeAndWiden(MatrixView<float> matrix,
                                                                ScaledFormat format);
// The same, into memory that someone else owns. It may be that of a matrix which is by rows.
MIXPREC_API absl::Status QuantizeAndWiden(MatrixView<float> matrix, ScaledFormat format,
                                          absl::Span<float> widened,
                                          const MatmulOptions& options = {});

// Quantises the operands along the inner dimension as the recipe has it for `which`, and multiplies
// them as the chip does. It takes any shape. DecideRecipe gives a recipe in a chip's own formats.
// The recipe must narrow both operands; Multiply in analysis/arithmetic.h takes the others too.
MIXPREC_API absl::Status ScaledMatmul(MatrixView<float> lhs, MatrixView<float> rhs,
                                      const Recipe& recipe, LinearProduct which,
                                      const Summation& summation, absl::Span<float> product,
                                      const MatmulOptions& options = {});

struct RecipeAccuracy {
  double rms_bits;  // As in Accuracy.
  double worst_bits;
};

// The same as MeasureAccuracyOn, for a forward product. It holds a float32 copy of both operands.
MIXPREC_API absl::StatusOr<RecipeAccuracy> MeasureRecipe(const Recipe& recipe,
                                                         const Summation& summation,
                                                         MatrixView<double> lhs,
                                                         MatrixView<double> rhs,
                                                         const MatmulOptions& options = {});

}  // namespace mixprec

#endif  // MIXPREC_NUMERICS_QUANTIZE_H_
