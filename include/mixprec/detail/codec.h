// The one rounding routine. It is all selects and no branches, so loops over it vectorise.
#ifndef MIXPREC_DETAIL_CODEC_H_
#define MIXPREC_DETAIL_CODEC_H_

#include <cstdint>

#include "mixprec/dtype.h"

namespace mixprec::detail {

constexpr std::uint32_t BitsOf(float value) { return __builtin_bit_cast(std::uint32_t, value); }
constexpr float FloatOf(std::uint32_t bits) { return __builtin_bit_cast(float, bits); }

// Converts between float32's bits and the codes of one narrow format.
class Codec {
  using Bits = std::uint32_t;

 public:
  constexpr Codec(const DTypeInfo& format, bool to_nearest, bool ties_to_even, bool saturate)
      : dropped_bits_(static_cast<Bits>(23 - format.mantissa_bits)),
        min_exponent_(static_cast<Bits>(128 - format.bias)),
        sign_shift_(static_cast<Bits>(32 - format.bits)),
        sign_(format.HasSign() ? Bits{1} << (format.bits - 1) : 0),
        magnitude_mask_((Bits{1} << (format.exponent_bits + format.mantissa_bits)) - 1),
        max_(static_cast<Bits>(format.MaxCode())),
        nan_(NanCode(format)),
        infinity_(format.HasInfinity() ? max_ + 1 : kNever),
        overflow_(saturate || !format.HasNan() ? max_ : max_ + 1),
        finite_overflow_(to_nearest ? overflow_ : max_),
        nearest_mask_(to_nearest ? ~Bits{0} : 0),
        tie_(ties_to_even ? 1 : 0),
        // Without stored mantissa bits, the last bit of a normal value is its leading one.
        odd_mask_(format.mantissa_bits == 0 ? ~Bits{0} : 1),
        zero_sign_(format.HasNegativeZero() ? sign_ : 0),
        // A scale has no code for zero or for negative values.
        first_valid_(format.HasSign() ? 0 : 1),
        // Its code 0 is 2^-127, which is the nearest value to all below 1.5 times that.
        first_nonzero_(format.HasSign() ? 0 : BitsOf(0x1.8p-127F)),
        checked_bits_(format.HasSign() ? ~kSign : ~Bits{0}),
        // Where float32's subnormals are the format's too, its codes only need shifting.
        first_shifted_(format.bias == 127 ? first_valid_ : Bits{1} << format.mantissa_bits),
        step_(format.bias == 127 ? 0 : FloatOf((min_exponent_ + dropped_bits_ - 23) << 23U)),
        zero_bits_(format.HasSign() ? 0 : BitsOf(0x1p-127F)),
        lone_nan_(format.encoding == Encoding::kFnuz ? sign_ : kNever) {}

  [[nodiscard, gnu::always_inline]] constexpr Bits Encode(Bits bits) const {
    const Bits magnitude = bits & ~kSign;
    // Rebias, but no lower than the format's subnormals, which drop more bits instead.
    const Bits exponent = Min(Max(magnitude >> 23U, 1), min_exponent_);
    const Bits rebiased = magnitude - ((exponent - 1) << 23U);
    const Bits shift = Min(dropped_bits_ + min_exponent_ - exponent, 31);
    const Bits odd = Min((rebiased >> shift) & odd_mask_, tie_);
    const Bits half = Bits{1} << (shift - 1);
    Bits code = (rebiased + ((half - tie_ + odd) & nearest_mask_)) >> shift;
    code = Select(magnitude < first_nonzero_, 0, code);
    code = Select(magnitude == kInfinity, overflow_, Min(code, finite_overflow_));
    const Bits sign = (bits >> sign_shift_) & Select(code == 0, zero_sign_, sign_);
    const bool is_nan = (bits & checked_bits_) - first_valid_ > kInfinity - first_valid_;
    return Select(is_nan, nan_ ^ (sign & zero_sign_), code | sign);
  }

  [[nodiscard, gnu::always_inline]] constexpr Bits Decode(Bits code) const {
    const Bits magnitude = code & magnitude_mask_;
    const Bits normal = (magnitude << dropped_bits_) + ((min_exponent_ - 1) << 23U);
    // Exact, and never a float32 subnormal.
    const Bits small = BitsOf(static_cast<float>(static_cast<std::int32_t>(magnitude)) * step_);
    Bits bits = Select(magnitude >= first_shifted_, normal, small | zero_bits_);
    bits = Select(magnitude > max_, kQuietNan, bits);
    bits = Select(magnitude == infinity_, kInfinity, bits);
    bits = Select((code & (magnitude_mask_ | sign_)) == lone_nan_, kQuietNan, bits);
    return bits | (code & sign_) << sign_shift_;
  }

 private:
  static constexpr Bits kSign = 0x80000000;
  static constexpr Bits kInfinity = 0x7F800000;
  static constexpr Bits kQuietNan = 0x7FC00000;
  static constexpr Bits kNever = 0xFFFFFFFF;

  static constexpr Bits Select(bool condition, Bits a, Bits b) { return condition ? a : b; }
  static constexpr Bits Min(Bits a, Bits b) { return a < b ? a : b; }
  static constexpr Bits Max(Bits a, Bits b) { return a < b ? b : a; }

  // The code after the largest is NaN, or else the infinity. In a format with neither it is -0,
  // which is what ml_dtypes turns NaN into.
  static constexpr Bits NanCode(const DTypeInfo& format) {
    const auto next = static_cast<Bits>(format.MaxCode() + 1);
    return format.HasInfinity() ? next | Bits{1} << (format.mantissa_bits - 1) : next;
  }

  Bits dropped_bits_;
  Bits min_exponent_;  // float32's biased exponent for the format's first normal binade.
  Bits sign_shift_;
  Bits sign_;
  Bits magnitude_mask_;
  Bits max_;
  Bits nan_;
  Bits infinity_;
  Bits overflow_;
  Bits finite_overflow_;
  Bits nearest_mask_;
  Bits tie_;
  Bits odd_mask_;
  Bits zero_sign_;
  Bits first_valid_;
  Bits first_nonzero_;
  Bits checked_bits_;
  Bits first_shifted_;
  float step_;      // The smallest subnormal.
  Bits zero_bits_;  // The value of code 0.
  Bits lone_nan_;
};

}  // namespace mixprec::detail

#endif  // MIXPREC_DETAIL_CODEC_H_
