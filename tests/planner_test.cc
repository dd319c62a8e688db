#include "mixprec/analysis/planner.h"

#include <random>
#include <set>

#include "mixprec/dialects.h"
#include "testing.h"

namespace mixprec::test {
namespace {

constexpr DeviceType kDevice = DeviceType::kCuda;

// From lines such as "y = Mul x x", with ";" between them. A number is a constant: a scalar, a
// vector as in 2v, or a matrix as in 2m. A node's module is its result's name up to any digit, and
// the last result is the graph's.
Graph GraphOf(const std::string& text) {
  Graph graph;
  std::map<std::string, std::size_t> index;
  const auto tensor = [&](const std::string& name) {
    const auto [entry, is_new] = index.try_emplace(name, index.size());
    const double value = name[0] <= '9' ? std::stod(name) : 0;
    const ConstantShape shape = name.back() == 'v'   ? ConstantShape::kVector
                                : name.back() == 'm' ? ConstantShape::kAny
                                                     : ConstantShape::kScalar;
    if (is_new)
      graph.tensors.push_back({DType::kFloat32, false, value != 0, value, value, {}, shape});
    return entry->second;
  };
  for (const std::string& line : Split(text, ';')) {
    const Strings words = Split(line, ' ');
    GraphNode& node =
        graph.nodes.emplace_back(GraphNode{"onnx::" + words[2],
                                           words[0].substr(0, words[0].find_first_of("123")),
                                           {},
                                           {tensor(words[0])}});
    for (std::size_t i = 3; i < words.size(); ++i) node.inputs.push_back(tensor(words[i]));
  }
  graph.tensors[graph.nodes.back().outputs[0]].is_output = true;
  return graph;
}

// One letter for each node: float32, half, bfloat16, or - for one that is kept.
std::string Letters(const std::string& graph, const Policy& policy = Policy()) {
  std::string letters;
  for (const NodePlan& node : Get(PlanGraph(policy, kDevice, GraphOf(graph))).nodes) {
    letters += node.dtype == DType::kFloat16 ? 'h'
               : node.dtype == DType::kNone  ? '-'
                                             : Name(node.dtype)[0];
  }
  return letters;
}

FRESH_TEST("a chain stays in float32 until it is normalised") {
  const std::string in = "a = MatMul x 2; ";
  const std::string out = "; r = Relu n; q = Add r a; y = MatMul q 2";
  CHECK(Letters(in + "s = Mul a a; m = ReduceMean s; t = Sqrt m; n = Div a t" + out).substr(0, 5) ==
        "hffff");
  CHECK(Letters(in + "s = Abs a; m = ReduceMean s; t = Sqrt m; n = Div a t" + out) == "hhhhhhhh");
  CHECK(Letters(in + "s = Pow a 2; t = Sqrt s; i = Div 1 t; n = Mul a i; y = MatMul n 2") ==
        "hffffh");
  CHECK(Letters(in + "e = Exp a; y = MatMul e 2") == "hff");
  CHECK(Letters(in + "e = Exp a; y = MatMul e 2", With("autocast.cuda.dtype=bfloat16")) == "bfb");
  CHECK(Letters("a = MatMul x 2; t = Transpose a; c = Cos t; y = MatMul c 2") == "fffh");
  CHECK(Letters(in + "s = Sin x; p = Pow s 2; y = MatMul p 2") == "hffh");
}

// The expected dtypes are those that torch.autocast gives the same ops.
FRESH_TEST("an op takes the widest of its inputs, apart from a scalar or a layer's bias") {
  const auto middle = [](const std::string& node) {
    return Letters("a = MatMul x 2m; " + node + "; y = MatMul a1 2m")[1];
  };
  CHECK(middle("a1 = Add a a") == 'h');
  CHECK(middle("a1 = Add a x") == 'f');
  CHECK(middle("a1 = Mul a 3") == 'h');
  CHECK(middle("a1 = Mul a 3v") == 'f');
  CHECK(middle("a1 = Add a 3v") == 'h');
  CHECK(middle("a1 = Add a 1e-6v") == 'h');
  CHECK(middle("a1 = Add a 3m") == 'f');
  CHECK(Letters("a = MatMul x 2m; b = Add a 3v; y = MatMul b 2m") == "hfh");
  const Policy mixed = FromJson(R"({"modules": [{"match": "b", "dtype": "bfloat16"}]})");
  CHECK(Letters("a = MatMul x 2m; b = MatMul x 3m; c = Mul a b; y = MatMul c 2m", mixed) == "hbfh");
  CHECK(Letters("b = MatMul x 3m; c = Relu b; b1 = MatMul c 2m", mixed) == "bbb");
}

FRESH_TEST("a cast comes before a move only if that changes no value") {
  CHECK(Letters("t = Transpose 2m; y = MatMul x t") == "hh");
  CHECK(Letters("t = Transpose 2m; a = MatMul x t; y = Add a t") == "fhf");
  CHECK(Letters("t = Transpose 1e5m; y = MatMul x t") == "ff");
}

FRESH_TEST("the first product of an angle stays in float32") {
  CHECK(Letters("a = MatMul x 2m; b = Div a 2; y = Sin b") == "fff");
  CHECK(Letters("a = MatMul x 2m; b = MatMul a 2m; c = Mul b 3; y = Sin c").substr(0, 2) == "hh");
}

FRESH_TEST("a mask stays finite") {
  for (const std::string mask : {"mask", "3e38m"}) {
    const GraphPlan plan =
        Get(PlanGraph(Policy(), kDevice, GraphOf("y = Attention q q q " + mask)));
    CHECK(plan.nodes[0].dtype == DType::kFloat16);
    const GraphCast& cast = plan.to_convert.empty() ? plan.to_cast.at(1) : plan.to_convert[0];
    CHECK((cast.uses.at(0).input == 3 && cast.at_least > -65504 && cast.at_least < -32768));
    CHECK(plan.to_cast[0].at_least == -HUGE_VAL);
  }
  CHECK(Letters("y = Gemm x x 1e9v") == "f");
}

FRESH_TEST("a node goes by all of its names, and a wildcard does not take it for a module") {
  Graph graph = GraphOf("attn = MatMul x x");
  graph.nodes[0].other_modules = {"norm"};
  graph.nodes[0].names = {"/attn/MatMul_1"};
  for (const auto& [pattern, matches] : std::map<std::string, bool>{
           {"norm", true}, {"attn.MatMul_*", true}, {"attn.*", false}, {"MatMul", false}}) {
    const Policy policy =
        FromJson(R"({"modules": [{"dtype": "float32", "match": ")" + pattern + "\"}]}");
    const GraphPlan plan = Get(PlanGraph(policy, kDevice, graph));
    CHECK((plan.nodes[0].dtype == DType::kFloat32) == matches);
    CHECK(plan.warnings.empty() == matches);
  }
}

FRESH_TEST("a constant is never lost in silence") {
  CHECK(Letters("a = MatMul x 2; b = Add a 1e9; c = Relu b; d = Tanh c; y = MatMul d 2") ==
        "hfffh");
  CHECK(Letters("a = MatMul x 2; b = Add a 1e-12; c = Div a b; y = MatMul c 2") == "hffh");
  CHECK_HAS(Get(PlanGraph(Policy(), kDevice, GraphOf("y = MatMul x 1e5"))).warnings.at(0),
            "does not fit float16");
  Graph graph = GraphOf("y = MatMul x 2");
  graph.tensors[2].smallest = 1e-9;
  CHECK(Get(PlanGraph(Policy(), kDevice, graph)).nodes[0].dtype == DType::kFloat16);
  graph.nodes[0].op = "onnx::Mul";
  const Policy narrow = FromJson(R"({"autocast": {"cuda": {"ops": {"onnx::Mul": "float16"}}}})");
  CHECK(Get(PlanGraph(narrow, kDevice, graph)).nodes[0].dtype == DType::kFloat32);
}

FRESH_TEST("rules reach a graph by module, by counterpart and by the dialect's own name") {
  const std::string graph = "a = MatMul x 2; s = Softmax a; u = Mystery s; head = Gemm u 2";
  CHECK(Letters(graph) == "hf-h");
  CHECK(Letters(graph, FromJson(R"({"modules": [{"match": "head", "dtype": "float32"}]})")) ==
        "hf-f");
  const Policy by_aten =
      With("autocast.cuda.ops.linear=fp32 autocast.cuda.ops.softmax=lower_precision_fp");
  CHECK(Letters(graph, by_aten) == "fh-f");
  CHECK(Letters(graph, With("autocast.cuda.ops.onnx::gemm=bfloat16", by_aten)) == "fh-b");
  CHECK_HAS(ErrorOf(PlanGraph(With("autocast.cuda.ops.linear=banned"), kDevice, GraphOf(graph))),
            "banned");
  CHECK_HAS(ErrorOf(PlanGraph(Policy(), kDevice, GraphOf("a = Relu b; b = Relu x"))),
            "used before");
}

FRESH_TEST("the fast query follows counterparts through changes and scopes") {
  const AutocastRegion region(kDevice);
  const auto gets = [](const std::string& op) {
    std::string fast = Cast(kDevice, op, "float32");
    const std::vector<Input> inputs = InputsOf("float32", "cuda");
    CHECK(fast == DTypesOf(CurrentPolicy().Autocast(kDevice, op, inputs), inputs));
    return fast;
  };
  CHECK(gets("jax::dot_general") == "float16");
  SetAll("autocast.cuda.ops.linear=fp32 autocast.cuda.ops.onnx::MatMul=float16");
  CHECK(gets("jax::dot_general") == "float32");
  CHECK(gets("onnx::MatMul") == "float16");
  const ScopedOverride scope(With("autocast.cuda.ops.bmm=bfloat16"));
  CHECK(gets("jax::dot_general") == "bfloat16");
  CHECK(gets("onnx::MatMul") == "bfloat16");
  CHECK(gets("onnx::Gemm") == "float32");
}

FRESH_TEST("hints stay within a dialect, and every counterpart is an op of ATen's") {
  std::set<std::string> names;
  Policy policy;
  ForEachDialectOp([&](std::string_view dialect, std::string_view name, const OpFacts& op) {
    CHECK(names.insert(fmt::format("{}{}", dialect, name)).second);
    for (const std::string& other : Split(std::string(op.like), ','))
      REQUIRE_OK(ApplySetting(policy, "autocast.cpu.ops." + other, "fp32"));
  });
  CAPTURE(warnings);
  CHECK(warnings.empty());
  CHECK(Policy().Rule(kDevice, "Sum").value == OpRule());
  With("autocast.cuda.ops.onnx::Sofmax=fp32 autocast.cuda.ops.Add=fp32");
  CHECK_HAS(warnings.at(0), "onnx::Softmax");
  CHECK_HAS(warnings.at(1), "onnx::Add");
}

// Counted without the planner, for a dtype on each node.
std::size_t CastsOf(const Graph& graph, const std::vector<DType>& dtypes) {
  std::vector<std::set<DType>> needed(graph.tensors.size());
  needed[0].insert(DType::kFloat32);
  for (std::size_t n = 0; n < dtypes.size(); ++n) {
    for (const std::size_t t : graph.nodes[n].inputs) needed[t].insert(dtypes[n]);
    needed[graph.nodes[n].outputs[0]].insert(dtypes[n]);
  }
  std::size_t casts = 0;
  for (std::size_t t = 0; t < needed.size(); ++t) {
    if (graph.tensors[t].is_output) needed[t].insert(DType::kFloat32);
    casts += needed[t].size() - 1;
  }
  return casts;
}

FRESH_TEST("the plan has as few casts as brute force finds within PyTorch's dtypes") {
  const Policy policy = FromJson(R"({"modules": [{"match": "other", "dtype": "bfloat16"}]})");
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    Graph graph{{GraphTensor{}}, {}};
    std::vector<DType> in_torch;
    std::vector<std::size_t> free;
    for (std::size_t n = 0; n < 10; ++n) {
      const char* ops[] = {"onnx::MatMul", "onnx::Softmax", "onnx::Add", "onnx::Sub",
                           "onnx::MatMul"};
      const std::size_t op = random() % 5;
      const bool is_other = round % 2 == 0 && random() % 3 == 0;
      graph.nodes.push_back({ops[op],
                             is_other ? "other" : "",
                             {random() % (n + 1), n - random() % (n / 2 + 1)},
                             {n + 1}});
      graph.tensors.push_back({DType::kFloat32, random() % 6 == 0});
      const auto given = [&](std::size_t i) {
        const std::size_t t = graph.nodes[n].inputs[i];
        return t == 0 ? DType::kFloat32 : in_torch[t - 1];
      };
      const DType product = is_other ? DType::kBFloat16 : DType::kFloat16;
      const DType promoted = given(0) == given(1) ? given(0) : DType::kFloat32;
      in_torch.push_back(op == 1 ? DType::kFloat32 : op == 2 || op == 3 ? promoted : product);
      if ((op == 2 || op == 3) && promoted != DType::kFloat32) free.push_back(n);
    }
    std::vector<DType> dtypes = in_torch;
    std::size_t fewest = SIZE_MAX;
    for (std::size_t choice = 0; choice >> free.size() == 0; ++choice) {
      for (std::size_t i = 0; i < free.size(); ++i)
        dtypes[free[i]] = (choice >> i & 1U) != 0 ? in_torch[free[i]] : DType::kFloat32;
      fewest = std::min(fewest, CastsOf(graph, dtypes));
    }
    const GraphPlan plan = Get(PlanGraph(policy, kDevice, graph));
    for (const std::size_t n : free) dtypes[n] = plan.nodes[n].dtype;
    for (std::size_t n = 0; n < dtypes.size(); ++n) CHECK(plan.nodes[n].dtype == dtypes[n]);
    CHECK(CastsOf(graph, dtypes) == fewest);
    CHECK(plan.casts == fewest);
    // A runtime that inserts only the listed casts gives every input its node's dtype.
    std::map<std::pair<std::size_t, std::size_t>, DType> cast_to;
    for (const GraphCast& cast : plan.to_cast) {
      for (const GraphUse use : cast.uses) {
        CHECK(graph.nodes[use.node].inputs[use.input] == cast.tensor);
        cast_to[{use.node, use.input}] = cast.to;
      }
    }
    for (std::size_t n = 0; n < dtypes.size(); ++n) {
      for (std::size_t i = 0; i < 2; ++i) {
        const std::size_t t = graph.nodes[n].inputs[i];
        CHECK(cast_to.try_emplace({n, i}, t == 0 ? DType::kFloat32 : dtypes[t - 1]).first->second ==
              dtypes[n]);
      }
    }
  }
}

}  // namespace
}  // namespace mixprec::test
