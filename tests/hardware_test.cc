// Profiles, effective answers and dtype fallbacks. Expected values are the vendors'.

#include "testing.h"

namespace mixprec::test {
namespace {

FRESH_TEST("what runs, for each chip, node and request") {
  for (const char* row : {"tpu_v4 xla.matmul xla_default bf16",
                          "tpu_v4 xla.conv xla_high bf16x3",
                          "tpu_v7 xla.matmul ieee bf16x6 short",
                          "tpu_v4 xla.matmul bf16x9 bf16x6 short",
                          "tpu_v4 xla.matmul tf32 bf16x3",
                          "tpu_v4 xla.matmul tf32x3 bf16x6",
                          "sm_80 xla.matmul xla_default tf32",
                          "sm_80 xla.conv xla_high tf32",
                          "sm_80 xla.matmul ieee ieee",
                          "sm_70 xla.matmul xla_default ieee",
                          "gfx90a xla.matmul xla_high ieee",
                          "x86_amx_bf16 xla.matmul xla_default ieee",
                          "x86_avx2 xla.matmul bf16x3 ieee",
                          "sm_80 xla.matmul bf16x3 bf16x3",
                          "sm_80 xla.conv bf16x3 ieee",
                          "sm_80 cuda.matmul bf16x3 ieee",
                          "sm_80 cuda.conv bf16x3 ieee",
                          "sm_100 cuda.matmul bf16x9 bf16x9",
                          "sm_120 cuda.matmul bf16x9 ieee",
                          "gfx942 cuda.matmul tf32 tf32",
                          "gfx950 cuda.matmul tf32 bf16x3",
                          "gfx90a cuda.matmul tf32 ieee",
                          "x86_avx512_bf16 mkldnn.matmul bf16 ieee",
                          "x86_amx_bf16 mkldnn.matmul bf16 bf16",
                          "x86_amx_bf16 mkldnn.matmul tf32 ieee",
                          "xe_hpc xpu.matmul tf32 tf32",
                          "xe2 xpu.matmul tf32 tf32",
                          "xe_hpg xpu.matmul tf32 ieee",
                          "trn1 xla.matmul xla_default ieee",
                          "tpu_v4 cuda.matmul tf32 ieee"}) {
    INFO(row);
    const Strings cells = Split(row, ' ');
    const Effective answer = EffectivePrecision(
        With(cells[1] + "=" + cells[2]), Get(FindHardware(cells[0])), Get(ParseNode(cells[1])));
    CHECK(Name(answer.value) == cells[3]);
    CHECK(answer.falls_short == (cells.size() == 5));
  }
}

FRESH_TEST("no fallback loses accuracy unless it is marked") {
  // Worst-case bits of one product, as measured. XLA's levels promise their worst chip's.
  const std::map<std::string, double> bits = {{"bf16", 7},     {"xla_default", 7}, {"tf32", 9},
                                              {"xla_high", 9}, {"bf16x3", 13.5},   {"tf32x3", 19.2},
                                              {"bf16x6", 21},  {"bf16x9", 24},     {"ieee", 24}};
  for (const char* veto : {"0", "1"}) {
    SetVariable("NVIDIA_TF32_OVERRIDE", veto);
    REQUIRE_OK(ApplyEnvironment());
    const std::vector<Hardware> chips = AllHardware();
    for (const Node node : AllNodes()) {
      for (const auto& [name, wanted] : bits) {
        Policy policy = ProcessPolicy();
        if (!policy.SetFp32Precision(node, Get(ParsePrecision(name))).ok()) continue;
        for (const Hardware& chip : chips) {
          const Effective answer = EffectivePrecision(policy, chip, node);
          if ((bits.at(Name(answer.value)) < wanted) != answer.falls_short ||
              (chip.Serves(node.backend) && !chip.Algorithms(node).Contains(answer.value))) {
            FAIL_CHECK(chip.name << " " << Name(node) << " " << name << ": " << answer.reason);
          }
        }
      }
    }
  }
}

FRESH_TEST("the tf32 veto binds NVIDIA alone, and outlasts scopes and reloads") {
  const BoundHardware nvidia = Get(BindHardware("sm_90"));
  const BoundHardware amd = Get(BindHardware("gfx942"));
  SetVariable("NVIDIA_TF32_OVERRIDE", "0");
  REQUIRE_OK(ApplyEnvironment());
  REQUIRE_OK(SetProcessPolicy(Policy()));
  CHECK(nvidia.Fp32Precision(Backend::kXla, Op::kMatmul) == Precision::kIeee);
  const ScopedPolicy scope(With("fp32_precision=tf32"));
  CHECK(nvidia.Fp32Precision(Backend::kCuda, Op::kMatmul) == Precision::kIeee);
  CHECK(amd.Fp32Precision(Backend::kCuda, Op::kMatmul) == Precision::kTf32);
  CHECK(Ask(kCudaMatmul) == "tf32");
}

FRESH_TEST("dtype fallbacks hold every value, so no e4m3 stands in for another") {
  for (const char* row :
       {"trn1 float8_e4m3 float8_e4m3", "sm_90 float8_e4m3 float16", "trn1 float8_e4m3fn float16",
        "gfx942 float8_e4m3fn float16", "sm_90 float8_e4m3fnuz float16",
        "tpu_v4 float8_e5m2 bfloat16", "sm_70 bfloat16 float32", "tpu_v4 float16 float32",
        "sm_70 tf32 float32", "sm_90 float4_e2m1fn float8_e4m3fn", "sm_90 float8_e8m0fnu bfloat16",
        "gfx942 float4_e2m1fn float16", "trn1 float64 none"}) {
    INFO(row);
    const Strings cells = Split(row, ' ');
    const Hardware chip = Get(FindHardware(cells[0]));
    const DType dtype = Get(ParseDType(cells[1]));
    CHECK(Name(chip.ChooseDType(dtype, IfNotNative::kWiden).value_or(DType::kNone)) == cells[2]);
    CHECK(chip.ChooseDType(dtype, IfNotNative::kFail).ok() == (cells[1] == cells[2]));
  }
}

FRESH_TEST("a bound decision fails, widens or keeps a dtype, as its caller chooses") {
  SetAll("autocast.xla.ops.my::dot=float8_e4m3");
  const AutocastRegion region(DeviceType::kXla);
  const auto decide = [](const char* chip, IfNotNative choice) {
    return Get(BindHardware(chip))
        .Autocast(DeviceType::kXla, Get(GetOpHandle("my::dot")),
                  {{DType::kFloat32, DeviceType::kXla}}, choice);
  };
  CHECK(decide("trn1", IfNotNative::kFail).dtype == DType::kFloat8E4m3);
  CHECK_HAS(ErrorOf(CastStatus(decide("tpu_v7", IfNotNative::kFail), "my::dot")),
            "float8_e4m3, which is not native");
  CHECK(decide("tpu_v7", IfNotNative::kWiden).dtype == DType::kBFloat16);
  CHECK(decide("tpu_v7", IfNotNative::kWiden).requested == DType::kFloat8E4m3);
  CHECK(decide("tpu_v7", IfNotNative::kKeep).dtype == DType::kFloat8E4m3);
}

FRESH_TEST("an XLA region on a GPU uses cuda's tables for xla tensors, also in a capture") {
  const XlaAutocastRegion region(Get(FindHardware("sm_80")));
  const ScopedPolicy scope(FromJson(ToJson(CurrentPolicy())));
  CHECK(Cast(DeviceType::kXla, "mv", "float32") == "float16");
  CHECK(Cast(DeviceType::kXla, "relu", "float32") == "float32");
}

FRESH_TEST("on cuda's tables, users' rules for xla still come first") {
  SetAll("autocast.xla.ops.mm=float16 autocast.xla.ops.relu=lower_precision_fp");
  const XlaAutocastRegion region(Get(FindHardware("sm_90")));
  const ScopedOverride scope(With("autocast.cuda.ops.mm=fp32 autocast.cuda.ops.bmm=promote"));
  for (const auto& [op, rule] : std::map<std::string, std::string>{{"mm", "float16"},
                                                                   {"bmm", "promote"},
                                                                   {"relu", "lower_precision_fp"},
                                                                   {"exp", "fp32"}}) {
    CHECK(Name(CurrentRule(DeviceType::kXla, Get(GetOpHandle(op)))) == rule);
    CHECK(Name(CurrentPolicy().Rule(DeviceType::kXla, op).value) == rule);
  }
  // That rule is xla's built-in one, but not cuda's.
  const Policy borrowing = With("autocast.xla.enabled=cuda_tables");
  CHECK(With("autocast.xla.ops.relu.default=lower_precision_fp", borrowing).Fingerprint() !=
        borrowing.Fingerprint());
}

FRESH_TEST("a new chip needs no release") {
  Hardware chip = Get(FindHardware("sm_70"));
  chip.name = "hardware_test_chip";
  chip.native.Insert(DType::kTf32);
  CHECK_HAS(ErrorOf(BindHardware(chip.name)), "expected one of: sm_70, sm_75");
  REQUIRE_OK(RegisterHardware(chip));
  CHECK(Get(BindHardware(chip.name)).Fp32Precision(Backend::kCuda, Op::kConv) == Precision::kTf32);

  const Policy policy = FromJson(
      R"({"declare": {"hardware": {"a_second": {"base": "b_first", "algorithms": {"xla": []}},
      "b_first": {"base": "sm_90", "bf16_speedup": 12}}}})");
  const Hardware second = Get(FindHardware(policy, "a_second"));
  CHECK_FALSE(FindHardware("a_second").ok());
  CHECK(second.Cost(Precision::kBf16x3) == 0.25);
  CHECK_FALSE(second.Serves(Backend::kXla));
}

