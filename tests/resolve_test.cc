// Plans and findings, from C++ and from C.
#include "mixprec/resolve.h"

#include "mixprec/c_plan.h"
#include "random_policies.h"

namespace mixprec::test {
namespace {

// The kinds of the findings, in one string.
std::string KindsFor(const std::string& json, const Target& target,
                     const std::vector<Module>& modules = {}) {
  std::string kinds;
  for (const Finding& finding : Get(Resolve(FromJson(json), target, modules)).findings)
    kinds += (kinds.empty() ? "" : " ") + std::string(Name(finding.kind));
  return kinds;
}

FRESH_TEST("a module's region follows from its rules and the region around it") {
  const Policy policy = FromJson(
      R"({"modules": [{"match": "wide", "dtype": "float32"}, {"match": "half", "dtype": "float16"},
      {"match": "off", "autocast.cuda.enabled": false}, {"match": "on", "autocast.cuda.enabled": true}], "autocast.cuda.dtype": "bfloat16"})");
  const ModelPlan model = Get(Resolve(policy, {}, {"plain", "wide", "half", "off", "on"}));
  const auto regions_in = [&](Region outside) {
    Strings found;
    for (std::size_t i = 0; i < 5; ++i)
      found.emplace_back(model[i].Inside(outside).is_open() ? Name(model[i].Inside(outside).dtype)
                                                            : "off");
    return found;
  };
  CHECK(regions_in(Region::Off()) == Strings{"off", "off", "off", "off", "bfloat16"});
  CHECK(regions_in(Region::On(DType::kBFloat16)) ==
        Strings{"bfloat16", "float32", "float16", "off", "bfloat16"});
  CHECK(regions_in(Region::On(DType::kFloat32)) ==
        Strings{"float32", "float32", "float16", "off", "float32"});
  CHECK(model[2].sources.region.kind == Source::Kind::kDefault);
}

FRESH_TEST("a plan names the rule that decided each of its parts") {
  const Policy policy =
      FromJson(R"({"dtype": "bfloat16", "modules": [{"match": "a", "dtype": "float16"},
      {"match": "a.b", "recipe": "fp8"}, {"match": "b", "storage": "float16"}, {"match": "a", "fp32_precision": "tf32", "x-own": 7}]})");
  const ModulePlan plan = Get(Resolve(policy, {}, {"a.b"}))[0];
  const ModulePlan::Sources& by = plan.sources;
  CHECK(std::vector{by.region.module_rule, by.recipe.module_rule, by.storage.module_rule,
                    by.algorithm.module_rule, by.sums.module_rule} == std::vector{0, 1, 2, 3, -1});
  CHECK(Extension(plan, "x-own") == "7");
}

FRESH_TEST("a negative range counts from the last sibling, and is a finding without names") {
  const std::string json = R"({"modules": [{"match": "layers.{-2..-1}", "dtype": "float32"}]})";
  std::vector<Module> modules;
  for (const char* name : {"enc.layers.8", "enc.layers.9.fc", "enc.layers.10", "dec.layers.0",
                           "dec.layers.1", "dec.layers.2"})
    modules.emplace_back(name);
  const ModelPlan model = Get(Resolve(FromJson(json), {}, modules));
  std::string matched;
  for (std::size_t i = 0; i < modules.size(); ++i) matched += model[i].matching.empty() ? '-' : 'x';
  CHECK(matched == "-xx-xx");
  CHECK(model.findings.empty());
  CHECK(KindsFor(json, {}) == "needs_names");
}

