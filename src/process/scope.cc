#include "process/scope.h"

#include <algorithm>
#include <utility>

#include "mixprec/chips/xla_region.h"
#include "mixprec/hardware.h"
#include "mixprec/process.h"
#include "policy/sections/autocast.h"
#include "process/frames.h"
#include "process/lock.h"
#include "process/registry.h"
#include "process/tables.h"
#include "process/thread_state.h"
#include "process/warn.h"

namespace mixprec {
namespace detail {
namespace {

// Behind each thread's cache, so that a scope is compiled once for all. Use it under the lock.
ScopeCache& SharedCache() {
  static auto* const kCache = new ScopeCache;
  return *kCache;
}

absl::StatusOr<Outcome> TakeOnce(const Change& change, const Settings& process,
                                 std::uint64_t version);

absl::StatusOr<Outcome> Take(const Change& change, const Settings& process, std::uint64_t version) {
  if (change.kind == ChangeKind::kModuleRules)
    return Outcome{CompileModule(change.place, process, *change.module)};
  if (change.kind == ChangeKind::kModule) {
    const std::string signature = ModuleSignature(change.place, process, *change.module);
    const CallSite as_site{signature.c_str(),
                           static_cast<int>(std::hash<std::string>{}(signature) % 65536)};
    return TakeOnce(
        {ChangeKind::kModuleRules, change.place, nullptr, as_site, {}, {}, 0, change.module},
        process, version);
  }
  if (change.kind == ChangeKind::kCapture)
    return Outcome{nullptr, PolicyAccess::Make(ViewAt(change.place, process))};
  Policy policy = change.policy != nullptr ? *change.policy : Policy();
  if (change.kind == ChangeKind::kWholePolicy)
    return Outcome{CompileWhole(PolicyAccess::Of(policy))};
  if (change.kind == ChangeKind::kNodeOverride) {
    if (change.place.scope != nullptr)
      PolicyAccess::Edit(policy).facts = change.place.scope->settings.facts;
    MIXPREC_RETURN_IF_ERROR(policy.SetFp32Precision(change.node, change.value, change.site));
  }
  return Outcome{CompileOverride(change.place, process, PolicyAccess::Of(policy), change.site)};
}

// Take, unless some thread has done so for this version of the process policy.
absl::StatusOr<Outcome> TakeOnce(const Change& change, const Settings& process,
                                 std::uint64_t version) {
  auto lock = LockState();
  if (const Outcome* known = SharedCache().Find(change, version)) return *known;
  lock.unlock();
  MIXPREC_ASSIGN_OR_RETURN(outcome, Take(change, process, version));
  lock.lock();
  return version == process_version ? SharedCache().Add(change, version, outcome) : outcome;
}

}  // namespace

const Outcome* TakeAndRemember(const Change& change, absl::Status* failure) {
  auto lock = LockState();
  const Policy process = TheTables().policy();
  const std::uint64_t version = process_version;
  lock.unlock();
  // Each thread has captures of its own, so that copying one contends for nothing.
  const bool is_shared = change.kind != ChangeKind::kCapture && change.kind != ChangeKind::kModule;
  absl::StatusOr<Outcome> outcome =
      (is_shared ? TakeOnce : Take)(change, PolicyAccess::Of(process), version);
  if (!outcome.ok()) {
    *failure = outcome.status();
    return nullptr;
  }
  ThreadState& thread = ThisThread();
  if (thread.cache.MustClear(version)) {
    std::vector<std::shared_ptr<const ScopeState>> in_use;
    for (const Frame* frame = innermost; frame != nullptr && frame->scope != nullptr;
         frame = frame->outer) {
      in_use.push_back(frame->scope->shared_from_this());
    }
    thread.in_use = std::move(in_use);
  }
  return &thread.cache.Add(change, version, *std::move(outcome));
}

void Scope::Refuse(absl::Status status) {
  status_ = std::move(status);
  Warn("a scope was not entered: " + MessageOf(status_));
}

}  // namespace detail

ModuleHandle::ModuleHandle(std::string_view path) : path_(path) {
  static std::atomic<std::uint64_t> last_id{0};
  id_ = ++last_id;
}

std::vector<ModuleHandle> ModuleHandles(const std::vector<std::string>& names,
                                        const std::vector<rules::Alias>& aliases) {
  std::vector<rules::Alias> good;
  for (const rules::Alias& alias : aliases) {
    if (alias.Problem().empty()) {
      good.push_back(alias);
    } else {
      detail::Warn(alias.Problem());
    }
  }
  const auto model = std::make_shared<const rules::ModuleNames>(names, good);
  std::vector<ModuleHandle> handles;
  handles.reserve(names.size());
  for (const std::string& name : names) handles.emplace_back(name).model_ = model;
  return handles;
}

XlaAutocastRegion::XlaAutocastRegion(const Hardware& hardware, Options options) {
  const bool as_cuda = detail::XlaActsAsCuda(hardware);
  if (options.dtype == DType::kNone) {
    const Policy view = CaptureAt(detail::CurrentPlace()).ForHardware(hardware.name);
    const auto [own, source] = view.AutocastDType(DeviceType::kXla);
    const bool inherits = as_cuda && source.kind == Source::Kind::kDefault;
    options.dtype = inherits ? view.AutocastDType(DeviceType::kCuda).value : own;
  }
  const detail::XlaRegionPlan plan =
      detail::PlanXlaRegion(hardware, options.dtype, options.enabled, options.cuda_runtime);
  if (!plan.error.empty()) {
    status_ = absl::FailedPreconditionError(plan.error);
    return;
  }
  if (!plan.warning.empty()) detail::Warn(plan.warning);
  if (!frame_.Push()) {
    status_ = detail::TooDeep();
    return;
  }
  detail::SetRegion(frame_, DeviceType::kXla, plan.mode, plan.dtype);
  if (as_cuda) {
    detail::SetRegion(frame_, DeviceType::kCuda, std::min(plan.mode, detail::Mode::kOn),
                      plan.dtype);
  }
}

}  // namespace mixprec