FRESH_TEST("a copied profile keeps its tensor cores, and a declaration hides any built-in chip") {
  Hardware copy = Get(FindHardware("H100"));
  copy.name = "hardware_test_copy";
  REQUIRE_OK(RegisterHardware(copy));
  CHECK(TensorCoreOf(Get(FindHardware(copy.name))) == TensorCore::kHopper);
  for (const std::string name : {"sm_90", "sm_103"}) {
    const BoundHardware built_in = Get(BindHardware(name));
    REQUIRE_OK(SetProcessPolicy(
        FromJson(R"({"declare.hardware": {")" + name + R"(": {"base": "sm_70"}}})")));
    CHECK(Get(FindHardware(name)).tensor_core == TensorCore::kVolta);
    CHECK(Get(BindHardware(name)).Fp32Precision(Backend::kCuda, Op::kConv) == Precision::kIeee);
    CHECK(built_in.Fp32Precision(Backend::kCuda, Op::kConv) == Precision::kTf32);
    CHECK(Get(FindHardware(Policy(), name)).tensor_core != TensorCore::kVolta);
  }
}

FRESH_TEST("costs are passes over the peak rate") {
  const Hardware a100 = Get(FindHardware("sm_80"));
  CHECK(a100.Cost(Precision::kTf32) == 1.0 / 8);
  CHECK(a100.Cost(Precision::kTf32x3) == a100.Cost(Precision::kBf16x6));
  CHECK(Get(FindHardware("tpu_v4")).Cost(Precision::kBf16x3) == 0.5);
  CHECK_FALSE(Get(FindHardware("sm_120")).Cost(Precision::kTf32).has_value());
}

