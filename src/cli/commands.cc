#include "cli/commands.h"

#include "mixprec/analysis/module_names.h"

#include <utility>

namespace mixprec::cli {

void PrintJson(const Json& json) { PrintLine(detail::Dump(json)); }

Json FindingsJson(const std::vector<Finding>& findings) {
  Json list = Json::array();
  for (const Finding& one : findings) {
    list.push_back({{"kind", Name(one.kind)},
                    {"is_warning", one.is_warning()},
                    {"message", one.message},
                    {"rule", one.rule ? Json(*one.rule) : Json()}});
  }
  return list;
}

Exit UsageError(std::string_view message) {
  PrintMessage("error", Style::kRed, Format("{} (see mixprec --help)", detail::Escape(message)));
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

absl::StatusOr<ModelPlan> PlanFor(const Options& options, const Loaded& loaded,
                                  const std::vector<std::string>& names) {
  Target target{{}, loaded.hardware};
  target.follows_file = !options.device && !loaded.hardware;
  if (options.device) {
    MIXPREC_ASSIGN_OR_RETURN(device, ParseDeviceType(*options.device));
    target.device = device;
  }
  for (const std::string& text : options.aliases) {
    const auto [own, other] = detail::Cut(text, '=');
    if (detail::Fold(text) == "llama") {
      for (const Alias& alias : LlamaAliases()) target.aliases.push_back(alias);
    } else if (own.size() == text.size()) {
      return detail::Invalid("--alias: found {}; expected OWN=OTHER, or llama",
                             detail::Quote(text));
    } else {
      target.aliases.push_back({std::string(detail::Trim(own)), std::string(detail::Trim(other))});
    }
  }
  return Resolve(loaded.policy, target, {names.begin(), names.end()});
}

}  // namespace mixprec::cli
