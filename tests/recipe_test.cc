#include "mixprec/analysis/arithmetic.h"
#include "mixprec/analysis/diff.h"
#include "mixprec/c_api.h"
#include "testing.h"

namespace mixprec::test {
namespace {

// The element of `role` in this thread's view, or the dtype that runs instead and why.
std::string ElementOn(const std::string& chip, ProductShape shape = {}, Role role = Role::kInput) {
  const Hardware hardware = Get(FindHardware(chip));
  const DeviceType device = DeviceTypeOf(hardware);
  const AutocastRegion region(device, DType::kBFloat16);
  const RecipeDecision fast = Get(BindHardware(chip)).CurrentRecipe(device, shape);
  const RecipeDecision slow = EffectiveRecipe(CurrentPolicy(), hardware, device, shape);
  CHECK((fast.recipe == slow.recipe && fast.obstacle == slow.obstacle && fast.dtype == slow.dtype));
  return Name(fast.Element(role)) + (fast.runs() ? "" : ": " + Reason(fast, hardware));
}

FRESH_TEST("one recipe gives each chip its own fp8, or the region's dtype") {
  SetAll("recipe=fp8");
  CHECK(ElementOn("sm_90") == "float8_e4m3fn");
  CHECK(ElementOn("sm_90", {}, Role::kGrad) == "float8_e5m2");
  CHECK(ElementOn("gfx942") == "float8_e4m3fnuz");
  CHECK(ElementOn("gfx942", {}, Role::kGrad) == "float8_e5m2fnuz");
  CHECK(ElementOn("trn1") == "float8_e4m3");
  CHECK(ElementOn("sm_80") == "bfloat16: sm_80 has no float8_e4m3fn");
  CHECK(ElementOn("sm_90", {8, 768, 2}) ==
        "bfloat16: the number of columns does not fit: 2 is no multiple of 16");
  CHECK(Get(BindHardware("sm_90")).CurrentRecipe(DeviceType::kCuda).obstacle ==
        Obstacle::kAutocastOff);
  SetAll("recipe=mxfp8");
  CHECK(ElementOn("sm_90") == "bfloat16: sm_90 has no mx_rceil scales");
  CHECK(ElementOn("sm_100", {8, 64, 16}) == "float8_e4m3fn");
  CHECK_HAS(ElementOn("sm_100", {8, 48, 16}), "48 is no multiple of 32");
  CHECK_HAS(ElementOn("gfx950", {8, 64, 32}), "8 is no multiple of 32");
}

FRESH_TEST("a hardware section, a module rule and a scope each win over the last") {
  REQUIRE_OK(
      SetProcessPolicy(FromJson(R"({"recipe": "fp8", "hardware": {"sm_100": {"recipe": "mxfp4"}},
      "modules": [{"match": "mlp", "recipe": "mxfp6"}, {"match": "gate", "dtype": "bfloat16"}]})")));
  CHECK(ElementOn("sm_120") == "float8_e4m3fn");
  CHECK(ElementOn("sm_100") == "float4_e2m1fn");
  const ModuleHandle mlp("layers.0.mlp");
  const ScopedModule outer(mlp);
  CHECK(ElementOn("sm_100") == "float6_e2m3fn");
  const ModuleHandle gate("layers.0.mlp.gate");
  const ScopedModule inner(gate);
  CHECK(ElementOn("sm_100") == "bfloat16: there is no recipe");
  const ScopedOverride scope(With("recipe=nvfp4"));
  CHECK(ElementOn("sm_100") == "float4_e2m1fn");
}

FRESH_TEST("the object form changes a named recipe, and survives being written") {
  const Policy policy = FromJson(R"({"recipe": {"name": "fp8", "fast_accumulation": true,
                                                "grad": {"element": "float8_e4m3fn"}}})");
  const Recipe recipe = policy.RequestedRecipe().value;
  CHECK(recipe[LinearProduct::kWeightGrad].fast_accumulation);
  CHECK(recipe[Role::kGrad].element == DType::kFloat8E4m3fn);
  CHECK(FromJson(ToJson(policy)).Fingerprint() == policy.Fingerprint());
  CHECK(policy.Fingerprint() != With("recipe=fp8").Fingerprint());
  CHECK(With("recipe=none").Fingerprint() == Policy().Fingerprint());
  CHECK(Diff(policy, Policy()).at(0).key == "recipe");
}

FRESH_TEST("a recipe that cannot be is refused, and changes nothing") {
  for (const auto& [recipe, cause] : std::map<std::string, std::string>{
           {R"("mxfp9")", "mxfp8"},
           {R"({"name": "mxfp8", "weight": {"scaling": "tensor"}})", "no chip multiplies"},
           {R"({"name": "nvfp4", "input": {"element": "float8_e4m3fn"}})", "float4_e2m1fn"},
           {"8", "recipe"}}) {
    Policy policy;
    CHECK_HAS(ErrorOf(ApplyJson(policy, R"({"recipe": )" + recipe + "}")), cause);
    CHECK(policy.RequestedRecipe().value.empty());
  }
}

// The relative error of a sum of 4,096 positive terms on an H100.
double ErrorOfLongSum(const std::string& recipe, LinearProduct product) {
  constexpr std::size_t kInner = 4096;
  std::vector<float> x(kInner);
  double exact = 0;
  for (std::size_t k = 0; k < kInner; ++k) {
    x[k] = static_cast<float>(k * 2654435761U % 1000) / 1000;
    exact += double{x[k]} * x[k];
  }
  const ModulePlan plan =
      Get(Resolve(FromJson(R"({"dtype": "bfloat16", "recipe": )" + recipe + "}"),
                  {{}, Get(FindHardware("sm_90"))}, {}))
          .unruled;
  float sum = 0;
  REQUIRE_OK(
      Multiply({x, 1, kInner}, {x, kInner, 1}, plan.Products()[detail::Index(product)], {&sum, 1}));
  return std::abs(sum / exact - 1);
}

FRESH_TEST("a product can have its own sums, or no recipe") {
  CHECK(ErrorOfLongSum(R"("fp8")", LinearProduct::kForward) < 0.01);
  for (const std::string fast_forward :
       {R"("te_fp8")", R"({"name": "fp8", "forward": {"fast_accumulation": true}})"}) {
    CHECK(ErrorOfLongSum(fast_forward, LinearProduct::kForward) > 0.03);
    CHECK(ErrorOfLongSum(fast_forward, LinearProduct::kWeightGrad) < 0.01);
  }
  CHECK(ErrorOfLongSum(R"({"name": "te_fp8", "forward": "none"})", LinearProduct::kForward) < 1e-4);
}

FRESH_TEST("an operand that is narrowed alone is widened again, on any chip") {
  const Policy policy = FromJson(
      R"({"dtype": "bfloat16", "recipe": {"name": "mxfp4", "input": "none", "grad": "none"}})");
  const ModulePlan plan = Get(Resolve(policy, {{}, Get(FindHardware("sm_80"))}, {})).unruled;
  // Beside a 6, e2m1 has 2 and 3 but no 2.25, and bfloat16 has them all.
  std::vector<float> weight(32);
  std::vector<float> input(32);
  weight[0] = input[2] = 6;
  weight[1] = input[1] = 2.25;
  float sum = 0;
  REQUIRE_OK(Multiply({input, 1, 32}, {weight, 32, 1}, plan.Products()[0], {&sum, 1}));
  CHECK(sum == 2.25F * 2);
  CHECK(plan.Products()[2].Name() == "bfloat16");
}

FRESH_TEST("what the chip runs and torch._scaled_mm refuses is said") {
  const auto refusal = [](const std::string& settings, const char* chip) {
    return EffectiveRecipe(With(settings), Get(FindHardware(chip)), DeviceType::kCuda)
        .torch_refusal;
  };
  CHECK(refusal("dtype=bfloat16 recipe=mxfp6", "sm_100") == TorchRefusal::kFp6);
  CHECK(refusal("dtype=bfloat16 recipe=mxfp4", "sm_120") == TorchRefusal::kMxfp4);
  CHECK(refusal("dtype=bfloat16 recipe=mxfp4", "sm_100") == TorchRefusal::kNone);
  CHECK(refusal("dtype=float16 recipe=fp8_rowwise", "gfx942") == TorchRefusal::kRowResult);
  CHECK(refusal("dtype=bfloat16 recipe=fp8_rowwise", "gfx942") == TorchRefusal::kNone);
  CHECK(refusal("dtype=bfloat16 recipe=fp8 recipe.weight.scaling=row", "sm_90") ==
        TorchRefusal::kMixedScales);
}

FRESH_TEST("an fp8 rule for linear layers means the scaled recipe, and says so") {
  SetAll("autocast.cuda.ops.linear=float8_e4m3fn");
  CHECK_HAS(warnings.at(0), "means the scaled recipe fp8");
  CHECK(ElementOn("gfx942") == "float8_e4m3fnuz");
  const AutocastRegion region(DeviceType::kCuda, DType::kBFloat16);
  CHECK(Cast(DeviceType::kCuda, "linear", "float32,float32") == "bfloat16,bfloat16");
}

FRESH_TEST("C learns an operand's format") {
  SetAll("recipe=mxfp8");
  const AutocastRegion region(DeviceType::kCuda, DType::kBFloat16);
  mixprec_hardware* chip = nullptr;
  REQUIRE(mixprec_hardware_bind("sm_100", &chip) == MIXPREC_OK);
  mixprec_operand got;
  REQUIRE(mixprec_hardware_recipe(chip, MIXPREC_DEVICE_CUDA, MIXPREC_ROLE_WEIGHT, {0, 64, 64},
                                  &got) == MIXPREC_OK);
  CHECK((got.element == MIXPREC_DTYPE_FLOAT8_E4M3FN && got.block == 32));
  CHECK((got.scale == MIXPREC_DTYPE_FLOAT8_E8M0FNU && got.scaling == MIXPREC_SCALING_MX_RCEIL));
  REQUIRE(mixprec_hardware_recipe(chip, MIXPREC_DEVICE_CUDA, MIXPREC_ROLE_WEIGHT, {0, 64, 2},
                                  &got) == MIXPREC_OK);
  CHECK((got.obstacle == MIXPREC_OBSTACLE_COLUMNS && got.element == MIXPREC_DTYPE_BFLOAT16));
  CHECK(mixprec_hardware_recipe(chip, MIXPREC_DEVICE_CUDA, 9, {}, &got) != MIXPREC_OK);
  mixprec_hardware_destroy(chip);
}

FRESH_TEST("a layer's arithmetic follows the chip, the operands and the product's shape") {
  const Policy policy = With("generic=tf32 recipe=fp8 cuda.matmul.allow_fp16_accumulation=true");
  const auto on = [&](const char* chip, rules::LinearCall call) {
    const ModulePlan plan = Get(Resolve(policy, {{}, Get(FindHardware(chip))}, {})).unruled;
    return plan.ArithmeticFor(
        call.given != DType::kFloat32 ? Region::On(call.given) : Region::Off(), call);
  };
  CHECK(on("sm_90", {}).Name() == "tf32");
  CHECK(on("sm_70", {}).Name() == "ieee");
  CHECK(on("tpu_v4", {}).Name() == "bf16x3");
  CHECK(on("sm_90", {{5, 32, 32}, DType::kBFloat16}).Name() == "fp8");
  CHECK(on("sm_90", {ProductShape{5, 32, 32}.Of(LinearProduct::kWeightGrad), DType::kBFloat16})
            .Name() == "bfloat16");
  CHECK(on("sm_80", {{}, DType::kFloat16}).accumulator == DType::kFloat16);
  CHECK(on("gfx942", {{}, DType::kFloat16, false}).accumulator == DType::kFloat32);
  const Arithmetic conv = on("sm_90", {{}, DType::kFloat16, true, "conv2d", Op::kConv});
  CHECK((conv.Name() == "float16" && conv.recipe.obstacle == Obstacle::kNotMatmul));
  CHECK(conv.accumulator == DType::kFloat32);  // The switch is cuBLAS's.
}

}  // namespace
}  // namespace mixprec::test
