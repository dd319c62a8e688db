// Every product and every sum here has under 53 bits, so all of the double arithmetic is exact.
#include "numerics/scalar_unit.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace mixprec::detail {
namespace {

constexpr int kExponentOfZero = 2 * kNoFloor;

// A subnormal has its format's least exponent.
int ExponentOf(double x, int least) {
  return x == 0 ? kExponentOfZero : std::max(std::ilogb(x), least);
}

// Each gives a multiple of 2^exponent.
double TowardZero(double x, int exponent) {
  return std::ldexp(std::trunc(std::ldexp(x, -exponent)), exponent);
}
double Downward(double x, int exponent) {
  return std::ldexp(std::floor(std::ldexp(x, -exponent)), exponent);
}
double ToNearestEven(double x, int exponent) {
  return std::ldexp(std::nearbyint(std::ldexp(x, -exponent)), exponent);
}

// Keeps `bits` fraction bits and the subnormals of `dtype`. Overflow is infinite, and zero is +0.
float ResultOf(double x, DType dtype, int bits, double (*round)(double, int)) {
  const double rounded = round(x, ExponentOf(x, 1 - Info(dtype).bias) - bits);
  if (rounded == 0) return 0;
  if (std::ilogb(rounded) <= Info(dtype).bias) return static_cast<float>(rounded);
  return std::numeric_limits<float>::infinity() * (x < 0 ? -1.0F : 1.0F);
}

// The sum of the terms that are infinite or NaN, or zero if none is.
double NotFinitePart(const Unit& unit, const float* a, const float* b, std::size_t count, float c) {
  double sum = std::isfinite(c) ? 0 : c;
  for (std::size_t k = 0; k < count; ++k) {
    double product = double{a[k]} * b[k];
    if (unit.IsAmd() && std::abs(product) >= 0x1p128) product *= HUGE_VAL;
    if (!std::isfinite(product)) sum += product;
  }
  return sum;
}

struct Aligned {
  double sum;
  int exponent;
};

// Cuts the products below the largest exponent, which is at least `least`, and adds them.
Aligned AddProducts(const Unit& unit, const float* a, const float* b, std::size_t count,
                    int least) {
  Aligned block{0, least};
  for (std::size_t k = 0; k < count; ++k) {
    // A product is not normalised, so its mantissa can reach 4.
    block.exponent = std::max(block.exponent, ExponentOf(a[k], unit.least_exponent[0]) +
                                                  ExponentOf(b[k], unit.least_exponent[1]));
  }
  for (std::size_t k = 0; k < count; ++k) {
    block.sum += TowardZero(double{a[k]} * b[k], block.exponent - unit.model->fraction_bits);
  }
  return block;
}

float NvidiaSum(const Unit& unit, const float* a, const float* b, std::size_t count, float c) {
  const DTypeInfo& result = Info(unit.accumulator);
  const int least = std::max(ExponentOf(c, 1 - result.bias), unit.Floor());
  const Aligned block = AddProducts(unit, a, b, count, least);
  const double sum = block.sum + TowardZero(c, block.exponent - unit.model->fraction_bits);
  if (unit.AddsInFloat16()) return ResultOf(sum, result.id, result.mantissa_bits, ToNearestEven);
  return ResultOf(sum, result.id, unit.model->result_bits, TowardZero);
}

float AmdSum(const Unit& unit, const float* a, const float* b, std::size_t count, float c) {
  const int bits = unit.model->fraction_bits;
  const bool is_fp8 = unit.model->path == MmaPath::kAmdFp8;
  const std::size_t first = is_fp8 ? count / 2 : count;
  const Aligned even = AddProducts(unit, a, b, first, kNoFloor);
  const Aligned odd = AddProducts(unit, a + first, b + first, count - first, kNoFloor);
  const int of_products = std::max(even.exponent, odd.exponent);
  const double products =
      Downward(even.sum, of_products - bits) + Downward(odd.sum, of_products - bits);

  const int of_c = ExponentOf(c, -126);
  const int exponent = std::max(of_products, of_c);
  const bool drops_c = is_fp8 && exponent - of_c > 25;
  const double sum =
      Downward(products, exponent - 32) + (drops_c ? 0 : Downward(c, exponent - bits));
  return ResultOf(Downward(sum, ExponentOf(sum, kNoFloor) - 31), DType::kFloat32,
                  unit.model->result_bits, ToNearestEven);
}

float AddBlock(const Unit& unit, const float* a, const float* b, float c) {
  const auto count = static_cast<std::size_t>(unit.model->block);
  const double special = NotFinitePart(unit, a, b, count, c);
  if (special != 0) return static_cast<float>(special);
  return (unit.IsAmd() ? AmdSum : NvidiaSum)(unit, a, b, count, c);
}

}  // namespace

float AddStep(const Unit& unit, const float* a, const float* b, float c) {
  float d = 0;
  if (unit.model->path == MmaPath::kViaFloat16) {
    const int half = unit.model->block;
    d = Round(AddBlock(unit, a + half, b + half, AddBlock(unit, a, b, 0)) + c, unit.accumulator);
  } else {
    d = AddBlock(unit, a, b, c);
  }
  return std::isnan(d) ? NanOf(unit) : d;
}

float NanOf(const Unit& unit) {
  if (unit.IsAmd()) return FloatOf(0xFFC00000);
  return FloatOf(unit.AddsInFloat16() ? 0x7FFFE000 : 0x7FFFFFFF);
}

}  // namespace mixprec::detail
