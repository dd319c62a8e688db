// The C ABI's rules by module.
#include <algorithm>
#include <set>

#include "c_api/boundary.h"
#include "process/held_scopes.h"

namespace mixprec::c_api {

// GCC does not carry the header's visibility into a namespace.
#pragma GCC visibility push(default)
extern "C" {

mixprec_status mixprec_policy_for_module(const mixprec_policy* policy, const char* path,
                                         mixprec_policy** result) {
  return Call({policy, path, result}, [&] { return Give(policy->value.ForModule(path), result); });
}

mixprec_status mixprec_policy_module_rules(const mixprec_policy* policy, const char* path,
                                           size_t* rules, size_t capacity, size_t* count) {
  return Call({policy, path, count, capacity != 0 ? rules : count}, [&] {
    std::set<size_t> matching;
    for (const ModuleMatch match : MatchModule(policy->value, path)) matching.insert(match.rule);
    std::copy_n(matching.begin(), std::min(capacity, matching.size()), rules);
    return Give(matching.size(), count);
  });
}

mixprec_status mixprec_module_create(const char* path, mixprec_module** module) {
  return Call({path, module}, [&] { return Give(new mixprec_module{ModuleHandle(path)}, module); });
}

mixprec_status mixprec_modules_create(const char* const* paths, size_t count,
                                      const mixprec_alias* aliases, size_t alias_count,
                                      mixprec_module** modules) {
  return Call({IfAny(count, paths), IfAny(count, modules)}, [&] {
    if (std::count(paths, paths + count, nullptr) != 0) return detail::Invalid("a path is null");
    MIXPREC_ASSIGN_OR_RETURN(others, ToAliases(aliases, alias_count));
    std::vector<std::unique_ptr<mixprec_module>> made;
    for (const ModuleHandle& handle : ModuleHandles({paths, paths + count}, others))
      made.push_back(std::make_unique<mixprec_module>(mixprec_module{handle}));
    for (size_t i = 0; i < count; ++i) modules[i] = made[i].release();
    return absl::OkStatus();
  });
}

void mixprec_module_destroy(mixprec_module* module) { delete module; }

mixprec_status mixprec_enter_module(const mixprec_module* module, mixprec_scope* scope) {
  return Call({module, scope}, [&] {
    return Give(detail::HoldScope(detail::OpenerOf<ScopedModule>(module->handle)), scope);
  });
}

mixprec_status mixprec_policy_add_module_rule(mixprec_policy* policy, const char* const* patterns,
                                              size_t count, mixprec_dtype dtype,
                                              const mixprec_policy* settings) {
  return Call({policy, patterns}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToDType(dtype));
    if (std::count(patterns, patterns + count, nullptr) != 0)
      return detail::Invalid("a pattern is null");
    return AddModuleRule(
        policy->value,
        {{patterns, patterns + count}, known, settings != nullptr ? settings->value : Policy()},
        kCaller);
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace mixprec::c_api
