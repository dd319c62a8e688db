// A runtime's own ops: declaring them, and what queries and the planner make of them.
#include <random>

#include "mixprec/analysis/diff.h"
#include "mixprec/analysis/planner.h"
#include "testing.h"

namespace mixprec::test {
namespace {

constexpr DeviceType kOwnDevice = DeviceType::kCpu;

// Every op of ONNX again, under the prefix "twin::".
Policy WithTwins(Policy policy = Policy()) {
  ForEachDialectOp([&](std::string_view dialect, std::string_view name, const OpFacts& facts) {
    if (dialect == "onnx::") policy.DeclareOp("twin::" + std::string(name), facts).IgnoreError();
  });
  return policy;
}

Policy RandomOpRules(std::mt19937& random) {
  const Strings rules = {"fp32", "bfloat16", "float16", "promote", "builtin", "lower_precision_fp"};
  const Strings ops = {"linear", "bmm", "softmax", "add", "@MatMul", "@Softmax", "@Add"};
  Policy policy;
  for (std::size_t left = random() % 3; left > 0; --left) {
    const std::string& op = ops[random() % ops.size()];
    const std::string& rule = rules[random() % rules.size()];
    Policy one;
    for (const char* prefix : {"onnx::", "twin::"})
      one = With(
          fmt::format("autocast.cpu.ops.{}={}", op[0] == '@' ? prefix + op.substr(1) : op, rule),
          one);
    const std::size_t place = random() % 4;
    if (place == 0) REQUIRE_OK(AddModuleRule(policy, {{"a"}, DType::kNone, one}));
    if (place == 1) REQUIRE_OK(policy.SetHardwareSection("sm_80", one));
    if (place >= 2) policy = FromJson(ToJson(one), policy);
  }
  return policy;
}

FRESH_TEST("a declared op is planned as the built-in op with the same facts") {
  const Strings ops = {"MatMul",     "MatMul", "Softmax", "Add",    "Mul",   "Div",   "Exp",
                       "Reciprocal", "Sin",    "Resize",  "Concat", "Shape", "ArgMax"};
  std::mt19937 random(1);
  const Policy twins = WithTwins();
  for (int round = 0; round < 40; ++round) {
    const Policy policy = FromJson(ToJson(RandomOpRules(random)), With("dtype=float16", twins));
    Graph built_in{std::vector<GraphTensor>(13), {}};
    built_in.tensors[12].is_output = true;
    Graph declared = built_in;
    for (std::size_t n = 0; n < 12; ++n) {
      const std::string& op = ops[random() % ops.size()];
      GraphNode node{
          "onnx::" + op, random() % 2 == 0 ? "a" : "b", {n, random() % (n + 1)}, {n + 1}};
      built_in.nodes.push_back(node);
      node.op = "twin::" + op;
      declared.nodes.push_back(node);
    }
    const GraphPlan expected = Get(PlanGraph(policy, kOwnDevice, built_in));
    const GraphPlan plan = Get(PlanGraph(policy, kOwnDevice, declared));
    for (std::size_t n = 0; n < 12; ++n) {
      CHECK(plan.nodes[n].inputs == expected.nodes[n].inputs);
      CHECK(plan.nodes[n].reason == expected.nodes[n].reason);
    }
  }
}

FRESH_TEST("queries answer for a declared op as for the built-in one, wherever it was declared") {
  const BoundHardware chip = Get(BindHardware("sm_80"));
  const ModuleHandle module("a");
  std::mt19937 random(2);
  for (int round = 0; round < 60; ++round) {
    const auto layer = [&](int place) {
      Policy policy = RandomOpRules(random);
      for (const char* op : {"MatMul", "Softmax", "Add"}) {
        if (round % 2 == place)
          REQUIRE_OK(policy.DeclareOp(std::string("twin::") + op,
                                      *FindDialectOp(std::string("onnx::") + op)));
      }
      return policy;
    };
    const auto compare = [&] {
      const Policy view = FromJson(ToJson(CurrentPolicy()));
      for (const std::string op : {"MatMul", "Softmax", "Add"}) {
        CAPTURE(round, op);
        const OpHandle twin = Get(GetOpHandle("twin::" + op));
        const OpHandle built_in = Get(GetOpHandle("onnx::" + op));
        CHECK(CurrentRule(kOwnDevice, twin) == CurrentRule(kOwnDevice, built_in));
        CHECK(chip.CurrentRule(kOwnDevice, twin) == chip.CurrentRule(kOwnDevice, built_in));
        CHECK(view.Rule(kOwnDevice, twin.name()).value ==
              view.Rule(kOwnDevice, built_in.name()).value);
      }
    };
    REQUIRE_OK(SetProcessPolicy(With("dtype=float16", layer(0))));
    if (round % 2 == 0) compare();
    const ScopedOverride outer(layer(1));
    compare();
    const ScopedOverride inner(RandomOpRules(random));
    compare();
    const ScopedModule scope(module);
    compare();
  }
}

FRESH_TEST("a stored file's ops keep their facts, and each fact counts") {
  Policy policy;
  REQUIRE_OK(ApplyFile(policy, MIXPREC_TESTS_DIR "/data/v1/own_ops.json"));
  Graph graph{std::vector<GraphTensor>(5), {}};
  graph.nodes = {{"my::matmul", "body", {0, 0}, {1}},
                 {"my::exp", "body", {1}, {2}},
                 {"my::matmul", "body", {2, 2}, {3}},
                 {"my::matmul", "head", {3, 3}, {4}}};
  const GraphPlan plan = Get(PlanGraph(FromJson(ToJson(policy)), kOwnDevice, graph));
  CHECK(plan.nodes[0].dtype == DType::kFloat16);
  CHECK(plan.nodes[2].reason == PlanReason::kRange);
  CHECK(plan.nodes[3].dtype == DType::kBFloat16);
  CHECK(plan.tensors == std::vector<DType>(5, DType::kFloat32));
  CHECK((plan.casts == 2 && plan.findings.empty() && warnings.empty()));

  std::set<std::uint64_t> seen = {Policy().Fingerprint()};
  for (const char* more :
       {"", R"(, "like": "mm")", R"(, "range": "grows")", R"(, "kept_inputs": 1)",
        R"(, "result": "float32")", R"(, "mask_inputs": 1)"}) {
    const Policy one = FromJson(
        std::string(R"({"declare": {"ops": {"my::op": {"class": "product")") + more + "}}}}");
    for (const Policy& ruled : {one, With("autocast.cpu.ops.my::op=unlisted", one)}) {
      CHECK(seen.insert(ruled.Fingerprint()).second);
      CHECK(FromJson(ToJson(ruled)).Fingerprint() == ruled.Fingerprint());
      CHECK_FALSE(Diff(ruled, Policy()).empty());
    }
  }
}

FRESH_TEST("a bad declaration is refused with its place, and changes nothing") {
  for (const auto& [op, cause] : std::map<std::string, std::string>{
           {R"("fused": {"class": "wide"})", "declare.ops.fused: cannot declare"},
           {R"("my::op.int": {"class": "wide"})", "without an overload"},
           {R"("my::op": {})", "declare.ops.my::op: an op needs \"class\""},
           {R"("my::op": "product")", "expected an object"},
           {R"("my::op": {"class": "prodcut"})",
            "my::op.class: unknown class \"prodcut\" (did you mean"},
           {R"("my::op": {"class": "wide", "rnage": "grows"})", "did you mean \"range\""},
           {R"("my::op": {"class": "wide", "result": "int8"})",
            "my::op.result: an op's result cannot be"},
           {R"("my::op": {"class": "wide", "kept_inputs": [0, 32]})",
            "kept_inputs[1]: found \"32\""},
           {R"("my::op": {"class": "wide", "like": "mm, bmm"})", "my::op.like: bad op name"},
           {R"("onnx::matmul": {"class": "wide"})", "\"onnx::MatMul\" is already defined"}}) {
    Policy policy;
    CHECK_HAS(ErrorOf(ApplyJson(
                  policy, R"({"declare": {"ops": {"a::good": {"class": "wide"}, )" + op + "}}}")),
              cause);
    CHECK(policy.Fingerprint() == Policy().Fingerprint());
  }
  Policy policy;
  REQUIRE_OK(policy.DeclareOp("my::op", {OpClass::kProduct, "aten::Linear"}));
  REQUIRE_OK(policy.DeclareOp("my::op", {OpClass::kProduct, "linear"}));
  CHECK_HAS(ErrorOf(policy.DeclareOp("my::op", {OpClass::kWide})), "other facts");
  FromJson(
      R"({"declare": {"ops": {"my::b": {"class": "wide", "like": "sofmax"}}}, "autocast.cpu.ops.my::OP": "fp32"})",
      policy);
  CHECK_HAS(warnings.at(0), "did you mean \"softmax\"");
  CHECK_HAS(warnings.at(1), "did you mean \"my::op\"");
}

FRESH_TEST("a rule gives an undeclared op the class that goes with it") {
  const Policy policy = With(
      "dtype=float16 autocast.cpu.ops.my::relu=promote autocast.cpu.ops.my::mm=lower_precision_fp");
  Graph graph{std::vector<GraphTensor>(7), {}};
  graph.nodes = {{"my::mm", "", {0, 0}, {1}},
                 {"my::relu", "", {1}, {2}},
                 {"my::mm", "", {2, 2}, {3}},
                 {"onnx::Exp", "", {3}, {4}},
                 {"my::mm", "", {4, 0}, {5}}};
  const GraphPlan plan = Get(PlanGraph(policy, kOwnDevice, graph));
  CHECK(plan.nodes[1].dtype == DType::kFloat16);
  CHECK(plan.nodes[4].reason == PlanReason::kRange);
  graph.nodes = {{"my::mm", "", {0, 0}, {1}}, {"onnx::Sin", "", {1}, {2}}};
  CHECK(Get(PlanGraph(policy, kOwnDevice, graph)).nodes[0].reason == PlanReason::kAngle);
}

FRESH_TEST("unknown ops, a misspelt rule and a rule on a quantised weight are findings") {
  Graph graph{std::vector<GraphTensor>(3), {{"my::MUL_MAT", "ffn_down", {0, 1}, {2}}}};
  GraphPlan plan = Get(PlanGraph(With("autocast.cpu.ops.my::MULMAT=fp32"), kOwnDevice, graph));
  REQUIRE(plan.findings.size() == 2);
  CHECK(plan.findings[0].kind == FindingKind::kUnknownOp);
  CHECK_HAS(plan.findings[1].message, "did you mean \"my::MUL_MAT\"");

  graph.nodes[0].op = "onnx::MatMul";
  graph.tensors[0] = {DType::kNone, false, true, 0, 0, "Q4_K"};
  plan = Get(PlanGraph(With("dtype=float16"), kOwnDevice, graph));
  CHECK(
      (plan.nodes[0].reason == PlanReason::kOwnType && plan.casts == 0 && plan.to_convert.empty()));
  CHECK(plan.findings.empty());
  for (const char* json :
       {R"({"modules": [{"match": "ffn_down", "dtype": "float32"}]})", R"({"storage": "bfloat16"})",
        R"({"autocast.cpu.ops.linear": "fp32"})"}) {
    plan = Get(PlanGraph(FromJson(json), kOwnDevice, graph));
    CHECK_HAS(fmt::format("{}", fmt::join(plan.warnings, " ")), "stays in \"Q4_K\"");
  }

  // A kernel that takes such a weight beside any activations declares it as a kept input.
  Policy policy = With("dtype=float16");
  REQUIRE_OK(policy.DeclareOp("my::mixed", {OpClass::kProduct, "", {}, 0b1}));
  graph.nodes[0].op = "my::mixed";
  CHECK(Get(PlanGraph(policy, kOwnDevice, graph)).nodes[0].inputs ==
        std::vector{DType::kNone, DType::kFloat16});
}

}  // namespace
}  // namespace mixprec::test
