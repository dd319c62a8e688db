// Faults that users reported against other frameworks, each with the right answer.
#include <future>
#include <optional>
#include <set>
#include <thread>

#include "testing.h"

namespace mixprec::test {
namespace {

FRESH_TEST("the root reaches a leaf") {
  REQUIRE_OK(SetFp32Precision(kGeneric, Precision::kIeee));
  CHECK(Ask(kCudaConv) == "ieee");
}

FRESH_TEST("the new API does not break old readers") {
  REQUIRE_OK(SetFp32Precision(kCudaMatmul, Precision::kTf32));
  CHECK(Get(AllowTF32CuBLAS()));
  CHECK(Get(Float32MatmulPrecision()) == "high");
  REQUIRE_OK(SetFp32Precision(kGeneric, Precision::kIeee));
  CHECK_FALSE(Get(AllowTF32CuDNN()));
}

FRESH_TEST("leaving a scope does not pin an inherited value") {
  {
    const ScopedOverride scope(With("float32_matmul_precision=high"));
    CHECK(Ask(kCudaMatmul) == "tf32");
  }
  CHECK_FALSE(CurrentPolicy().Stored(kCudaMatmul).has_value());
  SetAll("fp32_precision=tf32");
  CHECK(Ask(kCudaMatmul) == "tf32");
  CHECK(CurrentPolicy().Resolve(kCudaMatmul).from == kGeneric);
}

FRESH_TEST("a scope does not reset other keys") {
  REQUIRE_OK(SetAllowTF32CuDNN(false));
  const ScopedOverride scope(kCudaMatmul, Precision::kTf32);
  CHECK(Ask(kCudaConv) == "ieee");
}

FRESH_TEST("threads do not share scopes, however they interleave") {
  std::optional<ScopedOverride> a(std::in_place, kCudaMatmul, Precision::kIeee);
  std::promise<void> b_entered;
  std::promise<void> a_left;
  auto b = std::async(std::launch::async, [&] {
    const ScopedOverride scope(kCudaMatmul, Precision::kTf32);
    b_entered.set_value();
    a_left.get_future().wait();
    return Ask(kCudaMatmul);
  });
  b_entered.get_future().wait();
  const std::string seen_by_a = Ask(kCudaMatmul);
  a.reset();
  a_left.set_value();
  CHECK(b.get() == "tf32");
  CHECK(seen_by_a == "ieee");
  CHECK(ToJson(CurrentPolicy()) == ToJson(Policy()));
}

FRESH_TEST("later work does not see later settings") {
  for (const char* settings : {"fp32_precision=ieee", ""}) {
    REQUIRE_OK(SetProcessPolicy(With(settings)));
    const Policy capture = CurrentPolicy();
    SetAll("mkldnn.fp32_precision=bf16");
    CHECK(std::async(std::launch::async, [&] {
            const ScopedPolicy scope(capture);
            return Ask(kMkldnnMatmul);
          }).get() == "ieee");
    CHECK(Ask(kMkldnnMatmul) == "bf16");
  }
}

FRESH_TEST("two models can differ") {
  const Policy fast = With("fp32_precision=tf32");
  const Policy exact = With("fp32_precision=ieee");
  CHECK(fast.Fp32Precision(Backend::kCuda, Op::kMatmul) == Precision::kTf32);
  CHECK(exact.Fp32Precision(Backend::kCuda, Op::kMatmul) == Precision::kIeee);
  CHECK(fast.Fingerprint() != exact.Fingerprint());
}

FRESH_TEST("a cache key misses no setting") {
  std::set<std::uint64_t> keys = {Policy().Fingerprint(),
                                  With("mkldnn.conv.fp32_precision=bf16").Fingerprint()};
  for (const DType dtype : {DType::kBFloat16, DType::kFloat16}) {
    const AutocastRegion region(DeviceType::kCpu, dtype);
    keys.insert(CurrentPolicy().Fingerprint());
  }
  CHECK(keys.size() == 4);
}

FRESH_TEST("promotion ignores order") {
  const AutocastRegion region(DeviceType::kCpu, DType::kBFloat16);
  CHECK(Cast(DeviceType::kCpu, "cat", "float16,float32") == "float32,float32");
  CHECK(Cast(DeviceType::kCpu, "cat", "float32,float16") == "float32,float32");
  CHECK(Cast(DeviceType::kCpu, "cat", "float16,float16") == "float16,float16");
}

FRESH_TEST("disabling needs no device name") {
  const AutocastRegion region(DeviceType::kCpu);
  {
    const NoAutocastRegion off;
    CHECK(Cast(DeviceType::kCpu, "mm", "float32,float32") == "float32,float32");
  }
  CHECK(Cast(DeviceType::kCpu, "mm", "float32,float32") == "bfloat16,bfloat16");
}

FRESH_TEST("op lists are open") {
  const AutocastRegion region(DeviceType::kCuda, DType::kFloat16);
  const ScopedOverride scope(With("autocast.cuda.ops.mm=fp32"));
  CHECK(Cast(DeviceType::kCuda, "mm", "float16,float32") == "float32,float32");
  CHECK(Cast(DeviceType::kCuda, "bmm", "float32,float32") == "float16,float16");
}

FRESH_TEST("a custom op follows the region") {
  SetAll("autocast.cuda.ops.my::fused=lower_precision_fp");
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const AutocastRegion region(DeviceType::kCuda, dtype);
    CHECK(Cast(DeviceType::kCuda, "my::fused", "float32") == Name(dtype));
  }
}

FRESH_TEST("emulation is not called native") {
  CHECK(Get(FindHardware("sm_75")).SupportFor(DType::kBFloat16) == Support::kEmulated);
}

FRESH_TEST("there is no tf32 where the chip has none") {
  const Effective answer = EffectivePrecision(With("cuda.matmul.fp32_precision=tf32"),
                                              Get(FindHardware("sm_70")), kCudaMatmul);
  CHECK(answer.value == Precision::kIeee);
  CHECK_HAS(answer.reason, "sm_70 has no tf32");
}

FRESH_TEST("one config serves two vendors") {
  REQUIRE_OK(SetProcessPolicy(FromJson(R"({"fp32_precision": {"cuda.matmul": "tf32"},
      "hardware": {"gfx942": {"fp32_precision": {"cuda": "ieee"}}}})")));
  CHECK(Get(BindHardware("sm_90")).Fp32Precision(Backend::kCuda, Op::kMatmul) == Precision::kTf32);
  CHECK(Get(BindHardware("gfx942")).Fp32Precision(Backend::kCuda, Op::kMatmul) == Precision::kIeee);
}

FRESH_TEST("a variable does not overrule in silence") {
  SetVariable("NVIDIA_TF32_OVERRIDE", "0");
  REQUIRE_OK(ApplyEnvironment());
  SetAll("cuda.matmul.fp32_precision=tf32");
  const Effective answer =
      EffectivePrecision(CurrentPolicy(), Get(FindHardware("sm_80")), kCudaMatmul);
  CHECK(answer.requested.value == Precision::kTf32);
  CHECK(answer.value == Precision::kIeee);
  CHECK_HAS(answer.reason, "NVIDIA_TF32_OVERRIDE");
}

FRESH_TEST("each chip has its own e4m3") {
  const std::map<std::string, std::string> variants = {{"gfx950", "float8_e4m3fn"},
                                                       {"trn1", "float8_e4m3"},
                                                       {"gfx942", "float8_e4m3fnuz"},
                                                       {"tpu_v5e", "float8_e4m3b11fnuz"},
                                                       {"sm_80", "none"}};
  for (const auto& [chip, variant] : variants) {
    CHECK(Name(Get(FindHardware(chip)).NativeE4m3().value_or(DType::kNone)) == variant);
  }
}

FRESH_TEST("algorithm names do not collapse") {
  CHECK(ToXla(Precision::kBf16x3).setting.algorithm == 7);
  CHECK(ToXla(Precision::kTf32).setting.algorithm == 9);
  CHECK(ToXla(Precision::kBf16).setting.algorithm == 6);
}

FRESH_TEST("a rule is not skipped in silence") {
  Policy policy;
  CHECK_HAS(ErrorOf(ApplyJson(policy, R"({"autocast": {"cuda": {"dtpye": "half"}}})")),
            R"(did you mean "dtype"?)");
  REQUIRE_OK(ApplyJson(policy, R"({"autocast": {"cuda": {"ops": {"sofmax": "fp32"}}}})"));
  REQUIRE(warnings.size() == 1);
  CHECK_HAS(warnings[0], R"(did you mean "softmax"?)");
}

}  // namespace
}  // namespace mixprec::test
