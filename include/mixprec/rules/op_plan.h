// What a module's plan says about one op, whatever its operands. The planner and the kernels' table
// both start from this.
#ifndef MIXPREC_RULES_OP_PLAN_H_
#define MIXPREC_RULES_OP_PLAN_H_

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "mixprec/detail/hints.h"
#include "mixprec/detail/quote.h"
#include "mixprec/rules/model_plan.h"

namespace mixprec {

// Why an op has its dtype.
// These numbers are shared with the C ABI: append, never renumber.
enum class PlanReason : std::uint8_t {
  kKept = 0,
  kUnknownOp = 1,
  kTable = 2,
  kOpRule = 3,
  kModule = 4,
  kFewestCasts = 5,
  kRange = 6,
  kAngle = 7,
  kConstant = 8,
  kUnsupported = 9,
  kOwnType = 10,
  kPromoted = 11,
};

namespace rules {

struct OpPlan {
  OpFacts facts{};
  // kNone if the op stays as it is. With kFewestCasts it follows its inputs, in a region of this.
  DType dtype = DType::kNone;
  PlanReason reason = PlanReason::kKept;
  bool is_banned = false;
};

inline OpPlan PlanOp(const ModulePlan& module, std::string_view op) {
  // An op here has no dtype argument and no mixed inputs.
  const auto plain = [](OpRule rule) -> OpRule {
    if (rule.policy == CastPolicy::kFp32SetOptDType || rule.policy == CastPolicy::kFp32AppendDType)
      return CastPolicy::kFp32;
    return rule.policy == CastPolicy::kUnlisted ? CastPolicy::kPromote : rule;
  };
  const auto [given, source] = module.Rule(op);
  const OpRule rule = plain(given);
  const std::optional<OpFacts> known = module.settings.known_ops.Find(op);
  OpFacts facts = known.value_or(OpFacts());
  if (known && facts.op_class >= OpClass::kReads) return {facts};
  if (!known) {
    // Its rule is all that says what kind of op it is.
    if (given == CastPolicy::kPromote) facts.op_class = OpClass::kFollows;
    if (given == CastPolicy::kLowerPrecisionFp ||
        detail::IsAtenProduct(detail::FamilyOf(detail::StripPrefix(op, "aten::"))))
      facts.op_class = OpClass::kProduct;
    if (given == CastPolicy::kUnlisted) return {facts, DType::kNone, PlanReason::kUnknownOp};
  }
  if (!module.region.is_open()) return {facts, DType::kNone, PlanReason::kModule};
  const bool is_users = source.kind != Source::Kind::kDefault && rule != plain(facts.Rule());
  const PlanReason reason = is_users ? PlanReason::kOpRule : PlanReason::kTable;
  if (rule.policy == CastPolicy::kBanned) return {facts, DType::kNone, reason, true};
  if (rule.policy == CastPolicy::kFixedDType) return {facts, rule.dtype, reason};
  if (rule.policy == CastPolicy::kFp32) return {facts, DType::kFloat32, reason};
  if (module.region.dtype == DType::kFloat32) return {facts, DType::kFloat32, PlanReason::kModule};
  return {facts, module.region.dtype,
          rule.policy == CastPolicy::kPromote ? PlanReason::kFewestCasts : reason};
}

// The op rules that are in the dialect of a runtime's `ops`, and seem to misspell one. Reading a
// file warns of those in a built-in dialect.
inline void FindDeadOpRules(const ModelPlan& model, const std::set<std::string>& ops,
                            std::vector<Finding>& findings) {
  std::set<std::string_view> dialects;
  std::set<std::string_view> declared_dialects;
  std::set<std::string_view> families;
  for (const std::string& op : ops) {
    dialects.insert(detail::DialectOf(op));
    families.insert(detail::FamilyOf(op));
  }
  for (const auto& entry : model.policy.known_ops.declared()) {
    declared_dialects.insert(detail::DialectOf(entry.first));
    families.insert(entry.first);
  }
  ForEachPart(model.policy, [&](const Layer& layer, std::optional<std::size_t> rule) {
    const OpRules* given = detail::FindOrNull(layer.rules, model.unruled.platform.device);
    if (given == nullptr) return;
    for (const auto& entry : given->all()) {
      const std::string_view family = detail::FamilyOf(entry.first);
      const std::string_view dialect = detail::DialectOf(family);
      if (dialect.empty() || detail::IsBuiltInDialect(dialect) || dialects.count(dialect) == 0 ||
          families.count(family) != 0)
        continue;
      const std::string near = detail::NearMissInAnyCase(family, families);
      if (near.empty() && declared_dialects.count(dialect) == 0) continue;
      findings.push_back({FindingKind::kDeadOpRule,
                          "the rule for " + detail::Quote(family) + " reaches no op" +
                              (near.empty() ? "" : " (did you mean " + detail::Quote(near) + "?)"),
                          rule});
    }
  });
}

}  // namespace rules
}  // namespace mixprec

#endif  // MIXPREC_RULES_OP_PLAN_H_
