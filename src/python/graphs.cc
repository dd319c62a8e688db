// The planner, and the tables of the dialects.
#include "mixprec/analysis/planner.h"
#include "mixprec/dialects.h"
#include "python/binding.h"

namespace mixprec::python {
namespace {

using Indices = std::vector<std::size_t>;
using NamedTensor = std::tuple<std::optional<Text>, bool, bool, double, double>;
using NamedNode = std::tuple<std::string, std::string, Indices, Indices, std::vector<Text>>;

// Each node's dtype, reason and inputs' dtypes; each tensor's dtype; the warnings.
nb::tuple Plan(const Policy& policy, Text device, const std::vector<NamedTensor>& tensors,
               const std::vector<NamedNode>& nodes) {
  Graph graph;
  for (const auto& [dtype, is_output, is_constant, largest, smallest] : tensors)
    graph.tensors.push_back({DTypeOrNone(dtype), is_output, is_constant, largest, smallest});
  for (const auto& [op, module, inputs, outputs, unsupported] : nodes) {
    GraphNode& node = graph.nodes.emplace_back(GraphNode{op, module, inputs, outputs});
    for (const Text dtype : unsupported) node.unsupported.Insert(Get(ParseDType(dtype)));
  }
  const GraphPlan plan = Get(PlanGraph(policy, Get(ParseDeviceType(device)), graph));
  const auto names_of = [](const std::vector<DType>& dtypes) {
    nb::list names;
    for (const DType dtype : dtypes) names.append(NameOrNone(dtype));
    return names;
  };
  nb::list planned;
  for (const NodePlan& node : plan.nodes)
    planned.append(
        nb::make_tuple(NameOrNone(node.dtype), Describe(node.reason), names_of(node.inputs)));
  return nb::make_tuple(planned, names_of(plan.tensors), plan.warnings);
}

}  // namespace

void BindGraphs(nb::module_& m) {
  m.def("plan_graph", Plan);
  // A node's answer, or what runs for it on a chip.
  m.def(
      "precision_on",
      [](const Policy& policy, Text name, const std::optional<Text>& chip) {
        const Node node = Get(ParseNode(name));
        const std::optional<Hardware> hardware = ChipOrNone(chip);
        return Name(hardware ? EffectivePrecision(policy, *hardware, node).value
                             : policy.Fp32Precision(node.backend, node.op));
      },
      nb::arg(), nb::arg(), nb::arg().none());
  // A mask of the inputs that are never cast, or None for an op that no table has.
  m.def("kept_inputs", [](Text name) {
    const DialectOp op = FindDialectOp(name);
    return op.name.empty() ? std::nullopt : std::optional(op.kept_inputs);
  });
}

}  // namespace mixprec::python
