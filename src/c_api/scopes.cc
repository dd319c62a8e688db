// The C ABI's scopes.
#include "c_api/boundary.h"
#include "process/held_scopes.h"

namespace mixprec::c_api {
namespace {

// Enters a `Scope`, which is made from copies of `arguments`.
template <typename Scope, typename... Arguments>
absl::Status Enter(mixprec_scope* id, const Arguments&... arguments) {
  return Give(detail::HoldScope(detail::OpenerOf<Scope>(arguments...)), id);
}

}  // namespace

// GCC does not carry the header's visibility into a namespace.
#pragma GCC visibility push(default)
extern "C" {

mixprec_status mixprec_enter_override(const mixprec_policy* settings, mixprec_scope* scope) {
  return Call({settings, scope},
              [&] { return Enter<ScopedOverride>(scope, settings->value, kCaller); });
}

mixprec_status mixprec_enter_policy(const mixprec_policy* policy, mixprec_scope* scope) {
  return Call({policy, scope}, [&] { return Enter<ScopedPolicy>(scope, policy->value); });
}

mixprec_status mixprec_enter_autocast(mixprec_device device, mixprec_dtype dtype, int enabled,
                                      mixprec_scope* scope) {
  return Call({scope}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(where, ToDevice(device));
    MIXPREC_ASSIGN_OR_RETURN(type, ToDType(dtype));
    return Enter<AutocastRegion>(scope, where, type, enabled != 0);
  });
}

mixprec_status mixprec_enter_no_autocast(mixprec_scope* scope) {
  return Call({scope}, [&] { return Enter<NoAutocastRegion>(scope); });
}

mixprec_status mixprec_enter_xla_autocast(const mixprec_hardware* hardware, mixprec_dtype dtype,
                                          int enabled, int cuda_runtime, mixprec_scope* scope) {
  return Call({hardware, scope}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(type, ToDType(dtype));
    const XlaAutocastRegion::Options options{type, enabled != 0, cuda_runtime != 0};
    return Enter<XlaAutocastRegion>(scope, hardware->profile, options);
  });
}

mixprec_status mixprec_leave(mixprec_scope scope) {
  return Call({}, [&] { return LeaveHeldScope(scope, detail::LeaveOrder::kInnermostFirst); });
}

mixprec_status mixprec_leave_any_order(mixprec_scope scope) {
  return Call({}, [&] { return LeaveHeldScope(scope, detail::LeaveOrder::kAny); });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace mixprec::c_api
