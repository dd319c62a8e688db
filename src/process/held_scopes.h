// Scopes that their thread owns, for callers that have no destructors or that suspend inside them.
// No misuse of an id can leave one dangling.
#ifndef MIXPREC_SRC_PROCESS_HELD_SCOPES_H_
#define MIXPREC_SRC_PROCESS_HELD_SCOPES_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>

#include "base/errors.h"
#include "mixprec/autocast.h"

namespace mixprec::detail {

// Enters a scope or region, and gives the object that leaves it.
using Opener = std::function<absl::StatusOr<std::shared_ptr<void>>()>;

// Makes a `Scope` from copies of `arguments`.
template <typename Scope, typename... Arguments>
Opener OpenerOf(const Arguments&... arguments) {
  return [=]() -> absl::StatusOr<std::shared_ptr<void>> {
    auto scope = std::make_shared<Scope>(arguments...);
    // The plain regions have no status.
    if constexpr (!std::is_same_v<Scope, AutocastRegion> &&
                  !std::is_same_v<Scope, NoAutocastRegion>) {
      MIXPREC_RETURN_IF_ERROR(scope->status());
    }
    return scope;
  };
}

enum class LeaveOrder : std::uint8_t { kInnermostFirst, kAny };

// Gives an id that is never 0 and never reused. `open` is kept, to enter the scope anew whenever
// one around it is left first.
MIXPREC_API absl::StatusOr<std::uint64_t> HoldScope(Opener open);

MIXPREC_API absl::Status LeaveHeldScope(std::uint64_t id, LeaveOrder order);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_HELD_SCOPES_H_
