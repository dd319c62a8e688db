// The tensor-core models and their tolerances, against sums worked out by hand and published
// figures.
#include <cmath>
#include <limits>
#include <random>

#include "base/lookup.h"
#include "mixprec/numerics/tolerance.h"
#include "numerics/dispatch.h"
#include "testing.h"

namespace mixprec::test::tensor_cores {
namespace {

using detail::BitsOf;
using Values = std::vector<float>;
constexpr DType kF16 = DType::kFloat16;
constexpr DType kBf16 = DType::kBFloat16;
constexpr DType kE4m3 = DType::kFloat8E4m3fn;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

float Dot(const Summation& how, DType operands, const Values& a, const Values& b, float c) {
  float d = 0;
  REQUIRE_OK(Mma({a, 1, a.size()}, {b, 1, b.size()}, {&c, 1}, operands, how, {&d, 1}));
  return d;
}

template <typename Arithmetic>
Values Times(const Summation& how, Arithmetic arithmetic, const Values& a, const Values& b,
             std::size_t inner, int threads = 1) {
  Values c(a.size() / inner * (b.size() / inner));
  REQUIRE_OK(Matmul({a, a.size() / inner, inner}, {b, inner, b.size() / inner}, arithmetic, how,
                    absl::MakeSpan(c), {{}, {}, threads}));
  return c;
}

// Calls `visit` for each row of the table, with each of its operands and accumulators.
template <typename Visit>
void ForEachModel(Visit visit) {
  for (const detail::MmaModel& model : detail::kMmaModels) {
    for (const DTypeInfo& operands : kDTypes) {
      for (const DType accumulator : {DType::kFloat32, kF16}) {
        const bool has_f16 =
            model.core != TensorCore::kCdna3 && (operands.id == kF16 || operands.bits <= 8);
        if (!model.operands.Contains(operands.id) || (accumulator == kF16 && !has_f16)) continue;
        const Summation how{model.core, accumulator, true, detail::Words(model.instructions)[0]};
        INFO(Name(how.core) << ' ' << how.instruction << ' ' << operands.name << " into "
                            << Name(accumulator));
        visit(how, operands.id);
      }
    }
  }
}

TEST_CASE("NVIDIA's steps, by hand") {
  const Summation volta{TensorCore::kVolta};
  const Summation ampere{TensorCore::kAmpere};
  const Summation hopper{TensorCore::kHopper};
  // Beside 1, a term keeps 23, 24 or 25 fraction bits.
  const Values small(4, 0x1p-12F);
  const Values smaller(4, 0x1p-13F);
  CHECK(Dot(volta, kF16, small, small, 1) == 1);
  CHECK(Dot(ampere, kF16, small, small, 1) == 1 + 0x1p-22F);
  CHECK(Dot(ampere, kF16, small, smaller, 1) == 1);
  CHECK(Dot(hopper, kF16, small, smaller, 1) == 1 + 0x1p-23F);
  // Terms and the result are cut toward zero.
  CHECK(Dot(ampere, kF16, {-0x1p-12F}, {0x1p-13F}, 1) == 1);
  CHECK(Dot(ampere, kF16, {-0x3p-12F}, {0x1p-12F}, -1) == -1 - 0x1p-23F);
  // 1.5 x 1.5 has the exponent 0, but 2.25 x 1 has 1 and loses the two small terms.
  CHECK(Dot(volta, kF16, {1.5, 0x1p-11F, 0x1p-11F}, {1.5, 0x1p-12F, 0x1p-12F}, 0) ==
        2.25F + 0x1p-22F);
  CHECK(Dot(volta, kF16, {2.25, 0x1p-11F, 0x1p-11F}, {1, 0x1p-12F, 0x1p-12F}, 0) == 2.25F);
  // A product with zero has no exponent, and a block's result is the next one's c.
  CHECK(Dot(volta, kF16, {0, 0x1p-14F}, {0x1p15F, 0x1p-14F}, 0) == 0x1p-28F);
  CHECK(Dot(volta, kF16, {1, -1, 0, 0x1p-14F}, {1, 1, 0, 0x1p-14F}, 0) == 0);
  CHECK(Dot(volta, kF16, {1, -1, 0, 0, 0x1p-14F}, {1, 1, 0, 0, 0x1p-14F}, 0) == 0x1p-28F);
  // The sum of 16 products and c needs 33 bits: 16 * (2 - 2^-10)^2 + 1.5.
  const Values large(16, 2 - 0x1p-10F);
  CHECK(Dot(hopper, kF16, large, large, 1.5) == 65.4375F + 0x1p-16F);
  // tf32 drops 13 bits, and a float16 result is rounded to even.
  CHECK(Dot(ampere, DType::kTf32, {2 - 0x1p-23F}, {1}, 0) == 2 - 0x1p-10F);
  CHECK(Dot({TensorCore::kAmpere, kF16}, kF16, {0x3p-11F}, {1}, 1) == 1 + 0x1p-9F);
}

TEST_CASE("AMD's steps, by hand") {
  const Summation cdna3{TensorCore::kCdna3};
  // The products are summed without c, and the result is rounded to nearest.
  CHECK(Dot(cdna3, kF16, Values(6, 0x1p-13F), Values(6, 0x1p-13F), 1) == 1 + 0x1p-23F);
  // A small c is rounded down, unless fp8 drops it.
  CHECK(Dot(cdna3, kF16, {1}, {1}, -0x1p-40F) == 1 - 0x1p-24F);
  CHECK(Dot(cdna3, DType::kFloat8E4m3fnuz, {1}, {1}, -0x1p-40F) == 1);
  CHECK(BitsOf(Dot(cdna3, kBf16, {0x1p64F, -0x1p64F}, {0x1p64F, 0x1p64F}, 0)) == 0xFFC00000);
}

TEST_CASE("special values on tensor cores") {
  const Summation hopper{TensorCore::kHopper};
  CHECK(BitsOf(Dot(hopper, kF16, {kInfinity}, {0}, 0)) == 0x7FFFFFFF);
  CHECK(BitsOf(Dot(hopper, kF16, {kInfinity}, {1}, -kInfinity)) == 0x7FFFFFFF);
  CHECK(BitsOf(Dot({TensorCore::kHopper, kF16}, kF16, {std::nanf("")}, {1}, 0)) == 0x7FFFE000);
  CHECK(Dot(hopper, kF16, {-kInfinity, 1}, {1, 1}, 1) == -kInfinity);
  CHECK(Dot(hopper, kBf16, {0x1p64F}, {0x1p64F}, 0) == kInfinity);
  CHECK(Dot({TensorCore::kHopper, kF16}, kF16, {256}, {256}, 0) == kInfinity);
  CHECK(BitsOf(Dot(hopper, kF16, {-0.0F}, {1}, -0.0F)) == 0);
  CHECK(Dot(hopper, kBf16, {0x1p-70F}, {0x1p-70F}, 0) == 0x1p-140F);
}

TEST_CASE("a sum of fp8 ones stops at 16,384 unless it is promoted") {
  const Values ones(20000, 1);
  for (const TensorCore core : {TensorCore::kAda, TensorCore::kHopper}) {
    CHECK(Times({core, DType::kFloat32, true}, kE4m3, ones, ones, ones.size())[0] == 16384);
    CHECK(Times({core}, kE4m3, ones, ones, ones.size())[0] == 20000);
  }
}

TEST_CASE("what a chip lacks is refused") {
  const Values one = {1};
  float d = 0;
  const auto refusal = [&](DType operands, const Summation& how) {
    return ErrorOf(Mma({one, 1, 1}, {one, 1, 1}, one, operands, how, {&d, 1}));
  };
  CHECK_HAS(refusal(kE4m3, {TensorCore::kAmpere}), "ampere tensor cores do not take float8_e4m3fn");
  CHECK_HAS(refusal(kBf16, {TensorCore::kAmpere, kF16}),
            "cannot add products of bfloat16 in float16");
  CHECK_HAS(refusal(kF16, {TensorCore::kAmpere, kF16, false, "wgmma"}), "unknown instruction");
  CHECK_HAS(refusal(kF16, {}), "no model");
  CHECK_HAS(DescribeSummation({TensorCore::kBlackwell}, kE4m3), "only read");
  CHECK_HAS(DescribeSummation({TensorCore::kAda}, kE4m3), "confirmed by recordings");
}

// Any finite or special code, or else codes whose exponents lie within `spread` of `centre`.
Values RandomCodes(std::size_t count, DType dtype, int centre, int spread, std::mt19937& random) {
  Values values(count);
  for (float& x : values) {
    const auto bits = static_cast<std::uint32_t>(random());
    const int exponent =
        centre + static_cast<int>(random() % static_cast<unsigned>(spread + 1)) - spread / 2;
    const float near = std::ldexp(detail::FloatOf((bits & 0x807FFFFF) | 0x3F800000), exponent);
    x = spread > 300 ? Decode(bits, dtype) : Round(near, dtype, {Rounding::kNearestEven, true});
    if (spread == 0) x = std::abs(x);
    if (spread > 0 && random() % 8 == 0) x = 0;
  }
  return values;
}

TEST_CASE("every vector path equals the scalar model on random bit patterns") {
  std::mt19937 random(1);
  ForEachModel([&](const Summation& how, DType operands) {
    constexpr std::pair<int, int> kRanges[] = {{0, 999},   {0, 0},   {0, 4},    {-4, 24},
                                               {-10, 8},   {-32, 4}, {0, 70},   {-66, 10},
                                               {-66, 140}, {62, 8},  {-100, 60}};
    for (const auto& [centre, spread] : kRanges) {
      constexpr std::size_t kRows = 3;
      constexpr std::size_t kColumns = 19;
      const std::size_t inner = 1 + random() % (spread == 4 && centre == 0 ? 400 : 70);
      const Values a = RandomCodes(kRows * inner, operands, centre, spread, random);
      const Values b = RandomCodes(inner * kColumns, operands, centre, spread, random);
      std::vector<std::uint32_t> expected;
      for (std::size_t n = 0; n < kRows * kColumns; ++n) {
        Values column(inner);
        for (std::size_t k = 0; k < inner; ++k) column[k] = b[k * kColumns + n % kColumns];
        const float* row = &a[n / kColumns * inner];
        expected.push_back(BitsOf(Dot(how, operands, {row, row + inner}, column, 0)));
      }
      for (const auto isa : {detail::Isa::kBaseline, detail::Isa::kAvx2, detail::Isa::kAvx512}) {
        detail::LimitIsa(isa);
        std::vector<std::uint32_t> found;
        for (const float x : Times(how, operands, a, b, inner)) found.push_back(BitsOf(x));
        CAPTURE(centre, spread, inner, static_cast<int>(isa));
        REQUIRE(found == expected);
      }
    }
  });
}

TEST_CASE(
    "AMD's vector path rounds as the scalar model does, whatever the sizes of c and a block") {
  std::mt19937 random(3);
  const Summation cdna3{TensorCore::kCdna3};
  constexpr std::size_t kSide = 24;
  constexpr std::size_t kBlock = 16;
  for (const DType operands : {kF16, DType::kTf32, DType::kFloat8E5m2fnuz}) {
    for (int gap = -15; gap <= 15; ++gap) {
      // The first block makes c, and the second is about 2^(2 gap) times as large.
      Values a(kSide * 2 * kBlock);
      for (std::size_t n = 0; n < a.size(); ++n) {
        a[n] =
            RandomCodes(1, operands, n / kBlock % 2 == 0 ? -gap / 2 : gap - gap / 2, 10, random)[0];
      }
      Values found(kSide * kSide);
      REQUIRE_OK(Matmul({a, kSide, 2 * kBlock}, {a, 2 * kBlock, kSide, true}, operands, cdna3,
                        absl::MakeSpan(found)));
      const auto row = [&](std::size_t i) {
        return Values(a.data() + i * 2 * kBlock, a.data() + (i + 1) * 2 * kBlock);
      };
      Values expected;
      for (std::size_t n = 0; n < found.size(); ++n) {
        expected.push_back(Dot(cdna3, operands, row(n / kSide), row(n % kSide), 0));
      }
      CAPTURE(Name(operands), gap);
      REQUIRE(found == expected);
    }
  }
}

struct Problem {
  Problem(std::size_t side, std::size_t depth, bool positive)
      : inner(depth), a(side * depth), b(a) {
    std::mt19937 random(2);
    const auto uniform = [&] { return (static_cast<double>(random()) + 0.5) * 0x1p-32; };
    for (Values* matrix : {&a, &b}) {
      for (float& x : *matrix) {
        const double first = uniform();
        x = static_cast<float>(
            positive ? first : std::sqrt(-2 * std::log(first)) * std::cos(2 * M_PI * uniform()));
      }
    }
  }

