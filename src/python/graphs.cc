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

using Names = std::vector<std::string>;

std::size_t AddTensor(Graph& graph, const std::optional<Text>& dtype, bool is_output,
                      const std::string& own_type) {
  graph.tensors.push_back({DTypeOrNone(dtype), is_output, false, 0, 0, own_type});
  return graph.tensors.size() - 1;
}

void MakeConstant(Graph& graph, std::size_t position, double largest, double smallest,
                  std::optional<std::size_t> rank) {
  GraphTensor& tensor = graph.tensors.at(position);
  tensor.is_constant = true;
  tensor.largest = largest;
  tensor.smallest = smallest;
  if (rank == 0U) tensor.shape = ConstantShape::kScalar;
  if (rank == 1U) tensor.shape = ConstantShape::kVector;
}

void AddNode(Graph& graph, const std::string& op, const Module& module,
             const std::vector<std::size_t>& inputs, const std::vector<std::size_t>& outputs,
             const Names& unsupported, double fill, bool can_widen) {
  GraphNode node{op,   module.name, inputs, outputs, {}, module.other_names, module.node_names,
                 fill, can_widen};
  for (const std::string& dtype : unsupported) node.unsupported.Insert(Get(ParseDType(dtype)));
  graph.nodes.push_back(std::move(node));
}

std::vector<std::pair<std::size_t, std::size_t>> UsesOf(const GraphCast& cast) {
  std::vector<std::pair<std::size_t, std::size_t>> uses;
  uses.reserve(cast.uses.size());
  for (const GraphUse use : cast.uses) uses.emplace_back(use.node, use.input);
  return uses;
}

}  // namespace

void BindGraphs(nb::module_& m) {
  nb::class_<Graph>(m, "Graph")
      .def(nb::init<>())
      .def("add_tensor", AddTensor, "dtype"_a.none(), "is_output"_a, "own_type"_a,
           "Gives its position.")
      .def("make_constant", MakeConstant, "tensor"_a, "largest"_a, "smallest"_a, "rank"_a.none())
      .def("add_node", AddNode, "op"_a, "module"_a, "inputs"_a, "outputs"_a, "unsupported"_a,
           "fill"_a, "can_widen"_a);
  nb::class_<GraphCast>(m, "GraphCast")
      .def_ro("tensor", &GraphCast::tensor)
      .def_ro("to", &GraphCast::to)
      .def_prop_ro("uses", UsesOf, "Each is a node and one of its inputs.")
      .def_ro("is_output", &GraphCast::is_output)
      .def_ro("at_least", &GraphCast::at_least);
  nb::class_<OpFacts>(m, "OpFacts")
      .def_prop_ro("op_class",
                   [](const OpFacts& self) { return detail::RowOf(kOpClasses, self.op_class); })
      .def("keeps", &OpFacts::Keeps, "input"_a);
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
      .def_ro("to_cast", &GraphPlan::to_cast)
      .def_ro("to_convert", &GraphPlan::to_convert)
      .def_ro("findings", &GraphPlan::findings);
  m.def(
      "plan_graph",
      [](const ModelPlan& model, const Graph& graph) { return Get(PlanGraph(model, graph)); },
      "model"_a, "graph"_a);
  m.def(
      "op_facts", [](Text name) { return FindDialectOp(name); }, "op"_a,
      "None for an op that no built-in table has.");
}

}  // namespace mixprec::python
