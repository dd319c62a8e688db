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

[[gnu::always_inline]] inline void AddFp4Step(const Panels<float>& p, std::size_t i, std::size_t j,
                                              std::size_t start) {
  float terms[kFp4Terms][kFp4Lanes] = {};
  for (std::size_t n = 0; n < kFp4Terms; ++n) {
    for (std::size_t k = start + n * kScaleRun; k < start + (n + 1) * kScaleRun; ++k) {
#pragma omp simd
      for (std::size_t v = 0; v < kFp4Lanes; ++v)
        terms[n][v] += p.left[i * p.depth + k] * p.right[k * p.width + j + v];
    }
  }
  const float* left_powers = p.left_powers + (i * p.depth + start) / kScaleRun;
  const float* right_powers = p.right_powers + start / kScaleRun * p.width + j;
  const std::size_t width = p.width;
  float* sums = p.sums + i * width + j;
#pragma omp simd
  for (std::size_t v = 0; v < kFp4Lanes; ++v) {
    const auto power = [&](std::size_t n) {
      return double{left_powers[n]} * right_powers[n * width + v];
    };
    const double c = sums[v];
    const bool is_finite = std::abs(c) < 0x1p128;
    double top = c != 0 && is_finite ? Binade(c) : 0x1p-300;
#pragma GCC unroll 4
    for (std::size_t n = 0; n < kFp4Terms; ++n) top = power(n) > top ? power(n) : top;
    const double per_unit = 0x1p35 / top;
    double units = std::trunc(c * per_unit);
#pragma GCC unroll 4
    for (std::size_t n = 0; n < kFp4Terms; ++n)
      units += std::trunc(terms[n][v] * power(n) * per_unit);
    const double sum = units * top * 0x1p-35;
    const double last_place = Binade(sum) * 0x1p-23;
    sums[v] = static_cast<float>(is_finite ? std::trunc(sum / last_place) * last_place + 0.0 : sum);
  }
}

}  // namespace

void AddByFp4Unit(const Panels<float>& panels) {
  Vectorized([p = panels](auto /*bytes*/) {
    for (std::size_t j = 0; j < p.columns; j += kFp4Lanes) {
      for (std::size_t start = 0; start < p.depth; start += kFp4Step) {
        for (std::size_t i = 0; i < p.rows; ++i) AddFp4Step(p, i, j, start);
      }
    }
  });
}

}  // namespace mixprec::detail
