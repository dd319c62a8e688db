#include "mixprec/analysis/planner.h"

#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "analysis/min_cut.h"
#include "analysis/node_rules.h"
#include "base/errors.h"

namespace mixprec {
namespace {

using detail::IsCastable;
using detail::NodeRule;

// Of its dtype's limit, for the lowest value of a mask. The rest is left for the score.
constexpr double kMaskShare = 0.875;

absl::Status CheckGraph(const Graph& graph) {
  std::vector<bool> seen(graph.tensors.size());
  for (std::size_t n = 0; n < graph.nodes.size(); ++n) {
    const GraphNode& node = graph.nodes[n];
    for (const std::vector<std::size_t>* side : {&node.inputs, &node.outputs}) {
      for (const std::size_t i : *side) {
        if (i >= seen.size())
          return detail::Invalid("node {} names tensor {}, but there are {}", n, i, seen.size());
        if (side == &node.outputs && seen[i])
          return detail::Invalid("node {} makes tensor {}, which was made or used before", n, i);
        seen[i] = true;
      }
    }
  }
  return absl::OkStatus();
}

// For each tensor: the dtypes in which it must exist, and the free nodes that make or use it.
struct Needs {
  DTypeSet fixed;
  std::vector<std::size_t> free;  // If the node that makes it is free, that is the first.
  bool is_hoisted = false;        // That node is.
};

std::vector<Needs> NeedsOf(const Graph& graph, const std::vector<NodeRule>& rules) {
  std::vector<Needs> needs(graph.tensors.size());
  std::vector<bool> is_made(needs.size());
  for (std::size_t n = 0; n < rules.size(); ++n) {
    const GraphNode& node = graph.nodes[n];
    const auto add = [&](std::size_t tensor, bool is_cast) {
      if (is_cast && rules[n].is_free()) {
        needs[tensor].free.push_back(n);
      } else {
        needs[tensor].fixed.Insert(is_cast ? rules[n].dtype : graph.tensors[tensor].dtype);
      }
    };
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (rules[n].op.op_class != OpClass::kReads)
        add(node.inputs[i], rules[n].Casts(graph, node, i));
    }
    for (const std::size_t output : node.outputs) {
      if (rules[n].dtype != DType::kNone && rules[n].op.result != DType::kNone) {
        needs[output].fixed.Insert(rules[n].op.result);
      } else {
        add(output, rules[n].dtype != DType::kNone);
      }
      is_made[output] = true;
      needs[output].is_hoisted = rules[n].is_hoisted && rules[n].op.result == DType::kNone;
    }
  }
  for (std::size_t t = 0; t < needs.size(); ++t) {
    const GraphTensor& tensor = graph.tensors[t];
    if (tensor.is_output || !is_made[t]) needs[t].fixed.Insert(tensor.dtype);
    if (tensor.is_constant || !IsCastable(tensor.dtype)) needs[t] = {};
  }
  return needs;
}

// A tensor costs one for each dtype in which it exists. So it has a vertex that is cut if any of
// its free nodes is wide, and one for each narrow dtype that is cut if any of them has that.
std::vector<bool> NarrowNodes(const std::vector<NodeRule>& rules, const std::vector<Needs>& needs) {
  detail::MinCut cut;
  for (std::size_t n = 0; n < rules.size(); ++n) cut.AddVertex();
  for (const auto& [fixed, free, is_hoisted] : needs) {
    if (free.empty()) continue;
    for (std::size_t i = 1; is_hoisted && i < free.size(); ++i) cut.AddEdge(free[0], free[i]);
    const bool may_be_wide = !fixed.Contains(DType::kFloat32);
    // Where both vertices exist, starting with the flow between them saves most of the work.
    bool carries = may_be_wide && !fixed.Contains(rules[free[0]].dtype);
    const std::size_t any_wide = may_be_wide ? cut.AddVertex(1) : 0;
    for (std::size_t i = 0; may_be_wide && i < free.size(); ++i)
      cut.AddEdge(any_wide, free[i], carries && i == 0);
    for (const DType narrow : {DType::kBFloat16, DType::kFloat16}) {
      std::size_t any_narrow = 0;
      for (const std::size_t n : free) {
        if (rules[n].dtype != narrow || fixed.Contains(narrow)) continue;
        if (any_narrow == 0) any_narrow = cut.AddVertex(-1);
        cut.AddEdge(n, any_narrow, n == free[0] && std::exchange(carries, false));
      }
    }
  }
  return cut.Solve();
}

// Fills in `to_cast` and `to_convert` from the dtypes of the nodes and the tensors.
void ListCasts(const Graph& graph, const ModelPlan& modules, const std::vector<NodeRule>& rules,
               GraphPlan& plan) {
  std::vector<GraphCast> all;
  std::map<std::tuple<std::size_t, DType, bool>, std::size_t> positions;
  std::vector<bool> is_used_as_it_is(graph.tensors.size());
  std::vector<bool> has_storage(graph.tensors.size());
  const auto cast_of = [&](std::size_t tensor, DType needed, bool is_mask) -> GraphCast* {
    if (needed == plan.tensors[tensor]) {
      is_used_as_it_is[tensor] = true;
      return nullptr;
    }
    const GraphTensor& given = graph.tensors[tensor];
    const double lowest = kMaskShare * Info(needed).Max();
    const bool is_limited =
        is_mask && Info(needed).Max() < Info(plan.tensors[tensor]).Max() &&
        (!given.is_constant || (given.shape == ConstantShape::kAny && given.largest > lowest));
    const auto [entry, is_new] = positions.try_emplace({tensor, needed, is_limited}, all.size());
    if (is_new) all.push_back({tensor, plan.tensors[tensor], needed});
    if (is_limited) all[entry->second].at_least = -lowest;
    return &all[entry->second];
  };
  for (std::size_t n = 0; n < graph.nodes.size(); ++n) {
    for (std::size_t i = 0; i < graph.nodes[n].inputs.size(); ++i) {
      const std::size_t t = graph.nodes[n].inputs[i];
      if (GraphCast* cast = cast_of(t, plan.nodes[n].inputs[i], rules[n].op.TakesMask(i)))
        cast->uses.push_back({n, i});
      if (modules[n].names_storage() && !modules[n].platform.keeps_storage) has_storage[t] = true;
    }
  }
  for (std::size_t t = 0; t < graph.tensors.size(); ++t) {
    if (!graph.tensors[t].is_output) continue;
    if (GraphCast* cast = cast_of(t, graph.tensors[t].dtype, false)) cast->is_output = true;
  }
  for (GraphCast& cast : all) {
    const bool is_constant = graph.tensors[cast.tensor].is_constant;
    // Converting a constant would undo the storage that the policy gives it.
    const bool must_stay = is_constant && has_storage[cast.tensor];
    cast.keeps_original = must_stay || is_used_as_it_is[cast.tensor];
    (is_constant && !must_stay ? plan.to_convert : plan.to_cast).push_back(std::move(cast));
  }
  plan.casts = plan.to_cast.size();
}

}  // namespace

