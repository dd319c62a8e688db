// What a runtime reads from a model's plan: kernels' types, casts, its own keys, and by other
// names.
#include <memory>

#include "mixprec/analysis/module_names.h"
#include "mixprec/analysis/planner.h"
#include "mixprec/c_analysis.h"
#include "testing.h"

namespace mixprec::test {
namespace {

std::string TypesIn(const KernelTable& table, const char* module, const char* op) {
  const KernelTypes types = table.Query(table.FindModule(module).value(), table.FindOp(op).value());
  return fmt::format("{} {} {} {} {}{}{}", Name(types.storage), Name(types.operands),
                     Name(types.accumulator), Name(types.result), Name(types.algorithm),
                     types.has_recipe ? " recipe" : "", types.is_banned ? " banned" : "");
}

FRESH_TEST("one query gives all of a kernel's types") {
  const Policy policy = FromJson(R"({
    "dtype": "float16", "storage": "bfloat16", "fp32_precision": {"cuda.matmul": "tf32", "cuda.conv": "ieee"},
    "accumulation": {"cuda.matmul.allow_fp16_accumulation": true},
    "declare": {"ops": {"my::mm": {"class": "product", "like": "linear", "result": "float32"},
                        "my::conv": {"class": "product", "like": "conv2d"}, "my::add": {"class": "follows"},
                        "my::top": {"class": "keeps"}}},
    "modules": [{"match": "head", "dtype": "float32"}, {"match": "mlp", "recipe": "fp8"},
                {"match": "off", "autocast.cuda.enabled": false}, {"match": "odd", "autocast.cuda.ops.linear": "banned"}]})");
  const std::vector<Module> modules = {"body", "head", "mlp",
                                       "off",  "odd",  {"mlp.small", {0, 768, 2}}};
  const KernelTable table(
      Get(Resolve(policy, {{}, Get(FindHardware("H100"))}, modules)), modules,
      {"my::mm", "my::conv", "my::add", "my::top", "aten::mm", "softmax.int", "relu", "my::new"});
  CHECK(TypesIn(table, "body", "my::mm") == "bfloat16 float16 float16 float32 tf32");
  CHECK(TypesIn(table, "body", "aten::mm") == "bfloat16 float16 float16 float16 tf32");
  CHECK(TypesIn(table, "body", "my::conv") == "bfloat16 float16 float32 float16 ieee");
  CHECK(TypesIn(table, "body", "softmax.int") == "bfloat16 float32 float32 float32 ieee");
  CHECK(TypesIn(table, "body", "my::add") == "bfloat16 none float32 none ieee");
  CHECK(TypesIn(table, "head", "my::mm") == "float32 float32 float32 float32 ieee");
  CHECK(TypesIn(table, "head", "my::add") == "float32 float32 float32 float32 ieee");
  CHECK(TypesIn(table, "head", "my::top") == "float32 none float32 none ieee");
  CHECK(TypesIn(table, "mlp", "my::mm") == "bfloat16 float16 float32 float32 tf32 recipe");
  CHECK(TypesIn(table, "mlp.small", "my::mm") == TypesIn(table, "body", "my::mm"));
  CHECK(TypesIn(table, "off", "my::mm") == "bfloat16 none float32 float32 tf32");
  CHECK_HAS(TypesIn(table, "odd", "my::mm"), "banned");
  CHECK((!table.FindModule("tail") && !table.FindOp("mm")));
  REQUIRE(table.findings().size() == 1);
  CHECK_HAS(table.findings()[0].message, "\"my::new\" is not known");
}

FRESH_TEST("a plan lists the casts, and the constants to convert unless they have a storage") {
  Graph graph{std::vector<GraphTensor>(5), {}};
  graph.tensors[1].is_constant = graph.tensors[4].is_output = true;
  graph.nodes = {{"onnx::MatMul", "a", {0, 1}, {2}},
                 {"onnx::MatMul", "head", {2, 1}, {3}},
                 {"onnx::MatMul", "a", {3, 0}, {4}}};
  const auto listed = [&](const std::string& json) {
    const GraphPlan plan = Get(PlanGraph(Get(Resolve(FromJson(json), {}, {"a", "head"})), graph));
    std::string text;
    for (const auto* casts : {&plan.to_cast, &plan.to_convert}) {
      for (const GraphCast& cast : *casts) {
        text += fmt::format("{}>{}", cast.tensor, Name(cast.to));
        for (const GraphUse use : cast.uses) text += fmt::format(" {}.{}", use.node, use.input);
        text +=
            fmt::format("{}{}, ", cast.is_output ? " out" : "", cast.keeps_original ? " kept" : "");
      }
      text += "| ";
    }
    return text + fmt::format("{}", fmt::join(plan.warnings, " "));
  };
  CHECK(listed(R"({"dtype": "float16", "modules": [{"match": "head", "dtype": "float32"}]})") ==
        "0>float16 0.0 2.1, 2>float32 1.0, 3>float16 2.0, 4>float32 out, | 1>float16 0.1 kept, | ");
  CHECK(listed(R"({"dtype": "float16", "storage": "float32"})") ==
        "0>float16 0.0 2.1, 1>float16 0.1 1.1 kept, 4>float32 out, | | ");
  CHECK_HAS(listed(R"({"dtype": "float16", "storage": "float16"})"), "is not stored in float16");
}

FRESH_TEST("a runtime's own keys layer member by member") {
  const Policy policy =
      FromJson(R"({"x-my": {"type": "Q4_K", "tile": [2, 4], "deep": {"a": 1}}, "x-a.b": true,
    "hardware": {"sm_90": {"x-my": {"tile": 8}}},
    "modules": [{"match": "head", "x-my": {"type": "Q6_K", "deep": 0}}, {"match": "plain", "x-my": "off"}]})");
  const ModelPlan model = Get(Resolve(FromJson(ToJson(policy)), {}, {"body", "head", "plain"}));
  CHECK(Extension(model[0], "x-my.type") == "Q4_K");
  CHECK(Extension(model[0], "x-my.deep.a") == "1");
  CHECK(Extension(model[0], "x-a.b") == "true");
  CHECK(Extension(model[1], "x-my") == R"({"deep":0,"tile":[2,4],"type":"Q6_K"})");
  CHECK((Extension(model[2], "x-my") == "off" && !Extension(model[2], "x-my.type")));
  CHECK(Extension(Get(Resolve(policy, {{}, Get(FindHardware("sm_90"))}, {"head"}))[0],
                  "x-my.tile") == "8");
  const Policy later = FromJson(R"({"x-my": {"deep": {"b": 2}}})", policy);
  CHECK(Extension(Get(Resolve(later, {}, {})).unruled, "x-my.deep") == R"({"a":1,"b":2})");
}

