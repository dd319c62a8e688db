// The legacy flags as calls: on the process policy, and with deprecation notices.
#include "mixprec/legacy.h"

#include <atomic>
#include <utility>

#include "mixprec/process.h"
#include "policy/sections/legacy.h"
#include "process/scope.h"
#include "process/tables.h"
#include "process/warn.h"

namespace mixprec {
namespace {

std::atomic<bool> notices_on{false};
std::atomic<bool> noticed[std::size(kLegacyFlags)][2];

[[gnu::cold, gnu::noinline]] void NoticeOnce(LegacyFlag flag, bool is_write, CallSite site) {
  if (noticed[detail::Index(Info(flag).id)][is_write ? 1 : 0].exchange(true)) return;
  detail::Warn(Format("{}: {} {} is deprecated; use {} instead",
                      detail::Escape(SourceAt(site).name), is_write ? "setting" : "reading",
                      Name(flag), detail::ReplacementOf(flag)));
}

void Notice(LegacyFlag flag, bool is_write, CallSite site) {
  if (notices_on) NoticeOnce(flag, is_write, site);
}

// Regions have no bearing on the tree.
const detail::Settings& CurrentTreeView() {
  return detail::PolicyAccess::Of(
      CaptureAt(detail::Place{detail::CurrentPlace().scope, &detail::kNoRegions}));
}

// `read` gives the flag's value for its nodes' values, if it has one.
template <typename Value, LegacyFlag kFlag, typename Read>
absl::StatusOr<Value> ReadCurrent(CallSite site, Read read) {
  Notice(kFlag, false, site);
  const std::uint64_t packed = detail::process_flag_values.load(std::memory_order_relaxed);
  if (MIXPREC_LIKELY(packed != 0 && detail::CurrentPlace().scope == nullptr)) {
    if (const auto value = read(detail::ValuesOf(packed, kFlag))) return static_cast<Value>(*value);
  }
  const detail::Settings& view = CurrentTreeView();
  if (const auto value = read(detail::ValuesOf(FlagValuesOf(view), kFlag)))
    return static_cast<Value>(*value);
  return detail::Unreadable(view.base.fp32, kFlag);
}

template <LegacyFlag kFlag>
absl::StatusOr<std::string> ReadLevel(CallSite site) {
  return ReadCurrent<std::string, kFlag>(site,
                                         [](auto values) { return ValueToRead(kFlag, values); });
}

template <LegacyFlag kFlag>
absl::StatusOr<bool> ReadBool(CallSite site) {
  return ReadCurrent<bool, kFlag>(site, [](auto values) { return BoolToRead(values); });
}

absl::Status WriteProcess(LegacyFlag flag, std::string_view value, CallSite site) {
  return UpdateProcessPolicy(
      [&](Policy& policy) { return WriteLegacy(policy, flag, value, site); });
}

}  // namespace

void SetDeprecationNotices(bool on) {
  if (notices_on.exchange(on) == on || on) return;
  for (auto& flag : noticed) {
    for (auto& direction : flag) direction = false;
  }
}

absl::StatusOr<std::string> ReadLegacy(const Policy& policy, LegacyFlag flag, CallSite site) {
  Notice(flag, false, site);
  const detail::Settings& settings = detail::PolicyAccess::Of(policy);
  const auto value = ValueToRead(flag, detail::ValuesOf(FlagValuesOf(settings), flag));
  if (value.has_value() && Info(flag).id == flag) return std::string(*value);
  return detail::Unreadable(settings.base.fp32, flag);
}

absl::Status WriteLegacy(Policy& policy, LegacyFlag flag, std::string_view value, CallSite site) {
  Notice(flag, true, site);
  detail::Tree& tree = detail::PolicyAccess::Edit(policy).base.fp32;
  absl::StatusOr<detail::LegacyWrite> write = detail::WriteFlag(tree, flag, value, SourceAt(site));
  if (!write.ok()) return detail::Prefixed(Name(flag), write.status());
  for (auto& [node, setting] : write->nodes) tree[node] = std::move(setting);
  if (!write->warning.empty()) detail::Warn(Format("{}: {}", Name(flag), write->warning));
  return absl::OkStatus();
}

absl::StatusOr<bool> AllowTF32CuBLAS(CallSite site) {
  return ReadBool<LegacyFlag::kCublasAllowTf32>(site);
}
absl::Status SetAllowTF32CuBLAS(bool allow, CallSite site) {
  return WriteProcess(LegacyFlag::kCublasAllowTf32, detail::BoolName(allow), site);
}

absl::StatusOr<bool> AllowTF32CuDNN(CallSite site) {
  return ReadBool<LegacyFlag::kCudnnAllowTf32>(site);
}
absl::Status SetAllowTF32CuDNN(bool allow, CallSite site) {
  return WriteProcess(LegacyFlag::kCudnnAllowTf32, detail::BoolName(allow), site);
}

absl::StatusOr<bool> AllowTF32OneDNN(CallSite site) {
  return ReadBool<LegacyFlag::kOnednnAllowTf32>(site);
}
absl::Status SetAllowTF32OneDNN(bool allow, CallSite site) {
  return WriteProcess(LegacyFlag::kOnednnAllowTf32, detail::BoolName(allow), site);
}

absl::StatusOr<std::string> Float32MatmulPrecision(CallSite site) {
  return ReadLevel<LegacyFlag::kFloat32MatmulPrecision>(site);
}
absl::Status SetFloat32MatmulPrecision(std::string_view level, CallSite site) {
  return WriteProcess(LegacyFlag::kFloat32MatmulPrecision, level, site);
}

absl::StatusOr<std::string> XlaMatMulPrecision(CallSite site) {
  return ReadLevel<LegacyFlag::kXlaMatMulPrecision>(site);
}
absl::Status SetXlaMatMulPrecision(std::string_view level, CallSite site) {
  return WriteProcess(LegacyFlag::kXlaMatMulPrecision, level, site);
}

}  // namespace mixprec
