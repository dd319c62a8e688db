#include "analysis/node_rules.h"

#include <algorithm>
#include <map>

#include "base/lookup.h"
#include "mixprec/names.h"

namespace mixprec::detail {
namespace {

constexpr DType kF32 = DType::kFloat32;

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

// Values that may lie outside float16's range, and their reciprocals.
enum class Range : std::uint8_t { kOrdinary, kInverse, kLarge };

// Goes through the nodes in order, and keeps in float32 those that are not safe in their dtype.
class Safety {
 public:
  Safety(const Graph& graph, Complaints& complaints)
      : graph_(graph), complaints_(complaints), ranges_(graph.tensors.size()) {}

  void Check(const GraphNode& node, NodeRule& rule) {
    KeepIfNothingToCast(node, rule);
    Range in = Range::kOrdinary;
    for (const std::size_t input : node.inputs) in = std::max(in, ranges_[input]);
    Range out = RangeAfter(node, rule.op.range, in);
    if (rule.op.op_class == OpClass::kProduct) out = Range::kOrdinary;
    if (rule.dtype != DType::kNone && rule.dtype != kF32) {
      const bool is_free = rule.reason == PlanReason::kFewestCasts;
      // A product in bfloat16 has float32's range, and adds in float32.
      const bool minds_range =
          is_free || (rule.reason == PlanReason::kTable && rule.dtype == DType::kFloat16);
      if (!ConstantsFit(node, rule, out)) {
        rule = {rule.op, kF32, PlanReason::kConstant};
      } else if (minds_range && std::max(in, out) != Range::kOrdinary) {
        rule = {rule.op, kF32, PlanReason::kRange};
      } else if ((is_free || rule.reason == PlanReason::kTable) && !HasFloat32Input(node)) {
        rule = {rule.op};
      }
    }
    if (rule.dtype != DType::kNone && node.unsupported.Contains(rule.dtype)) {
      if (rule.reason != PlanReason::kFewestCasts && ChangesAnInput(node, rule))
        complaints_.Add(Format("{} cannot run in {} here", Escape(node.op), Name(rule.dtype)),
                        node);
      rule = {rule.op, DType::kNone, PlanReason::kUnsupported};
    }
    for (const std::size_t output : node.outputs)
      ranges_[output] = IsFloat(graph_.tensors[output].dtype) ? out : Range::kOrdinary;
  }

 private:
  [[nodiscard]] bool HasFloat32Input(const GraphNode& node) const {
    return std::any_of(node.inputs.begin(), node.inputs.end(),
                       [&](std::size_t i) { return graph_.tensors[i].dtype == kF32; });
  }

  [[nodiscard]] bool ChangesAnInput(const GraphNode& node, const NodeRule& rule) const {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (rule.Casts(graph_, node, i) && graph_.tensors[node.inputs[i]].dtype != rule.dtype)
        return true;
    }
    return false;
  }

  void KeepIfNothingToCast(const GraphNode& node, NodeRule& rule) const {
    bool has_input = false;
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      has_input = has_input || rule.Casts(graph_, node, i);
    const auto is_foreign = [&](std::size_t i) {
      const DType dtype = graph_.tensors[i].dtype;
      return graph_.tensors[i].own_type.empty() &&
             (dtype == DType::kNone || (IsFloat(dtype) && !IsCastable(dtype)));
    };
    if (rule.dtype != DType::kNone &&
        (!has_input || std::any_of(node.inputs.begin(), node.inputs.end(), is_foreign) ||
         std::any_of(node.outputs.begin(), node.outputs.end(), is_foreign))) {
      rule = {rule.op};
    }
  }

