// float32 matmul under each algorithm, emulated on any CPU with the same bits everywhere. This
// models the algorithm, not one chip's order of summation: each partial product is a chain of
// float32 fused multiply-adds in index order.
#ifndef MIXPREC_NUMERICS_MATMUL_H_
#define MIXPREC_NUMERICS_MATMUL_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "mixprec/detail/macros.h"
#include "mixprec/numerics/round.h"
#include "mixprec/precision.h"

namespace mixprec {

// A dense matrix that someone else owns.
template <typename T>
struct MatrixView {
  absl::Span<const T> values;
  std::size_t rows = 0;
  std::size_t columns = 0;
  bool column_major = false;
};

// How a multi-pass algorithm cuts an operand into pieces.
enum class Split : std::uint8_t {
  kXla = 0,     // Truncates the leading pieces, and adds up complete dots.
  kTriton = 1,  // Rounds them, and chains the dots through one accumulator. Has no bf16x9.
};

struct MatmulOptions {
  Split split = Split::kXla;
  RoundOptions round{};  // For the operands of `tf32` and of a narrow dtype.
  int threads = 1;       // 0 uses every core.
  // Told the fraction done, on the calling thread.
  std::function<void(double)> progress{};
};

// Writes lhs x rhs to `product`, row by row. `product` must not overlap an operand.
MIXPREC_API absl::Status Matmul(MatrixView<float> lhs, MatrixView<float> rhs, Precision algorithm,
                                absl::Span<float> product, const MatmulOptions& options = {});

// The same with the operands rounded to a narrow dtype. Sums stay in float32.
MIXPREC_API absl::Status Matmul(MatrixView<float> lhs, MatrixView<float> rhs, DType operands,
                                absl::Span<float> product, const MatmulOptions& options = {});

// A number t with |C - R| <= t * (|lhs| x |rhs|) in every element, where R is the exact product.
// It holds for either split, any rounding to tf32, any order within a dot and accumulators that
// truncate, provided that nothing overflows or underflows. It is the rtol for data of one sign.
MIXPREC_API absl::StatusOr<double> ErrorBound(Precision algorithm, std::size_t inner_dimension);
// For operands rounded to nearest, within the dtype's normal range.
MIXPREC_API absl::StatusOr<double> ErrorBound(DType operands, std::size_t inner_dimension);

// Errors against a float64 product R, as -log2. They are +infinity if C equals R, -infinity if
// only R is zero, and NaN if either has a value that is not finite.
struct Accuracy {
  Precision algorithm;
  double rms_bits;    // Of |C - R| / |R| in the Frobenius norm.
  double worst_bits;  // Of max |C - R| / max |R|.
};

// Every algorithm that the split offers, least accurate first. R comes from the operands as given,
// and C from the operands rounded to float32. Needs a few MiB for each thread, whatever the shapes.
MIXPREC_API absl::StatusOr<std::vector<Accuracy>> MeasureAccuracy(
    MatrixView<double> lhs, MatrixView<double> rhs, const MatmulOptions& options = {});

}  // namespace mixprec

#endif  // MIXPREC_NUMERICS_MATMUL_H_
