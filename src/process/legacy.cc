// The legacy flags as calls: on the process policy, and with deprecation notices.
#include "mixprec/legacy.h"

#include <atomic>
#include <utility>

#include "mixprec/process.h"
#include "policy/legacy_views.h"
#include "process/warn.h"
#include "status_macros.h"
#include "text.h"

namespace mixprec {
namespace {

std::atomic<bool> notices_on{false};
std::atomic<bool> noticed[std::size(kLegacyFlags)][2];

void Notice(LegacyFlag flag, bool is_write, CallSite site) {
  if (!notices_on || noticed[detail::Index(Info(flag).id)][is_write ? 1 : 0].exchange(true)) return;
  detail::Warn(fmt::format(
      "{}: {} {} is deprecated; use {} instead", detail::Escape(detail::SourceAt(site).name),
      is_write ? "setting" : "reading", Name(flag), detail::ReplacementOf(flag)));
}

absl::StatusOr<bool> ReadBool(LegacyFlag flag, CallSite site) {
  MIXPREC_ASSIGN_OR_RETURN(text, ReadLegacy(CurrentPolicy(), flag, site));
  return detail::ParseBool(text);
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
  return detail::ReadFlag(detail::PolicyAccess::Of(policy).base.fp32, flag);
}

absl::Status WriteLegacy(Policy& policy, LegacyFlag flag, std::string_view value, CallSite site) {
  Notice(flag, true, site);
  detail::Tree& tree = detail::PolicyAccess::Edit(policy).base.fp32;
  absl::StatusOr<detail::LegacyWrite> write =
      detail::WriteFlag(tree, flag, value, detail::SourceAt(site));
  if (!write.ok()) return detail::Prefixed(Name(flag), write.status());
  for (auto& [node, setting] : write->nodes) tree[node] = std::move(setting);
  if (!write->warning.empty()) detail::Warn(fmt::format("{}: {}", Name(flag), write->warning));
  return absl::OkStatus();
}

absl::StatusOr<bool> AllowTF32CuBLAS(CallSite site) {
  return ReadBool(LegacyFlag::kCublasAllowTf32, site);
}
absl::Status SetAllowTF32CuBLAS(bool allow, CallSite site) {
  return WriteProcess(LegacyFlag::kCublasAllowTf32, detail::BoolName(allow), site);
}

absl::StatusOr<bool> AllowTF32CuDNN(CallSite site) {
  return ReadBool(LegacyFlag::kCudnnAllowTf32, site);
}
absl::Status SetAllowTF32CuDNN(bool allow, CallSite site) {
  return WriteProcess(LegacyFlag::kCudnnAllowTf32, detail::BoolName(allow), site);
}

absl::StatusOr<bool> AllowTF32OneDNN(CallSite site) {
  return ReadBool(LegacyFlag::kOnednnAllowTf32, site);
}
absl::Status SetAllowTF32OneDNN(bool allow, CallSite site) {
  return WriteProcess(LegacyFlag::kOnednnAllowTf32, detail::BoolName(allow), site);
}

absl::StatusOr<std::string> Float32MatmulPrecision(CallSite site) {
  return ReadLegacy(CurrentPolicy(), LegacyFlag::kFloat32MatmulPrecision, site);
}
absl::Status SetFloat32MatmulPrecision(std::string_view level, CallSite site) {
  return WriteProcess(LegacyFlag::kFloat32MatmulPrecision, level, site);
}

absl::StatusOr<std::string> XlaMatMulPrecision(CallSite site) {
  return ReadLegacy(CurrentPolicy(), LegacyFlag::kXlaMatMulPrecision, site);
}
absl::Status SetXlaMatMulPrecision(std::string_view level, CallSite site) {
  return WriteProcess(LegacyFlag::kXlaMatMulPrecision, level, site);
}

}  // namespace mixprec
