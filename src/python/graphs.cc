// The planner, and the tables of the dialects.
#include "mixprec/analysis/planner.h"
#include "mixprec/dialects.h"
#include "python/record.h"

namespace mixprec::python {
namespace {

std::vector<std::optional<DType>> EachOrNone(const std::vector<DType>& dtypes) {
  std::vector<std::optional<DType>> each;
  each.reserve(dtypes.size());
  for (const DType dtype : dtypes) each.push_back(OrNone(dtype));
  return each;
}

std::size_t AddTensor(Graph& graph, const std::optional<Text>& dtype, bool is_output,
                      bool is_constant, double largest, double smallest) {
  graph.tensors.push_back({DTypeOrNone(dtype), is_output, is_constant, largest, smallest});
  return graph.tensors.size() - 1;
}

void AddNode(Graph& graph, const std::string& op, const std::string& module,
             const std::vector<std::size_t>& inputs, const std::vector<std::size_t>& outputs,
             const std::vector<std::string>& unsupported) {
  GraphNode node{op, module, inputs, outputs};
  for (const std::string& dtype : unsupported) node.unsupported.Insert(Get(ParseDType(dtype)));
  graph.nodes.push_back(std::move(node));
}

}  // namespace

void BindGraphs(nb::module_& m) {
  nb::class_<Graph>(m, "Graph")
      .def(nb::init<>())
      .def("add_tensor", AddTensor, "dtype"_a.none(), "is_output"_a, "is_constant"_a, "largest"_a,
           "smallest"_a, "Gives its position.")
      .def("add_node", AddNode, "op"_a, "module"_a, "inputs"_a, "outputs"_a, "unsupported"_a);
  Record<NodePlan>(m, "NodePlan", "What becomes of one node.")
      .Field(
          "dtype", [](const NodePlan& self) { return OrNone(self.dtype); },
          "None if the node stays as it is.")
      .Field("reason", [](const NodePlan& self) { return Describe(self.reason); })
      .Field(
          "inputs", [](const NodePlan& self) { return EachOrNone(self.inputs); },
          "The dtype that each input must have.");
  nb::class_<GraphPlan>(m, "GraphPlan")
      .def_ro("nodes", &GraphPlan::nodes)
      .def_prop_ro("tensors", [](const GraphPlan& self) { return EachOrNone(self.tensors); })
      .def_ro("findings", &GraphPlan::findings);
  m.def(
      "plan_graph",
      [](const ModelPlan& model, const Graph& graph) { return Get(PlanGraph(model, graph)); },
      "model"_a, "graph"_a);
  m.def(
      "kept_inputs",
      [](Text name) {
        const std::optional<OpFacts> op = FindDialectOp(name);
        return op ? std::optional(op->kept_inputs) : std::nullopt;
      },
      "op"_a, "A mask of the inputs that are never cast, or None for an op that no table has.");
}

}  // namespace mixprec::python
