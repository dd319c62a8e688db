// From what the policy asks of each node to what its values allow: PyTorch's promotion, and the
// guards that keep a node in float32.
#include <algorithm>
#include <optional>

#include "analysis/node_rules.h"
#include "mixprec/names.h"

namespace mixprec::detail {
namespace {

constexpr DType kF32 = DType::kFloat32;

bool IsLike(const NodeRule& rule, std::string_view op) {
  return Cut(rule.op.like, ',').first == op;
}

// Whether a guard may change the node. It may not if a user's rule has decided it.
bool IsOpen(const NodeRule& rule) { return rule.is_free() || rule.reason == PlanReason::kTable; }

void KeepIfNothingToCast(const Graph& graph, const GraphNode& node, NodeRule& rule) {
  bool has_input = false;
  for (std::size_t i = 0; i < node.inputs.size(); ++i)
    has_input = has_input || rule.Casts(graph, node, i);
  const auto is_foreign = [&](std::size_t i) {
    const DType dtype = graph.tensors[i].dtype;
    return graph.tensors[i].own_type.empty() &&
           (dtype == DType::kNone || (IsFloat(dtype) && !IsCastable(dtype)));
  };
  if (rule.dtype != DType::kNone &&
      (!has_input || std::any_of(node.inputs.begin(), node.inputs.end(), is_foreign) ||
       std::any_of(node.outputs.begin(), node.outputs.end(), is_foreign))) {
    rule = {rule.op};
  }
}

// For each node, whether any floats that it takes come from a product.
std::vector<bool> AfterProducts(const Graph& graph, const std::vector<NodeRule>& rules) {
  std::vector<bool> is_after(rules.size());
  std::vector<bool> from_product(graph.tensors.size());
  for (std::size_t n = 0; n < rules.size(); ++n) {
    for (const std::size_t t : graph.nodes[n].inputs) is_after[n] = is_after[n] || from_product[t];
    for (const std::size_t t : graph.nodes[n].outputs) {
      from_product[t] = IsFloat(graph.tensors[t].dtype) &&
                        (is_after[n] || rules[n].op.op_class == OpClass::kProduct);
    }
  }
  return is_after;
}

// A position times a frequency, as in a rotary embedding, is useless in 16 bits. So a product stays
// in float32 if its result is an angle. If it is the first on its path, it also does when its
// result is only a part of one.
void KeepAngles(const Graph& graph, std::vector<NodeRule>& rules) {
  enum Use : std::uint8_t { kOther, kPart, kAngle };
  const std::vector<bool> is_after_product = AfterProducts(graph, rules);
  std::vector<Use> uses(graph.tensors.size(), kOther);
  for (std::size_t n = rules.size(); n-- > 0;) {
    NodeRule& rule = rules[n];
    Use use = kOther;
    for (const std::size_t output : graph.nodes[n].outputs) use = std::max(use, uses[output]);
    if (rule.op.range == RangeEffect::kTakesAngle) {
      use = kAngle;
    } else if (rule.op.op_class == OpClass::kProduct) {
      const bool is_needed = use == kAngle || (use == kPart && !is_after_product[n]);
      if (is_needed && IsOpen(rule) && IsNarrow(rule.dtype))
        rule = {rule.op, kF32, PlanReason::kAngle};
      use = kOther;
    } else if (rule.op.range == RangeEffect::kBounds) {
      use = kOther;
    } else if (rule.op.op_class != OpClass::kMoves && rule.op.op_class != OpClass::kReads) {
      use = std::min(use, kPart);
    }
    for (const std::size_t input : graph.nodes[n].inputs) {
      if (IsFloat(graph.tensors[input].dtype)) uses[input] = std::max(uses[input], use);
    }
  }
}

// An exponential turns a logit's rounding into a relative error that grows with the logit.
void WidenLogits(const Graph& graph, std::vector<NodeRule>& rules) {
  std::vector<bool> is_logit(graph.tensors.size());
  for (std::size_t n = rules.size(); n-- > 0;) {
    const GraphNode& node = graph.nodes[n];
    OpFacts& op = rules[n].op;
    const bool gives_logit = std::any_of(node.outputs.begin(), node.outputs.end(),
                                         [&](std::size_t t) { return is_logit[t]; });
    if (gives_logit && node.can_widen) op.result = kF32;
    const bool passes_on = op.op_class >= OpClass::kFollows && op.range != RangeEffect::kBounds;
    if (!IsLike(rules[n], "exp") && !(gives_logit && passes_on)) continue;
    for (const std::size_t t : node.inputs) is_logit[t] = IsFloat(graph.tensors[t].dtype);
  }
}

// Values that may lie outside float16's range, and their reciprocals. No power of a unit one does.
enum class Range : std::uint8_t { kUnit, kOrdinary, kInverse, kLarge };

// What a tensor is to an op that follows its inputs.
enum class Part : std::uint8_t {
  kValue,
  kScalar,  // A constant that takes the dtype of the others.
  kFill,    // Copies of a scalar. They do so only where data is moved, since they may start a sum.
  kVector,  // A constant that does so as a bias.
};

// Goes through the nodes in order, with the dtype that PyTorch would have for each tensor.
class Promotion {
 public:
  Promotion(const Graph& graph, Complaints& complaints)
      : graph_(graph), complaints_(complaints), known_(graph.tensors.size()) {
    for (std::size_t t = 0; t < known_.size(); ++t) {
      const GraphTensor& tensor = graph.tensors[t];
      known_[t].dtype = tensor.dtype;
      known_[t].is_weight = tensor.is_constant;
      if (tensor.is_constant && tensor.shape != ConstantShape::kAny)
        known_[t].part = tensor.shape == ConstantShape::kScalar ? Part::kScalar : Part::kVector;
    }
  }