  [[nodiscard]] Range RangeAfter(const GraphNode& node, RangeEffect effect, Range in) const {
    if (effect == RangeEffect::kGrows) return Range::kLarge;
    if (effect == RangeEffect::kBounds || effect == RangeEffect::kTakesAngle)
      return Range::kOrdinary;
    if (effect == RangeEffect::kInverts) return in == Range::kOrdinary ? in : Range::kInverse;
    if (node.inputs.size() != 2) return in;
    const std::size_t left = node.inputs[0];
    const std::size_t right = node.inputs[1];
    const auto is_constant = [&](std::size_t i) { return graph_.tensors[i].is_constant; };
    if (effect == RangeEffect::kDivides && ranges_[right] == Range::kLarge)
      return is_constant(left) ? Range::kInverse : Range::kOrdinary;
    if (effect != RangeEffect::kMultiplies) return in;
    if (left == right) return Range::kLarge;
    const bool normalises = (ranges_[left] == Range::kInverse && !is_constant(right)) ||
                            (ranges_[right] == Range::kInverse && !is_constant(left));
    return normalises ? Range::kOrdinary : in;
  }

  // A constant that is wholly out of range, as a mask or an epsilon can be, also marks the result.
  bool ConstantsFit(const GraphNode& node, NodeRule& rule, Range& out) {
    const DTypeInfo& narrow = Info(rule.dtype);
    bool fit = true;
    bool loses_some = false;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const GraphTensor& tensor = graph_.tensors[node.inputs[i]];
      if (!tensor.is_constant || tensor.largest == 0 || !rule.Casts(graph_, node, i)) continue;
      const bool misfits = tensor.largest > narrow.Max() || tensor.largest < narrow.MinNormal();
      if (misfits && rule.op.range != RangeEffect::kBounds) out = Range::kLarge;
      fit = fit && !misfits;
      loses_some = loses_some || tensor.smallest <= narrow.MinSubnormal() / 2;
    }
    // Trained weights nearly always have a few tiny elements. They matter only in a divisor.
    fit = fit && !(loses_some && rule.op.range == RangeEffect::kDivides);
    rule.loses_elements = loses_some;
    if (!fit && rule.reason != PlanReason::kFewestCasts) {
      complaints_.Add(Format("a node stays in float32, as a constant does not fit {}", narrow.name),
                      node);
    }
    return fit;
  }

  const Graph& graph_;
  Complaints& complaints_;
  std::vector<Range> ranges_;
};

// A position times a frequency, as in a rotary embedding, is useless in 16 bits. So the node that
// computes an angle stays in float32, with those that move its operands and its result.
void KeepAngles(const Graph& graph, std::vector<NodeRule>& rules) {
  enum Use : std::uint8_t { kOther, kOperand, kAngle };
  std::vector<Use> uses(graph.tensors.size(), kOther);
  for (std::size_t n = rules.size(); n-- > 0;) {
    NodeRule& rule = rules[n];
    Use use = rule.op.range == RangeEffect::kTakesAngle ? kAngle : kOther;
    for (const std::size_t output : graph.nodes[n].outputs) use = std::max(use, uses[output]);
    const bool passes_on = rule.op.op_class == OpClass::kMoves ||
                           rule.op.op_class == OpClass::kReads ||
                           rule.op.range == RangeEffect::kTakesAngle;
    if (use == kOther || (use == kOperand && !passes_on)) continue;
    if (rule.dtype != kF32 &&
        (rule.reason == PlanReason::kFewestCasts || rule.reason == PlanReason::kTable))
      rule = {rule.op, kF32, PlanReason::kAngle};
    for (const std::size_t input : graph.nodes[n].inputs)
      uses[input] = std::max(uses[input], passes_on ? use : kOperand);
  }
}

}  // namespace

std::vector<Module> ModulesOf(const Graph& graph) {
  std::vector<Module> modules;
  modules.reserve(graph.nodes.size());
  for (const GraphNode& node : graph.nodes) modules.emplace_back(node.module);
  return modules;
}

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
  KeepAngles(graph, rules);
  Safety safety(graph, complaints);
  for (std::size_t n = 0; n < rules.size(); ++n) safety.Check(graph.nodes[n], rules[n]);
  return rules;
}

}  // namespace mixprec::detail
