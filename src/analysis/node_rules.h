// The planner's first step: what the policy and safety leave open for each node.
#ifndef MIXPREC_ANALYSIS_NODE_RULES_H_
#define MIXPREC_ANALYSIS_NODE_RULES_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/lookup.h"
#include "mixprec/analysis/planner.h"
#include "mixprec/dialects.h"

namespace mixprec::detail {

constexpr bool IsCastable(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kBFloat16 || dtype == DType::kFloat16;
}

// Counts what goes wrong, so that a large graph gives one warning for each cause.
class Complaints {
 public:
  void Add(const std::string& what, const GraphNode& node) {
    ++found_.try_emplace(what, 0, &node).first->second.first;
  }
  void Add(const std::vector<std::string>& lines) { lines_ = lines; }
  [[nodiscard]] std::vector<std::string> Lines() const {
    std::vector<std::string> warnings = lines_;
    for (const auto& [what, where] : found_) {
      warnings.push_back(fmt::format("{} ({} node(s), the first at {})", what, where.first,
                                     Quote(where.second->module)));
    }
    return warnings;
  }

 private:
  std::vector<std::string> lines_;
  std::map<std::string, std::pair<std::size_t, const GraphNode*>> found_;
};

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
  bool loses_elements = false;  // In `dtype`, some elements of a constant become zero.
};

absl::StatusOr<std::vector<NodeRule>> RulesForNodes(const Policy& policy, DeviceType device,
                                                    const Graph& graph, Complaints& complaints);

}  // namespace mixprec::detail

#endif  // MIXPREC_ANALYSIS_NODE_RULES_H_