  void Visit(const GraphNode& node, NodeRule& rule) {
    Range in = Range::kUnit;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (!rule.op.TakesMask(i)) in = std::max(in, known_[node.inputs[i]].range);
    }
    Range out = RangeAfter(node, rule, in);
    if (IsNarrow(rule.dtype)) Guard(node, rule, in, out);
    if (rule.dtype != DType::kNone && node.unsupported.Contains(rule.dtype)) GiveWay(node, rule);
    const Part part = PartAfter(node, rule);
    const bool has_weight = rule.op.op_class == OpClass::kProduct && node.inputs.size() == 2 &&
                            (known_[node.inputs[0]].is_weight || known_[node.inputs[1]].is_weight);
    const bool is_weight = rule.op.op_class == OpClass::kMoves && !node.inputs.empty() &&
                           known_[node.inputs[0]].is_weight;
    for (const std::size_t t : node.outputs) {
      if (graph_.tensors[t].is_constant || !IsFloat(graph_.tensors[t].dtype)) continue;
      const DType dtype = rule.dtype != DType::kNone ? rule.Result(rule.dtype) : known_[t].dtype;
      known_[t] = {dtype, out, part, is_weight, has_weight ? &node : nullptr};
    }
  }

 private:
  struct Known {
    DType dtype = DType::kNone;
    Range range = Range::kOrdinary;
    Part part = Part::kValue;
    bool is_weight = false;             // It is a constant, or one that has been moved.
    const GraphNode* linear = nullptr;  // The product with a weight that makes it.
  };

  void Guard(const GraphNode& node, NodeRule& rule, Range in, Range& out) {
    const DType widest = rule.is_free() ? WidestInput(node, rule) : rule.dtype;
    if (IsNarrow(widest)) rule.dtype = widest;
    const bool fits = ConstantsFit(node, rule, out);
    // A product in bfloat16 has float32's range, and adds in float32.
    const bool minds_range =
        rule.is_free() || (rule.reason == PlanReason::kTable && rule.dtype == DType::kFloat16);
    if (!fits) {
      if (!rule.is_free()) {
        complaints_.Add(
            Format("a node stays in float32, as a constant does not fit {}", Name(rule.dtype)),
            node);
      }
      rule = {rule.op, kF32, PlanReason::kConstant};
    } else if (widest == kF32) {
      rule = {rule.op, kF32, PlanReason::kPromoted};
    } else if (minds_range && std::max(in, out) > Range::kOrdinary) {
      rule = {rule.op, kF32, PlanReason::kRange};
    }
  }

