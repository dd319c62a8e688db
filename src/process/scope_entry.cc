// Entering a scope that this thread has entered before. This file is optimised further than the
// rest of the library.
#include "mixprec/process.h"
#include "process/frames.h"
#include "process/scope.h"
#include "process/tables.h"
#include "process/thread_state.h"
#include "process/warn.h"

namespace mixprec {
namespace detail {
namespace {

[[gnu::always_inline]] inline const Outcome* OutcomeOf(const Change& change,
                                                       absl::Status* failure) {
  const Outcome* known =
      ThisThread().cache.Find(change, process_version.load(std::memory_order_acquire));
  return MIXPREC_LIKELY(known != nullptr) ? known : TakeAndRemember(Change(change), failure);
}

CallSite WithFile(CallSite site) { return {site.file != nullptr ? site.file : "", site.line}; }

}  // namespace

const Policy& CaptureAt(Place place) {
  return OutcomeOf({ChangeKind::kCapture, place}, nullptr)->view;
}

void Scope::Enter(const Policy& policy, bool whole, CallSite site) {
  Enter(whole ? OutcomeOf({ChangeKind::kWholePolicy, kOutside, &policy}, &status_)
              : OutcomeOf({ChangeKind::kOverride, CurrentPlace(), &policy, WithFile(site)},
                          &status_));
}

void Scope::Enter(const Outcome* outcome) {
  if (!MIXPREC_LIKELY(outcome != nullptr)) return Refuse(status_);
  // Frame::Push would copy the outer frame, all of which a scope replaces.
  Frame* outer = innermost;
  const std::size_t depth = outer != nullptr ? outer->depth : 0;
  if (!MIXPREC_LIKELY(depth < kMaxScopeDepth)) return Warn(MessageOf(status_ = TooDeep()));
  frame_.scope = outcome->state.get();
  frame_.overlays = frame_.scope->by_slot.data();
  frame_.plain = frame_.overlays[0];
  frame_.outer = outer;
  frame_.depth = depth + 1;
  innermost = &frame_;
}

}  // namespace detail

Policy CurrentPolicy() { return CaptureAt(detail::CurrentPlace()); }

ScopedOverride::ScopedOverride(const Policy& settings, CallSite site) {
  Enter(settings, false, site);
}

[[gnu::flatten]] ScopedOverride::ScopedOverride(Node node, Precision value, CallSite site) {
  Enter(detail::OutcomeOf({detail::ChangeKind::kNodeOverride, detail::CurrentPlace(), nullptr,
                           detail::WithFile(site), node, value},
                          &status_));
}

ScopedPolicy::ScopedPolicy(const Policy& policy) { Enter(policy, true, {}); }

[[gnu::flatten]] ScopedModule::ScopedModule(const ModuleHandle& module) {
  Enter(detail::OutcomeOf({detail::ChangeKind::kModule,
                           detail::CurrentPlace(),
                           nullptr,
                           {"", 0},
                           {},
                           {},
                           module.id_,
                           &module},
                          nullptr));
}

}  // namespace mixprec
