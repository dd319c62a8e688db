#include "analysis/node_rules.h"

#include <algorithm>
#include <map>

#include "base/lookup.h"
#include "mixprec/names.h"

namespace mixprec::detail {
namespace {

absl::StatusOr<NodeRule> RuleFor(const ModulePlan& module, const std::string& op) {
  const OpPlan plan = PlanOp(module, op);
  if (plan.is_banned)
    return Invalid("the op {} is banned under autocast by {}", Quote(op),
                   Describe(module.Rule(op).source));
  if (plan.dtype != DType::kNone && !IsCastable(plan.dtype)) {
    return Invalid(
        "the rule for {} asks for {}, but a graph is planned in float32, bfloat16 and float16",
        Quote(op), Name(plan.dtype));
  }
  return NodeRule{plan.facts, plan.dtype, plan.reason};
}

// Keeps a node that would cast a tensor of the runtime's own type, or make one.
void MindOwnTypes(const Graph& graph, const GraphNode& node, const ModulePlan& plan, NodeRule& rule,
                  Complaints& complaints) {
  const bool is_asked = rule.reason == PlanReason::kOpRule || plan.dtype != DType::kNone ||
                        plan.storage != DType::kNone ||
                        plan.region.state == Region::State::kFullPrecision;
  std::string type;
  const auto look_at = [&](const GraphTensor& tensor, bool is_kept) {
    // A constant of no known dtype is such a tensor too.
    if (tensor.own_type.empty() && !(tensor.is_constant && tensor.dtype == DType::kNone)) return;
    type = tensor.own_type.empty() ? "a type of the runtime's own" : Quote(tensor.own_type);
    if (!is_kept && rule.dtype != DType::kNone)
      rule = {rule.op, DType::kNone, PlanReason::kOwnType};
  };
  for (std::size_t i = 0; i < node.inputs.size(); ++i)
    look_at(graph.tensors[node.inputs[i]], rule.op.Keeps(i));
  for (const std::size_t output : node.outputs) look_at(graph.tensors[output], false);
  if (is_asked && !type.empty()) {
    complaints.Add(
        Format("a rule cannot hold at {}, since a tensor stays in {}", Escape(node.op), type), node,
        FindingKind::kOwnType);
  }
}

// What a product's module asks for, and no plan of a graph can give.
void MindProduct(const Graph& graph, const GraphNode& node, const ModulePlan& plan,
                 const NodeRule& rule, Complaints& complaints) {
  if (!plan.recipe.empty())
    complaints.Add("no recipe is applied to a graph, so a product has the region's dtype", node,
                   FindingKind::kRecipeNotRun);
  // Full precision asks only that the weight is wide where it is used.
  if (!plan.names_storage() && (plan.storage == DType::kNone || rule.dtype != DType::kNone)) return;
  const bool differs = std::any_of(node.inputs.begin(), node.inputs.end(), [&](std::size_t i) {
    const GraphTensor& tensor = graph.tensors[i];
    return tensor.is_constant && tensor.own_type.empty() && IsCastable(tensor.dtype) &&
           tensor.dtype != plan.storage;
  });
  if (plan.platform.keeps_storage && plan.names_storage()) {
    complaints.Add(
        "no storage is applied to a graph, so a weight keeps its dtype or takes its node's", node,
        FindingKind::kStorageKept);
  } else if (differs) {
    complaints.Add(Format("a weight is not stored in {}", Name(plan.storage)), node,
                   FindingKind::kStorageKept);
  }
}

}  // namespace

absl::StatusOr<std::vector<NodeRule>> RulesForNodes(const ModelPlan& nodes, const Graph& graph,
                                                    Complaints& complaints) {
  std::map<std::pair<std::size_t, std::string_view>, NodeRule> known;
  std::vector<NodeRule> rules;
  rules.reserve(graph.nodes.size());
  for (const GraphNode& node : graph.nodes) {
    const ModulePlan& plan = nodes[rules.size()];
    const auto [entry, is_new] = known.try_emplace({nodes.plan_of[rules.size()], node.op});
    if (is_new) {
      MIXPREC_ASSIGN_OR_RETURN(rule, RuleFor(plan, node.op));
      entry->second = rule;
    }
    NodeRule& rule = rules.emplace_back(entry->second);
    MindOwnTypes(graph, node, plan, rule, complaints);
    if (rule.op.op_class == OpClass::kProduct) MindProduct(graph, node, plan, rule, complaints);
  }
  const auto is_unknown = [](const NodeRule& rule) {
    return rule.reason == PlanReason::kUnknownOp;
  };
  if (!rules.empty() && std::all_of(rules.begin(), rules.end(), is_unknown)) {
    complaints.Add(
        Format("no op of the graph is known, so nothing is planned; declare ops such as {}",
               Quote(graph.nodes[0].op)),
        graph.nodes[0], FindingKind::kUnknownOp);
  }
  return rules;
}

}  // namespace mixprec::detail
