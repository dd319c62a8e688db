// The arithmetic of scalar_unit.cc on vectors of doubles, in which no exponent is extreme. Each
// lane has one column of the result, and an exponent E is held as the number 2^E.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "numerics/dispatch.h"
#include "numerics/panels.h"
#include "numerics/scalar_unit.h"

namespace mixprec::detail {
namespace {

constexpr std::size_t kWideLanes = 16;
constexpr double kBelowAnyProduct = 0x1p-600;

using Wide = double[kWideLanes];

template <typename Visit>
[[gnu::always_inline]] inline void ForEachLane(Visit visit) {
#pragma omp simd
  for (std::size_t v = 0; v < kWideLanes; ++v) visit(v);
}

[[gnu::always_inline]] inline double Larger(double a, double b) { return a > b ? a : b; }

// A subnormal has the exponent `least`, and zero has none.
[[gnu::always_inline]] inline double PowerOf(double x, double least) {
  const auto power =
      __builtin_bit_cast(double, __builtin_bit_cast(std::uint64_t, x) & 0x7FF0000000000000);
  return x == 0 ? 0 : Larger(power, least);
}

[[gnu::always_inline]] inline double InverseOf(double power) {
  return __builtin_bit_cast(double, 0x7FE0000000000000 - __builtin_bit_cast(std::uint64_t, power));
}

[[gnu::always_inline]] inline double FloorTo(double x, double power) {
  return std::floor(x * InverseOf(power)) * power;
}

// One row of the left operand by a strip of the right one.
class WideAdder {
 public:
  explicit WideAdder(const Unit& unit)
      : path_(unit.model->path),
        block_(static_cast<std::size_t>(unit.model->block)),
        in_float16_(unit.AddsInFloat16()),
        floor_(Larger(std::ldexp(1, unit.Floor()), kBelowAnyProduct)),
        term_place_(std::ldexp(1, -unit.model->fraction_bits)),
        result_place_(in_float16_ ? Info(DType::kFloat16).Epsilon()
                                  : std::ldexp(1, -unit.model->result_bits)),
        least_result_(Info(unit.accumulator).MinNormal()),
        too_large_(2 * PowerOf(Info(unit.accumulator).Max(), 0)) {}

  // Each value of `a` is followed by its exponent, and each row of `b` by a row of them.
  [[gnu::always_inline]] void Add(const double* a, const double* b, std::size_t depth,
                                  Wide& c) const {
    const bool restarts = path_ == MmaPath::kViaFloat16;
    Wide outer = {};
    for (std::size_t k = 0; k < depth; k += block_, a += 2 * block_, b += 2 * kWideLanes * block_) {
      const bool is_first_half = k / block_ % 2 == 0;
      if (restarts && is_first_half)
        ForEachLane([&](auto v) { outer[v] = std::exchange(c[v], 0); });
      if (path_ == MmaPath::kAmd || path_ == MmaPath::kAmdFp8) {
        AddAsAmd(a, b, c);
      } else {
        AddAsNvidia(a, b, c);
      }
      if (!restarts || is_first_half) continue;
      ForEachLane([&](auto v) { c[v] = outer[v] += c[v]; });
      Keep<true>(c, outer);
    }
  }

 private:
  // Raises `top` to the products' largest exponent, and gives their sum with each one cut below
  // that. `plain` gets them uncut, which shows whether any is infinite or NaN.
  template <bool kOverflows>
  [[gnu::always_inline]] void AddProducts(const double* a, const double* b, std::size_t count,
                                          Wide& top, Wide& sum, Wide& plain) const {
    for (std::size_t k = 0; k < count; ++k)
      ForEachLane(
          [&](auto v) { top[v] = Larger(top[v], a[2 * k + 1] * b[(2 * k + 1) * kWideLanes + v]); });
    Wide per_place;
    ForEachLane([&](auto v) {
      per_place[v] = InverseOf(top[v] * term_place_);
      sum[v] = 0;
    });
    for (std::size_t k = 0; k < count; ++k) {
      ForEachLane([&](auto v) {
        const double product = a[2 * k] * b[2 * k * kWideLanes + v];
        // Through these factors, what float32 cannot hold becomes infinite.
        plain[v] += kOverflows ? product * 0x1p896 * 0x1p-896 : product;
        sum[v] += std::trunc(product * per_place[v]);
      });
    }
    ForEachLane([&](auto v) { sum[v] *= top[v] * term_place_; });
  }

  // Rounds `sum` to the accumulator, unless `plain` is not finite and takes its place.
  template <bool kToNearest>
  [[gnu::always_inline]] void Keep(Wide& sum, const Wide& plain) const {
    ForEachLane([&](auto v) {
      const double place = Larger(PowerOf(sum[v], 0), least_result_) * result_place_;
      const double places = sum[v] * InverseOf(place);
      const double rounded =
          (kToNearest ? (places + 0x1.8p52) - 0x1.8p52 : std::trunc(places)) * place + 0.0;
      const double result = std::abs(rounded) < too_large_ ? rounded : rounded * HUGE_VAL;
      sum[v] = std::abs(plain[v]) < HUGE_VAL ? result : plain[v];
    });
  }

