// An answer in each vendor's terms, as plain numbers and strings: no vendor header is needed. A
// translation is never less accurate than the answer. `exact` is false where it is more accurate,
// because the vendor has no such setting. `none` translates as `ieee`.
#ifndef MIXPREC_TRANSLATE_H_
#define MIXPREC_TRANSLATE_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "mixprec/precision.h"

namespace mixprec {

template <typename Setting>
struct Translation {
  Setting setting;
  bool exact;
};

namespace detail {

template <typename Setting>
struct Offer {
  Precision precision;
  Setting setting;
  bool available = true;
};

// The first offer is `ieee`. Only bf16 has a cheaper stand-in than that, in tf32.
template <typename Setting, std::size_t N>
constexpr Translation<Setting> Pick(Precision answer, const Offer<Setting> (&offers)[N]) {
  Setting stand_in = offers[0].setting;
  for (const Offer<Setting>& offer : offers) {
    if (!offer.available) continue;
    if (offer.precision == NoneAsIeee(answer)) return {offer.setting, true};
    if (offer.precision == Precision::kTf32 && answer == Precision::kBf16) stand_in = offer.setting;
  }
  return {stand_in, false};
}

}  // namespace detail

// Set both: cuBLAS does not say which wins when they disagree.
struct CublasSetting {
  int compute_type;  // cublasComputeType_t
  int math_mode;     // cublasMath_t
};

struct CublasOptions {
  int cuda_version = 11000;  // As CUDA_VERSION. bf16x9 needs 12090.
  bool pedantic = false;     // For `ieee`: forbids even shortcuts that keep float32's precision.
  bool allow_reduced_reduction = true;  // From Allows(), for a GEMM on 16-bit data.
};

constexpr Translation<CublasSetting> ToCublas(Precision answer, CublasOptions options = {}) {
  const detail::Offer<CublasSetting> offers[] = {
      {Precision::kIeee, options.pedantic ? CublasSetting{69, 2} : CublasSetting{68, 0}},
      {Precision::kTf32, {77, 3}},
      {Precision::kBf16, {75, 0}},
      {Precision::kBf16x9, {78, 4}, options.cuda_version >= 12090},
  };
  Translation<CublasSetting> result = detail::Pick(answer, offers);
  if (!options.allow_reduced_reduction) result.setting.math_mode |= 16;
  return result;
}

// A cudnnMathType_t. CUDNN_DEFAULT_MATH allows tf32; only CUDNN_FMA_MATH forbids it.
constexpr Translation<int> ToCudnn(Precision answer) {
  return detail::Pick<int>(answer, {{Precision::kIeee, 3}, {Precision::kTf32, 0}});
}

// cuDNN's graph API has no math type. Drop each engine that has one of these numerical notes, where
// bit N stands for cudnnBackendNumericalNote_t N: TENSOR_CORE is 0, and DOWN_CONVERT_INPUTS is 1.
constexpr Translation<unsigned> ToCudnnGraph(Precision answer) {
  return detail::Pick<unsigned>(answer, {{Precision::kIeee, 0b11}, {Precision::kTf32, 0b10}});
}

// A miopenMathType_t, for MIOPEN_CONVOLUTION_ATTRIB_MATH_TYPE. Its default type allows tf32, which
// runs as bf16x3 where it is emulated.
constexpr Translation<int> ToMiopen(Precision answer, bool tf32_is_emulated = false) {
  return detail::Pick<int>(
      answer,
      {{Precision::kIeee, 1}, {Precision::kTf32, 0}, {Precision::kBf16x3, 0, tf32_is_emulated}});
}

// A hipblasComputeType_t. Where tf32 is emulated, as on gfx950, asking for it runs bf16x3.
// HIPBLAS_COMPUTE_32F_FAST_16BF is never used: AMD documents it for 16-bit matrices only.
constexpr Translation<int> ToHipblasLt(Precision answer, bool tf32_is_emulated = false) {
  return detail::Pick<int>(
      answer,
      {{Precision::kIeee, 2}, {Precision::kTf32, 6}, {Precision::kBf16x3, 6, tf32_is_emulated}});
}

// A dnnl_fpmath_mode_t. Set it even when it is strict: a fresh attribute inherits the process's
// default. Before 2.7 there is no tf32, and f16 cannot stand in, as it has less range.
constexpr Translation<int> ToOneDnn(Precision answer, int major, int minor) {
  return detail::Pick<int>(answer,
                           {{Precision::kIeee, 0},
                            {Precision::kBf16, 1},
                            {Precision::kTf32, 4, major > 2 || (major == 2 && minor >= 7)}});
}

struct XlaSetting {
  int precision;  // PrecisionConfig::Precision. DEFAULT beside an algorithm, as XLA requires.
  int algorithm;  // PrecisionConfig::Algorithm; ALG_UNSET for a level.
  const char* jax_precision;  // The preset or level, for JAX's `precision` argument.
};

// For a dot. A named algorithm stays literal, and XLA refuses one that the chip lacks: translate
// the answer of a BoundHardware.
constexpr Translation<XlaSetting> ToXla(Precision answer) {
  const auto named = [](Precision algorithm, int number) {
    return detail::Offer<XlaSetting>{algorithm, {0, number, Info(algorithm).jax_preset}};
  };
  return detail::Pick<XlaSetting>(answer, {named(Precision::kIeee, 11),
                                           named(Precision::kTf32, 9),
                                           named(Precision::kTf32x3, 10),
                                           named(Precision::kBf16, 6),
                                           named(Precision::kBf16x3, 7),
                                           named(Precision::kBf16x6, 8),
                                           named(Precision::kBf16x9, 13),
                                           {Precision::kXlaDefault, {0, 0, "default"}},
                                           {Precision::kXlaHigh, {1, 0, "high"}}});
}

// For a convolution, which takes no algorithm: the lowest level that suffices on every chip.
// (On a TPU even HIGHEST is bf16x6.)
constexpr Translation<XlaSetting> ToXlaLevel(Precision answer) {
  for (const Precision level : {Precision::kXlaDefault, Precision::kXlaHigh}) {
    if (Satisfies(level, answer)) return {ToXla(level).setting, level == answer};
  }
  return {{2, 0, "highest"}, detail::NoneAsIeee(answer) == Precision::kIeee};
}

struct StableHloSetting {
  const char* precision;  // For both entries of precision_config.
  std::string algorithm;  // dot_general's attribute; empty for a level.
};

inline Translation<StableHloSetting> ToStableHlo(Precision answer) {
  const PrecisionInfo& info = Info(detail::NoneAsIeee(Info(answer).id));
  if (!IsAlgorithm(info.id))
    return {{answer == Precision::kXlaHigh ? "HIGH" : "DEFAULT", ""}, true};
  const std::string type = Info(info.operand).mlir;
  // The verifier wants component counts of 1 even for several passes.
  return {{"DEFAULT", "#stablehlo.dot_algorithm<lhs_precision_type = " + type +
                          ", rhs_precision_type = " + type +
                          ", accumulation_type = f32, lhs_component_count = 1, "
                          "rhs_component_count = 1, num_primitive_operations = " +
                          std::to_string(info.passes) + ", allow_imprecise_accumulation = false>"},
          true};
}

enum class TritonTarget : std::uint8_t {
  kNvidia = 0,
  kGfx942 = 1,
  kOtherAmd = 2,
  kNvidiaRounded = 3,  // The kernel rounds its operands to tf32 itself, as with cvt.rna.
};

// tl.dot's input_precision. Always pass it: on NVIDIA the default is tf32. Older versions of
// Triton lack the bf16 passes. On NVIDIA, Triton's tf32 may truncate operands that cuBLAS rounds,
// with several times the error, so tf32x3 stands in unless the kernel rounds them.
constexpr Translation<const char*> ToTriton(Precision answer, TritonTarget target,
                                            bool has_bf16_passes = true) {
  if (answer == Precision::kTf32 && target == TritonTarget::kNvidia)
    return {Name(Precision::kTf32x3), false};
  const bool is_nvidia = target == TritonTarget::kNvidia || target == TritonTarget::kNvidiaRounded;
  const auto offer = [](Precision algorithm, bool available) {
    return detail::Offer<const char*>{algorithm, Name(algorithm), available};
  };
  return detail::Pick<const char*>(
      answer,
      {offer(Precision::kIeee, true), offer(Precision::kTf32, target != TritonTarget::kOtherAmd),
       offer(Precision::kTf32x3, is_nvidia), offer(Precision::kBf16x3, has_bf16_passes),
       offer(Precision::kBf16x6, has_bf16_passes)});
}

}  // namespace mixprec

#endif  // MIXPREC_TRANSLATE_H_
