// The numerics with empty matrices, in other floating-point modes, and when told to stop.
#include <cfenv>
#include <cmath>

#include "mixprec/numerics/quantize.h"
#include "testing.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace mixprec::test::hard_cases {
namespace {

using Values = std::vector<float>;

TEST_CASE("a product with an empty side is empty, or zero") {
  const Values values(12, 1);
  for (const auto& [rows, inner, columns] :
       {std::tuple<std::size_t, std::size_t, std::size_t>(0, 4, 3),
        {3, 4, 0},
        {3, 0, 4},
        {0, 0, 0}}) {
    const MatrixView<float> lhs{{values.data(), rows * inner}, rows, inner};
    const MatrixView<float> rhs{{values.data(), inner * columns}, inner, columns};
    const Values zeros(rows * columns);
    const auto gives_zeros = [&](auto multiply) {
      Values product(zeros.size(), 7);
      REQUIRE_OK(multiply(absl::MakeSpan(product)));
      return product == zeros;
    };
    for (const TensorCore core : {TensorCore::kNone, TensorCore::kBlackwell}) {
      for (const PrecisionInfo& row : kPrecisions) {
        if (IsAlgorithm(row.id))
          CHECK(gives_zeros([&](auto out) {
            return Matmul(lhs, rhs, row.id, {core}, out, {{}, {}, 2});
          }));
      }
      for (const RecipeInfo& row : kRecipes) {
        if (row.recipe[LinearProduct::kForward].narrows_both())
          CHECK(gives_zeros([&](auto out) {
            return ScaledMatmul(lhs, rhs, row.recipe, LinearProduct::kForward, {core}, out);
          }));
      }
    }
    const std::vector<double> doubles(12, 1);
    CHECK(MeasureAccuracy({{doubles.data(), rows * inner}, rows, inner},
                          {{doubles.data(), inner * columns}, inner, columns})
              .ok());
  }
}

void FlushSubnormals() {
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | 0x8040U);
#elif defined(__aarch64__)
  std::uint64_t control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  asm volatile("msr fpcr, %0" : : "r"(control | 1U << 24U));
#endif
}

TEST_CASE("results have the same bits in every floating-point mode, which is left as it was") {
  constexpr std::size_t kSide = 160;  // Enough for a second thread.
  Values tiny(kSide * kSide);
  Values small(tiny.size());
  for (std::size_t i = 0; i < tiny.size(); ++i) {
    tiny[i] = static_cast<float>(i % 97 + 1) * 1e-38F;
    small[i] = static_cast<float>(i % 89 + 1) * 1e-22F;
  }
  const auto all_bits = [&] {
    std::vector<std::uint32_t> bits;
    const auto keep = [&](const Values& values) {
      std::transform(values.begin(), values.end(), std::back_inserter(bits), detail::BitsOf);
    };
    const MatrixView<float> x{small, kSide, kSide};
    Values product(small.size());
    for (const RecipeName name : {RecipeName::kFp8, RecipeName::kMxfp8, RecipeName::kNvfp4}) {
      keep(Get(QuantizeAndWiden({tiny, kSide, kSide}, NamedRecipe(name)[Role::kInput])));
      REQUIRE_OK(ScaledMatmul(x, x, NamedRecipe(name), LinearProduct::kForward, {},
                              absl::MakeSpan(product)));
      keep(product);
    }
    for (const TensorCore core : {TensorCore::kNone, TensorCore::kHopper}) {
      REQUIRE_OK(Matmul(x, x, Precision::kTf32, {core}, absl::MakeSpan(product), {{}, {}, 2}));
      keep(product);
    }
    REQUIRE_OK(Mma(x, x, {tiny.data(), kSide}, DType::kBFloat16, {TensorCore::kCdna3},
                   {product.data(), kSide}));
    keep(product);
    return bits;
  };
  const std::vector<std::uint32_t> expected = all_bits();
  CHECK(std::count(expected.begin(), expected.end(), 0) <
        static_cast<std::ptrdiff_t>(expected.size() / 2));
  std::fenv_t before;
  std::fegetenv(&before);
  FlushSubnormals();
  std::fesetround(FE_UPWARD);
  const bool is_same = all_bits() == expected;
  const int rounding = std::fegetround();
  std::fesetenv(&before);
  CHECK(is_same);
  CHECK(rounding == FE_UPWARD);
}

TEST_CASE("a long call ends as soon as it is told to stop") {
  constexpr std::size_t kInner = 1 << 17;
  const Values values(8 * kInner, 1);
  const MatrixView<float> wide{values, 8, kInner};
  Values product(64);
  for (const int threads : {1, 2}) {
    int asked = 0;
    MatmulOptions options{{}, {}, threads};
    options.stop = [&] { return ++asked == 3; };
    // Only the calling thread asks, and on a busy machine the other may leave it little to do.
    const auto check = [&](const absl::Status& status) {
      CHECK((asked == 3 || (threads == 2 && asked < 3)));
      CHECK((asked == 3 ? absl::IsCancelled(status) : status.ok()));
      asked = 0;
    };
    check(Matmul(wide, {values, kInner, 8}, Precision::kTf32, {TensorCore::kAmpere},
                 absl::MakeSpan(product), options));
    check(Mma(wide, wide, {values.data(), 8}, DType::kTf32, {TensorCore::kAmpere},
              {product.data(), 8}, options));
  }
}

}  // namespace
}  // namespace mixprec::test::hard_cases