FRESH_TEST("a pattern matches a module by any of its names, in plans and in scopes") {
  const Strings names = {"blk.0.attn_q.weight",    "blk.0.attn_qkv.weight", "blk.1.ffn_down.weight",
                         "blk.12.ffn_down.weight", "output.weight",         "output_norm.weight"};
  Target target{DeviceType::kCpu};
  target.aliases = LlamaAliases();
  const std::vector<ModuleHandle> handles = ModuleHandles(names, target.aliases);
  for (const auto& [pattern, expected] :
       std::map<std::string, std::string>{{"self_attn.q_proj", "x-----"},
                                          {"blk.0.attn_q.weight", "x-----"},
                                          {"^model.layers.1", "--x---"},
                                          {"layers.{-1}.mlp", "---x--"},
                                          {"blk.{-1}", "---x--"},
                                          {"lm_head", "----x-"},
                                          {"model.norm", "-----x"},
                                          {"lm_haed", "------"}}) {
    Policy policy = With("dtype=bfloat16");
    REQUIRE_OK(AddModuleRule(policy, {{pattern}, DType::kFloat32}));
    const ModelPlan model = Get(Resolve(policy, target, {names.begin(), names.end()}));
    const ScopedPolicy whole(policy);
    std::string planned;
    std::string scoped;
    for (std::size_t i = 0; i < names.size(); ++i) {
      const ScopedModule scope(handles[i]);
      planned += model[i].region.dtype == DType::kFloat32 ? 'x' : '-';
      scoped += CurrentAutocast(DeviceType::kCpu).dtype == DType::kFloat32 ? 'x' : '-';
    }
    CHECK(planned == expected);
    CHECK(scoped == expected);
    REQUIRE(model.findings.size() == (pattern == "lm_haed" ? 1 : 0));
    if (pattern == "lm_haed") CHECK_HAS(model.findings[0].message, "did you mean \"lm_head\"");
  }
  for (const Alias& bad : std::vector<Alias>{
           {"blk.{}", "layers"}, {"", "a"}, {"blk.*", "layers.*"}, {"blk.{n}", "layers.{n}"}}) {
    target.aliases = {bad};
    CHECK_HAS(ErrorOf(Resolve(Policy(), target, {"a"})), "bad alias");
  }
}

