// Applying files, JSON text and single settings, whole or not at all.
#include <memory>
#include <utility>

#include "base/input.h"
#include "base/syntax.h"
#include "io/deliver.h"
#include "io/setting_keys.h"
#include "mixprec/config.h"
#include "mixprec/process.h"
#include "policy/document.h"
#include "policy/sections/declare.h"
#include "process/registry.h"

namespace mixprec {
namespace detail {
namespace {

void ApplyDocument(Policy& policy, const Cursor& root, const Source& source, const Report& report) {
  Parts document = SplitDocument(root);
  Settings next = PolicyAccess::Of(policy);
  const Shared<Facts> borrowed = WithProcessNames({});
  const auto read = [&](const Registry& registry) {
    Shared<Facts> wider = next.facts;
    AddMissing(wider, borrowed);
    ReadSettings(document, {registry, *wider}, source, next);
    if (borrowed.id() != nullptr && !KnowsEveryName({registry, *next.facts}, next))
      next.facts = wider;
  };
  if (document[kDeclareKey].empty()) {
    read(TheRegistry());
  } else {
    // New names get their numbers only if the whole document is good.
    UpdateRegistry([&](Registry& registry) {
      ReadDeclarations(document[kDeclareKey], source, registry, next);
      read(registry);
      return report.failed() ? absl::CancelledError() : absl::OkStatus();
    }).IgnoreError();
  }
  if (!report.failed()) PolicyAccess::Edit(policy) = std::move(next);
}

}  // namespace
}  // namespace detail

absl::Status ApplyJson(Policy& policy, std::string_view json, std::string_view name,
                       std::vector<Diagnostic>* diagnostics) {
  detail::Report report(name);
  const absl::StatusOr<std::string> text = detail::DecodeInput(json);
  if (report.Check("", text.status())) {
    if (const std::optional<nlohmann::json> document = detail::ParseJson(*text, report)) {
      detail::ApplyDocument(policy, {*document, report}, {Source::Kind::kFile, std::string(name)},
                            report);
    }
  }
  return Deliver(report, diagnostics);
}

absl::Status ApplyFile(Policy& policy, std::string_view path,
                       std::vector<Diagnostic>* diagnostics) {
  const std::string_view name = path == "-" ? "<stdin>" : path;
  const absl::StatusOr<std::string> bytes = detail::ReadInput(path);
  if (bytes.ok()) return ApplyJson(policy, *bytes, name, diagnostics);
  detail::Report report(name);
  report.Check("", bytes.status());
  return Deliver(report, diagnostics);
}

absl::Status ApplyFile(std::string_view path) {
  return UpdateProcessPolicy([&](Policy& policy) { return ApplyFile(policy, path); });
}

absl::Status ApplySetting(Policy& policy, std::string_view key, std::string_view value,
                          std::vector<Diagnostic>* diagnostics, CallSite site) {
  detail::Report report("");
  if (report.Check("", detail::CheckNameLength(key))) {
    const auto facts = detail::WithProcessNames(detail::PolicyAccess::Of(policy).facts);
    const absl::StatusOr<std::string> path =
        detail::KeyPathOf({detail::TheRegistry(), *facts}, key);
    if (report.Check("", path.status())) {
      const nlohmann::json text = std::string(value);
      detail::ApplyDocument(policy, {text, report, detail::Escape(key), *path}, SourceAt(site),
                            report);
    }
  }
  return Deliver(report, diagnostics);
}

}  // namespace mixprec
