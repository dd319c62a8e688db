// Applying files, JSON text and single settings, whole or not at all.
#include <algorithm>
#include <utility>

#include "config/input.h"
#include "config/reader.h"
#include "config/syntax.h"
#include "mixprec/config.h"
#include "mixprec/process.h"
#include "process/state.h"
#include "text.h"

namespace mixprec {
namespace detail {
namespace {

void ApplyDocument(Policy& policy, const Cursor& root, const Source& source, const Report& report) {
  const Sections document = SplitDocument(root);
  Settings next = PolicyAccess::Of(policy);
  if (document[Section::kDeclare].empty()) {
    ReadSettings(document, Vocabulary::Current(), source, next);
  } else {
    // The names are published only if the whole document is good.
    UpdateVocabulary([&](Vocabulary& vocabulary) {
      ReadDeclarations(document[Section::kDeclare], vocabulary);
      ReadSettings(document, vocabulary, source, next);
      return report.failed() ? absl::CancelledError() : absl::OkStatus();
    }).IgnoreError();
  }
  if (!report.failed()) PolicyAccess::Edit(policy) = std::move(next);
}

// The file's key path for a key in PyTorch's spelling or in the file's own.
absl::StatusOr<std::string> KeyPathOf(std::string_view key) {
  const std::string name = FoldFlag(key);
  const std::string tree = kSectionKeys[Index(Section::kFp32)];
  if (std::string_view node = name;
      ConsumeSuffix(node, "." + tree) && !StartsWith(node, "autocast.")) {
    return fmt::format("{}.{}", tree, node);
  }
  std::vector<std::string> valid;
  for (const auto& [section, flags] :
       {std::pair(Section::kLegacy, LegacyKeys()),
        std::pair(Section::kAccumulation, NamesOf(kAccumulations))}) {
    for (const std::string& flag : flags) {
      if (name == FoldFlag(flag)) return fmt::format("{}.{}", kSectionKeys[Index(section)], flag);
      valid.push_back(flag);
    }
  }
  for (std::size_t i = 0; i < kLayerSections; ++i) {
    // Custom ops keep their letter case.
    if (Cut(name, '.').first == kSectionKeys[i]) return Fold(key) == name ? std::string(key) : name;
  }
  for (const Node node : Vocabulary::Current().Nodes()) {
    const std::string path = Vocabulary::Current().Name(node);
    if (name == path) return fmt::format("{}.{}", tree, path);
    valid.push_back(node == Node{} ? tree : fmt::format("{}.{}", path, tree));
  }
  valid.insert(valid.end(), {"autocast.DEVICE.enabled", "autocast.DEVICE.dtype",
                             "autocast.DEVICE.ops.OP", "hardware.NAME.KEY"});
  return Unknown("key", name, valid);
}

absl::StatusOr<std::string> KeyPathWithHardware(std::string_view key) {
  const auto [head, rest] = Cut(key, '.');
  if (Fold(head) != kSectionKeys[Index(Section::kHardware)]) return KeyPathOf(key);
  const auto [hardware, inner] = Cut(rest, '.');
  absl::StatusOr<std::string> path = KeyPathOf(inner);
  return path.ok() ? fmt::format("{}.{}.{}", head, hardware, *path) : path;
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
  return report.Finish(diagnostics);
}

absl::Status ApplyFile(Policy& policy, std::string_view path,
                       std::vector<Diagnostic>* diagnostics) {
  const std::string_view name = path == "-" ? "<stdin>" : path;
  const absl::StatusOr<std::string> bytes = detail::ReadInput(path);
  if (bytes.ok()) return ApplyJson(policy, *bytes, name, diagnostics);
  detail::Report report(name);
  report.Check("", bytes.status());
  return report.Finish(diagnostics);
}

absl::Status ApplyFile(std::string_view path) {
  return UpdateProcessPolicy([&](Policy& policy) { return ApplyFile(policy, path); });
}

absl::Status ApplySetting(Policy& policy, std::string_view key, std::string_view value,
                          std::vector<Diagnostic>* diagnostics, CallSite site) {
  detail::Report report("");
  if (report.Check("", detail::CheckNameLength(key))) {
    const absl::StatusOr<std::string> path = detail::KeyPathWithHardware(key);
    if (report.Check("", path.status())) {
      const nlohmann::json text = std::string(value);
      detail::ApplyDocument(policy, {text, report, detail::Escape(key), *path},
                            detail::SourceAt(site), report);
    }
  }
  return report.Finish(diagnostics);
}

}  // namespace mixprec
