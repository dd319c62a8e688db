// The C ABI's planner.
#include "absl/types/span.h"
#include "c_api/boundary.h"
#include "mixprec/analysis/planner.h"
#include "mixprec/c_analysis.h"

namespace mixprec::c_api {
namespace {

absl::StatusOr<Graph> GraphOf(const mixprec_graph& given) {
  if (IfAny(given.tensor_count, given.tensors) == nullptr ||
      IfAny(given.node_count, given.nodes) == nullptr)
    return detail::Invalid("the graph's tensors or nodes are null");
  Graph graph;
  for (const mixprec_graph_tensor& one : absl::MakeSpan(given.tensors, given.tensor_count)) {
    MIXPREC_ASSIGN_OR_RETURN(dtype, ToDType(one.dtype));
    graph.tensors.push_back(
        {dtype, one.is_output != 0, one.is_constant != 0, one.largest, one.smallest});
  }
  for (const mixprec_graph_node& one : absl::MakeSpan(given.nodes, given.node_count)) {
    if (one.op == nullptr || IfAny(one.input_count, one.inputs) == nullptr ||
        IfAny(one.output_count, one.outputs) == nullptr)
      return detail::Invalid("the op, the inputs or the outputs of node {} are null",
                             graph.nodes.size());
    GraphNode& node =
        graph.nodes.emplace_back(GraphNode{one.op,
                                           one.module != nullptr ? one.module : "",
                                           {one.inputs, one.inputs + one.input_count},
                                           {one.outputs, one.outputs + one.output_count}});
    for (const DTypeInfo& row : kDTypes) {
      if ((one.unsupported >> detail::Index(row.id) & 1U) != 0) node.unsupported.Insert(row.id);
    }
  }
  return graph;
}

absl::Status GivePlan(const GraphPlan& found, mixprec_plan& plan) {
  MIXPREC_RETURN_IF_ERROR(Give(found.warnings, &plan.warnings));
  const auto put = [](std::int32_t* array, std::size_t i, auto value) {
    if (array != nullptr) array[i] = static_cast<std::int32_t>(value);
  };
  std::size_t input = 0;
  for (std::size_t n = 0; n < found.nodes.size(); ++n) {
    put(plan.node_dtypes, n, found.nodes[n].dtype);
    put(plan.reasons, n, found.nodes[n].reason);
    for (const DType dtype : found.nodes[n].inputs) put(plan.input_dtypes, input++, dtype);
  }
  for (std::size_t t = 0; t < found.tensors.size(); ++t)
    put(plan.tensor_dtypes, t, found.tensors[t]);
  return Give(found.casts, &plan.casts);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

mixprec_status mixprec_plan_graph(const mixprec_policy* policy, mixprec_device device,
                                  const mixprec_graph* graph, mixprec_plan* plan) {
  return Call({policy, graph, plan}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToDevice(device));
    MIXPREC_ASSIGN_OR_RETURN(given, GraphOf(*graph));
    MIXPREC_ASSIGN_OR_RETURN(found, PlanGraph(policy->value, known, given));
    return GivePlan(found, *plan);
  });
}

mixprec_status mixprec_describe_reason(mixprec_reason reason, const char** phrase) {
  return Call({phrase}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known,
                             ToEnum<PlanReason>("reason", reason, MIXPREC_REASON_UNSUPPORTED + 1));
    return Give(Describe(known), phrase);
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace mixprec::c_api