FRESH_TEST("whatever a target will not do as written is a finding") {
  const Target cpu{DeviceType::kCpu};
  const Target h100{{}, Get(FindHardware("sm_90"))};
  Target plain = cpu;
  plain.lacks_recipes = plain.keeps_storage = true;
  Target graph{DeviceType::kXla};
  graph.opens_region = graph.follows_file = true;
  Module stored("fc", {0, 64, 64});
  stored.stored = DType::kFloat32;
  CHECK(KindsFor(R"({"dtype": "bfloat16", "recipe": "fp8"})", h100, {stored}).empty());
  CHECK(KindsFor(R"({"modules": [{"match": "cf", "dtype": "float32"}]})", cpu, {"fc"}) ==
        "dead_pattern");
  CHECK(
      KindsFor(
          R"({"modules": [{"match": "fc", "recipe": "none"}, {"match": "f*", "recipe": "none"}]})",
          cpu, {"fc"}) == "shadowed_rule");
  CHECK(KindsFor(R"({"autocast.cuda.enabled": true})", cpu) == "other_device");
  CHECK(KindsFor(R"({"fp32_precision.cuda": "tf32"})", cpu) == "other_backend");
  CHECK(KindsFor(R"({"autocast.cpu.enabled": true})", graph) == "borrowed_device");
  CHECK(KindsFor(R"({"autocast.cpu.dtype": "float16"})", cpu) == "autocast_off");
  CHECK(KindsFor(R"({"recipe": "fp8"})", h100) == "autocast_off");
  CHECK(KindsFor(R"({"dtype": "bfloat16", "recipe": "nvfp4"})", h100) == "chip_lacks");
  CHECK(KindsFor(R"({"dtype": "bfloat16", "recipe": "fp8"})", h100, {{"fc", {0, 64, 2}}}) ==
        "recipe_shape recipe_shape");
  CHECK(KindsFor(R"({"dtype": "bfloat16", "recipe": "mxfp6"})",
                 {{}, Get(FindHardware("sm_100"))}) == "torch_refuses");
  CHECK(KindsFor(R"({"dtype": "bfloat16", "recipe": "fp8", "storage": "bfloat16"})", plain,
                 {stored}) == "recipe_not_run storage_kept");
  CHECK(KindsFor(R"({"dtype": "bfloat16", "autocast.cpu.ops.bmm": "float8_e4m3fn"})", cpu) ==
        "scaled_rule");
}

FRESH_TEST("a tensor that has lost what its storage would keep is a finding") {
  const Target cpu{DeviceType::kCpu};
  const char* const wide = R"({"modules": [{"match": "fc", "dtype": "float32"}]})";
  Module cast("fc");
  cast.stored = cast.buffers = DType::kBFloat16;
  CHECK(KindsFor(wide, cpu, {cast}) == "rounded_weights rounded_buffers");
  CHECK(KindsFor(R"({"storage": "float16"})", cpu, {cast}).empty());
  cast.keeps_storage = true;
  CHECK(KindsFor(wide, cpu, {cast}) == "storage_kept rounded_buffers");
  cast.stored = cast.buffers = DType::kFloat64;
  CHECK(KindsFor(wide, cpu, {cast}).empty());
}

FRESH_TEST("a weight is fetched in the dtype that its product reads") {
  Policy policy;
  REQUIRE(ApplyJson(policy, R"({"dtype": "bfloat16", "modules": [
      {"match": "wide", "dtype": "float32"}, {"match": "half", "storage": "float16"},
      {"match": "scaled", "recipe": "fp8"}]})")
              .ok());
  const ModelPlan model =
      Get(Resolve(policy, {DeviceType::kCpu}, {"fc", "wide", "half", "scaled"}));
  CHECK(model[0].Fetched(DType::kFloat32, true) == DType::kBFloat16);
  CHECK(model[0].Fetched(DType::kFloat32, false) == DType::kFloat32);
  CHECK(model[1].Fetched(DType::kBFloat16, true) == DType::kFloat32);
  CHECK(model[2].Fetched(DType::kFloat32, true) == DType::kFloat16);
  CHECK(model[3].Fetched(DType::kFloat32, true) == DType::kFloat32);
  CHECK(model.Entered(Region::On(DType::kFloat16)).dtype == DType::kFloat16);
  CHECK(model.Entered(Region::On(DType::kFloat16), false).dtype == DType::kBFloat16);
}