  // Exporters write a linear layer as a product and a sum, which PyTorch runs as one op.
  [[nodiscard]] bool IsBias(const GraphNode& node, const NodeRule& rule, std::size_t input) const {
    if (!IsLike(rule, "add") || node.inputs.size() != 2) return false;
    const GraphNode* linear = known_[node.inputs[1 - input]].linear;
    return known_[node.inputs[input]].part == Part::kVector && linear != nullptr &&
           linear->module == node.module;
  }

  [[nodiscard]] DType WidestInput(const GraphNode& node, const NodeRule& rule) const {
    std::optional<DType> widest;
    std::optional<DType> of_scalars;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (!rule.Casts(graph_, node, i)) continue;
      const Known& input = known_[node.inputs[i]];
      const bool yields = input.part == Part::kScalar || IsBias(node, rule, i) ||
                          (input.part == Part::kFill && rule.op.op_class == OpClass::kMoves);
      std::optional<DType>& found = yields ? of_scalars : widest;
      found = found.value_or(input.dtype) == input.dtype ? input.dtype : kF32;
    }
    return widest.value_or(of_scalars.value_or(kF32));
  }

  [[nodiscard]] Part PartAfter(const GraphNode& node, const NodeRule& rule) const {
    const auto is_float = [&](std::size_t t) { return IsFloat(graph_.tensors[t].dtype); };
    const bool moves = rule.op.op_class == OpClass::kMoves || IsLike(rule, "expand");
    if (!moves || std::count_if(node.inputs.begin(), node.inputs.end(), is_float) != 1)
      return Part::kValue;
    const Part part = known_[node.inputs[0]].part;
    return part == Part::kScalar ? Part::kFill : part;
  }

