// One query for all that a kernel needs. A table is made once from a model's plan, which has the
// device, and never changes. So every answer is from one policy, on any thread, whatever is
// installed or entered later.
#ifndef MIXPREC_KERNELS_H_
#define MIXPREC_KERNELS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "mixprec/rules/op_plan.h"

namespace mixprec {

struct alignas(8) KernelTypes {
  DType storage = DType::kNone;  // Of the module's parameters. kNone leaves them as they are.
  DType operands =
      DType::kNone;  // What to cast its inputs to, but for the kept ones. kNone casts none.
  DType accumulator = DType::kFloat32;
  DType result = DType::kNone;             // kNone if it follows from inputs that are not cast.
  Precision algorithm = Precision::kIeee;  // For a product of float32 operands.
  bool has_recipe = false;  // The operands are then scaled further, as ModulePlan::Products says.
  bool is_banned = false;   // The op must not run.
};

namespace detail {

// The op of the precision tree that a product belongs to, by the name of PyTorch's op.
constexpr Op TreeOpOf(std::string_view family) {
  const auto has = [&](std::string_view part) {
    return family.find(part) != std::string_view::npos;
  };
  if (has("conv")) return Op::kConv;
  return has("rnn") || has("lstm") || has("gru") ? Op::kRnn : Op::kMatmul;
}

inline KernelTypes TypesFor(const ModulePlan& plan, const Module& module, std::string_view op,
                            const OpPlan& own) {
  KernelTypes types;
  types.storage = plan.storage != DType::kNone ? plan.storage : module.stored;
  if (own.reason != PlanReason::kFewestCasts) types.operands = own.dtype;
  types.result = own.facts.result != DType::kNone ? own.facts.result : types.operands;
  types.is_banned = own.is_banned;
  if (own.facts.op_class != OpClass::kProduct) return types;
  const std::string_view closest =
      own.facts.like.empty() ? FamilyOf(StripPrefix(op, "aten::")) : Cut(own.facts.like, ',').first;
  LinearCall call{module.shape, types.storage != DType::kNone ? types.storage : DType::kFloat32,
                  false, op, TreeOpOf(closest)};
  for (const char* linear : kLinearOps)
    call.has_weight = call.has_weight || closest == FamilyOf(linear);
  const Arithmetic how = plan.ArithmeticFor(plan.region, call);
  types.accumulator = how.accumulator;
  types.algorithm = plan.Algorithm(call.node);
  types.has_recipe = how.recipe.runs();
  return types;
}

}  // namespace detail

class KernelTable {
 public:
  // Handles. Each is a position in one of the lists that the table was made from.
  enum class ModuleId : std::size_t {};
  enum class OpId : std::size_t {};

  // `modules` can be any of the model's, and `ops` are the runtime's, such as "ggml::MUL_MAT".
  KernelTable(const rules::ModelPlan& model, const std::vector<rules::Module>& modules,
              const std::vector<std::string>& ops)
      : op_count_(ops.size()) {
    const rules::ModelPlan plans =
        PlanModel(model.policy, model.unruled.platform, modules, model.names);
    // Modules of which the same is known share a row.
    std::map<std::tuple<std::size_t, DType, std::size_t, std::size_t, std::size_t>, std::size_t>
        starts;
    std::vector<bool> is_known(ops.size(), modules.empty());
    for (std::size_t m = 0; m < modules.size(); ++m) {
      const rules::Module& module = modules[m];
      const auto [entry, is_new] =
          starts.try_emplace({plans.plan_of[m], module.stored, module.shape.rows,
                              module.shape.inner, module.shape.columns},
                             cells_.size());
      rows_.push_back(entry->second);
      modules_.try_emplace(module.name, ModuleId{m});
      for (std::size_t o = 0; is_new && o < ops.size(); ++o) {
        const rules::OpPlan own = PlanOp(plans[m], ops[o]);
        cells_.push_back(detail::TypesFor(plans[m], module, ops[o], own));
        if (own.reason != PlanReason::kUnknownOp) is_known[o] = true;
      }
    }
    for (std::size_t o = 0; o < ops.size(); ++o) {
      ops_.try_emplace(ops[o], OpId{o});
      if (is_known[o] ||
          detail::Lists(detail::kAtenOps, detail::FamilyOf(detail::StripPrefix(ops[o], "aten::"))))
        continue;
      findings_.push_back({rules::FindingKind::kUnknownOp,
                           "the op " + detail::Quote(ops[o]) +
                               " is not known, so it keeps its dtypes; declare it"});
    }
    FindDeadOpRules(model, {ops.begin(), ops.end()}, findings_);
  }

  // Neither locks nor allocates. The handles must be this table's.
  [[nodiscard]] KernelTypes Query(ModuleId module, OpId op) const noexcept {
    return cells_[rows_[detail::Index(module)] + detail::Index(op)];
  }

  [[nodiscard]] std::optional<ModuleId> FindModule(std::string_view name) const {
    const ModuleId* id = detail::FindOrNull(modules_, name);
    return id != nullptr ? std::optional(*id) : std::nullopt;
  }
  [[nodiscard]] std::optional<OpId> FindOp(std::string_view name) const {
    const OpId* id = detail::FindOrNull(ops_, name);
    return id != nullptr ? std::optional(*id) : std::nullopt;
  }

  [[nodiscard]] std::size_t module_count() const { return rows_.size(); }
  [[nodiscard]] std::size_t op_count() const { return op_count_; }
  // Only those about the ops. The model's plan has the rest.
  [[nodiscard]] const std::vector<rules::Finding>& findings() const { return findings_; }

 private:
  std::vector<KernelTypes> cells_;
  std::vector<std::size_t> rows_;  // Where each module's cells start.
  std::size_t op_count_;
  std::map<std::string, ModuleId, std::less<>> modules_;
  std::map<std::string, OpId, std::less<>> ops_;
  std::vector<rules::Finding> findings_;
};

}  // namespace mixprec

#endif  // MIXPREC_KERNELS_H_
