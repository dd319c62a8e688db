// The C ABI's planner.
#include <deque>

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
    GraphTensor& tensor = graph.tensors.emplace_back(
        GraphTensor{dtype, one.is_output != 0, one.is_constant != 0, one.largest, one.smallest});
    if (one.is_constant == MIXPREC_CONSTANT_SCALAR) tensor.shape = ConstantShape::kScalar;
    if (one.is_constant == MIXPREC_CONSTANT_VECTOR) tensor.shape = ConstantShape::kVector;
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

// A mixprec_graph_plan with all that it points to.
class OwnedPlan : public mixprec_graph_plan {
 public:
  explicit OwnedPlan(GraphPlan plan)
      : mixprec_graph_plan{}, plan_(std::move(plan)), findings_(FindingsInC(plan_.findings)) {
    for (const NodePlan& node : plan_.nodes) {
      nodes_.push_back(static_cast<mixprec_dtype>(node.dtype));
      reasons_.push_back(static_cast<mixprec_reason>(node.reason));
    }
    for (const DType dtype : plan_.tensors) tensors_.push_back(static_cast<mixprec_dtype>(dtype));
    for (const GraphCast& cast : plan_.to_cast) Add(cast);
    for (const GraphCast& cast : plan_.to_convert) Add(cast);
    static_cast<mixprec_graph_plan&>(*this) = {
        nodes_.data(),           reasons_.data(),      tensors_.data(),
        casts_.data(),           plan_.to_cast.size(), casts_.data() + plan_.to_cast.size(),
        plan_.to_convert.size(), findings_.data(),     findings_.size()};
  }

 private:
  void Add(const GraphCast& cast) {
    std::vector<mixprec_graph_use>& uses = uses_.emplace_back();
    for (const GraphUse use : cast.uses) uses.push_back({use.node, use.input});
    casts_.push_back({cast.tensor, static_cast<mixprec_dtype>(cast.from),
                      static_cast<mixprec_dtype>(cast.to), uses.data(), uses.size(),
                      cast.is_output ? 1 : 0, cast.keeps_original ? 1 : 0, cast.at_least});
  }

  GraphPlan plan_;
  std::vector<mixprec_finding> findings_;
  std::vector<mixprec_dtype> nodes_;
  std::vector<mixprec_reason> reasons_;
  std::vector<mixprec_dtype> tensors_;
  std::deque<std::vector<mixprec_graph_use>> uses_;
  std::vector<mixprec_graph_cast> casts_;
};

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
                             ToEnum<PlanReason>("reason", reason, MIXPREC_REASON_PROMOTED + 1));
    return Give(Describe(known), phrase);
  });
}

mixprec_status mixprec_model_plan_graph(const mixprec_model_plan* model, const mixprec_graph* graph,
                                        const char* const* own_types,
                                        const mixprec_graph_plan** plan) {
  return Call({model, graph, plan}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(given, GraphOf(*graph));
    for (std::size_t t = 0; own_types != nullptr && t < given.tensors.size(); ++t) {
      if (own_types[t] != nullptr) given.tensors[t].own_type = own_types[t];
    }
    MIXPREC_ASSIGN_OR_RETURN(found, PlanGraph(model->model, given));
    return Give(new OwnedPlan(std::move(found)), plan);
  });
}

void mixprec_graph_plan_destroy(const mixprec_graph_plan* plan) {
  delete static_cast<const OwnedPlan*>(plan);
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace mixprec::c_api
