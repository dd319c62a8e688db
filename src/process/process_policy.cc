// Reading and updating the process policy, and the handles that follow it.
#include <pthread.h>

#include <mutex>
#include <new>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "mixprec/hardware.h"
#include "mixprec/process.h"
#include "mixprec/registry.h"
#include "process/lock.h"
#include "process/registry.h"
#include "process/tables.h"
#include "process/warn.h"
#include "vocabulary/op_names.h"

namespace mixprec {
namespace {

// Taken before the state's lock, and held while a user's edit runs. Only updates wait for it.
std::mutex update_turn;
thread_local bool in_update = false;

// A forked child must not wait for a thread that it does not have.
[[maybe_unused]] const int kUpdateForkHandler = pthread_atfork(nullptr, nullptr, [] {
  if (!in_update) new (&update_turn) std::mutex;
});

}  // namespace

using detail::LockState;
using detail::PolicyAccess;
using detail::TheTables;

Policy ProcessPolicy() {
  const auto lock = LockState();
  return TheTables().policy();
}

absl::Status UpdateProcessPolicy(const std::function<absl::Status(Policy&)>& edit) {
  if (!edit) return absl::InvalidArgumentError("UpdateProcessPolicy needs a function to call");
  if (in_update) {
    return absl::FailedPreconditionError(
        "cannot update the process policy from inside an update; change the Policy it was given");
  }
  const detail::HeldWarnings held;
  const std::scoped_lock turn(update_turn);
  in_update = true;
  const absl::Cleanup done = [] { in_update = false; };

  Policy policy = ProcessPolicy();
  const detail::Tf32Veto veto = PolicyAccess::Of(policy).tf32_veto;
  MIXPREC_RETURN_IF_ERROR(edit(policy));
  // NVIDIA's libraries obey the variable whichever policy is installed, so the latest reading
  // holds.
  if (PolicyAccess::Of(policy).tf32_veto.reading < veto.reading) {
    PolicyAccess::Edit(policy).tf32_veto = veto;
  }
  const auto lock = LockState();
  TheTables().Install(std::move(policy));
  return absl::OkStatus();
}

absl::Status SetProcessPolicy(const Policy& policy) {
  return UpdateProcessPolicy([&](Policy& process) {
    process = policy;
    return absl::OkStatus();
  });
}

absl::Status SetFp32Precision(Node node, Precision value, CallSite site) {
  return UpdateProcessPolicy([&](Policy& p) { return p.SetFp32Precision(node, value, site); });
}

absl::StatusOr<OpHandle> GetOpHandle(std::string_view name) {
  MIXPREC_ASSIGN_OR_RETURN(key, detail::OverloadKey(name));
  const auto lock = LockState();
  return TheTables().Intern(key);
}

absl::StatusOr<BoundHardware> BindHardware(const Hardware& hardware) {
  const auto lock = LockState();
  return TheTables().Bind(hardware);
}

absl::StatusOr<BoundHardware> BindHardware(std::string_view name) {
  MIXPREC_ASSIGN_OR_RETURN(hardware, FindHardware(name));
  return BindHardware(hardware);
}

}  // namespace mixprec