  // The largest errors as shares of the two tolerances, and the correct bits.
  struct Errors {
    double of_worst_case = 0;
    double of_likely = 0;
    double bits = 0;
  };
  [[nodiscard]] Errors Judge(const Values& c, const Tolerance& t) const {
    const std::size_t side = a.size() / inner;
    Errors errors;
    double norms[2] = {};
    for (std::size_t n = 0; n < c.size(); ++n) {
      double sums[3] = {};
      for (std::size_t k = 0; k < inner; ++k) {
        const double term = double{a[n / side * inner + k]} * b[k * side + n % side];
        sums[0] += term;
        sums[1] += std::abs(term);
        sums[2] += term * term;
      }
      const double error = std::abs(c[n] - sums[0]);
      const double likely = t.relative * std::abs(sums[0]) + t.noise * std::sqrt(sums[2]);
      if (error != 0) {
        errors.of_worst_case = std::max(errors.of_worst_case, error / (t.worst_case * sums[1]));
        errors.of_likely = std::max(errors.of_likely, error / likely);
      }
      norms[0] += sums[0] * sums[0];
      norms[1] += error * error;
    }
    errors.bits = std::log2(norms[0] / norms[1]) / 2;
    return errors;
  }

  template <typename Arithmetic, typename Claimed>
  [[nodiscard]] Errors Run(Arithmetic real, Claimed claimed,
                           const ToleranceOptions& options) const {
    Values c = Times(options.summation, real, a, b, inner, 2);
    for (float& x : c) x = Round(x, options.result);
    return Judge(c, *ToleranceFor(claimed, inner, options));
  }

