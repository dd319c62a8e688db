#include "mixprec/numerics/round.h"

#include <algorithm>

#include "base/lookup.h"
#include "numerics/dispatch.h"

namespace mixprec {
namespace {

using detail::BitsOf;
using detail::Codec;
using detail::FloatOf;

// out[i] = convert(codec, in[i]).
template <typename In, typename Out, typename Convert>
absl::Status ConvertAll(absl::Span<const In> in, DType dtype, absl::Span<Out> out,
                        RoundOptions options, Convert convert) {
  constexpr int kElementBits = 8 * static_cast<int>(std::min(sizeof(In), sizeof(Out)));
  if (!IsNarrow(dtype)) {
    return detail::Invalid("{} is not a floating-point format narrower than float32", Name(dtype));
  }
  if (Info(dtype).bits > kElementBits) {
    return detail::Invalid("a code of {} does not fit in {} bits", Name(dtype), kElementBits);
  }
  if (in.size() != out.size()) {
    return detail::Invalid("the input has {} elements but the output {}", in.size(), out.size());
  }
  detail::Vectorized([=, shared = detail::CodecFor(dtype, options)](auto /*bytes*/) {
    const Codec codec = shared;
    const In* from = in.data();
    Out* to = out.data();
    const std::size_t size = in.size();
    // Also promises that working in place is safe, which a compiler's own overlap check refuses.
#pragma omp simd
    for (std::size_t i = 0; i < size; ++i) {
      to[i] = static_cast<Out>(convert(codec, from[i]));
    }
  });
  return absl::OkStatus();
}

constexpr auto kEncodeOne = [](const Codec& codec, float x) { return codec.Encode(BitsOf(x)); };
constexpr auto kDecodeOne = [](const Codec& codec, std::uint32_t code) {
  return FloatOf(codec.Decode(code));
};

}  // namespace

absl::Status EncodeAll(absl::Span<const float> values, DType dtype, absl::Span<std::uint8_t> codes,
                       RoundOptions options) {
  return ConvertAll(values, dtype, codes, options, kEncodeOne);
}

absl::Status EncodeAll(absl::Span<const float> values, DType dtype, absl::Span<std::uint16_t> codes,
                       RoundOptions options) {
  return ConvertAll(values, dtype, codes, options, kEncodeOne);
}

absl::Status DecodeAll(absl::Span<const std::uint8_t> codes, DType dtype,
                       absl::Span<float> values) {
  return ConvertAll(codes, dtype, values, {}, kDecodeOne);
}

absl::Status DecodeAll(absl::Span<const std::uint16_t> codes, DType dtype,
                       absl::Span<float> values) {
  return ConvertAll(codes, dtype, values, {}, kDecodeOne);
}

absl::Status RoundAll(absl::Span<const float> values, DType dtype, absl::Span<float> rounded,
                      RoundOptions options) {
  // Float32's own exponent needs no code on the way, and that is three times as fast.
  if ((dtype == DType::kBFloat16 || dtype == DType::kTf32) &&
      options.rounding == Rounding::kNearestEven && !options.saturate) {
    const auto dropped = static_cast<unsigned>(23 - Info(dtype).mantissa_bits);
    return ConvertAll(values, dtype, rounded, options, [dropped](const Codec& /*codec*/, float x) {
      const std::uint32_t bits = BitsOf(x);
      const std::uint32_t raised = bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1U);
      const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
      return FloatOf(is_nan ? (bits & 0x80000000U) | 0x7FC00000U : raised >> dropped << dropped);
    });
  }
  return ConvertAll(values, dtype, rounded, options, [](const Codec& codec, float x) {
    return kDecodeOne(codec, kEncodeOne(codec, x));
  });
}

}  // namespace mixprec
