// Translations, against the vendors' documented numbers and, where installed, their headers.
#include "testing.h"

#if __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
#include <cuda.h>
#endif
#if __has_include(<cudnn.h>)
#include <cudnn.h>
#endif
#if __has_include(<hipblas-common/hipblas-common.h>)
#include <hipblas-common/hipblas-common.h>
#endif
#if __has_include(<oneapi/dnnl/dnnl.h>)
#include <oneapi/dnnl/dnnl.h>
#endif

namespace mixprec::test {
namespace {

// The checks against a vendor's header are made while compiling. These say which were not.
[[maybe_unused]] void Skipped(const char* vendor) {
  WARN(vendor << "'s numbers were not checked against its header, which is not installed");
}

TEST_CASE("say which vendors' headers are missing") {
#ifndef CUBLAS_VER_MAJOR
  Skipped("cuBLAS");
#endif
#ifndef CUDNN_MAJOR
  Skipped("cuDNN");
#endif
#if !__has_include(<hipblas-common/hipblas-common.h>)
  Skipped("hipBLASLt");
#endif
#ifndef DNNL_VERSION_MAJOR
  Skipped("oneDNN");
#endif
}

#ifdef CUBLAS_VER_MAJOR
constexpr bool Gives(Precision answer, CublasOptions options, int compute_type, int math_mode) {
  const CublasSetting setting = ToCublas(answer, options).setting;
  return setting.compute_type == compute_type && setting.math_mode == math_mode;
}
static_assert(Gives(Precision::kIeee, {}, CUBLAS_COMPUTE_32F, CUBLAS_DEFAULT_MATH));
static_assert(Gives(Precision::kIeee, {11000, true}, CUBLAS_COMPUTE_32F_PEDANTIC,
                    CUBLAS_PEDANTIC_MATH));
static_assert(Gives(Precision::kTf32, {}, CUBLAS_COMPUTE_32F_FAST_TF32,
                    CUBLAS_TF32_TENSOR_OP_MATH));
static_assert(Gives(Precision::kBf16, {11000, false, false}, CUBLAS_COMPUTE_32F_FAST_16BF,
                    CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
#if CUDA_VERSION >= 12090
static_assert(Gives(Precision::kBf16x9, {CUDA_VERSION}, CUBLAS_COMPUTE_32F_EMULATED_16BFX9,
                    CUBLAS_FP32_EMULATED_BF16X9_MATH));
#endif
#endif
#ifdef CUDNN_MAJOR
static_assert(ToCudnn(Precision::kIeee).setting == CUDNN_FMA_MATH);
static_assert(ToCudnn(Precision::kTf32).setting == CUDNN_DEFAULT_MATH);
#endif
#if __has_include(<hipblas-common/hipblas-common.h>)
static_assert(ToHipblasLt(Precision::kIeee).setting == HIPBLAS_COMPUTE_32F);
static_assert(ToHipblasLt(Precision::kTf32).setting == HIPBLAS_COMPUTE_32F_FAST_TF32);
#endif
#ifdef DNNL_VERSION_MAJOR
static_assert(ToOneDnn(Precision::kIeee, 2, 6).setting == dnnl_fpmath_mode_strict);
static_assert(ToOneDnn(Precision::kBf16, 2, 6).setting == dnnl_fpmath_mode_bf16);
#if DNNL_VERSION_MAJOR >= 3
static_assert(ToOneDnn(Precision::kTf32, 3, 0).setting == dnnl_fpmath_mode_tf32);
#endif
#endif

// The settings for none, ieee, tf32, bf16, tf32x3, bf16x3, bf16x6, bf16x9, xla_default and
// xla_high, with a + on each that is more accurate than asked.
template <typename Translate, typename Spell>
std::string Column(Translate translate, Spell spell) {
  std::string text;
  for (const PrecisionInfo& row : kPrecisions) {
    const auto [setting, exact] = translate(row.id);
    text += (text.empty() ? "" : " ") + spell(setting) + (exact ? "" : "+");
  }
  return text;
}

TEST_CASE("library settings are never less accurate than the answer") {
  const auto number = [](int n) { return std::to_string(n); };
  const auto both = [&](CublasSetting s) {
    return number(s.compute_type) + "/" + number(s.math_mode);
  };
  CHECK(Column([](Precision p) { return ToCublas(p, {12090}); }, both) ==
        "68/0 68/0 77/3 75/0 68/0+ 68/0+ 68/0+ 78/4 68/0+ 68/0+");
  CHECK(Column(
            [](Precision p) {
              return ToCublas(p, {12080, true, false});
            },
            both) == "69/18 69/18 77/19 75/16 69/18+ 69/18+ 69/18+ 69/18+ 69/18+ 69/18+");
  CHECK(Column(ToCudnn, number) == "3 3 0 0+ 3+ 3+ 3+ 3+ 3+ 3+");
  CHECK(Column([](Precision p) { return ToHipblasLt(p); }, number) == "2 2 6 6+ 2+ 2+ 2+ 2+ 2+ 2+");
  CHECK(ToHipblasLt(Precision::kBf16x3, true).setting == 6);
  CHECK(Column([](Precision p) { return ToOneDnn(p, 2, 6); }, number) ==
        "0 0 0+ 1 0+ 0+ 0+ 0+ 0+ 0+");
  CHECK(Column([](Precision p) { return ToOneDnn(p, 2, 7); }, number) ==
        "0 0 4 1 0+ 0+ 0+ 0+ 0+ 0+");
}

TEST_CASE("compiler settings keep named algorithms literal") {
  const auto xla = [](XlaSetting s) {
    return std::to_string(s.precision) + "/" + std::to_string(s.algorithm);
  };
  CHECK(Column(ToXla, xla) == "0/11 0/11 0/9 0/6 0/10 0/7 0/8 0/13 0/0 1/0");
  CHECK(Column(ToXlaLevel, xla) == "2/0 2/0 1/0+ 0/0+ 2/0+ 2/0+ 2/0+ 2/0+ 0/0 1/0");
  const auto text = [](const char* s) { return std::string(s); };
  CHECK(Column([](Precision p) { return ToTriton(p, TritonTarget::kNvidia); }, text) ==
        "ieee ieee tf32x3+ tf32+ tf32x3 bf16x3 bf16x6 ieee+ ieee+ ieee+");
  CHECK(Column([](Precision p) { return ToTriton(p, TritonTarget::kNvidiaRounded); }, text) ==
        "ieee ieee tf32 tf32+ tf32x3 bf16x3 bf16x6 ieee+ ieee+ ieee+");
  CHECK(Column([](Precision p) { return ToTriton(p, TritonTarget::kOtherAmd, false); }, text) ==
        "ieee ieee ieee+ ieee+ ieee+ ieee+ ieee+ ieee+ ieee+ ieee+");
  CHECK_HAS(ToStableHlo(Precision::kBf16x6).setting.algorithm,
            "rhs_component_count = 1, num_primitive_operations = 6");
  CHECK(ToStableHlo(Precision::kXlaHigh).setting.precision == std::string("HIGH"));
}

}  // namespace
}  // namespace mixprec::test
