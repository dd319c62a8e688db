// The planner's first step: what the policy and safety leave open for each node.
#ifndef MIXPREC_ANALYSIS_NODE_RULES_H_
#define MIXPREC_ANALYSIS_NODE_RULES_H_

#include <string>
#include <vector>

#include "mixprec/analysis/planner.h"
#include "mixprec/dialects.h"

namespace mixprec::detail {

constexpr bool IsCastable(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kBFloat16 || dtype == DType::kFloat16;
}

struct NodeRule {
  // Whether an input gets the node's dtype.
  [[nodiscard]] bool Casts(const Graph& graph, const GraphNode& node, std::size_t input) const {
    return dtype != DType::kNone && !op.Keeps(input) &&
           IsCastable(graph.tensors[node.inputs[input]].dtype);
  }

  DialectOp op{};
  // With kFewestCasts the node may have this dtype or float32. Otherwise it is decided.
  DType dtype = DType::kNone;
  PlanReason reason = PlanReason::kKept;
};

absl::StatusOr<std::vector<NodeRule>> RulesForNodes(const Policy& policy, DeviceType device,
                                                    const Graph& graph,
                                                    std::vector<std::string>& warnings);

}  // namespace mixprec::detail

#endif  // MIXPREC_ANALYSIS_NODE_RULES_H_
