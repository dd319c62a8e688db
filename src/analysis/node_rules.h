// The planner's first step: what the policy asks of each node.
#ifndef MIXPREC_ANALYSIS_NODE_RULES_H_
#define MIXPREC_ANALYSIS_NODE_RULES_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/lookup.h"
#include "mixprec/analysis/planner.h"

namespace mixprec::detail {

constexpr bool IsCastable(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kBFloat16 || dtype == DType::kFloat16;
}

// Counts what goes wrong, so that a large graph gives one warning for each cause.
class Complaints {
 public:
  void Add(const std::string& what, const GraphNode& node,
           FindingKind kind = FindingKind::kGraphNode) {
    ++found_.try_emplace(what, Cause{kind, &node}).first->second.count;
  }

  [[nodiscard]] std::vector<Finding> Findings() const {
    std::vector<Finding> findings;
    findings.reserve(found_.size());
    for (const auto& [what, cause] : found_)
      findings.push_back(
          {cause.kind, Format("{} ({} node(s), the first at {})", what, cause.count,
                              Quote(cause.first->names.empty() ? cause.first->module
                                                               : cause.first->names[0]))});
    return findings;
  }

 private:
  struct Cause {
    FindingKind kind;
    const GraphNode* first;
    std::size_t count = 0;
  };

  std::map<std::string, Cause> found_;
};

struct NodeRule {
  // Whether an input gets the node's dtype.
  [[nodiscard]] bool Casts(const Graph& graph, const GraphNode& node, std::size_t input) const {
    return dtype != DType::kNone && !op.Keeps(input) &&
           IsCastable(graph.tensors[node.inputs[input]].dtype);
  }

  // The dtype in which it makes its results when it runs in `runs_in`.
  [[nodiscard]] DType Result(DType runs_in) const {
    return op.result != DType::kNone ? op.result : runs_in;
  }

  [[nodiscard]] bool is_free() const { return reason == PlanReason::kFewestCasts; }

  OpFacts op{};
  // With kFewestCasts the node may have this dtype or float32. Otherwise it is decided.
  DType dtype = DType::kNone;
  PlanReason reason = PlanReason::kKept;
  bool is_hoisted = false;  // It is free, but may be narrow only if all of its users are.
};

// `nodes` has the plan of each node's module.
absl::StatusOr<std::vector<NodeRule>> RulesForNodes(const ModelPlan& nodes, const Graph& graph,
                                                    Complaints& complaints);

// Its second, in promotion.cc. This leaves a node free only where float32 and the narrow dtype are
// both right.
void Promote(const Graph& graph, std::vector<NodeRule>& rules, Complaints& complaints);

}  // namespace mixprec::detail

#endif  // MIXPREC_ANALYSIS_NODE_RULES_H_
