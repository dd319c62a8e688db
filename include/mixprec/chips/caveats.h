// What can make a stock stack less accurate than mixprec's answer, and where.
#ifndef MIXPREC_CHIPS_CAVEATS_H_
#define MIXPREC_CHIPS_CAVEATS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "mixprec/chips/chip.h"
#include "mixprec/detail/text.h"

namespace mixprec::detail::caveats {

using P = Precision;

// Less accurate than any algorithm.
inline constexpr Precision kBelowAll = P::kNone;

// The variable is one of the values, is not, is set and is not, or has or lacks one as an option.
enum class When : std::uint8_t { kIs, kIsNot, kIsSetAndNot, kHas, kLacks };

struct Caveat {
  const char* variables;  // The first one that is set counts.
  When when;
  const char* values;
  bool (*on_chip)(const Hardware&);
  Node nodes[4];          // Padded with generic. There are none for a chip outside the tree.
  PrecisionSet requests;  // Empty for any.
  Precision may_run;
  const char* effect;  // "{}" stands for the variable with its value.
};

template <HardwareKind kKind>
bool Is(const Hardware& chip) {
  return chip.kind == kKind;
}
template <HardwareKind kKind>
bool HasTf32(const Hardware& chip) {
  return chip.kind == kKind && chip.SupportFor(DType::kTf32) != Support::kUnsupported;
}
template <Precision kAlgorithm>
bool OneDnnRuns(const Hardware& chip) {
  return (chip.Algorithms({Backend::kMkldnn}) | chip.Algorithms({Backend::kXpu}))
      .Contains(kAlgorithm);
}
inline bool IsAny(const Hardware& /*chip*/) { return true; }
inline bool IsGpuWithBf16(const Hardware& chip) {
  return chip.Serves(Backend::kCuda) && chip.native.Contains(DType::kBFloat16);
}
inline bool HasCublasX9(const Hardware& chip) {
  return chip.Algorithms({Backend::kCuda, Op::kMatmul}).Contains(P::kBf16x9);
}
inline bool IsAppleM5(const Hardware& chip) { return chip.name == "apple_m5"; }

inline constexpr Node kBlas{Backend::kCuda, Op::kMatmul};
inline constexpr Node kConv{Backend::kCuda, Op::kConv};
inline constexpr Node kDot{Backend::kXla, Op::kMatmul};
inline constexpr Node kXlaConv{Backend::kXla, Op::kConv};
inline constexpr Node kCpuConv{Backend::kMkldnn, Op::kConv};
inline constexpr Node kCpuMatmul{Backend::kMkldnn, Op::kMatmul};
inline constexpr Node kXpuConv{Backend::kXpu, Op::kConv};
inline constexpr Node kXpuMatmul{Backend::kXpu, Op::kMatmul};
inline constexpr HardwareKind kNvidia = HardwareKind::kNvidiaGpu;
inline constexpr HardwareKind kAmd = HardwareKind::kAmdGpu;
inline constexpr const char* kOneDnn = "ONEDNN_DEFAULT_FPMATH_MODE DNNL_DEFAULT_FPMATH_MODE";

// clang-format off
inline constexpr Caveat kCaveats[] = {
  {kOneDnn, When::kIs, "bf16 any", OneDnnRuns<P::kBf16>, {kCpuConv, kCpuMatmul, kXpuConv, kXpuMatmul}, {}, P::kBf16,
   "{} lets oneDNN use bf16 wherever its caller sets no mode. It beats PyTorch's ieee for convolutions, and any request to oneDNN 2.6 on Arm."},
  {kOneDnn, When::kIs, "tf32 f16", OneDnnRuns<P::kTf32>, {kXpuConv, kXpuMatmul}, {}, P::kTf32,
   "{} lets oneDNN use tf32 wherever its caller sets no mode. It beats PyTorch's ieee for convolutions."},
  {"NVIDIA_TF32_OVERRIDE", When::kIs, "0", HasTf32<kNvidia>, {kDot}, {P::kTf32, P::kTf32x3, P::kXlaDefault, P::kXlaHigh}, P::kTf32,
   "{} is not read by XLA's Triton GEMMs, which are on by default and can still use tf32."},
  {"NVIDIA_TF32_OVERRIDE", When::kIs, "1", HasTf32<kNvidia>, {kBlas, kConv, kDot, kXlaConv}, {}, P::kTf32,
   "{} is said to force tf32 in NVIDIA's libraries; that is unverified."},
  {"CUBLAS_EMULATE_SINGLE_PRECISION", When::kIs, "1", HasCublasX9, {kBlas, kDot}, {}, P::kBf16x9,
   "{} lets cuBLAS run a float32 matmul as bf16x9."},
  {"TRITON_F32_DEFAULT", When::kIs, "tf32 tf32x3 bf16x3 bf16x6", IsGpuWithBf16, {kBlas}, {}, P::kTf32,
   "{} sets the precision of each Triton dot whose kernel gives none."},
  {"HIPBLASLT_OVERRIDE_COMPUTE_TYPE_XF32", When::kIs, "2", HasTf32<kAmd>, {kBlas}, {P::kTf32, P::kBf16x3}, P::kBf16,
   "{} makes hipBLASLt use bf16 where tf32 was asked for."},
  {"HIPBLASLT_EMULATE_SINGLE_PRECISION", When::kIs, "1", Is<kAmd>, {kBlas, kDot}, {}, P::kBf16x9,
   "{} makes hipBLASLt emulate float32 in fixed point."},
  {"MIOPEN_TF32_OVERRIDE", When::kIs, "1", HasTf32<kAmd>, {kConv, kXlaConv}, {}, P::kTf32,
   "{} lets MIOpen use tf32 for each convolution whose caller sets no math type."},
  {"XLA_FLAGS", When::kHas, "--xla_gpu_default_to_alg_dot_bf16_bf16_f32", IsGpuWithBf16, {kDot}, {P::kXlaDefault}, P::kBf16,
   "{} makes XLA's default dots use bf16."},
  {"XLA_USE_BF16 XLA_DOWNCAST_BF16", When::kIsSetAndNot, "0 false", IsAny, {kDot}, {}, kBelowAll,
   "{} makes PyTorch/XLA store float32 tensors as bfloat16."},
  {"JAX_DEFAULT_MATMUL_PRECISION", When::kIs, "f16_f16_f16 f16_f16_f32 bf16_bf16_bf16 any_f8_any_f8_f32 any_f8_any_f8_f32_fast_accum any_f8_any_f8_any any_f8_any_f8_any_fast_accum f8e4m3fn_f8e4m3fn_f32_x3 f8e4m3fn_f8e4m3fn_f32_x4", IsAny, {kDot}, {}, kBelowAll,
   "{} has no value in the tree, but JAX does narrow its dots that way."},
  {"NEURON_CC_FLAGS", When::kHas, "--auto-cast=matmult --auto-cast=all", Is<HardwareKind::kNeuron>, {kDot}, {}, P::kBf16,
   "{} makes the Neuron compiler narrow float32 matmuls."},
  {"NEURON_CC_FLAGS", When::kLacks, "--auto-cast=none --auto-cast=matmult --auto-cast=all", Is<HardwareKind::kNeuron>, {kDot}, {}, P::kBf16,
   "Neuron before 2.27 narrows float32 matmuls unless NEURON_CC_FLAGS has --auto-cast=none."},
  {"MLX_ENABLE_TF32", When::kIsNot, "0", IsAppleM5, {}, {}, P::kTf32,
   "MLX narrows float32 matmuls on this chip unless MLX_ENABLE_TF32 is 0."},
};
// clang-format on

// An option counts with its value after "=" or a space, and a switch unless it is set to false.
inline bool HasOption(const std::string& flags, const std::string& option) {
  const std::vector<std::string> words = Words(flags);
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string joined = i + 1 < words.size() ? words[i] + "=" + words[i + 1] : "";
    if (words[i] == option || joined == option || words[i] == option + "=true") return true;
  }
  return false;
}

inline bool IsTriggered(const Caveat& caveat, const std::string& value) {
  const bool looks_inside = caveat.when == When::kHas || caveat.when == When::kLacks;
  bool found = value.empty() && caveat.when == When::kIsSetAndNot;
  for (const std::string& one : Words(caveat.values)) {
    found = found || (looks_inside ? HasOption(value, one) : value == one);
  }
  return found == (caveat.when == When::kIs || caveat.when == When::kHas);
}

}  // namespace mixprec::detail::caveats

#endif  // MIXPREC_CHIPS_CAVEATS_H_
