// float32 matmul under each algorithm, emulated on any CPU and in any floating-point mode with the
// same bits. Products are added in index order: as a chip's tensor cores add them if a Summation
// names some, and otherwise by a chain of float32 fused multiply-adds.
#ifndef MIXPREC_NUMERICS_MATMUL_H_
#define MIXPREC_NUMERICS_MATMUL_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "mixprec/detail/abseil_version.h"
#include "mixprec/detail/macros.h"
#include "mixprec/numerics/round.h"
#include "mixprec/precision.h"
#include "mixprec/tensor_cores.h"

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
  // Asked on the calling thread every few milliseconds. True ends the call with a CancelledError.
  std::function<bool()> stop{};
  // A runtime's own threads, whose waiting would otherwise take the cores from new ones. It calls
  // `run` that many times at once, one of them on the calling thread, and returns when all have.
  std::function<void(std::size_t threads, const std::function<void()>& run)> pool{};
};

// How a chip adds products. TensorCoreOf in profile.h gives a chip's `core`.
struct Summation {
  TensorCore core = TensorCore::kNone;
  DType accumulator = DType::kFloat32;  // NVIDIA also has float16, for float16 and fp8 operands.
  // A matmul moves sums of fp8 products to float32 after every 128, unless this is set.
  bool fast_accumulation = false;
  std::string instruction{};  // Such as "mma.sync". Empty for the chip's main one.
  // Replaces the way in which the vendor's library narrows the operands of `tf32`.
  std::optional<Rounding> tf32_rounding{};
};

// A phrase that names the model for these operands, and says whether recordings confirm it.
MIXPREC_API std::string DescribeSummation(const Summation& summation, DType operands);

// One instruction, or a chain of them, for each row i: d[i] = c[i] + a[i] . b[i]. The chip cuts
// tf32 operands toward zero. Other operands, and c, are first rounded to their dtypes. Of
// the options, only `stop` counts.
MIXPREC_API absl::Status Mma(MatrixView<float> a, MatrixView<float> b, absl::Span<const float> c,
                             DType operands, const Summation& summation, absl::Span<float> d,
                             const MatmulOptions& options = {});

// Writes lhs x rhs to `product`, row by row, as a chip adds. Operands that its tensor cores lack
// are refused, and `ieee` uses none. `product` must not overlap an operand.
MIXPREC_API absl::Status Matmul(MatrixView<float> lhs, MatrixView<float> rhs, Precision algorithm,
                                const Summation& summation, absl::Span<float> product,
                                const MatmulOptions& options = {});
// The same with the operands rounded to a narrow dtype.
MIXPREC_API absl::Status Matmul(MatrixView<float> lhs, MatrixView<float> rhs, DType operands,
                                const Summation& summation, absl::Span<float> product,
                                const MatmulOptions& options = {});
// Either of those with the float32 chain.
template <typename AlgorithmOrDType>
absl::Status Matmul(MatrixView<float> lhs, MatrixView<float> rhs, AlgorithmOrDType how,
                    absl::Span<float> product, const MatmulOptions& options = {}) {
  return Matmul(lhs, rhs, how, Summation(), product, options);
}

// A number t with |C - R| <= t * (|lhs| x |rhs|) in every element, where R is the exact product.
// It assumes that each addition keeps float32's 24 bits, rounded or truncated, that the result
// stays in float32, and that nothing overflows or underflows. Tensor cores that add fp8 keep fewer
// bits, so use tolerance.h for a chip. It holds for either split and any rounding to tf32.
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
// An algorithm whose operands the chip's tensor cores lack keeps the float32 chain.
MIXPREC_API absl::StatusOr<std::vector<Accuracy>> MeasureAccuracyOn(
    const Summation& summation, MatrixView<double> lhs, MatrixView<double> rhs,
    const MatmulOptions& options = {});
inline absl::StatusOr<std::vector<Accuracy>> MeasureAccuracy(MatrixView<double> lhs,
                                                             MatrixView<double> rhs,
                                                             const MatmulOptions& options = {}) {
  return MeasureAccuracyOn({}, lhs, rhs, options);
}

}  // namespace mixprec

#endif  // MIXPREC_NUMERICS_MATMUL_H_
