// Scopes, regions and op rules on one thread.
#include <memory>
#include <stdexcept>

#include "testing.h"

namespace mixprec::test {
namespace {

FRESH_TEST("a scope covers its subtree, the innermost wins, and the rest follows the process") {
  SetAll("cuda.matmul.fp32_precision=tf32");
  const ScopedOverride outer(With("cuda.conv.fp32_precision=bf16x3 mkldnn.fp32_precision=none"));
  {
    const ScopedOverride inner(kCuda, Precision::kIeee);
    CHECK(Ask(kCudaMatmul) == "ieee");
    CHECK(Ask(kCudaConv) == "ieee");
    CHECK_HAS(Describe(CurrentPolicy().Resolve(kCudaConv).source), "scope ");
    SetAll("mkldnn.fp32_precision=bf16");
    CHECK(Ask(kMkldnnMatmul) == "bf16");
  }
  CHECK(Ask(kCudaMatmul) == "tf32");
  CHECK(Ask(kCudaConv) == "bf16x3");
  CHECK_FALSE(ProcessPolicy().Stored(kCudaConv).has_value());
}

FRESH_TEST("a refused scope says so and changes nothing") {
  const ScopedOverride scope(kCudaConv, Precision::kBf16);
  CHECK_HAS(ErrorOf(scope.status()), R"(cuda does not accept "bf16")");
  CHECK(warnings.size() == 1);
  CHECK(Ask(kCudaConv) == "tf32");
}

FRESH_TEST("an exception leaves scopes exactly") {
  const auto fail_inside = [] {
    const ScopedOverride scope(kGeneric, Precision::kBf16x9);
    const AutocastRegion region(DeviceType::kCuda);
    throw std::runtime_error("kernel failed");
  };
  CHECK_THROWS_AS(fail_inside(), std::runtime_error);
  CHECK(ToJson(CurrentPolicy()) == ToJson(Policy()));
}

FRESH_TEST("destroying a scope early ends those inside it, with a warning") {
  auto outer = std::make_unique<ScopedOverride>(kGeneric, Precision::kTf32);
  auto inner = std::make_unique<AutocastRegion>(DeviceType::kCpu);
  outer.reset();
  CHECK(Ask(kCudaMatmul) == "ieee");
  CHECK_FALSE(CurrentAutocast(DeviceType::kCpu).enabled);
  const ScopedOverride later(kGeneric, Precision::kBf16x3);
  inner.reset();
  CHECK(Ask(kCudaMatmul) == "bf16x3");
  CHECK(warnings.size() == 1);
}

FRESH_TEST("scopes past the depth limit are refused") {
  std::vector<std::unique_ptr<AutocastRegion>> regions(kMaxScopeDepth);
  for (auto& region : regions) region = std::make_unique<AutocastRegion>(DeviceType::kCpu);
  CHECK(warnings.empty());
  CHECK_HAS(ErrorOf(ScopedOverride(kGeneric, Precision::kTf32).status()), "the limit is 1024");
  CHECK(warnings.size() == 1);
  while (!regions.empty()) regions.pop_back();
  CHECK_FALSE(CurrentAutocast(DeviceType::kCpu).enabled);
}

FRESH_TEST("a family's rule covers its overloads except out ones, and an exact rule beats it") {
  SetAll(
      "autocast.cuda.ops.softmax=bfloat16 autocast.cuda.ops.svd=fp32 autocast.cuda.ops.mm=fp32 "
      "autocast.cuda.ops.aten::mm.default=float16 autocast.cuda.ops.bmm=unlisted");
  const AutocastRegion region(DeviceType::kCuda);
  const std::map<std::string, std::string> rules = {{"softmax.int", "bfloat16"},
                                                    {"aten::softmax.Dimname", "bfloat16"},
                                                    {"softmax.int_out", "unlisted"},
                                                    {"svd", "fp32"},
                                                    {"svd.U", "unlisted"},
                                                    {"mm", "float16"},
                                                    {"mm.dtype", "fp32"},
                                                    {"mm.out", "unlisted"},
                                                    {"bmm", "unlisted"},
                                                    {"conv2d.padding", "unlisted"}};
  for (const auto& [op, rule] : rules) {
    CAPTURE(op);
    CHECK(Name(CurrentRule(DeviceType::kCuda, Get(GetOpHandle(op)))) == rule);
  }
  const ScopedOverride scope(With("autocast.cuda.ops.mm=promote"));
  CHECK(CurrentRule(DeviceType::kCuda, Get(GetOpHandle("mm"))) == CastPolicy::kPromote);
}

FRESH_TEST("handles are shared by spellings, and outlive policy changes") {
  const OpHandle op = Get(GetOpHandle("scope_test::op"));
  CHECK(Get(GetOpHandle("mm")) == Get(GetOpHandle("aten::mm.default")));
  for (const char* name : {"", "a b", "mm.", "a\x1b"})
    CHECK_HAS(ErrorOf(GetOpHandle(name)), "bad op name");
  const AutocastRegion region(DeviceType::kCpu);
  SetAll("autocast.cpu.ops.scope_test::op=banned");
  CHECK_HAS(ErrorOf(CastStatus(Autocast(DeviceType::kCpu, op, {}), op.name())), "is banned");
  REQUIRE_OK(SetProcessPolicy(Policy()));
  CHECK(CurrentRule(DeviceType::kCpu, op) == CastPolicy::kUnlisted);
}

FRESH_TEST("a policy can turn autocast on, and gives regions their dtype") {
  SetAll("autocast.cpu.enabled=true autocast.cuda.dtype=bf16");
  CHECK(Cast(DeviceType::kCpu, "mm", "float32") == "bfloat16");
  CHECK(Cast(DeviceType::kCuda, "mm", "float32") == "float32");
  const AutocastRegion region(DeviceType::kCuda);
  CHECK(Cast(DeviceType::kCuda, "mm", "float32") == "bfloat16");
  const AutocastRegion exact(DeviceType::kCpu, DType::kFloat32);
  CHECK(Cast(DeviceType::kCpu, "mm", "bfloat16") == "float32");
}

FRESH_TEST("a refused dtype is never passed on") {
  for (const bool enabled : {true, false}) {
    const AutocastRegion refused(DeviceType::kCpu, DType::kInt8, enabled);
    const XlaAutocastRegion on_gpu(Get(FindHardware("sm_90")), {DType::kInt8, enabled});
    const ScopedOverride on(
        With("autocast.cpu.enabled=1 autocast.xla.enabled=1 autocast.cuda.enabled=1"));
    CHECK(Cast(DeviceType::kCpu, "mm", "float32") == "bfloat16");
    CHECK(Cast(DeviceType::kXla, "mm", "float32") == "bfloat16");
    CHECK(Cast(DeviceType::kCuda, "mm", "float32") == "float16");
  }
}

FRESH_TEST("a number that names nothing gets the safe answer, and affects no other") {
  const BoundHardware gpu = Get(BindHardware("sm_90"));
  const ScopedOverride scope(kGeneric, Precision::kTf32);
  for (const int number : {63, 65, 255}) {
    for (const Node node : {Node{static_cast<Backend>(number), Op::kMatmul},
                            Node{Backend::kCuda, static_cast<Op>(number)}}) {
      CHECK(Ask(node) == "ieee");
      CHECK(gpu.Fp32Precision(node.backend, node.op) == Precision::kIeee);
      CHECK(CurrentPolicy().Fp32Precision(node.backend, node.op) == Precision::kIeee);
    }
  }
  const AutocastRegion nowhere(static_cast<DeviceType>(33), DType::kFloat16);
  CHECK_FALSE(CurrentAutocast(DeviceType::kCuda).enabled);
  CHECK_FALSE(Allows(static_cast<Accumulation>(32)));
}

FRESH_TEST("a device registered inside a ScopedPolicy has the dtype that a capture gives it") {
  const ScopedPolicy whole{Policy()};
  const DeviceType late = Get(RegisterDeviceType("scope_late", DType::kFloat16));
  SetAll("autocast.scope_late.dtype=bfloat16");
  CHECK(CurrentAutocast(late).dtype == DType::kFloat16);
  CHECK(CurrentPolicy().AutocastDType(late).value == DType::kFloat16);
}

FRESH_TEST("a remembered scope follows its settings, its call site and the process") {
  Policy settings = With("cuda.matmul.allow_tf32=false");
  char file[] = "first.py";
  const auto inside = [&] {
    const ScopedOverride scope(settings, {file, 1});
    return Ask(kMkldnnMatmul) + " " + Ask(kCudaConv) + " " +
           Describe(CurrentPolicy().Resolve(kCudaMatmul).source).substr(6, 5);
  };
  CHECK(inside() == "ieee tf32 first");
  file[0] = 'F';
  CHECK(inside() == "ieee tf32 First");
  REQUIRE_OK(settings.SetFp32Precision(kCudaConv, Precision::kBf16x3));
  CHECK(inside() == "ieee bf16x3 First");
  SetAll("mkldnn.matmul=bf16");
  CHECK(inside() == "bf16 bf16x3 First");
  SetAll("float32_matmul_precision=medium");
  CHECK(inside() == "ieee bf16x3 First");
}

FRESH_TEST("an open scope outlives the cache that compiled it") {
  const ScopedOverride outer(With("cuda=bf16x6 autocast.cpu.enabled=1 autocast.cpu.ops.mm=fp32"));
  for (int line = 1; line < 1000; ++line) {
    const ScopedPolicy hides{Policy()};
    const ScopedOverride inner(kMkldnnMatmul, Precision::kBf16, {"many", line});
    if (line % 400 == 0) SetAll("xla=bf16");
  }
  CHECK(Ask(kCudaConv) == "bf16x6");
  CHECK(Cast(DeviceType::kCpu, "mm", "float16") == "float32");
}

FRESH_TEST("a decision takes any number of inputs") {
  const AutocastRegion region(DeviceType::kCpu);
  std::vector<Input> inputs(1000, {DType::kBFloat16, DeviceType::kCpu});
  const OpHandle cat = Get(GetOpHandle("cat"));
  inputs[500] = {DType::kFloat16, DeviceType::kOther};
  CHECK(Autocast(DeviceType::kCpu, cat, inputs).For(inputs[0]) == DType::kBFloat16);
  inputs.back().dtype = DType::kFloat16;
  CHECK(Autocast(DeviceType::kCpu, cat, inputs).For(inputs[0]) == DType::kFloat32);
}

FRESH_TEST("a registered device type can borrow a table, also for earlier handles") {
  REQUIRE_OK(GetOpHandle("einsum"));
  const DeviceType like_cuda =
      Get(RegisterDeviceType("scope_gpu", DType::kBFloat16, DeviceType::kCuda));
  const DeviceType bare = Get(RegisterDeviceType("scope_bare", DType::kFloat16));
  const ScopedPolicy whole{Policy()};
  const AutocastRegion first(like_cuda);
  const AutocastRegion second(bare);
  CHECK(Cast(like_cuda, "einsum", "float32") == "bfloat16");
  CHECK(Cast(bare, "einsum", "float32") == "float32");
  CHECK_HAS(ErrorOf(RegisterDeviceType("scope_gpu", DType::kFloat16)), "already defined");
}

}  // namespace
}  // namespace mixprec::test
