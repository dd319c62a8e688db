// How each scaling turns a group's largest magnitude into a scale. That magnitude comes as its
// bits, which are ordered as the values are, and are largest for NaN.
#ifndef MIXPREC_SRC_NUMERICS_SCALE_RULES_H_
#define MIXPREC_SRC_NUMERICS_SCALE_RULES_H_

#include <algorithm>
#include <cstdint>
#include <limits>

#include "mixprec/numerics/round.h"
#include "mixprec/scaling.h"

namespace mixprec::detail {

inline constexpr std::uint32_t kInfinityBits = 0x7F800000;
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kMostFloat = std::numeric_limits<float>::max();

template <typename Stored>
struct GroupScale {
  float multiplier;  // For the values, before they are rounded. NaN gives codes of 0.
  Stored stored;
};

// Transformer Engine's.
struct FloatRule {
  [[gnu::always_inline]] GroupScale<float> operator()(std::uint32_t largest) const {
    const float fitted = FloatOf(BitsOf(std::min(most / FloatOf(largest), kMostFloat)) & mask);
    const float finite = largest == 0 ? 1 : fitted;
    const float multiplier = largest >= kInfinityBits ? kNan : finite;
    return {multiplier, 1 / multiplier};
  }

  float most;          // The element type's largest value.
  std::uint32_t mask;  // Without the fraction, for powers of two.
};

// Each mode is the exponent of a float, after some rounding up.
struct MxRule {
  explicit MxRule(ScaledFormat format) {
    const auto most = static_cast<float>(Info(format.element).Max());
    top_exponent = static_cast<std::int32_t>(BitsOf(most) >> 23U) - 127;
    if (format.rounding == ScaleRounding::kEven)
      carry = 1U << (22 - Info(format.element).mantissa_bits);
    if (format.rounding == ScaleRounding::kThreeQuarters) carry = 1U << 21U;
    if (format.rounding == ScaleRounding::kCeil || format.rounding == ScaleRounding::kRceil)
      carry = 0x7FFFFF;
    if (format.rounding == ScaleRounding::kRceil) {
      factor = 1 / most;
      top_exponent = 0;
    }
  }

  [[gnu::always_inline]] GroupScale<std::uint8_t> operator()(std::uint32_t largest) const {
    const std::uint32_t bits = BitsOf(FloatOf(largest) * factor);
    // The least scale, 2^-127, is a subnormal float.
    const auto exponent = static_cast<std::int32_t>(bits <= 0x400000 ? 0 : (bits + carry) >> 23U);
    const auto code = static_cast<std::uint32_t>(std::max(exponent - top_exponent, 0));
    const bool overflows = exponent == 255 && carry != 0x7FFFFF;
    const bool is_nan = largest >= kInfinityBits || overflows;
    return {is_nan ? kNan : FloatOf((254 - code) << 23U),
            static_cast<std::uint8_t>(is_nan ? 255 : code)};
  }

  float factor = 1;
  std::uint32_t carry = 0;
  std::int32_t top_exponent;
};

// Transformer Engine's.
struct Nvfp4Rule {
  static constexpr DType kScale = Info(Scaling::kNvfp4).scale;
  static constexpr auto kMostElement = static_cast<float>(Info(DType::kFloat4E2m1fn).Max());

  explicit Nvfp4Rule(std::uint32_t of_tensor) {
    const float most = kMostElement * static_cast<float>(Info(kScale).Max());
    const float inverse =
        of_tensor >= kInfinityBits ? kNan : std::min(most / FloatOf(of_tensor), kMostFloat);
    factor = inverse * (1 / kMostElement);
    tensor_scale = 1 / inverse;
  }

  [[gnu::always_inline]] GroupScale<std::uint8_t> operator()(std::uint32_t largest) const {
    constexpr Codec kCodec = CodecFor(kScale, {Rounding::kNearestEven, true});
    const std::uint32_t code = kCodec.Encode(BitsOf(FloatOf(largest) * factor) & 0x7FFFFFFF);
    const float multiplier = 1 / (FloatOf(kCodec.Decode(code)) * tensor_scale);
    return {multiplier > kMostFloat ? kMostFloat : multiplier, static_cast<std::uint8_t>(code)};
  }

  float factor;
  float tensor_scale;
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_SCALE_RULES_H_