FRESH_TEST("C declares an op, and reads a kernel's types, its own keys and a graph's casts") {
  const std::string json =
      R"({"dtype": "bfloat16", "x-my": {"type": "Q4_K"}, "modules": [{"match": "lm_head", "dtype": "float32"}]})";
  mixprec_policy* policy = nullptr;
  mixprec_op_facts facts = {MIXPREC_CLASS_PRODUCT, "linear", MIXPREC_RANGE_PLAIN, 0,
                            MIXPREC_DTYPE_FLOAT32, 0};
  REQUIRE(mixprec_policy_create(&policy) == MIXPREC_OK);
  REQUIRE(mixprec_policy_declare_op(policy, "my::mm", &facts) == MIXPREC_OK);
  facts.op_class = 6;
  CHECK(mixprec_policy_declare_op(policy, "my::other", &facts) == MIXPREC_INVALID_ARGUMENT);
  REQUIRE(mixprec_policy_apply_json(policy, json.data(), json.size()) == MIXPREC_OK);
  const mixprec_alias alias = {"output", "lm_head"};
  const mixprec_target target = {MIXPREC_DEVICE_CPU, nullptr, 0, 0, 0, 0, &alias, 1};
  const mixprec_module_info modules[] = {{"body", 0, {}, MIXPREC_DTYPE_FLOAT16},
                                         {"output", 0, {}, 0}};
  mixprec_model_plan* model = nullptr;
  REQUIRE(mixprec_resolve(policy, &target, modules, 2, &model) == MIXPREC_OK);
  mixprec_policy_destroy(policy);

  char* value = nullptr;
  REQUIRE(mixprec_model_plan_extension(model, 0, "x-my.type", &value) == MIXPREC_OK);
  CHECK(std::string(value) == "Q4_K");
  mixprec_string_free(value);
  CHECK(
      (mixprec_model_plan_extension(model, 0, "x-none", &value) == MIXPREC_OK && value == nullptr));

  std::vector<mixprec_graph_tensor> tensors(5, {MIXPREC_DTYPE_FLOAT32, 0, 0, 0, 0});
  tensors[0].is_constant = tensors[3].is_constant = 1;
  const char* own_types[] = {nullptr, nullptr, nullptr, "Q4_K", nullptr};
  const std::size_t ids[] = {0, 1, 2, 3, 4};
  const mixprec_graph_node nodes[] = {{"my::mm", "body", ids, 2, ids + 2, 1, 0},
                                      {"my::mm", "output", ids + 2, 2, ids + 4, 1, 0}};
  const mixprec_graph graph = {tensors.data(), 5, nodes, 2};
  const mixprec_graph_plan* plan = nullptr;
  REQUIRE(mixprec_model_plan_graph(model, &graph, own_types, &plan) == MIXPREC_OK);
  REQUIRE((plan->to_cast_count == 1 && plan->to_convert_count == 1 && plan->finding_count == 1));
  CHECK((plan->to_cast[0].tensor == 1 && plan->to_cast[0].uses[0].input == 1));
  CHECK((plan->to_convert[0].tensor == 0 && plan->to_convert[0].to == MIXPREC_DTYPE_BFLOAT16));
  CHECK((plan->reasons[1] == MIXPREC_REASON_OWN_TYPE &&
         plan->findings[0].kind == MIXPREC_FINDING_OWN_TYPE));
  mixprec_graph_plan_destroy(plan);

  const char* ops[] = {"my::mm", "my::new"};
  mixprec_kernel_table* table = nullptr;
  REQUIRE(mixprec_kernel_table_create(model, ops, 2, &table) == MIXPREC_OK);
  mixprec_model_plan_destroy(model);
  mixprec_kernel_types types;
  REQUIRE(mixprec_kernel_query(table, 0, 0, &types) == MIXPREC_OK);
  CHECK((types.storage == MIXPREC_DTYPE_FLOAT16 && types.operands == MIXPREC_DTYPE_BFLOAT16 &&
         types.result == MIXPREC_DTYPE_FLOAT32));
  CHECK((mixprec_kernel_query(table, 1, 0, &types) == MIXPREC_OK &&
         types.operands == MIXPREC_DTYPE_FLOAT32));
  CHECK(mixprec_kernel_query(table, 2, 0, &types) == MIXPREC_INVALID_ARGUMENT);
  CHECK(mixprec_kernel_query(table, 0, 2, &types) == MIXPREC_INVALID_ARGUMENT);
  CHECK(mixprec_kernel_query(nullptr, 0, 0, &types) == MIXPREC_INVALID_ARGUMENT);
  const mixprec_finding* findings = nullptr;
  std::size_t count = 0;
  REQUIRE(mixprec_kernel_table_findings(table, &findings, &count) == MIXPREC_OK);
  CHECK((count == 1 && findings[0].kind == MIXPREC_FINDING_UNKNOWN_OP));
  mixprec_kernel_table_destroy(table);
}

}  // namespace
}  // namespace mixprec::test
