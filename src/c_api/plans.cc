// The C ABI's Resolve.
#include "c_api/boundary.h"
#include "mixprec/c_plan.h"
#include "mixprec/resolve.h"

namespace mixprec::c_api {
namespace {

absl::StatusOr<Target> TargetOf(const mixprec_target& given) {
  MIXPREC_ASSIGN_OR_RETURN(device, ToDevice(given.device, true));
  Target target{{},
                {},
                given.opens_region != 0,
                given.follows_file != 0,
                given.lacks_recipes != 0,
                given.keeps_storage != 0};
  MIXPREC_ASSIGN_OR_RETURN(aliases, ToAliases(given.aliases, given.alias_count));
  target.aliases = std::move(aliases);
  if (device != DeviceType::kOther) target.device = device;
  if (given.hardware != nullptr) target.hardware = given.hardware->profile;
  return target;
}

absl::StatusOr<Module> ModuleOf(const mixprec_module_info& given) {
  if (given.name == nullptr) return detail::Invalid("a module's name is null");
  MIXPREC_ASSIGN_OR_RETURN(stored, ToDType(given.stored));
  Module module(given.name, {given.shape.rows, given.shape.inner, given.shape.columns});
  module.is_linear = given.is_linear != 0;
  module.stored = stored;
  return module;
}

mixprec_region RegionInC(Region region) {
  return {static_cast<mixprec_region_state>(region.state),
          static_cast<mixprec_dtype>(region.dtype)};
}

mixprec_product_plan ProductInC(const Arithmetic& how) {
  const LinearProductInfo& roles = Info(how.recipe.product);
  mixprec_product_plan product{
      OperandInC(how.recipe, roles.left), OperandInC(how.recipe, roles.right),
      static_cast<mixprec_precision>(how.algorithm), static_cast<mixprec_dtype>(how.accumulator)};
  if (!how.recipe.runs()) {
    product.left.element = product.right.element =
        static_cast<mixprec_dtype>(how.operands != DType::kNone ? how.operands : DType::kFloat32);
  }
  return product;
}

// Runs `body` on the plan of one module.
template <typename Body>
mixprec_status WithModule(const mixprec_model_plan* plan, size_t module,
                          std::initializer_list<const void*> required, Body body) {
  return Call(required, [&] {
    if (module < plan->modules.size()) return body(plan->model[module]);
    return detail::Invalid("there is no module {}; the plan has {}", module, plan->modules.size());
  });
}

}  // namespace

absl::StatusOr<std::vector<Alias>> ToAliases(const mixprec_alias* aliases, std::size_t count) {
  std::vector<Alias> all;
  for (std::size_t i = 0; i < count; ++i) {
    if (aliases == nullptr || aliases[i].own == nullptr || aliases[i].other == nullptr)
      return detail::Invalid("an alias is null");
    all.push_back({aliases[i].own, aliases[i].other});
    MIXPREC_RETURN_IF_ERROR(detail::FromProblem(all.back().Problem()));
  }
  return all;
}

std::vector<mixprec_finding> FindingsInC(const std::vector<Finding>& findings) {
  std::vector<mixprec_finding> all;
  all.reserve(findings.size());
  for (const Finding& one : findings) {
    all.push_back({static_cast<mixprec_finding_kind>(one.kind), one.is_warning() ? 1 : 0,
                   one.message.c_str(), one.rule ? static_cast<int32_t>(*one.rule) : -1,
                   one.pattern.c_str(), one.modules.data(), one.modules.size()});
  }
  return all;
}

#pragma GCC visibility push(default)
extern "C" {

mixprec_status mixprec_resolve(const mixprec_policy* policy, const mixprec_target* target,
                               const mixprec_module_info* modules, size_t count,
                               mixprec_model_plan** plan) {
  return Call({policy, target, IfAny(count, modules), plan}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(where, TargetOf(*target));
    std::vector<Module> known;
    for (size_t i = 0; i < count; ++i) {
      MIXPREC_ASSIGN_OR_RETURN(module, ModuleOf(modules[i]));
      known.push_back(std::move(module));
    }
    MIXPREC_ASSIGN_OR_RETURN(model, Resolve(policy->value, where, known));
    auto made = std::make_unique<mixprec_model_plan>(
        mixprec_model_plan{std::move(model), std::move(known)});
    made->findings = FindingsInC(made->model.findings);
    return Give(made.release(), plan);
  });
}

void mixprec_model_plan_destroy(mixprec_model_plan* plan) { delete plan; }

mixprec_status mixprec_model_plan_findings(const mixprec_model_plan* plan,
                                           const mixprec_finding** findings, size_t* count) {
  return Call({plan, findings, count}, [&] {
    *findings = plan->findings.data();
    return Give(plan->findings.size(), count);
  });
}

mixprec_status mixprec_model_plan_module(const mixprec_model_plan* plan, size_t module,
                                         mixprec_module_plan* result) {
  return WithModule(plan, module, {plan, result}, [&](const ModulePlan& own) {
    const Module& given = plan->modules[module];
    const auto products =
        own.Products(given.shape, given.stored != DType::kNone ? given.stored : DType::kFloat32);
    uint32_t sums = 0;
    for (const AccumulationInfo& flag : kAccumulations)
      sums |= own.sums.Contains(flag.id) ? 1U << detail::Index(flag.id) : 0;
    const ModulePlan::Sources& by = own.sources;
    *result = {RegionInC(own.region),
               static_cast<mixprec_dtype>(own.storage),
               static_cast<mixprec_precision>(own.matmul),
               static_cast<mixprec_precision>(own.conv),
               sums,
               {ProductInC(products[0]), ProductInC(products[1]), ProductInC(products[2])},
               by.region.module_rule,
               by.storage.module_rule,
               by.algorithm.module_rule,
               by.sums.module_rule,
               by.recipe.module_rule};
    return absl::OkStatus();
  });
}

mixprec_status mixprec_model_plan_inside(const mixprec_model_plan* plan, size_t module,
                                         mixprec_region outside, mixprec_region* inside) {
  return WithModule(plan, module, {plan, inside}, [&](const ModulePlan& own) {
    MIXPREC_ASSIGN_OR_RETURN(state, ToEnum<Region::State>("region state", outside.state,
                                                          MIXPREC_REGION_FULL_PRECISION + 1));
    MIXPREC_ASSIGN_OR_RETURN(dtype, ToDType(outside.dtype));
    return Give(RegionInC(own.Inside({state, dtype})), inside);
  });
}

mixprec_status mixprec_model_plan_rule(const mixprec_model_plan* plan, size_t module,
                                       const char* op, mixprec_cast_policy* rule,
                                       mixprec_dtype* dtype) {
  return WithModule(plan, module, {plan, op, rule, dtype}, [&](const ModulePlan& own) {
    const OpRule found = own.Rule(op).value;
    *dtype = static_cast<mixprec_dtype>(found.dtype);
    return Give(found.policy, rule);
  });
}

mixprec_status mixprec_model_plan_extension(const mixprec_model_plan* plan, size_t module,
                                            const char* key, char** value) {
  return WithModule(plan, module, {plan, key, value}, [&](const ModulePlan& own) {
    const std::optional<std::string> found = Extension(own, key);
    return found ? Give(*found, value) : Give(nullptr, value);
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace mixprec::c_api
