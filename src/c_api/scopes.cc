// The C ABI's scopes. Their thread owns them, so no misuse of a token can leave one dangling.
#include <algorithm>
#include <atomic>

#include "c_api/boundary.h"

namespace mixprec::c_api {
namespace {

std::atomic<mixprec_scope> last_scope_id{0};

// `make` gives a shared_ptr to a newly entered scope or region.
template <typename Make>
absl::Status Enter(mixprec_scope* id, Make make) {
  const detail::Frame* before = detail::innermost;
  MIXPREC_ASSIGN_OR_RETURN(object, absl::StatusOr<std::shared_ptr<void>>(make()));
  if (detail::innermost == before) {
    return detail::OverLimit("too many scopes: the limit is {} deep", kMaxScopeDepth);
  }
  ThisThread().scopes.push_back({++last_scope_id, detail::innermost, object});
  return Give(ThisThread().scopes.back().id, id);
}

}  // namespace

// GCC does not carry the header's visibility into a namespace.
#pragma GCC visibility push(default)
extern "C" {

mixprec_status mixprec_enter_override(const mixprec_policy* settings, mixprec_scope* scope) {
  return Call({settings, scope}, [&] {
    return Enter(scope, [&] { return std::make_shared<ScopedOverride>(settings->value, kCaller); });
  });
}

mixprec_status mixprec_enter_policy(const mixprec_policy* policy, mixprec_scope* scope) {
  return Call({policy, scope}, [&] {
    return Enter(scope, [&] { return std::make_shared<ScopedPolicy>(policy->value); });
  });
}

mixprec_status mixprec_enter_autocast(mixprec_device device, mixprec_dtype dtype, int enabled,
                                      mixprec_scope* scope) {
  return Call({scope}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(where, ToDevice(device));
    MIXPREC_ASSIGN_OR_RETURN(type, ToDType(dtype));
    return Enter(scope,
                 [&] { return std::make_shared<AutocastRegion>(where, type, enabled != 0); });
  });
}

mixprec_status mixprec_enter_no_autocast(mixprec_scope* scope) {
  return Call({scope},
              [&] { return Enter(scope, [] { return std::make_shared<NoAutocastRegion>(); }); });
}

mixprec_status mixprec_enter_xla_autocast(const mixprec_hardware* hardware, mixprec_dtype dtype,
                                          int enabled, int cuda_runtime, mixprec_scope* scope) {
  return Call({hardware, scope}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(type, ToDType(dtype));
    return Enter(scope, [&]() -> absl::StatusOr<std::shared_ptr<void>> {
      const auto region = std::make_shared<XlaAutocastRegion>(
          hardware->profile, XlaAutocastRegion::Options{type, enabled != 0, cuda_runtime != 0});
      MIXPREC_RETURN_IF_ERROR(region->status());
      return region;
    });
  });
}

mixprec_status mixprec_leave(mixprec_scope scope) {
  return Call({}, [&] {
    std::vector<OpenScope>& open = ThisThread().scopes;
    const auto found = std::find_if(open.begin(), open.end(),
                                    [&](const OpenScope& one) { return one.id == scope; });
    if (found == open.end()) {
      return absl::FailedPreconditionError(
          "no such scope is open on this thread; it was left already, or entered on another");
    }
    // A depth of 0 means that an enclosing C++ scope has ended it already.
    if (found->frame != detail::innermost && found->frame->depth != 0) {
      return absl::FailedPreconditionError(
          "scopes inside this one are still open; leave them first");
    }
    open.erase(found);
    return absl::OkStatus();
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace mixprec::c_api