  std::size_t inner;
  Values a, b;
};

TEST_CASE("the published accuracy of long sums") {
  const Problem normal(24, 4096, false);
  const Problem positive(8, 4096, true);
  const auto bits = [](const Problem& problem, auto arithmetic, const Summation& how) {
    return problem.Run(arithmetic, arithmetic, {how}).bits;
  };
  const Summation fast{TensorCore::kHopper, DType::kFloat32, true};
  CHECK(std::abs(bits(normal, Precision::kTf32x3, {TensorCore::kAmpere}) - 16.2) < 0.2);
  CHECK(std::abs(bits(positive, Precision::kTf32, {TensorCore::kAmpere}) - 14.3) < 0.2);
  CHECK(std::abs(bits(positive, kE4m3, fast) - 3.9) < 0.2);
  CHECK(std::abs(bits(normal, Precision::kTf32, {TensorCore::kCdna3}) - 10.4) < 0.2);
  // The bound for float32 sums does not cover that accumulator, and the chip's does.
  const Problem longer(2, 8192, true);
  const Values c = Times(fast, kE4m3, longer.a, longer.b, 8192);
  CHECK(longer.Judge(c, {*ErrorBound(kE4m3, 8192), 1, 1}).of_worst_case > 1);
  CHECK(longer.Run(kE4m3, kE4m3, {fast}).of_worst_case < 1);
}

TEST_CASE("both tolerances hold on every model, and the likely one refuses zeros") {
  for (const std::size_t inner : {1U, 16U, 1024U}) {
    for (const bool positive : {false, true}) {
      CAPTURE(inner, positive);
      const Problem problem(inner > 16 ? 8 : 32, inner, positive);
      const auto holds = [](const Problem::Errors& errors) {
        return errors.of_worst_case <= 1 && errors.of_likely <= 1;
      };
      ForEachModel([&](Summation how, DType operands) {
        // In the dtype's normal range, and with no product below float16's.
        Problem exact = problem;
        const auto least = static_cast<float>(std::max(Info(operands).MinNormal(), 0x1p-6));
        for (Values* matrix : {&exact.a, &exact.b}) {
          for (float& x : *matrix) x = std::abs(x) < least ? 0 : Round(x, operands);
        }
        for (const bool fast : {false, true}) {
          how.fast_accumulation = fast;
          CHECK(holds(exact.Run(operands, operands, {how, DType::kFloat32, true})));
        }
      });
      for (const TensorCore core :
           {TensorCore::kNone, TensorCore::kAmpere, TensorCore::kHopper, TensorCore::kCdna3}) {
        for (const PrecisionInfo& row : kPrecisions) {
          if (!IsAlgorithm(row.id)) continue;
          CAPTURE(Name(core), row.name);
          CHECK(holds(problem.Run(row.id, row.id, {{core}})));
          CHECK(holds(problem.Run(row.id, row.id, {{core}, kBf16})));
          const Values zeros(problem.a.size() / inner * (problem.a.size() / inner));
          CHECK(problem.Judge(zeros, *ToleranceFor(row.id, inner, {{core}})).of_likely > 10);
        }
      }
    }
  }
}

TEST_CASE("the likely tolerance refuses the next weaker algorithm") {
  using P = Precision;
  const std::tuple<P, P, std::size_t> cases[] = {{P::kTf32, P::kBf16, 1024},
                                                 {P::kBf16x3, P::kTf32, 1024},
                                                 {P::kTf32x3, P::kBf16x3, 16},
                                                 {P::kIeee, P::kTf32x3, 1}};
  for (const auto& [claimed, real, inner] : cases) {
    const Problem problem(48, inner, false);
    for (const TensorCore core :
         {TensorCore::kNone, TensorCore::kAmpere, TensorCore::kHopper, TensorCore::kCdna3}) {
      INFO(Name(claimed) << " on " << Name(core));
      CHECK(problem.Run(real, claimed, {{core}}).of_likely > 1);
    }
  }
}

}  // namespace
}  // namespace mixprec::test::tensor_cores
