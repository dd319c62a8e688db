// The keys that speak of a whole model: dtype, storage, sums, recipes by product and x- keys.
#include "mixprec/analysis/diff.h"
#include "mixprec/resolve.h"
#include "testing.h"

namespace mixprec::test {
namespace {

FRESH_TEST("a top-level dtype holds on every device, unless a device has its own") {
  const Policy policy = FromJson(
      R"({"autocast": {"cpu": {"dtype": "float16"}, "mps": {"enabled": false}}, "dtype": "bfloat16"})");
  REQUIRE_OK(SetProcessPolicy(policy));
  CHECK(Cast(DeviceType::kCuda, "mm", "float32,float32") == "bfloat16,bfloat16");
  CHECK(Cast(DeviceType::kXla, "mm", "float32,float32") == "bfloat16,bfloat16");
  CHECK(Cast(DeviceType::kCpu, "mm", "float32,float32") == "float16,float16");
  CHECK(Cast(DeviceType::kMps, "mm", "float32,float32") == "float32,float32");
}

FRESH_TEST("full precision includes the algorithm, the sums and the storage") {
  const std::string lax =
      R"("fp32_precision": "tf32", "accumulation": {"cuda.matmul.allow_fp16_accumulation": true})";
  const Policy by_rule =
      FromJson("{" + lax + R"(, "modules": [{"match": "head", "dtype": "float32"}]})");
  const ModelPlan model = Get(Resolve(by_rule, {}, {"body", "head"}));
  CHECK(model[0].sums.Contains(Accumulation::kFp16Accumulation));
  for (const ModulePlan& plan :
       {model[1],
        Get(Resolve(FromJson(R"({"dtype": "float32"})", FromJson("{" + lax + "}")), {}, {}))
            .unruled}) {
    CHECK((plan.matmul == Precision::kIeee && plan.conv == Precision::kIeee &&
           plan.storage == DType::kFloat32));
    for (const Accumulation flag : kNarrowSums) CHECK_FALSE(plan.sums.Contains(flag));
  }
  const Policy narrow =
      FromJson(R"({"modules": [{"match": "head", "dtype": "float32", "storage": "bfloat16"}]})");
  CHECK(Get(Resolve(narrow, {}, {"head"}))[0].storage == DType::kBFloat16);
}

FRESH_TEST("float32 accumulation turns off each switch for a narrower sum") {
  const Policy policy =
      FromJson(R"({"accumulation": "float32"})", With("cuda.matmul.allow_fp16_accumulation=true"));
  for (const AccumulationInfo& flag : kAccumulations) {
    // Split-K alone narrows no sum.
    CHECK(policy.Allows(flag.id).value ==
          (std::string(flag.name).find("split_k") != std::string::npos));
  }
}

FRESH_TEST("each of the keys is written back, and changes the fingerprint and the diff") {
  std::map<std::uint64_t, std::string> seen = {{Policy().Fingerprint(), "{}"}};
  for (
      const std::string json :
      {R"({"dtype": "bfloat16"})", R"({"dtype": "float32"})", R"({"storage": "bfloat16"})",
       R"({"accumulation": "float32"})", R"({"recipe": {"name": "fp8", "weight_grad": "none"}})",
       R"({"recipe": {"name": "fp8", "input": "none"}})",
       R"({"recipe": {"name": "nvfp4", "input": "none", "grad": "none", "weight": {"block": [1.0, 64]}}})",
       R"({"recipe": {"name": "fp8", "weight": {"scale": "power_of_two"}}})",
       R"({"x-ggml": {"type": "Q4_K"}})", R"({"x-ggml": {"type": "Q6_K"}})",
       R"({"modules": [{"match": "a", "x-ggml": [1, null]}]})",
       R"({"modules": [{"match": "a", "storage": "float16"}]})",
       R"({"modules": [{"match": "a.{-2..-1}", "dtype": "float32"}]})"}) {
    CAPTURE(json);
    const Policy policy = FromJson(json);
    const Policy again = FromJson(ToJson(policy));
    CHECK(seen.emplace(policy.Fingerprint(), json).second);
    CHECK(again.Fingerprint() == policy.Fingerprint());
    CHECK(Diff(again, policy).empty());
    CHECK_FALSE(Diff(policy, Policy()).empty());
  }
}

FRESH_TEST("a stored file with all of the keys keeps its meaning") {
  Policy policy;
  REQUIRE_OK(ApplyFile(policy, MIXPREC_TESTS_DIR "/data/v1/whole_model.json"));
  const ModelPlan model = Get(Resolve(
      policy, {}, {"model.layers.0.fc", "model.layers.1.fc", "model.layers.2.experts", "lm_head"}));
  const auto products_of = [&](std::size_t i) {
    const auto all = model[i].Products();
    return Strings{Name(all[0].recipe.Element(Role::kInput)),
                   Name(all[0].recipe.Element(Role::kWeight)),
                   Name(all[2].recipe.Element(Role::kGrad))};
  };
  CHECK(products_of(0) == Strings{"float8_e4m3fn", "float8_e4m3fn", "bfloat16"});
  CHECK(products_of(1) == Strings{"bfloat16", "bfloat16", "bfloat16"});
  CHECK(products_of(2) == Strings{"bfloat16", "float4_e2m1fn", "bfloat16"});
  CHECK(products_of(3) == Strings{"float32", "float32", "float32"});
  CHECK((model[2].recipe[Role::kWeight].block == 64 && model[3].storage == DType::kBFloat16));
  CHECK(Extension(model[3], "x-ggml") == R"({"type":"Q6_K"})");
  CHECK(model.findings.empty());
}

FRESH_TEST("a wrong value for one of the keys is refused with its cause") {
  for (const auto& [json, cause] : std::map<std::string, std::string>{
           {R"({"dtype": "int8"})", "bfloat16"},
           {R"({"storage": "bfloat61"})", "bfloat16"},
           {R"({"accumulation": "float16"})", "float32"},
           {R"({"recipe": {"name": "fp8", "forward": {"grad": "none"}}})", "grad"},
           {R"({"recipe": {"name": "mxfp8", "weight": {"block": [1, 64]}}})", "equally long"},
           {R"({"recipe": {"name": "mxfp8", "weight": {"block": [1]}}})", "block"},
           {R"({"recipe": {"name": "mxfp8", "weight": {"scale": "power_of_two"}}})",
            "does not fit"}}) {
    Policy policy;
    CHECK_HAS(ErrorOf(ApplyJson(policy, json)), cause);
    CHECK(policy.Fingerprint() == Policy().Fingerprint());
  }
}

}  // namespace
}  // namespace mixprec::test