FRESH_TEST("host follows the section of its detected profile, beneath its own") {
  const Policy policy = With(std::string("hardware.") + HostProfileName() +
                             ".mkldnn=tf32 hardware.host.mkldnn.conv=bf16")
                            .ForHardware("host");
  CHECK(policy.Fp32Precision(Backend::kMkldnn, Op::kMatmul) == Precision::kTf32);
  CHECK(policy.Fp32Precision(Backend::kMkldnn, Op::kConv) == Precision::kBf16);
}

FRESH_TEST("a hardware's fingerprint covers the effective answers") {
  const auto on = [](const char* chip, const char* settings) {
    return EffectiveFingerprint(With(settings), Get(FindHardware(chip)));
  };
  CHECK(on("sm_70", "cuda=tf32") == on("sm_70", "cuda=ieee"));
  CHECK(on("sm_80", "cuda=tf32") != on("sm_80", "cuda=ieee"));
  CHECK(on("sm_80", "cuda=tf32") != on("sm_70", "cuda=tf32"));
  CHECK(on("sm_80", "cuda=tf32 hardware.sm_80.cuda=ieee") == on("sm_80", "cuda=ieee"));
  CHECK(on("sm_80", "autocast.cuda.ops.mm=float8_e5m2") !=
        on("sm_90", "autocast.cuda.ops.mm=float8_e5m2"));
}

}  // namespace
}  // namespace mixprec::test
