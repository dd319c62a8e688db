// The arithmetic of scalar_unit.cc on vectors, with one sum in each lane. It is right while no
// exponent is extreme, which vector_unit.cc sees to.
#ifndef MIXPREC_SRC_NUMERICS_LANES_H_
#define MIXPREC_SRC_NUMERICS_LANES_H_

#include <cstddef>
#include <cstdint>

namespace mixprec::detail {

// Compilers' vector types, which become AVX-512, AVX2, SSE2 or NEON in the function that uses them.
// NOLINTBEGIN(modernize-use-using): GCC ignores a dependent vector_size in an alias.
template <std::size_t kBytes>
struct VectorTypes {
  typedef float Floats __attribute__((vector_size(kBytes)));
  typedef std::int32_t Ints __attribute__((vector_size(kBytes)));
  typedef std::uint32_t Bits __attribute__((vector_size(kBytes)));
  typedef std::int16_t Shorts __attribute__((vector_size(kBytes)));
  typedef std::uint16_t ShortBits __attribute__((vector_size(kBytes)));
};
// NOLINTEND(modernize-use-using)

// An exponent E is held as the bits of the float 2^E. Integers are held as Bits, so that a lane
// with extreme values can wrap around harmlessly.
template <std::size_t kBytes>
struct Lanes {
  using Floats = typename VectorTypes<kBytes>::Floats;
  using Ints = typename VectorTypes<kBytes>::Ints;
  using Bits = typename VectorTypes<kBytes>::Bits;

  static constexpr std::uint32_t kOne = 1U << 23U;  // A step of one in an exponent.
  static constexpr std::uint32_t kSign = 1U << 31U;

  template <typename To, typename From>
  [[gnu::always_inline]] static To As(From x) {
    return __builtin_bit_cast(To, x);
  }
  template <typename Vector>
  [[gnu::always_inline]] static Vector Max(Vector a, Vector b) {
    return a > b ? a : b;
  }
  template <typename Vector>
  [[gnu::always_inline]] static Vector Min(Vector a, Vector b) {
    return a < b ? a : b;
  }

  // All ones where `x` is negative.
  [[gnu::always_inline]] static Bits IfNegative(Bits x) { return As<Bits>(As<Ints>(x) >> 31); }
  [[gnu::always_inline]] static Bits ShiftedDown(Bits x, Bits places) {
    return As<Bits>(As<Ints>(x) >> As<Ints>(Min(places, Bits{} + 31)));
  }
  [[gnu::always_inline]] static Bits Truncated(Floats x) {
    return As<Bits>(__builtin_convertvector(x, Ints));
  }
  [[gnu::always_inline]] static Floats ToFloat(Bits x) {
    return __builtin_convertvector(As<Ints>(x), Floats);
  }
  [[gnu::always_inline]] static Bits Exponent(Floats x) { return As<Bits>(x) & (255 * kOne); }

  // 2^(bits - E), and its inverse.
  [[gnu::always_inline]] static Floats Scale(Bits exponent, std::uint32_t bits) {
    return As<Floats>((254 + bits) * kOne - exponent);
  }
  [[gnu::always_inline]] static Floats Unscale(Bits exponent, std::uint32_t bits) {
    return As<Floats>(exponent - bits * kOne);
  }

  // first + second as a float. It is cut toward zero, or to odd so that it can be rounded again.
  // With `kMayWrap` the sum can need 33 bits.
  template <bool kMayWrap, bool kToOdd>
  [[gnu::always_inline]] static Bits CutSum(Bits first, Bits second) {
    const Bits sum = first + second;
    const Bits sign = kMayWrap ? (first & second) | ((first | second) & sum) : sum;
    const Bits size = (sum ^ IfNegative(sign)) - IfNegative(sign);
    // Without its 25th bit, a number's conversion always rounds down.
    const Bits lowered = size & ~(size >> 24U);
    Bits cut = As<Bits>(kMayWrap ? __builtin_convertvector(lowered, Floats) : ToFloat(lowered));
    if constexpr (kToOdd) {
      cut |= Min(size - __builtin_convertvector(As<Floats>(cut), Bits), Bits{} + 1);
    }
    return cut | (sign & kSign);
  }

  // To nearest even, with subnormals, and without a limit on the size. Zero is +0.
  [[gnu::always_inline]] static Floats ToFloat16(Floats x) {
    const Bits exponent = Max(Exponent(x), Bits{} + (127 - 14) * kOne);
    const auto shift = As<Floats>(exponent + 13 * kOne + kOne / 2);
    return (x + shift) - shift;
  }

  // AMD's last steps. `products` is a multiple of 2^(of_products - 24). The sum is counted in the
  // same units, or in 2^-29 of c's binade if that is more. It then fits 31 bits, and wherever bits
  // are shifted out it has at least 26, so it is enough to record in the last one that there were.
  template <bool kIsFp8>
  [[gnu::always_inline]] static Floats AddAsAmd(Bits products, Bits of_products, Floats c) {
    const auto exponent = As<Bits>(Max(As<Ints>(of_products), As<Ints>(Exponent(c) - 5 * kOne)));
    const Floats unit = Unscale(exponent, 24);
    const Floats in_units = c * Scale(exponent, 24);
    const Bits cut = Truncated(in_units);
    Bits down = IfNegative(As<Bits>(c - ToFloat(cut) * unit));
    // With fp8, a c below half a unit is dropped.
    if constexpr (kIsFp8) down &= IfNegative(125 * kOne - Exponent(in_units));

    const Bits places = Min((exponent - of_products) >> 23U, Bits{} + 31);
    const Bits sum = As<Bits>(As<Ints>(products) >> As<Ints>(places)) + cut + down;
    // The chip keeps three more bits, but no more than 32 in all.
    const Bits next_three = (products << 1U) << (31 - places) >> 29U;
    const Bits kept = next_three >> ((sum ^ IfNegative(sum)) >> 29U);
    return ToFloat(sum | Min(kept, Bits{} + 1)) * unit;
  }
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_LANES_H_