  [[gnu::always_inline]] void AddAsNvidia(const double* a, const double* b, Wide& c) const {
    Wide top;
    Wide sum;
    Wide plain;
    ForEachLane([&](auto v) {
      top[v] = Larger(PowerOf(c[v], least_result_), floor_);
      plain[v] = c[v];
    });
    AddProducts<false>(a, b, block_, top, sum, plain);
    ForEachLane([&](auto v) {
      const double place = top[v] * term_place_;
      c[v] = sum[v] + std::trunc(c[v] * InverseOf(place)) * place;
    });
    in_float16_ ? Keep<true>(c, plain) : Keep<false>(c, plain);
  }

  [[gnu::always_inline]] void AddAsAmd(const double* a, const double* b, Wide& c) const {
    const std::size_t first = path_ == MmaPath::kAmdFp8 ? block_ / 2 : block_;
    // With fp8, a c that is further below the products than this is dropped.
    const double reach = path_ == MmaPath::kAmdFp8 ? 0x1p-25 : 0;
    Wide tops[2];
    Wide sums[2];
    Wide plain;
    ForEachLane([&](auto v) {
      tops[0][v] = tops[1][v] = kBelowAnyProduct;
      plain[v] = c[v];
    });
    AddProducts<true>(a, b, first, tops[0], sums[0], plain);
    AddProducts<true>(a + 2 * first, b + 2 * kWideLanes * first, block_ - first, tops[1], sums[1],
                      plain);
    ForEachLane([&](auto v) {
      const double of_products = Larger(tops[0][v], tops[1][v]);
      const double products = FloorTo(sums[0][v], of_products * term_place_) +
                              FloorTo(sums[1][v], of_products * term_place_);
      const double of_c = PowerOf(c[v], least_result_);
      const double top = Larger(of_products, of_c);
      const double cut_c = FloorTo(c[v], top * term_place_);
      const double sum = FloorTo(products, top * 0x1p-32) + (of_c < top * reach ? 0 : cut_c);
      c[v] = FloorTo(sum, Larger(PowerOf(sum, 0), kBelowAnyProduct) * 0x1p-31);
    });
    Keep<true>(c, plain);
  }

  MmaPath path_;
  std::size_t block_;
  bool in_float16_;
  double floor_;
  double term_place_;    // The last place of a term, and of a result,
  double result_place_;  // where the exponent is 0.
  double least_result_;
  double too_large_;
};

bool HasNan(const float* sums, std::size_t count) {
  int found = 0;
  for (std::size_t i = 0; i < count; ++i) found |= std::isnan(sums[i]) ? 1 : 0;
  return found != 0;
}

// As WideAdder::Add takes them. A narrow scale moves the least exponent of its elements.
void WidenLeft(const Unit& unit, const Panels<float>& p, double* a) {
  const double least = std::ldexp(1, unit.least_exponent[0]);
  for (std::size_t n = 0; n < p.rows * p.depth; ++n) {
    a[2 * n] = p.left[n];
    a[2 * n + 1] =
        PowerOf(p.left[n], p.left_powers != nullptr ? least * p.left_powers[n / kScaleRun] : least);
  }
}

void WidenRight(const Unit& unit, const Panels<float>& p, std::size_t column, double* b) {
  const double least = std::ldexp(1, unit.least_exponent[1]);
  for (std::size_t k = 0; k < p.depth; ++k, b += 2 * kWideLanes) {
    for (std::size_t v = 0; v < kWideLanes; ++v) {
      const double power =
          p.right_powers != nullptr ? p.right_powers[k / kScaleRun * p.width + column + v] : 1;
      b[v] = p.right[k * p.width + column + v];
      b[kWideLanes + v] = PowerOf(b[v], least * power);
    }
  }
}

}  // namespace

void AddByWideUnit(const Unit& unit, const Panels<float>& panels, UnitScratch& scratch) {
  const Panels<float>& p = panels;
  bool has_work = false;
  for (std::size_t i = 0; i < p.rows; ++i)
    has_work = has_work || HasNan(&scratch.fresh[i * p.width], p.columns);
  if (!has_work) return;
  scratch.wide.resize(2 * p.depth * (kWideLanes + p.rows));
  double* b = scratch.wide.data();
  double* a = b + 2 * p.depth * kWideLanes;
  WidenLeft(unit, p, a);
  const WideAdder adder(unit);
  for (std::size_t j = 0; j < p.columns; j += kWideLanes) {
    bool has_strip = false;
    for (std::size_t i = 0; i < p.rows; ++i) {
      float* fresh = &scratch.fresh[i * p.width + j];
      if (!HasNan(fresh, std::min(kWideLanes, p.columns - j))) continue;
      if (!std::exchange(has_strip, true)) WidenRight(unit, p, j, b);
      Vectorized([adder, row = a + 2 * i * p.depth, b, depth = p.depth,
                  sums = p.sums + i * p.width + j, fresh, nan = NanOf(unit)](auto /*bytes*/) {
        Wide c;
        std::copy_n(sums, kWideLanes, c);
        adder.Add(row, b, depth, c);
        for (std::size_t v = 0; v < kWideLanes; ++v)
          fresh[v] = std::isnan(c[v]) ? nan : static_cast<float>(c[v]);
      });
    }
  }
}

}  // namespace mixprec::detail
