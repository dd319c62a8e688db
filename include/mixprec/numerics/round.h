// Rounding between float32 and the narrow formats of kDTypes. The scalar functions need no
// library; the bulk ones are in mixprec::numerics. None depends on the floating-point environment.
#ifndef MIXPREC_NUMERICS_ROUND_H_
#define MIXPREC_NUMERICS_ROUND_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "mixprec/detail/codec.h"
#include "mixprec/detail/macros.h"
#include "mixprec/dtype.h"

namespace mixprec {

// True for the floating-point formats narrower than float32. The scalar functions treat every
// other dtype as float32, and the bulk ones refuse it.
constexpr bool IsNarrow(DType dtype) { return IsFloat(dtype) && Info(dtype).bits < 32; }

// NVIDIA narrows to tf32 in all three ways: cuBLAS to even, `cvt.rna` away, tensor cores to zero.
enum class Rounding : std::uint8_t { kNearestEven = 0, kNearestAway = 1, kTowardZero = 2 };

struct RoundOptions {
  Rounding rounding = Rounding::kNearestEven;
  // Too large a value, or an infinity, becomes the largest finite one. Otherwise it follows
  // ml_dtypes: infinity if the format has one, else NaN if it has one, else the largest value.
  bool saturate = false;
};

namespace detail {
constexpr Codec CodecFor(DType dtype, RoundOptions options = {}) {
  return {Info(dtype), options.rounding != Rounding::kTowardZero,
          options.rounding == Rounding::kNearestEven, options.saturate};
}
}  // namespace detail

// The code of `value` in `dtype`, in the low bits.
constexpr std::uint32_t Encode(float value, DType dtype, RoundOptions options = {}) {
  const std::uint32_t bits = detail::BitsOf(value);
  return IsNarrow(dtype) ? detail::CodecFor(dtype, options).Encode(bits) : bits;
}

// The exact value of a code. Bits above the format's width are ignored.
constexpr float Decode(std::uint32_t code, DType dtype) {
  return detail::FloatOf(IsNarrow(dtype) ? detail::CodecFor(dtype).Decode(code) : code);
}

constexpr float Round(float value, DType dtype, RoundOptions options = {}) {
  return Decode(Encode(value, dtype, options), dtype);
}

// The same for arrays, bit for bit, with the widest vector instructions that the CPU has. Sizes
// must match, and each code takes one element that is wide enough for it. RoundAll works in place
// too; otherwise the arrays must not overlap.
MIXPREC_API absl::Status EncodeAll(absl::Span<const float> values, DType dtype,
                                   absl::Span<std::uint8_t> codes, RoundOptions options = {});
MIXPREC_API absl::Status EncodeAll(absl::Span<const float> values, DType dtype,
                                   absl::Span<std::uint16_t> codes, RoundOptions options = {});
MIXPREC_API absl::Status DecodeAll(absl::Span<const std::uint8_t> codes, DType dtype,
                                   absl::Span<float> values);
MIXPREC_API absl::Status DecodeAll(absl::Span<const std::uint16_t> codes, DType dtype,
                                   absl::Span<float> values);
MIXPREC_API absl::Status RoundAll(absl::Span<const float> values, DType dtype,
                                  absl::Span<float> rounded, RoundOptions options = {});

}  // namespace mixprec

#endif  // MIXPREC_NUMERICS_ROUND_H_
