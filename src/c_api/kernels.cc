// The C ABI's declared ops, and its query for a kernel.
#include <algorithm>
#include <memory>

#include "c_api/boundary.h"

struct mixprec_kernel_table {  // NOLINT(readability-identifier-naming)
  mixprec::KernelTable kernels;
  std::vector<mixprec_finding> findings{};
};

namespace mixprec::c_api {
namespace {

[[gnu::cold, gnu::noinline]] mixprec_status RefuseQuery(const mixprec_kernel_table* table,
                                                        size_t module, size_t op,
                                                        const void* types) {
  return Call({table, types}, [&] {
    return detail::Invalid(
        "there is no module {} with an op {}; the table has {} modules and {} ops", module, op,
        table->kernels.module_count(), table->kernels.op_count());
  });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

mixprec_status mixprec_policy_declare_op(mixprec_policy* policy, const char* op,
                                         const mixprec_op_facts* facts) {
  return Call({policy, op, facts}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(
        op_class, ToEnum<OpClass>("class of op", facts->op_class, std::size(kOpClasses)));
    MIXPREC_ASSIGN_OR_RETURN(
        range, ToEnum<RangeEffect>("effect on the range", facts->range, std::size(kRangeEffects)));
    MIXPREC_ASSIGN_OR_RETURN(result, ToDType(facts->result));
    return policy->value.DeclareOp(op,
                                   {op_class, facts->like != nullptr ? facts->like : "", range,
                                    facts->kept_inputs, result, facts->mask_inputs},
                                   kCaller);
  });
}

mixprec_status mixprec_kernel_table_create(const mixprec_model_plan* plan, const char* const* ops,
                                           size_t count, mixprec_kernel_table** table) {
  return Call({plan, IfAny(count, ops), table}, [&] {
    if (std::count(ops, ops + count, nullptr) != 0) return detail::Invalid("an op is null");
    auto made = std::make_unique<mixprec_kernel_table>(
        mixprec_kernel_table{KernelTable(plan->model, plan->modules, {ops, ops + count})});
    made->findings = FindingsInC(made->kernels.findings());
    return Give(made.release(), table);
  });
}

void mixprec_kernel_table_destroy(mixprec_kernel_table* table) { delete table; }

mixprec_status mixprec_kernel_table_findings(const mixprec_kernel_table* table,
                                             const mixprec_finding** findings, size_t* count) {
  return Call({table, findings, count}, [&] {
    *findings = table->findings.data();
    return Give(table->findings.size(), count);
  });
}

mixprec_status mixprec_kernel_query(const mixprec_kernel_table* table, size_t module, size_t op,
                                    mixprec_kernel_types* types) {
  if (!MIXPREC_LIKELY(table != nullptr && types != nullptr &&
                      module < table->kernels.module_count() && op < table->kernels.op_count()))
    return RefuseQuery(table, module, op, types);
  const KernelTypes found =
      table->kernels.Query(KernelTable::ModuleId{module}, KernelTable::OpId{op});
  *types = {static_cast<mixprec_dtype>(found.storage),
            static_cast<mixprec_dtype>(found.operands),
            static_cast<mixprec_dtype>(found.accumulator),
            static_cast<mixprec_dtype>(found.result),
            static_cast<mixprec_precision>(found.algorithm),
            found.has_recipe ? 1 : 0,
            found.is_banned ? 1 : 0};
  return MIXPREC_OK;
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace mixprec::c_api