  // To float32 if the node is in 16 bits as it stands, and otherwise to what it has.
  void GiveWay(const GraphNode& node, NodeRule& rule) {
    bool changes = false;
    bool is_narrow = false;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const DType given = graph_.tensors[node.inputs[i]].dtype;
      changes = changes || (rule.Casts(graph_, node, i) && given != rule.dtype);
      is_narrow = is_narrow || (rule.Casts(graph_, node, i) && IsNarrow(given));
    }
    if (changes && !rule.is_free() && rule.reason != PlanReason::kPromoted)
      complaints_.Add(Format("{} cannot run in {} here", Escape(node.op), Name(rule.dtype)), node);
    const bool widens = is_narrow && !node.unsupported.Contains(kF32);
    rule = {rule.op, widens ? kF32 : DType::kNone, PlanReason::kUnsupported};
  }

  [[nodiscard]] Range RangeAfter(const GraphNode& node, const NodeRule& rule, Range in) const {
    const RangeEffect effect = rule.op.range;
    if (rule.op.op_class == OpClass::kProduct || effect == RangeEffect::kBounds)
      return Range::kOrdinary;
    if (effect == RangeEffect::kTakesAngle) return Range::kUnit;
    const bool squares = effect == RangeEffect::kMultiplies && node.inputs.size() == 2 &&
                         node.inputs[0] == node.inputs[1];
    if (effect == RangeEffect::kGrows || squares) {
      const bool of_unit = !node.inputs.empty() && known_[node.inputs[0]].range == Range::kUnit;
      return of_unit ? Range::kOrdinary : Range::kLarge;
    }
    in = std::max(in, Range::kOrdinary);
    if (effect == RangeEffect::kInverts) return in == Range::kOrdinary ? in : Range::kInverse;
    if (node.inputs.size() != 2) return in;
    const std::size_t left = node.inputs[0];
    const std::size_t right = node.inputs[1];
    const auto is_constant = [&](std::size_t i) { return graph_.tensors[i].is_constant; };
    if (effect == RangeEffect::kDivides && known_[right].range == Range::kLarge)
      return is_constant(left) ? Range::kInverse : Range::kOrdinary;
    const bool normalises = (known_[left].range == Range::kInverse && !is_constant(right)) ||
                            (known_[right].range == Range::kInverse && !is_constant(left));
    return effect == RangeEffect::kMultiplies && normalises ? Range::kOrdinary : in;
  }

  // A constant that is wholly out of range, as a mask or an epsilon can be, also marks the result.
  bool ConstantsFit(const GraphNode& node, const NodeRule& rule, Range& out) const {
    const DTypeInfo& narrow = Info(rule.dtype);
    bool in_range = node.fill <= narrow.Max();
    bool loses_some = false;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const GraphTensor& tensor = graph_.tensors[node.inputs[i]];
      if (!tensor.is_constant || tensor.largest == 0 || !rule.Casts(graph_, node, i)) continue;
      if (rule.op.TakesMask(i) && tensor.shape == ConstantShape::kAny) continue;
      const bool is_bias = (rule.op.op_class == OpClass::kProduct && i >= 2 &&
                            tensor.shape == ConstantShape::kVector) ||
                           IsBias(node, rule, i);
      const bool is_tiny = tensor.largest < narrow.MinNormal() && !is_bias;
      in_range = in_range && tensor.largest <= narrow.Max() && !is_tiny;
      loses_some = loses_some || (tensor.smallest <= narrow.MinSubnormal() / 2 && !is_bias);
    }
    if (!in_range && rule.op.range != RangeEffect::kBounds) out = Range::kLarge;
    // Trained weights nearly always have a few tiny elements, which vanish in a product's sums.
    // In an elementwise op each one stands alone, as a divisor or an epsilon does.
    return in_range && !(loses_some && rule.op.op_class == OpClass::kFollows);
  }

  const Graph& graph_;
  Complaints& complaints_;
  std::vector<Known> known_;
};

// Frees the nodes that move float32 data which all of their users may narrow alike. A cast before
// such a node gives the same values as one after it.
void Hoist(const Graph& graph, std::vector<NodeRule>& rules) {
  std::vector<DType> wanted(graph.tensors.size(), DType::kNone);
  const auto join = [](DType& so_far, DType more) {
    so_far = so_far == DType::kNone || so_far == more ? more : kF32;
  };
  for (std::size_t n = rules.size(); n-- > 0;) {
    const GraphNode& node = graph.nodes[n];
    NodeRule& rule = rules[n];
    if (rule.reason == PlanReason::kPromoted && rule.op.op_class == OpClass::kMoves) {
      DType dtype = DType::kNone;
      for (const std::size_t t : node.outputs) {
        if (graph.tensors[t].is_output) dtype = kF32;
        if (wanted[t] != DType::kNone && IsFloat(graph.tensors[t].dtype)) join(dtype, wanted[t]);
      }
      if (IsNarrow(dtype) && !node.unsupported.Contains(dtype) && node.fill <= Info(dtype).Max())
        rule = {rule.op, dtype, PlanReason::kFewestCasts, true};
    }
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const bool is_plain = rule.Casts(graph, node, i) && !rule.op.TakesMask(i);
      join(wanted[node.inputs[i]], is_plain ? rule.dtype : kF32);
    }
  }
}

}  // namespace

void Promote(const Graph& graph, std::vector<NodeRule>& rules, Complaints& complaints) {
  for (std::size_t n = 0; n < rules.size(); ++n)
    KeepIfNothingToCast(graph, graph.nodes[n], rules[n]);
  KeepAngles(graph, rules);
  WidenLogits(graph, rules);
  Promotion promotion(graph, complaints);
  for (std::size_t n = 0; n < rules.size(); ++n) promotion.Visit(graph.nodes[n], rules[n]);
  Hoist(graph, rules);
}

}  // namespace mixprec::detail
