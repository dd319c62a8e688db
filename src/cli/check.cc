// `check`: every problem of a set of policy files, in one run.
#include "cli/commands.h"
#include "mixprec/analysis/report.h"

namespace mixprec::cli {

Result RunCheck(const Options& options) {
  std::vector<Diagnostic> diagnostics;
  MIXPREC_ASSIGN_OR_RETURN(loaded, Load(options, &diagnostics));
  std::vector<std::string> errors;
  std::vector<std::string> warnings;
  for (const Diagnostic& finding : diagnostics) {
    (finding.kind == Diagnostic::Kind::kError ? errors : warnings).push_back(finding.message);
  }
  if (loaded.hardware && errors.empty()) {
    for (const std::string& warning : HardwareWarnings(loaded.policy, *loaded.hardware))
      warnings.push_back(warning);
  }
  if (options.json) {
    PrintJson({{"ok", errors.empty()}, {"errors", errors}, {"warnings", warnings}});
  } else {
    for (const std::string& error : errors) PrintMessage("error", Style::kRed, error);
    for (const std::string& warning : warnings) PrintMessage("warning", Style::kYellow, warning);
    const auto count = [](std::size_t n, const char* noun) {
      return fmt::format("{} {}{}", n, noun, n == 1 ? "" : "s");
    };
    PrintLine((errors.empty() ? "ok" : count(errors.size(), "error")) +
              (warnings.empty() ? "" : ", " + count(warnings.size(), "warning")));
  }
  return errors.empty() ? Exit::kOk : Exit::kNo;
}

}  // namespace mixprec::cli
