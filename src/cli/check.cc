// `check`: every problem of a set of policy files, in one run.
#include "cli/commands.h"

namespace mixprec::cli {

Result RunCheck(const Options& options) {
  std::vector<Diagnostic> diagnostics;
  MIXPREC_ASSIGN_OR_RETURN(loaded, Load(options, &diagnostics));
  std::vector<std::string> errors;
  std::vector<std::string> warnings;
  for (const Diagnostic& one : diagnostics) {
    (one.kind == Diagnostic::Kind::kError ? errors : warnings).push_back(one.message);
  }
  std::vector<Finding> findings;
  if (errors.empty()) {
    MIXPREC_ASSIGN_OR_RETURN(model, PlanFor(options, loaded, {}));
    findings = std::move(model.findings);
  }
  for (std::string& warning : WarningsIn(findings)) warnings.push_back(std::move(warning));
  const bool is_ok = errors.empty() && (!options.strict || warnings.empty());
  if (options.json) {
    PrintJson({{"ok", is_ok},
               {"errors", errors},
               {"warnings", warnings},
               {"findings", FindingsJson(findings)}});
  } else {
    for (const std::string& error : errors) PrintMessage("error", Style::kRed, error);
    for (const std::string& warning : warnings) PrintMessage("warning", Style::kYellow, warning);
    for (const Finding& finding : findings) {
      const bool was_said = finding.is_warning() || finding.kind == FindingKind::kScaledRule;
      if (!was_said) PrintMessage("note", Style::kDim, finding.message);
    }
    const auto count = [](std::size_t n, const char* noun) {
      return Format("{} {}{}", n, noun, n == 1 ? "" : "s");
    };
    PrintLine((is_ok ? "ok" : count(errors.size(), "error")) +
              (warnings.empty() ? "" : ", " + count(warnings.size(), "warning")));
  }
  return is_ok ? Exit::kOk : Exit::kNo;
}

}  // namespace mixprec::cli
