#include "process/held_scopes.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "process/frames.h"
#include "process/thread_state.h"
#include "process/warn.h"

namespace mixprec::detail {
namespace {

std::atomic<std::uint64_t> last_held_id{0};

absl::Status Open(HeldScope& scope) {
  const Frame* before = innermost;
  MIXPREC_ASSIGN_OR_RETURN(object, scope.open());
  if (innermost == before) return TooDeep();
  scope.object = std::move(object);
  scope.frame = innermost;
  return absl::OkStatus();
}

// False once an enclosing C++ scope has ended it, or if it could not be entered anew.
bool IsOnStack(const HeldScope& scope) {
  return scope.object != nullptr && scope.frame->depth != 0;
}

}  // namespace

absl::StatusOr<std::uint64_t> HoldScope(Opener open) {
  HeldScope scope{++last_held_id, std::move(open)};
  MIXPREC_RETURN_IF_ERROR(Open(scope));
  return ThisThread().held.emplace_back(std::move(scope)).id;
}

absl::Status LeaveHeldScope(std::uint64_t id, LeaveOrder order) {
  std::vector<HeldScope>& held = ThisThread().held;
  const auto found =
      std::find_if(held.begin(), held.end(), [&](const HeldScope& one) { return one.id == id; });
  if (found == held.end()) {
    return absl::FailedPreconditionError(
        "no such scope is open on this thread; it was left already, or entered on another");
  }
  std::vector<HeldScope*> inside;
  if (IsOnStack(*found) && found->frame != innermost) {
    for (auto it = found + 1; it != held.end(); ++it) {
      if (IsOnStack(*it)) inside.push_back(&*it);
    }
    if (order == LeaveOrder::kInnermostFirst ||
        found->frame->depth + inside.size() != innermost->depth) {
      return absl::FailedPreconditionError(
          "scopes inside this one are still open; leave them first");
    }
  }
  for (auto it = inside.rbegin(); it != inside.rend(); ++it) (*it)->object.reset();
  found->object.reset();
  HeldWarnings repeats;
  for (HeldScope* scope : inside) Open(*scope).IgnoreError();
  repeats.Take();
  held.erase(found);
  return absl::OkStatus();
}

}  // namespace mixprec::detail
