#include "cli/commands.h"

#include <utility>

namespace mixprec::cli {

void PrintJson(const Json& json) { PrintLine(detail::Dump(json)); }

Exit UsageError(std::string_view message) {
  PrintMessage("error", Style::kRed,
               fmt::format("{} (see mixprec --help)", detail::Escape(message)));
  return Exit::kUsage;
}

absl::Status ApplySettings(const Options& options, Policy& policy,
                           std::vector<Diagnostic>* diagnostics) {
  for (const std::string& setting : options.settings) {
    const auto [key, value] = detail::Cut(setting, '=');
    absl::Status status = ApplySetting(policy, key, value, diagnostics, {"--set", 0});
    if (!status.ok() && diagnostics == nullptr) return status;
  }
  return absl::OkStatus();
}

absl::StatusOr<Loaded> Load(const Options& options, std::vector<Diagnostic>* diagnostics) {
  const auto unless_collected = [&](const absl::Status& status) {
    return diagnostics != nullptr ? absl::OkStatus() : status;
  };
  Loaded loaded;
  MIXPREC_RETURN_IF_ERROR(unless_collected(ApplyEnvironment(loaded.policy, diagnostics)));
  for (const std::string& path : options.arguments) {
    MIXPREC_RETURN_IF_ERROR(unless_collected(ApplyFile(loaded.policy, path, diagnostics)));
  }
  MIXPREC_RETURN_IF_ERROR(ApplySettings(options, loaded.policy, diagnostics));
  if (options.module.has_value()) loaded.policy = loaded.policy.ForModule(*options.module);
  if (options.hardware.has_value()) {
    absl::StatusOr<Hardware> found = FindHardware(loaded.policy, *options.hardware);
    const absl::Status status = found.status();
    MIXPREC_RETURN_IF_ERROR(unless_collected(status));
    if (found.ok()) {
      loaded.hardware = *std::move(found);
    } else {
      diagnostics->push_back({Diagnostic::Kind::kError, detail::MessageOf(status)});
    }
  }
  return loaded;
}

}  // namespace mixprec::cli
