// The built-in chips. docs/hardware.md names the sources; what they leave open is not native here.
#include <algorithm>

#include "hardware/profiles.h"

namespace mixprec::detail {
namespace {

using Offered = std::map<Node, PrecisionSet>;

constexpr DTypeSet kF64 = {DType::kFloat64};
constexpr DTypeSet kTf32 = {DType::kTf32};
constexpr DTypeSet kF16 = {DType::kFloat16};
constexpr DTypeSet kBf16 = {DType::kBFloat16};
constexpr DTypeSet k16Bit = kF16 | kBf16;
constexpr DTypeSet kWide = kF64 | kTf32 | k16Bit;
constexpr DTypeSet kOcpFp8 = {DType::kFloat8E4m3fn, DType::kFloat8E5m2};
constexpr DTypeSet kFnuzFp8 = {DType::kFloat8E4m3fnuz, DType::kFloat8E5m2fnuz};
constexpr DTypeSet kTpuFp8 = {DType::kFloat8E4m3b11fnuz, DType::kFloat8E5m2};
constexpr DTypeSet kNeuron =
    kTf32 | k16Bit | DTypeSet{DType::kFloat8E4m3, DType::kFloat8E3m4, DType::kFloat8E5m2};
constexpr DTypeSet kMx8And4 = kOcpFp8 | DTypeSet{DType::kFloat8E8m0fnu, DType::kFloat4E2m1fn};
constexpr DTypeSet kMx = kMx8And4 | DTypeSet{DType::kFloat6E2m3fn, DType::kFloat6E3m2fn};

Offered With(Offered offered, Node node, Precision extra) {
  offered[node] = offered[Node{node.backend}] | PrecisionSet{extra};
  return offered;
}

std::vector<Chip> BuiltInProfiles() {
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
  std::vector<Chip> profiles = {
    // name              kind              native, beside float32   emulated  offered    tf32 bf16   tensor cores         yields
    {{"sm_70",           Kind::kNvidiaGpu, kF64 | kF16,             kBf16,    gpu,       0,   0},    Core::kVolta,        false},
    {{"sm_75",           Kind::kNvidiaGpu, kF64 | kF16,             kBf16,    gpu,       0,   0},    Core::kTuring,       false},
    {{"sm_80",           Kind::kNvidiaGpu, kWide,                   {},       gpu,       8,   16},   Core::kAmpere,       false},
    {{"sm_86",           Kind::kNvidiaGpu, kWide,                   {},       gpu,       2,   4},    Core::kAmpere,       false},
    {{"sm_87",           Kind::kNvidiaGpu, kWide,                   {},       gpu,       0,   0},    Core::kAmpere,       true},
    {{"sm_88",           Kind::kNvidiaGpu, kWide,                   {},       gpu,       0,   0},    Core::kAmpere,       true},
    {{"sm_89",           Kind::kNvidiaGpu, kWide | kOcpFp8,         {},       gpu,       2,   4},    Core::kAda,          false},
    {{"sm_90",           Kind::kNvidiaGpu, kWide | kOcpFp8,         {},       gpu,       7.4, 14.8}, Core::kHopper,       false},
    {{"sm_100",          Kind::kNvidiaGpu, kWide | kMx,             {},       cublas_x9, 15,  30},   Core::kBlackwell,    false},
    {{"sm_103",          Kind::kNvidiaGpu, kWide | kMx,             {},       cublas_x9, 15,  30},   Core::kBlackwell,    true},
    {{"sm_110",          Kind::kNvidiaGpu, kWide | kMx,             {},       gpu,       0,   0},    Core::kBlackwell,    true},
    {{"sm_120",          Kind::kNvidiaGpu, kWide | kMx,             {},       gpu,       0,   0},    Core::kBlackwellRtx, false},
    {{"sm_121",          Kind::kNvidiaGpu, kWide | kMx,             {},       gpu,       0,   0},    Core::kBlackwellRtx, true},
    {{"gfx908",          Kind::kAmdGpu,    kF64 | k16Bit,           {},       gpu,       0,   0},    Core::kNone,         true},
    {{"gfx90a",          Kind::kAmdGpu,    kF64 | k16Bit,           {},       gpu,       0,   4},    Core::kNone,         false},
    {{"gfx942",          Kind::kAmdGpu,    kWide | kFnuzFp8,        {},       gpu,       4,   8},    Core::kCdna3,        false},
    {{"gfx950",          Kind::kAmdGpu,    kF64 | k16Bit | kMx,     kTf32,    rocm_x3,   0,   16},   Core::kNone,         false},
    {{"gfx1030",         Kind::kAmdGpu,    kF64 | kF16,             {},       gpu,       0,   0},    Core::kNone,         true},
    {{"gfx1100",         Kind::kAmdGpu,    kF64 | k16Bit,           {},       gpu,       0,   0},    Core::kNone,         true},
    {{"gfx1101",         Kind::kAmdGpu,    kF64 | k16Bit,           {},       gpu,       0,   0},    Core::kNone,         true},
    {{"gfx1103",         Kind::kAmdGpu,    kF64 | k16Bit,           {},       gpu,       0,   0},    Core::kNone,         true},
    {{"gfx1150",         Kind::kAmdGpu,    kF64 | k16Bit,           {},       gpu,       0,   0},    Core::kNone,         true},
    {{"gfx1151",         Kind::kAmdGpu,    kF64 | k16Bit,           {},       gpu,       0,   0},    Core::kNone,         true},
    {{"gfx1200",         Kind::kAmdGpu,    kF64 | k16Bit | kOcpFp8, {},       gpu,       0,   0},    Core::kNone,         true},
    {{"gfx1201",         Kind::kAmdGpu,    kF64 | k16Bit | kOcpFp8, {},       gpu,       0,   0},    Core::kNone,         true},
    {{"gfx1250",         Kind::kAmdGpu,    kF64 | k16Bit | kMx,     {},       gpu,       0,   0},    Core::kNone,         true},
    {{"tpu_v4",          Kind::kTpu,       kBf16,                   {},       tpu,       0,   6},    Core::kNone,         false},
    {{"tpu_v4i",         Kind::kTpu,       kBf16,                   {},       tpu,       0,   6},    Core::kNone,         true},
    {{"tpu_v5e",         Kind::kTpu,       kBf16 | kTpuFp8,         {},       tpu,       0,   6},    Core::kNone,         false},
    {{"tpu_v5p",         Kind::kTpu,       kBf16 | kTpuFp8,         {},       tpu,       0,   6},    Core::kNone,         false},
    {{"tpu_v6e",         Kind::kTpu,       kBf16 | kTpuFp8,         {},       tpu,       0,   6},    Core::kNone,         false},
    {{"tpu_v7",          Kind::kTpu,       kBf16 | kOcpFp8,         {},       tpu,       0,   6},    Core::kNone,         false},
    {{"tpu_8i",          Kind::kTpu,       kBf16 | kOcpFp8,         {},       tpu,       0,   6},    Core::kNone,         true},
    {{"tpu_8t",          Kind::kTpu,       kBf16 | kOcpFp8,         {},       tpu,       0,   6},    Core::kNone,         true},
    {{"inf2",            Kind::kNeuron,    kNeuron,                 {},       neuron,    4,   4},    Core::kNone,         true},
    {{"trn1",            Kind::kNeuron,    kNeuron,                 {},       neuron,    4,   4},    Core::kNone,         false},
    {{"trn2",            Kind::kNeuron,    kNeuron,                 {},       neuron,    3.7, 3.7},  Core::kNone,         false},
    {{"trn3",            Kind::kNeuron,    kNeuron | kMx8And4,      {},       neuron,    3.7, 3.7},  Core::kNone,         true},
    {{"xe_lpg",          Kind::kOtherGpu,  kF16,                    kBf16,    xpu,       0,   0},    Core::kNone,         true},
    {{"xe_hpc",          Kind::kOtherGpu,  kWide,                   {},       xpu,       0,   16},   Core::kNone,         false},
    {{"xe_hpg",          Kind::kOtherGpu,  k16Bit,                  {},       xpu,       0,   0},    Core::kNone,         false},
    {{"xe2",             Kind::kOtherGpu,  kWide,                   {},       xpu,       0,   8.5},  Core::kNone,         true},
    {{"xe3",             Kind::kOtherGpu,  kWide,                   {},       xpu,       0,   0},    Core::kNone,         true},
    {{"xe3p",            Kind::kOtherGpu,  kWide | kOcpFp8,         {},       xpu,       0,   0},    Core::kNone,         true},
    {{"apple_mps",       Kind::kOtherGpu,  k16Bit,                  {},       {},        0,   0},    Core::kNone,         true},
    {{"apple_m5",        Kind::kOtherGpu,  k16Bit,                  {},       {},        0,   0},    Core::kNone,         true},
    {{"generic_cpu",     Kind::kCpu,       kF64,                    {},       cpu,       0,   0},    Core::kNone,         false},
    {{"x86_avx2",        Kind::kCpu,       kF64,                    {},       cpu,       0,   0},    Core::kNone,         false},
    {{"x86_avx512_bf16", Kind::kCpu,       kF64 | kBf16,            {},       cpu,       0,   0},    Core::kNone,         false},
    {{"x86_avx10_2",     Kind::kCpu,       kF64 | k16Bit,           {},       cpu,       0,   0},    Core::kNone,         true},
    {{"x86_amx_bf16",    Kind::kCpu,       kF64 | kBf16,            {},       cpu_bf16,  0,   0},    Core::kNone,         false},
    {{"x86_amx_fp16",    Kind::kCpu,       kF64 | k16Bit,           {},       cpu_bf16,  0,   0},    Core::kNone,         false},
    {{"arm_bf16",        Kind::kCpu,       kF64 | kBf16,            {},       cpu_bf16,  0,   0},    Core::kNone,         false},
  };
  // clang-format on
  for (Hardware& profile : profiles) profile.native.Insert(DType::kFloat32);

  Chip host = *std::find_if(profiles.begin(), profiles.end(),
                            [](const Hardware& h) { return h.name == HostProfileName(); });
  host.name = "host";
  profiles.push_back(host);
  return profiles;
}

}  // namespace

const Vocabulary& BuiltInNames() {
  static const Vocabulary* const kBuiltIn = [] {
    auto* names = new Vocabulary;
    for (const Chip& profile : BuiltInProfiles()) {
      names->hardware.push_back(std::make_shared<const Chip>(profile));
    }
    names->built_in_hardware = names->hardware.size();
    return names;
  }();
  return *kBuiltIn;
}

}  // namespace mixprec::detail