FRESH_TEST("a kernel in a module's scope is told what the module's plan says") {
  Generator random(11);
  for (int trial = 0; trial < 300; ++trial) {
    Policy policy = random.NextWithRules(8);
    if (trial % 5 == 0)
      policy =
          With("autocast.cuda.ops." + random.OneOf("mm linear bmm") + "=float8_e4m3fn", policy);
    const std::string name = random.OneOf("sm_80 sm_100 gfx942 tpu_v4 x86_amx_bf16");
    const Hardware hardware = Get(FindHardware(name));
    const BoundHardware chip = Get(BindHardware(name));
    const DeviceType device = DeviceTypeOf(hardware);
    const std::vector<Module> modules = {"a", "a.b", "b", "c"};
    const ModelPlan model = Get(Resolve(policy, {{}, hardware}, modules));
    REQUIRE_OK(SetProcessPolicy(policy));
    const DType callers[] = {DType::kNone, DType::kNone, DType::kBFloat16, DType::kFloat32};
    const DType caller = device != DeviceType::kXla ? callers[random.Below(4)] : DType::kNone;
    std::optional<AutocastRegion> opened;
    if (caller != DType::kNone) opened.emplace(device, caller);
    CAPTURE(ToJson(policy), name, Name(caller));
    for (std::size_t i = 0; i < modules.size(); ++i) {
      CAPTURE(modules[i].name);
      const ModulePlan& plan = model[i];
      const Region region = plan.Inside(model.Entered(opened ? Region::On(caller) : Region::Off()));
      const ScopedModule scope{ModuleHandle(modules[i].name)};
      const AutocastState state = chip.CurrentAutocast(device);
      REQUIRE((state.enabled ? Region::On(state.dtype) : Region::Off(region.dtype)) == region);
      if (!opened) REQUIRE(region == plan.region);
      REQUIRE(chip.Fp32Precision(plan.platform.backend, Op::kMatmul) == plan.matmul);
      REQUIRE(chip.Fp32Precision(plan.platform.backend, Op::kConv) == plan.conv);
      for (const AccumulationInfo& flag : kAccumulations)
        REQUIRE(chip.Allows(flag.id) == plan.sums.Contains(flag.id));
      REQUIRE(chip.CurrentRecipe(device).recipe ==
              plan.RecipeIn(region.is_open() ? region.dtype : DType::kNone, {}).recipe);
      const Input input{DType::kFloat32, device};
      for (const char* op : {"mm", "linear", "bmm", "softmax.int", "my::op"}) {
        REQUIRE(
            chip.Autocast(device, Get(GetOpHandle(op)), {input}, IfNotNative::kKeep).For(input) ==
            plan.Decide(region, op, {input}).For(input));
      }
    }
  }
}

FRESH_TEST("C resolves a model, and reads its plans and findings") {
  mixprec_policy* policy = nullptr;
  mixprec_hardware* chip = nullptr;
  SetProcessPolicy(FromJson(R"({"dtype": "bfloat16", "recipe": "torchao_rowwise_with_gw_hp",
      "modules": [{"match": ["head", "hed"], "dtype": "float32"}]})"))
      .IgnoreError();
  REQUIRE(mixprec_current_policy(&policy) == MIXPREC_OK);
  REQUIRE(mixprec_hardware_bind("gfx942", &chip) == MIXPREC_OK);
  const mixprec_target target = {MIXPREC_DEVICE_OTHER, chip, 0, 0, 0, 0, nullptr, 0};
  const mixprec_module_info modules[] = {{"fc", 1, {0, 64, 64}, 0}, {"head", 0, {}, 0}};
  mixprec_model_plan* model = nullptr;
  REQUIRE(mixprec_resolve(policy, &target, modules, 2, &model) == MIXPREC_OK);
  mixprec_policy_destroy(policy);
  mixprec_hardware_destroy(chip);

  mixprec_module_plan plan;
  REQUIRE(mixprec_model_plan_module(model, 0, &plan) == MIXPREC_OK);
  CHECK((plan.region.state == MIXPREC_REGION_NARROW && plan.region_rule == -1));
  CHECK(plan.products[MIXPREC_PRODUCT_FORWARD].left.element == MIXPREC_DTYPE_FLOAT8_E4M3FNUZ);
  CHECK(plan.products[MIXPREC_PRODUCT_WEIGHT_GRAD].left.element == MIXPREC_DTYPE_BFLOAT16);
  REQUIRE(mixprec_model_plan_module(model, 1, &plan) == MIXPREC_OK);
  CHECK((plan.region.state == MIXPREC_REGION_FULL_PRECISION && plan.region_rule == 0 &&
         plan.storage == MIXPREC_DTYPE_FLOAT32));
  CHECK(mixprec_model_plan_module(model, 2, &plan) == MIXPREC_INVALID_ARGUMENT);

  mixprec_region inside;
  REQUIRE(mixprec_model_plan_inside(model, 0, {MIXPREC_REGION_NARROW, MIXPREC_DTYPE_FLOAT16},
                                    &inside) == MIXPREC_OK);
  CHECK(inside.dtype == MIXPREC_DTYPE_FLOAT16);
  mixprec_cast_policy rule = 0;
  mixprec_dtype dtype = 0;
  REQUIRE(mixprec_model_plan_rule(model, 0, "aten::mm", &rule, &dtype) == MIXPREC_OK);
  CHECK(rule == MIXPREC_CAST_LOWER_PRECISION_FP);

  const mixprec_finding* findings = nullptr;
  std::size_t count = 0;
  REQUIRE(mixprec_model_plan_findings(model, &findings, &count) == MIXPREC_OK);
  REQUIRE(count >= 1);
  CHECK((findings[0].kind == MIXPREC_FINDING_DEAD_PATTERN && findings[0].rule == 0 &&
         std::string(findings[0].pattern) == "hed"));
  mixprec_model_plan_destroy(model);
}

}  // namespace
}  // namespace mixprec::test
