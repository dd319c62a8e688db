// Blackwell's instruction for two fp4 operands under block scales. Each 16 products are summed
// exactly, and count as one term with the exponent of their scales. Four terms and the accumulator
// are cut to 35 fraction bits and added, and the sum is cut toward zero. All of it is exact here.
#include <algorithm>
#include <cmath>

#include "numerics/dispatch.h"
#include "numerics/panels.h"

namespace mixprec::detail {
namespace {

constexpr std::size_t kFp4Terms = kFp4Step / kScaleRun;
constexpr std::size_t kFp4Lanes = 32;

// The power of two at or below |x|, but no less than float32's least normal one.
[[gnu::always_inline]] inline double Binade(double x) {
  const auto power =
      __builtin_bit_cast(double, __builtin_bit_cast(std::uint64_t, x) & 0x7FF0000000000000);
  return power > 0x1p-126 ? power : 0x1p-126;
}

// 2^kShift / power, for a power of two.
template <std::uint64_t kShift>
[[gnu::always_inline]] inline double Inverse(double power) {
  return __builtin_bit_cast(double,
                            ((2046 + kShift) << 52U) - __builtin_bit_cast(std::uint64_t, power));
}

// It is exact either way, and only the wider instruction sets are sure to have the fused one.
template <std::size_t kBytes>
[[gnu::always_inline]] inline float PlusProduct(float sum, float a, float b) {
  return kBytes > 16 ? std::fma(a, b, sum) : sum + a * b;
}

// One step of some columns of the right operand, kept together for the cache.
struct Fp4Columns {
  float values[kFp4Step][kFp4Lanes];
  double powers[kFp4Terms][kFp4Lanes];
};

template <std::size_t kBytes>
[[gnu::always_inline]] inline void AddFp4Step(const float* left, const float* left_powers,
                                              const Fp4Columns& right, float* sums) {
  float terms[kFp4Terms][kFp4Lanes];
  for (std::size_t n = 0; n < kFp4Terms; ++n) {
#pragma omp simd
    for (std::size_t v = 0; v < kFp4Lanes; ++v) {
      float even = 0;
      float odd = 0;
#pragma GCC unroll 8
      for (std::size_t k = 0; k < kScaleRun; k += 2) {
        const std::size_t at = n * kScaleRun + k;
        even = PlusProduct<kBytes>(even, left[at], right.values[at][v]);
        odd = PlusProduct<kBytes>(odd, left[at + 1], right.values[at + 1][v]);
      }
      terms[n][v] = even + odd;
    }
  }
  double of_left[kFp4Terms];
  std::copy_n(left_powers, kFp4Terms, of_left);
#pragma omp simd
  for (std::size_t v = 0; v < kFp4Lanes; ++v) {
    const auto power = [&](std::size_t n) { return of_left[n] * right.powers[n][v]; };
    const double c = sums[v];
    const bool is_finite = std::abs(c) < 0x1p128;
    double top = c != 0 && is_finite ? Binade(c) : 0x1p-300;
#pragma GCC unroll 4
    for (std::size_t n = 0; n < kFp4Terms; ++n) top = power(n) > top ? power(n) : top;
    const double per_unit = Inverse<35>(top);
    double units = std::trunc(c * per_unit);
#pragma GCC unroll 4
    for (std::size_t n = 0; n < kFp4Terms; ++n)
      units += std::trunc(terms[n][v] * power(n) * per_unit);
    const double sum = units * top * 0x1p-35;
    const double binade = Binade(sum);
    const double cut = std::trunc(sum * Inverse<23>(binade)) * (binade * 0x1p-23) + 0.0;
    sums[v] = static_cast<float>(is_finite ? cut : sum);
  }
}

}  // namespace

void AddByFp4Unit(const Panels<float>& panels) {
  Vectorized([p = panels](auto bytes) {
    alignas(64) Fp4Columns right;
    for (std::size_t j = 0; j < p.columns; j += kFp4Lanes) {
      for (std::size_t start = 0; start < p.depth; start += kFp4Step) {
        for (std::size_t k = 0; k < kFp4Step; ++k)
          std::copy_n(p.right + (start + k) * p.width + j, kFp4Lanes, right.values[k]);
        for (std::size_t n = 0; n < kFp4Terms; ++n)
          std::copy_n(p.right_powers + (start / kScaleRun + n) * p.width + j, kFp4Lanes,
                      right.powers[n]);
        for (std::size_t i = 0; i < p.rows; ++i) {
          const std::size_t first = i * p.depth + start;
          AddFp4Step<bytes>(p.left + first, p.left_powers + first / kScaleRun, right,
                            p.sums + i * p.width + j);
        }
      }
    }
  });
}

}  // namespace mixprec::detail
