// The built-in chips. docs/hardware.md names the sources; what they leave open is not native here.
#ifndef MIXPREC_CHIPS_BUILT_IN_H_
#define MIXPREC_CHIPS_BUILT_IN_H_

#include <map>
#include <vector>

#include "mixprec/chips/chip.h"

namespace mixprec::detail::chips {

using Offered = std::map<Node, PrecisionSet>;

inline constexpr DTypeSet kF64 = {DType::kFloat64};
inline constexpr DTypeSet kTf32 = {DType::kTf32};
inline constexpr DTypeSet kF16 = {DType::kFloat16};
inline constexpr DTypeSet kBf16 = {DType::kBFloat16};
inline constexpr DTypeSet k16Bit = kF16 | kBf16;
inline constexpr DTypeSet kWide = kF64 | kTf32 | k16Bit;
inline constexpr DTypeSet kOcpFp8 = {DType::kFloat8E4m3fn, DType::kFloat8E5m2};
inline constexpr DTypeSet kFnuzFp8 = {DType::kFloat8E4m3fnuz, DType::kFloat8E5m2fnuz};
inline constexpr DTypeSet kTpuFp8 = {DType::kFloat8E4m3b11fnuz, DType::kFloat8E5m2};
inline constexpr DTypeSet kNeuron =
    kTf32 | k16Bit | DTypeSet{DType::kFloat8E4m3, DType::kFloat8E3m4, DType::kFloat8E5m2};
inline constexpr DTypeSet kMx8And4 =
    kOcpFp8 | DTypeSet{DType::kFloat8E8m0fnu, DType::kFloat4E2m1fn};
inline constexpr DTypeSet kMx = kMx8And4 | DTypeSet{DType::kFloat6E2m3fn, DType::kFloat6E3m2fn};

inline Offered With(Offered offered, Node node, Precision extra) {
  offered[node] = offered[Node{node.backend}] | PrecisionSet{extra};
  return offered;
}

// "host" is not among them.
inline std::vector<Hardware> BuiltInChips() {
  using Kind = HardwareKind;
  using Core = TensorCore;
  constexpr Node kCuda{Backend::kCuda};
  constexpr Node kCudaMatmul{Backend::kCuda, Op::kMatmul};
  constexpr Node kMkldnn{Backend::kMkldnn};
  constexpr Node kXla{Backend::kXla};
  constexpr PrecisionSet kIeee = {Precision::kIeee};
  constexpr PrecisionSet kIeeeTf32 = {Precision::kIeee, Precision::kTf32};
  constexpr PrecisionSet kIeeeBf16 = {Precision::kIeee, Precision::kBf16};
  // Listed, so that a new algorithm is claimed for no chip until someone adds it.
  constexpr PrecisionSet kXlaDots =
      kIeeeTf32 | kIeeeBf16 |
      PrecisionSet{Precision::kTf32x3, Precision::kBf16x3, Precision::kBf16x6, Precision::kBf16x9};

  // XLA builds multi-pass dots itself, but its convolutions go to the vendor's library.
  const Offered gpu = {
      {kCuda, kIeeeTf32}, {kXla, kXlaDots}, {{Backend::kXla, Op::kConv}, kIeeeTf32}};
  const Offered cublas_x9 = With(gpu, kCudaMatmul, Precision::kBf16x9);
  const Offered rocm_x3 = With(With(gpu, kCudaMatmul, Precision::kBf16x3),
                               {Backend::kCuda, Op::kConv}, Precision::kBf16x3);
  const Offered tpu = {{kXla, {Precision::kBf16, Precision::kBf16x3, Precision::kBf16x6}}};
  const Offered neuron = {{kXla, kIeeeTf32 | kIeeeBf16}};
  const Offered cpu = {{kMkldnn, kIeee}, {kXla, kIeee}};
  const Offered cpu_bf16 = {{kMkldnn, kIeeeBf16}, {kXla, kIeee}};
  const Offered xpu = {{{Backend::kXpu}, kIeeeTf32 | kIeeeBf16}};

  // clang-format off
  std::vector<Hardware> profiles = {
    // name             kind              native, beside float32   emulated  offered    tf32 bf16 tensor cores, and then other names
    {"sm_70",           Kind::kNvidiaGpu, kF64 | kF16,             kBf16,    gpu,       0,   0,   Core::kVolta,
     "", "v100,v100s,titan v"},
    {"sm_75",           Kind::kNvidiaGpu, kF64 | kF16,             kBf16,    gpu,       0,   0,   Core::kTuring,
     "", "t4,t4g,rtx 2060,rtx 2070,rtx 2080,titan rtx"},
    {"sm_80",           Kind::kNvidiaGpu, kWide,                   {},       gpu,       8,   16,  Core::kAmpere,
     "", "a100,a800,a30"},
    {"sm_86",           Kind::kNvidiaGpu, kWide,                   {},       gpu,       2,   4,   Core::kAmpere,
     "", "a2,a10,a10g,a16,a40,rtx a2000,rtx a4000,rtx a4500,rtx a5000,rtx a6000,rtx 3050,rtx 3060,rtx 3070,rtx 3080,rtx 3090"},
    {"sm_87",           Kind::kNvidiaGpu, kWide,                   {},       gpu,       0,   0,   Core::kAmpere,
     "", "orin"},
    {"sm_88",           Kind::kNvidiaGpu, kWide,                   {},       gpu,       0,   0,   Core::kAmpere},
    {"sm_89",           Kind::kNvidiaGpu, kWide | kOcpFp8,         {},       gpu,       2,   4,   Core::kAda,
     "", "l4,l20,l40,l40s,rtx 4050,rtx 4060,rtx 4070,rtx 4080,rtx 4090,rtx 1000 ada,rtx 2000 ada,rtx 4000 ada,rtx 5000 ada,rtx 6000 ada"},
    {"sm_90",           Kind::kNvidiaGpu, kWide | kOcpFp8,         {},       gpu,       7.4, 14.8,Core::kHopper,
     "", "h20,h100,h200,h800,gh200"},
    {"sm_100",          Kind::kNvidiaGpu, kWide | kMx,             {},       cublas_x9, 15,  30,  Core::kBlackwell,
     "", "b100,b200,gb200"},
    {"sm_103",          Kind::kNvidiaGpu, kWide | kMx,             {},       cublas_x9, 15,  30,  Core::kBlackwell,
     "", "b300,gb300"},
    {"sm_110",          Kind::kNvidiaGpu, kWide | kMx,             {},       gpu,       0,   0,   Core::kBlackwell,
     "", "thor"},
    {"sm_120",          Kind::kNvidiaGpu, kWide | kMx,             {},       gpu,       0,   0,   Core::kBlackwellRtx,
     "", "rtx 5050,rtx 5060,rtx 5070,rtx 5080,rtx 5090,rtx pro 6000"},
    {"sm_121",          Kind::kNvidiaGpu, kWide | kMx,             {},       gpu,       0,   0,   Core::kBlackwellRtx,
     "", "gb10"},
    {"gfx908",          Kind::kAmdGpu,    kF64 | k16Bit,           {},       gpu,       0,   0,   Core::kNone,
     "", "mi100"},
    {"gfx90a",          Kind::kAmdGpu,    kF64 | k16Bit,           {},       gpu,       0,   4,   Core::kNone,
     "", "mi210,mi250,mi250x"},
    {"gfx942",          Kind::kAmdGpu,    kWide | kFnuzFp8,        {},       gpu,       4,   8,   Core::kCdna3,
     "", "mi300a,mi300x,mi308x,mi325x"},
    {"gfx950",          Kind::kAmdGpu,    kF64 | k16Bit | kMx,     kTf32,    rocm_x3,   0,   16,  Core::kNone,
     "", "mi350x,mi355x"},
    {"gfx1030",         Kind::kAmdGpu,    kF64 | kF16,             {},       gpu,       0,   0,   Core::kNone,
     "", "rx 6800,rx 6900"},
    {"gfx1100",         Kind::kAmdGpu,    kF64 | k16Bit,           {},       gpu,       0,   0,   Core::kNone,
     "", "rx 7900"},
    {"gfx1101",         Kind::kAmdGpu,    kF64 | k16Bit,           {},       gpu,       0,   0,   Core::kNone},
    {"gfx1103",         Kind::kAmdGpu,    kF64 | k16Bit,           {},       gpu,       0,   0,   Core::kNone},
    {"gfx1150",         Kind::kAmdGpu,    kF64 | k16Bit,           {},       gpu,       0,   0,   Core::kNone},
    {"gfx1151",         Kind::kAmdGpu,    kF64 | k16Bit,           {},       gpu,       0,   0,   Core::kNone},
    {"gfx1200",         Kind::kAmdGpu,    kF64 | k16Bit | kOcpFp8, {},       gpu,       0,   0,   Core::kNone},
    {"gfx1201",         Kind::kAmdGpu,    kF64 | k16Bit | kOcpFp8, {},       gpu,       0,   0,   Core::kNone,
     "", "rx 9070"},
    {"gfx1250",         Kind::kAmdGpu,    kF64 | k16Bit | kMx,     {},       gpu,       0,   0,   Core::kNone},
    {"tpu_v4",          Kind::kTpu,       kBf16,                   {},       tpu,       0,   6,   Core::kNone,
     "v4"},
    {"tpu_v4i",         Kind::kTpu,       kBf16,                   {},       tpu,       0,   6,   Core::kNone,
     "tpuv4lite"},
    {"tpu_v5e",         Kind::kTpu,       kBf16 | kTpuFp8,         {},       tpu,       0,   6,   Core::kNone,
     "tpuv5lite,tpuv5litepod,v5litepod,v5e"},
    {"tpu_v5p",         Kind::kTpu,       kBf16 | kTpuFp8,         {},       tpu,       0,   6,   Core::kNone,
     "tpuv5,v5p"},
    {"tpu_v6e",         Kind::kTpu,       kBf16 | kTpuFp8,         {},       tpu,       0,   6,   Core::kNone,
     "tpuv6lite,v6e,trillium"},
    {"tpu_v7",          Kind::kTpu,       kBf16 | kOcpFp8,         {},       tpu,       0,   6,   Core::kNone,
     "tpu7x,tpuv7x,ironwood"},
    {"tpu_8i",          Kind::kTpu,       kBf16 | kOcpFp8,         {},       tpu,       0,   6,   Core::kNone},
    {"tpu_8t",          Kind::kTpu,       kBf16 | kOcpFp8,         {},       tpu,       0,   6,   Core::kNone},
    {"inf2",            Kind::kNeuron,    kNeuron,                 {},       neuron,    4,   4,   Core::kNone,
     "inferentia2"},
    {"trn1",            Kind::kNeuron,    kNeuron,                 {},       neuron,    4,   4,   Core::kNone,
     "ncv2,trainium,trainium1"},
    {"trn2",            Kind::kNeuron,    kNeuron,                 {},       neuron,    3.7, 3.7, Core::kNone,
     "ncv3,ncv3d,trainium2"},
    {"trn3",            Kind::kNeuron,    kNeuron | kMx8And4,      {},       neuron,    3.7, 3.7, Core::kNone,
     "trainium3"},
    {"xe_lpg",          Kind::kOtherGpu,  kF16,                    kBf16,    xpu,       0,   0,   Core::kNone},
    {"xe_hpc",          Kind::kOtherGpu,  kWide,                   {},       xpu,       0,   16,  Core::kNone,
     "", "max 1100,max 1550"},
    {"xe_hpg",          Kind::kOtherGpu,  k16Bit,                  {},       xpu,       0,   0,   Core::kNone,
     "", "arc a750,arc a770"},
    {"xe2",             Kind::kOtherGpu,  kWide,                   {},       xpu,       0,   8.5, Core::kNone,
     "", "arc b570,arc b580"},
    {"xe3",             Kind::kOtherGpu,  kWide,                   {},       xpu,       0,   0,   Core::kNone},
    {"xe3p",            Kind::kOtherGpu,  kWide | kOcpFp8,         {},       xpu,       0,   0,   Core::kNone},
    {"apple_mps",       Kind::kOtherGpu,  k16Bit,                  {},       {},        0,   0,   Core::kNone,
     "", "apple m1,apple m2,apple m3,apple m4"},
    {"apple_m5",        Kind::kOtherGpu,  k16Bit,                  {},       {},        0,   0,   Core::kNone,
     "", "apple m5"},
    {"generic_cpu",     Kind::kCpu,       kF64,                    {},       cpu,       0,   0,   Core::kNone},
    {"x86_avx2",        Kind::kCpu,       kF64,                    {},       cpu,       0,   0,   Core::kNone},
    {"x86_avx512_bf16", Kind::kCpu,       kF64 | kBf16,            {},       cpu,       0,   0,   Core::kNone},
    {"x86_avx10_2",     Kind::kCpu,       kF64 | k16Bit,           {},       cpu,       0,   0,   Core::kNone},
    {"x86_amx_bf16",    Kind::kCpu,       kF64 | kBf16,            {},       cpu_bf16,  0,   0,   Core::kNone},
    {"x86_amx_fp16",    Kind::kCpu,       kF64 | k16Bit,           {},       cpu_bf16,  0,   0,   Core::kNone},
    {"arm_bf16",        Kind::kCpu,       kF64 | kBf16,            {},       cpu_bf16,  0,   0,   Core::kNone},
  };
  // clang-format on
  for (Hardware& profile : profiles) profile.native.Insert(DType::kFloat32);
  return profiles;
}

}  // namespace mixprec::detail::chips

#endif  // MIXPREC_CHIPS_BUILT_IN_H_
