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
constexpr DTypeSet kWide = kF64 | kTf32 | kF16 | kBf16;
constexpr DTypeSet kOcpFp8 = {DType::kFloat8E4m3fn, DType::kFloat8E5m2};
constexpr DTypeSet kFnuzFp8 = {DType::kFloat8E4m3fnuz, DType::kFloat8E5m2fnuz};
constexpr DTypeSet kTpuFp8 = {DType::kFloat8E4m3b11fnuz, DType::kFloat8E5m2};
constexpr DTypeSet kNeuronFp8 = {DType::kFloat8E4m3, DType::kFloat8E3m4, DType::kFloat8E5m2};
constexpr DTypeSet kMx = kOcpFp8 | DTypeSet{DType::kFloat8E8m0fnu, DType::kFloat6E2m3fn,
                                            DType::kFloat6E3m2fn, DType::kFloat4E2m1fn};

Offered With(Offered offered, Node node, Precision extra) {
  offered[node] = offered[Node{node.backend}] | PrecisionSet{extra};
  return offered;
}

std::vector<Hardware> BuiltInProfiles() {
  using Kind = HardwareKind;
  constexpr Node kCuda{Backend::kCuda};
  constexpr Node kCudaMatmul{Backend::kCuda, Op::kMatmul};
  constexpr Node kMkldnn{Backend::kMkldnn};
  constexpr Node kXla{Backend::kXla};
  constexpr PrecisionSet kIeee = {Precision::kIeee};
  constexpr PrecisionSet kIeeeTf32 = {Precision::kIeee, Precision::kTf32};
  constexpr PrecisionSet kIeeeBf16 = {Precision::kIeee, Precision::kBf16};

  // XLA builds multi-pass dots itself, but its convolutions go to the vendor's library.
  const Offered gpu = {
      {kCuda, kIeeeTf32}, {kXla, kAlgorithms}, {{Backend::kXla, Op::kConv}, kIeeeTf32}};
  const Offered cublas_x9 = With(gpu, kCudaMatmul, Precision::kBf16x9);
  const Offered hipblas_x3 = With(gpu, kCudaMatmul, Precision::kBf16x3);
  const Offered tpu = {{kXla, {Precision::kBf16, Precision::kBf16x3, Precision::kBf16x6}}};
  const Offered neuron = {{kXla, kIeeeTf32 | kIeeeBf16}};
  const Offered cpu = {{kMkldnn, kIeee}, {kXla, kIeee}};
  const Offered cpu_bf16 = {{kMkldnn, kIeeeBf16}, {kXla, kIeee}};
  const Offered xpu = {{{Backend::kXpu}, kIeeeTf32 | kIeeeBf16}};

  // clang-format off
  std::vector<Hardware> profiles = {
    // name             kind              native, beside float32             emulated      offered     tf32 bf16
    {"sm_70",           Kind::kNvidiaGpu, kF64 | kF16,                       kBf16,        gpu,        0,   0},
    {"sm_75",           Kind::kNvidiaGpu, kF64 | kF16,                       kBf16,        gpu,        0,   0},
    {"sm_80",           Kind::kNvidiaGpu, kWide,                             {},           gpu,        8,   16},
    {"sm_86",           Kind::kNvidiaGpu, kWide,                             {},           gpu,        2,   4},
    {"sm_89",           Kind::kNvidiaGpu, kWide | kOcpFp8,                   {},           gpu,        2,   4},
    {"sm_90",           Kind::kNvidiaGpu, kWide | kOcpFp8,                   {},           gpu,        7.4, 14.8},
    {"sm_100",          Kind::kNvidiaGpu, kWide | kMx,                       {},           cublas_x9,  15,  30},
    {"sm_120",          Kind::kNvidiaGpu, kWide | kMx,                       {},           gpu,        0,   0},
    {"gfx90a",          Kind::kAmdGpu,    kF64 | kF16 | kBf16,               {},           gpu,        0,   4},
    {"gfx942",          Kind::kAmdGpu,    kWide | kFnuzFp8,                  {},           gpu,        4,   8},
    {"gfx950",          Kind::kAmdGpu,    kF64 | kF16 | kBf16 | kMx,         kTf32,        hipblas_x3, 0,   16},
    {"tpu_v4",          Kind::kTpu,       kBf16,                             {},           tpu,        0,   6},
    {"tpu_v5e",         Kind::kTpu,       kBf16 | kTpuFp8,                   {},           tpu,        0,   6},
    {"tpu_v5p",         Kind::kTpu,       kBf16 | kTpuFp8,                   {},           tpu,        0,   6},
    {"tpu_v6e",         Kind::kTpu,       kBf16 | kTpuFp8,                   {},           tpu,        0,   6},
    {"tpu_v7",          Kind::kTpu,       kBf16 | kOcpFp8,                   {},           tpu,        0,   6},
    {"trn1",            Kind::kNeuron,    kTf32 | kF16 | kBf16 | kNeuronFp8, {},           neuron,     4,   4},
    {"trn2",            Kind::kNeuron,    kTf32 | kF16 | kBf16 | kNeuronFp8, {},           neuron,     3.7, 3.7},
    {"xe_hpc",          Kind::kOtherGpu,  kWide,                             {},           xpu,        0,   16},
    {"xe_hpg",          Kind::kOtherGpu,  kF16 | kBf16,                      {},           xpu,        0,   0},
    {"xe2",             Kind::kOtherGpu,  kF16 | kBf16,                      {},           xpu,        0,   8.5},
    {"apple_mps",       Kind::kOtherGpu,  {},                                kF16 | kBf16, {},         0,   0},
    {"generic_cpu",     Kind::kCpu,       kF64,                              {},           cpu,        0,   0},
    {"x86_avx2",        Kind::kCpu,       kF64,                              {},           cpu,        0,   0},
    {"x86_avx512_bf16", Kind::kCpu,       kF64 | kBf16,                      {},           cpu,        0,   0},
    {"x86_amx_bf16",    Kind::kCpu,       kF64 | kBf16,                      {},           cpu_bf16,   0,   0},
    {"x86_amx_fp16",    Kind::kCpu,       kF64 | kF16 | kBf16,               {},           cpu_bf16,   0,   0},
    {"arm_bf16",        Kind::kCpu,       kF64 | kBf16,                      {},           cpu_bf16,   0,   0},
  };
  // clang-format on
  for (Hardware& profile : profiles) profile.native.Insert(DType::kFloat32);

  Hardware host = *std::find_if(profiles.begin(), profiles.end(),
                                [](const Hardware& h) { return h.name == HostProfileName(); });
  host.name = "host";
  profiles.push_back(host);
  return profiles;
}

}  // namespace

const Vocabulary& BuiltInNames() {
  static const Vocabulary* const kBuiltIn = [] {
    auto* names = new Vocabulary;
    for (const Hardware& profile : BuiltInProfiles()) {
      names->hardware.push_back(std::make_shared<const Hardware>(profile));
    }
    names->built_in_hardware = names->hardware.size();
    return names;
  }();
  return *kBuiltIn;
}

}  // namespace mixprec::detail
