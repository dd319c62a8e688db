#include "process/state.h"

#include <pthread.h>

#include <mutex>
#include <new>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "mixprec/hardware.h"
#include "mixprec/process.h"
#include "mixprec/registry.h"
#include "process/tables.h"
#include "process/warn.h"
#include "status_macros.h"
#include "vocabulary/op_names.h"

namespace mixprec {
namespace detail {
namespace {

// Never destroyed, so that static destructors and late threads can use the library.
struct State {
  // Taken first, and held while a user's edit runs. Only updates of the policy wait for it.
  std::mutex update_turn;
  // Guards the rest. Never held while a user's code runs.
  std::mutex mutex;
  Tables tables;
  std::shared_ptr<const WarningSink> sink;
};

State& TheState() {
  static auto* const kState = new State;
  return *kState;
}

thread_local bool in_update = false;

// A child process has one thread, so it must not inherit a lock or a static half made by another.
[[maybe_unused]] const int kForkHandlers = pthread_atfork(
    [] {
      static_cast<void>(BuiltInOps(DeviceType::kOther));
      static_cast<void>(PolicyAccess::Of(Policy()));
      TheState().mutex.lock();
    },
    [] { TheState().mutex.unlock(); },
    [] {
      TheState().mutex.unlock();
      if (!in_update) new (&TheState().update_turn) std::mutex;
    });

template <typename Id, typename Add>
absl::StatusOr<Id> Register(Add add) {
  absl::StatusOr<Id> id;
  MIXPREC_RETURN_IF_ERROR(UpdateVocabulary([&](Vocabulary& vocabulary) {
    id = add(vocabulary);
    return id.status();
  }));
  return id;
}

}  // namespace

std::shared_ptr<const Settings> ProcessSettings() {
  const std::lock_guard lock(TheState().mutex);
  return TheState().tables.settings();
}

absl::Status UpdateVocabulary(const std::function<absl::Status(Vocabulary&)>& edit) {
  const std::lock_guard lock(TheState().mutex);
  Vocabulary next = Vocabulary::Current();
  MIXPREC_RETURN_IF_ERROR(edit(next));
  if (next.additions != Vocabulary::Current().additions) {
    // The tables first: a thread may query a name as soon as it can parse it.
    TheState().tables.Extend(next);
    Vocabulary::Publish(std::move(next));
  }
  return absl::OkStatus();
}

std::shared_ptr<const WarningSink> CurrentSink() {
  const std::lock_guard lock(TheState().mutex);
  return TheState().sink;
}

std::shared_ptr<const WarningSink> ExchangeSink(std::shared_ptr<const WarningSink> sink) {
  const std::lock_guard lock(TheState().mutex);
  return std::exchange(TheState().sink, std::move(sink));
}

}  // namespace detail

using detail::PolicyAccess;
using detail::TheState;
using detail::Vocabulary;

Policy ProcessPolicy() { return PolicyAccess::Make(*detail::ProcessSettings()); }

absl::Status UpdateProcessPolicy(const std::function<absl::Status(Policy&)>& edit) {
  if (!edit) return absl::InvalidArgumentError("UpdateProcessPolicy needs a function to call");
  if (detail::in_update) {
    return absl::FailedPreconditionError(
        "cannot update the process policy from inside an update; change the Policy it was given");
  }
  const detail::HeldWarnings held;
  const std::lock_guard turn(TheState().update_turn);
  detail::in_update = true;
  const absl::Cleanup done = [] { detail::in_update = false; };

  Policy policy = ProcessPolicy();
  const std::optional<bool> tf32_veto = PolicyAccess::Of(policy).tf32_veto;
  MIXPREC_RETURN_IF_ERROR(edit(policy));
  auto next = std::make_shared<detail::Settings>(std::move(PolicyAccess::Edit(policy)));
  // NVIDIA's libraries obey the variable whichever policy is installed.
  if (!next->tf32_veto.has_value()) next->tf32_veto = tf32_veto;

  const std::lock_guard lock(TheState().mutex);
  TheState().tables.Install(std::move(next));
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

absl::StatusOr<Backend> RegisterBackend(std::string_view name, PrecisionSet accepts) {
  return detail::Register<Backend>([&](Vocabulary& v) { return v.AddBackend(name, accepts); });
}

absl::StatusOr<Op> RegisterOp(Backend backend, std::string_view name) {
  return detail::Register<Op>([&](Vocabulary& v) { return v.AddOp(backend, name); });
}

absl::StatusOr<DeviceType> RegisterDeviceType(std::string_view name, DType default_dtype,
                                              DeviceType ops_like) {
  return detail::Register<DeviceType>(
      [&](Vocabulary& v) { return v.AddDevice(name, default_dtype, ops_like); });
}

absl::Status RegisterHardware(const Hardware& hardware) {
  return detail::UpdateVocabulary([&](Vocabulary& v) { return v.AddHardware(hardware); });
}

absl::StatusOr<OpHandle> GetOpHandle(std::string_view name) {
  MIXPREC_ASSIGN_OR_RETURN(key, detail::OverloadKey(name));
  const std::lock_guard lock(TheState().mutex);
  return TheState().tables.Intern(key);
}

absl::StatusOr<BoundHardware> BindHardware(std::string_view name) {
  MIXPREC_ASSIGN_OR_RETURN(index, Vocabulary::Current().FindHardware(name));
  const std::lock_guard lock(TheState().mutex);
  return TheState().tables.Bind(index);
}

}  // namespace mixprec
