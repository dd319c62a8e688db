// Chips' names, the vendors' variables, and the caveats.
#include "mixprec/adapters/torch_flags.h"
#include "testing.h"

namespace mixprec::test::chips {
namespace {

Policy Loaded(std::string_view json) {
  Policy policy;
  REQUIRE_OK(ApplyJson(policy, json));
  return policy;
}

Precision Runs(const Policy& policy, std::string_view chip, std::string_view node) {
  return EffectivePrecision(policy, *FindHardware(chip), *ParseNode(node)).value;
}

TEST_CASE("chips go by the names that runtimes and people give them") {
  const std::pair<const char*, const char*> names[] = {{"sm_90a", "sm_90"},
                                                       {"sm_100f", "sm_100"},
                                                       {"SM80", "sm_80"},
                                                       {"sm_121", "sm_121"},
                                                       {"gfx942:sramecc+:xnack-", "gfx942"},
                                                       {"gfx90a:xnack-", "gfx90a"},
                                                       {"TPU v4", "tpu_v4"},
                                                       {"TPU v5 lite", "tpu_v5e"},
                                                       {"v5litepod", "tpu_v5e"},
                                                       {"v5litepod-8", "tpu_v5e"},
                                                       {"TPU v5", "tpu_v5p"},
                                                       {"TPU v6 lite", "tpu_v6e"},
                                                       {"TPU7x", "tpu_v7"},
                                                       {"NC_v2", "trn1"},
                                                       {"NC_v3d", "trn2"},
                                                       {"h100", "sm_90"},
                                                       {"NVIDIA H100 80GB HBM3", "sm_90"},
                                                       {"NVIDIA A100-SXM4-80GB", "sm_80"},
                                                       {"NVIDIA A10G", "sm_86"},
                                                       {"Tesla T4", "sm_75"},
                                                       {"L4", "sm_89"},
                                                       {"NVIDIA GeForce RTX 4090", "sm_89"},
                                                       {"B200", "sm_100"},
                                                       {"AMD Instinct MI300X OAM", "gfx942"},
                                                       {"Intel(R) Arc(TM) B580 Graphics", "xe2"},
                                                       {"Xe-HPC", "xe_hpc"},
                                                       {"Apple M2 Max", "apple_mps"}};
  for (const auto& [given, profile] : names) {
    CAPTURE(given);
    CHECK(FindHardware(given).value_or(Hardware()).name == profile);
  }
  for (const char* unknown : {"", "sm_91", "H1000", "my_h100", "h100_x", "TPU v5 mini", "NVIDIA"}) {
    CHECK_HAS(ErrorOf(FindHardware(unknown).status()), "unknown hardware");
  }
  const Policy policy = Loaded(R"({"hardware": {"H100": {"fp32_precision": "tf32"}}})");
  CHECK(Runs(policy, "sm_90a", "cuda.matmul") == Precision::kTf32);
  CHECK(policy.ForHardware("NVIDIA H200").Fp32Precision(Backend::kCuda, Op::kMatmul) ==
        Precision::kTf32);
  CHECK(*ParseDeviceType("cuda:0") == DeviceType::kCuda);
  Policy refused;
  CHECK_HAS(ErrorOf(ApplyJson(refused, R"({"autocast": {"cuda:0": {"enabled": true}}})")),
            "whole device type");
}

TEST_CASE("corrected facts of chips") {
  const Policy tf32 = Loaded(R"({"fp32_precision": "tf32"})");
  CHECK(Runs(tf32, "xe2", "xpu.matmul") == Precision::kTf32);
  CHECK(Runs(tf32, "gfx950", "cuda.conv") == Precision::kBf16x3);
  CHECK(FindHardware("apple_mps")->ChooseDType(DType::kFloat16, IfNotNative::kFail).ok());
  CHECK(TensorCoreOf(*FindHardware("L40S")) == TensorCore::kAda);
  CHECK(TensorCoreOf(*FindHardware("tpu_v4")) == TensorCore::kNone);
  static_assert(ToMiopen(Precision::kIeee).setting == 1 && ToMiopen(Precision::kTf32).setting == 0);
  static_assert(ToMiopen(Precision::kBf16x3, true).exact &&
                ToMiopen(Precision::kBf16x3).setting == 1);
  static_assert(ToCudnnGraph(Precision::kIeee).setting == 3 &&
                ToCudnnGraph(Precision::kTf32).setting == 2);
}

TEST_CASE("bf16x9 goes to and from a PyTorch that has bfx9") {
  Policy policy;
  REQUIRE_OK(ApplySetting(policy, "cuda.fp32_precision", "bfx9"));
  const Node matmul{Backend::kCuda, Op::kMatmul};
  const TorchFlags flags = ToTorchFlags(policy, true);
  CHECK(std::string(TorchName(flags.nodes.at(matmul))) == "bfx9");
  CHECK(flags.nodes.at({Backend::kCuda}) == Precision::kIeee);
  CHECK(FromTorchFlags(flags).Resolve(matmul).value == Precision::kBf16x9);
  CHECK(FromTorchFlags(ToTorchFlags(policy)).Resolve(matmul).value == Precision::kIeee);
}

}  // namespace
}  // namespace mixprec::test::chips
