// The emulated algorithms, against published figures and plain double arithmetic.
#include "mixprec/numerics/matmul.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <random>

#include "numerics/dispatch.h"
#include "testing.h"

namespace mixprec::test {
namespace {

const MatmulOptions kTriton{mixprec::Split::kTriton};
constexpr Precision kEveryAlgorithm[] = {Precision::kIeee,   Precision::kTf32,   Precision::kBf16,
                                         Precision::kTf32x3, Precision::kBf16x3, Precision::kBf16x6,
                                         Precision::kBf16x9};

template <typename How>
std::vector<float> Product(const std::vector<float>& a, const std::vector<float>& b,
                           std::size_t inner, How how, const MatmulOptions& options = {}) {
  std::vector<float> c(a.size() / inner * (b.size() / inner));
  REQUIRE_OK(Matmul({a, a.size() / inner, inner}, {b, inner, b.size() / inner}, how,
                    absl::MakeSpan(c), options));
  return c;
}

float Times(float a, float b, Precision algorithm, const MatmulOptions& options = {}) {
  return Product({a}, {b}, 1, algorithm, options)[0];
}

template <typename T = float>
std::vector<T> Uniform(std::size_t count, double low, double high, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<T> values(count);
  for (T& x : values)
    x = static_cast<T>(low + (high - low) * static_cast<double>(random()) * 0x1p-32);
  return values;
}

TEST_CASE("1.2f x 1.2f has the known bits of each algorithm") {
  const auto bits = [](Precision algorithm, const MatmulOptions& options = {}) {
    return detail::BitsOf(Times(1.2F, 1.2F, algorithm, options));
  };
  CHECK(bits(Precision::kBf16) == 0x3fb94800);
  CHECK(bits(Precision::kTf32, {{}, {Rounding::kTowardZero}}) == 0x3fb81480);
  CHECK(bits(Precision::kTf32) == 0x3fb86148);
  CHECK(detail::BitsOf(Product({1.2F}, {1.2F}, 1, DType::kFloat16)[0]) == 0x3fb86148);
  CHECK(bits(Precision::kBf16x3) == 0x3fb85228);
  CHECK(bits(Precision::kBf16x3, kTriton) == 0x3fb8515c);
  CHECK(bits(Precision::kTf32x3) == 0x3fb851e3);
  CHECK(bits(Precision::kTf32x3, kTriton) == 0x3fb851ec);
  CHECK(bits(Precision::kBf16x6) == 0x3fb851eb);
  CHECK(bits(Precision::kBf16x6, kTriton) == 0x3fb851ed);
  CHECK(bits(Precision::kBf16x9) == 0x3fb851ec);
  CHECK(bits(Precision::kIeee) == 0x3fb851ec);
  CHECK(Times(1 + 0x1p-8F, 1 + 0x1p-8F, Precision::kBf16) == 1);
}

TEST_CASE("pytorch/xla's TPU test: within the tolerance, and beyond the lower bound") {
  struct Level {
    Precision algorithm;
    MatmulOptions options;
    double tolerance;
    double lower_bound;
  };
  // Three passes are too accurate with Triton's split; six are sometimes too coarse with XLA's.
  const Level levels[] = {{Precision::kBf16, {}, 7.83e-3, 1.96e-3},
                          {Precision::kBf16x3, {}, 1.22e-4, 3.05e-5},
                          {Precision::kBf16x6, kTriton, 4.77e-7, 1.19e-7}};
  // The two 1024 x 1024 diagonal matrices, a block of the diagonal at a time. Zeros add nothing.
  // As in the original, the reference multiplies the entries before they are rounded to float32.
  constexpr std::size_t kBlock = 64;
  for (const Level& level : levels) {
    double worst = 0;
    for (unsigned block = 0; block < 1024 / kBlock; ++block) {
      std::vector<double> a = Uniform<double>(kBlock * kBlock, 0.99, 1.01, 2 * block);
      std::vector<double> b = Uniform<double>(kBlock * kBlock, 0.99, 1.01, 2 * block + 1);
      for (std::size_t i = 0; i < a.size(); ++i) {
        if (i % (kBlock + 1) != 0) a[i] = b[i] = 0;
      }
      const std::vector<float> c = Product({a.begin(), a.end()}, {b.begin(), b.end()}, kBlock,
                                           level.algorithm, level.options);
      for (std::size_t i = 0; i < c.size(); ++i)
        worst = std::max(worst, std::abs(c[i] - a[i] * b[i]));
    }
    CAPTURE(Name(level.algorithm));
    CHECK(worst <= level.tolerance);
    CHECK(worst > level.lower_bound);
  }
}

TEST_CASE("ones in fp8 give fours") {
  const std::vector<float> ones(16, 1);
  for (const DType dtype : {DType::kFloat8E4m3, DType::kFloat8E3m4, DType::kFloat8E5m2}) {
    CHECK(Product(ones, ones, 4, dtype) == std::vector<float>(16, 4));
  }
}

TEST_CASE("infinities survive the small products, and the recipes keep their corner cases") {
  for (const Precision algorithm : kEveryAlgorithm) {
    CAPTURE(Name(algorithm));
    CHECK(Times(INFINITY, -2, algorithm) == -INFINITY);
    CHECK(std::isnan(Times(INFINITY, 0, algorithm)));
    CHECK(std::isnan(Times(NAN, 1, algorithm)));
  }
  CHECK(Times(INFINITY, 1.2F, Precision::kBf16x6, kTriton) == INFINITY);
  CHECK(Times(detail::FloatOf(0x7F800001), 1, Precision::kBf16x3) == INFINITY);
  CHECK(Times(FLT_MAX, 0.5F, Precision::kBf16x3, kTriton) == INFINITY);
  CHECK(Times(FLT_MAX, 1, Precision::kBf16x3) == INFINITY);
}

TEST_CASE("ieee is one chain of fused multiply-adds, whatever the tiles, layout, threads and CPU") {
  constexpr std::size_t kRows = 5;
  constexpr std::size_t kInner = 300;
  constexpr std::size_t kColumns = 270;
  const std::vector<float> a = Uniform(kRows * kInner, -1, 1, 1);
  const std::vector<float> b = Uniform(kColumns * kInner, -1, 1, 2);  // Column by column.
  std::vector<float> expected(kRows * kColumns);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    for (std::size_t k = 0; k < kInner; ++k) {
      expected[i] =
          std::fma(a[i / kColumns * kInner + k], b[i % kColumns * kInner + k], expected[i]);
    }
  }
  for (const detail::Isa isa : {detail::Isa::kBaseline, detail::Isa::kAvx2, detail::Isa::kAvx512}) {
    detail::LimitIsa(isa);
    std::vector<float> c(expected.size());
    REQUIRE_OK(Matmul({a, kRows, kInner}, {b, kInner, kColumns, true}, Precision::kIeee,
                      absl::MakeSpan(c), {{}, {}, 2}));
    CHECK(c == expected);
  }
}

TEST_CASE("a narrow result has the same bits on any number of threads") {
  constexpr std::size_t kInner = 9000;
  const auto compare = [](auto how, const Summation& summation, std::size_t rows,
                          std::size_t columns) {
    std::vector<float> a = Uniform(rows * kInner, -1, 1, 1);
    const std::vector<float> b = Uniform(kInner * columns, -1, 1, 2);
    if (rows > 1) a[0] = std::numeric_limits<float>::infinity();
    std::vector<float> alone(rows * columns);
    std::vector<float> together(alone.size(), 1);
    double done = 0;
    REQUIRE_OK(
        Matmul({a, rows, kInner}, {b, kInner, columns}, how, summation, absl::MakeSpan(alone)));
    REQUIRE_OK(Matmul({a, rows, kInner}, {b, kInner, columns}, how, summation,
                      absl::MakeSpan(together), {{}, {}, 5, [&](double d) { done = d; }}));
    CHECK(std::memcmp(alone.data(), together.data(), alone.size() * sizeof(float)) == 0);
    if (alone.size() == 1) CHECK(done == 1);
  };
  for (const auto& [rows, columns] : {std::pair{1U, 1U}, std::pair{3U, 5U}}) {
    compare(Precision::kBf16x3, {TensorCore::kHopper}, rows, columns);
    compare(Precision::kTf32, {TensorCore::kHopper}, rows, columns);
    compare(DType::kFloat8E5m2, {TensorCore::kHopper}, rows, columns);
  }
}

// The largest relative error, for positive operands.
template <typename How>
double WorstError(const std::vector<float>& a, const std::vector<float>& b, std::size_t inner,
                  How how, const MatmulOptions& options) {
  const std::vector<float> c = Product(a, b, inner, how, options);
  const std::size_t columns = b.size() / inner;
  double worst = 0;
  for (std::size_t i = 0; i < c.size(); ++i) {
    double exact = 0;
    for (std::size_t k = 0; k < inner; ++k)
      exact += double{a[i / columns * inner + k]} * b[k * columns + i % columns];
    worst = std::max(worst, std::abs(c[i] / exact - 1));
  }
  return worst;
}

TEST_CASE("error bounds hold, and for one product they are within three bits of the worst seen") {
  for (const std::size_t inner : {1U, 7U, 600U}) {
    const std::size_t count = inner == 1 ? 300 : 8 * inner;
    const std::vector<float> a = Uniform(count, 1, 1.02, 3);
    const std::vector<float> b = Uniform(count, 1, 1.02, 4);
    for (const Precision algorithm : kEveryAlgorithm) {
      CAPTURE(inner, Name(algorithm));
      double worst = WorstError(a, b, inner, algorithm, {{}, {Rounding::kTowardZero}});
      if (algorithm != Precision::kBf16x9)
        worst = std::max(worst, WorstError(a, b, inner, algorithm, kTriton));
      CHECK(worst <= Get(ErrorBound(algorithm, inner)));
      if (inner == 1) CHECK(worst * 8 > Get(ErrorBound(algorithm, inner)));
    }
    CHECK(WorstError(a, b, inner, DType::kFloat16, {}) <= Get(ErrorBound(DType::kFloat16, inner)));
  }
}

TEST_CASE("measuring on several threads gives one thread's figures, and reports progress") {
  const std::vector<double> a = Uniform<double>(38400, -1, 1, 5);
  const std::vector<double> b = Uniform<double>(256, -1, 1, 6);
  double done = 0;
  const auto alone =
      Get(MeasureAccuracy({a, 600, 64}, {b, 64, 4}, {{}, {}, 1, [&](double d) { done = d; }}));
  const auto together = Get(MeasureAccuracy({a, 600, 64}, {b, 64, 4}, {{}, {}, 3}));
  CHECK(done == 1);
  REQUIRE(together.size() == std::size(kEveryAlgorithm));
  for (std::size_t i = 0; i < alone.size(); ++i) {
    CHECK(std::abs(together[i].rms_bits - alone[i].rms_bits) < 1e-9);
    CHECK(together[i].worst_bits == alone[i].worst_bits);
  }
}

TEST_CASE("what cannot be multiplied is refused") {
  const std::vector<float> six(6);
  std::vector<float> out(4);
  const auto error = [&](MatrixView<float> rhs, auto how, const MatmulOptions& options = {}) {
    return ErrorOf(Matmul({six, 2, 3}, rhs, how, absl::MakeSpan(out), options));
  };
  CHECK_HAS(error({six, 2, 3}, Precision::kIeee), "inner dimensions differ");
  CHECK_HAS(error({six, 3, 3}, Precision::kIeee), "expected 3 x 3");
  CHECK_HAS(error({six, 3, 2}, Precision::kXlaHigh), "not an algorithm");
  CHECK_HAS(error({six, 3, 2}, Precision::kBf16x9, kTriton), "Triton does not offer");
  CHECK_HAS(error({six, 3, 2}, DType::kInt8), "not int8");
}

}  // namespace
}  // namespace mixprec::test