std::vector<Module> ModulesOf(const Graph& graph) {
  std::vector<Module> modules;
  modules.reserve(graph.nodes.size());
  for (const GraphNode& node : graph.nodes) {
    modules.emplace_back(node.module).other_names = node.other_modules;
    modules.back().node_names = node.names;
  }
  return modules;
}

const char* Describe(PlanReason reason) {
  constexpr const char* kPhrases[] = {"it keeps its dtypes",
                                      "the op is not known",
                                      "the op's class says so",
                                      "an op rule says so",
                                      "its module's settings say so",
                                      "this takes the fewest casts",
                                      "its values are not yet normalised",
                                      "it has a part in an angle",
                                      "a constant does not fit",
                                      "the runtime lacks the dtype for this op",
                                      "a tensor has a type of the runtime's own",
                                      "it takes the widest dtype of its inputs"};
  return kPhrases[static_cast<std::size_t>(reason)];
}

absl::StatusOr<GraphPlan> PlanGraph(const ModelPlan& model, const Graph& graph) {
  MIXPREC_RETURN_IF_ERROR(CheckGraph(graph));
  GraphPlan plan;
  detail::Complaints complaints;
  const ModelPlan modules = PlanMore(model, ModulesOf(graph));
  MIXPREC_ASSIGN_OR_RETURN(rules, detail::RulesForNodes(modules, graph, complaints));
  detail::Promote(graph, rules, complaints);
  const std::vector<bool> is_narrow = NarrowNodes(rules, NeedsOf(graph, rules));

  for (const GraphTensor& tensor : graph.tensors) plan.tensors.push_back(tensor.dtype);
  plan.nodes.reserve(rules.size());
  for (std::size_t n = 0; n < rules.size(); ++n) {
    const NodeRule& rule = rules[n];
    const GraphNode& node = graph.nodes[n];
    const bool is_wide = rule.is_free() && !is_narrow[n];
    NodePlan& own =
        plan.nodes.emplace_back(NodePlan{is_wide ? DType::kFloat32 : rule.dtype, rule.reason, {}});
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const std::size_t t = node.inputs[i];
      const DType as_it_is =
          rule.op.op_class == OpClass::kReads ? plan.tensors[t] : graph.tensors[t].dtype;
      own.inputs.push_back(rule.Casts(graph, node, i) ? own.dtype : as_it_is);
    }
    for (const std::size_t t : node.outputs) {
      if (own.dtype != DType::kNone && IsCastable(plan.tensors[t]))
        plan.tensors[t] = rule.Result(own.dtype);
    }
  }
  ListCasts(graph, modules, rules, plan);
  plan.findings = complaints.Findings();
  std::set<std::string> ops;
  for (const GraphNode& node : graph.nodes) ops.insert(node.op);
  FindDeadOpRules(model, ops, plan.findings);
  plan.warnings = WarningsIn(plan.findings);
  return plan;
}

absl::StatusOr<GraphPlan> PlanGraph(const Policy& policy, DeviceType device, const Graph& graph) {
  Target target{device};
  target.opens_region = target.keeps_storage = true;
  MIXPREC_ASSIGN_OR_RETURN(model, Resolve(policy, target, ModulesOf(graph)));
  MIXPREC_ASSIGN_OR_RETURN(plan, PlanGraph(model, graph));
  plan.findings.insert(plan.findings.begin(), model.findings.begin(), model.findings.end());
  plan.warnings = WarningsIn(plan.findings);
  return std::move(plan);
}

}  // namespace mixprec
