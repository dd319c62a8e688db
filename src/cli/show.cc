// `show`: every answer of a policy, with its source.
#include "cli/commands.h"
#include "mixprec/analysis/report.h"

namespace mixprec::cli {
namespace {

Style StyleOf(std::string_view precision) {
  if (precision == Name(Precision::kNone)) return Style::kDim;
  return precision == Name(Precision::kIeee) ? Style::kGreen : Style::kYellow;
}

// An answer that is inherited is drawn as a branch of its tree. `next` is the answer after it.
Row BranchRow(const Answer& answer, const Answer* next) {
  const std::string& node = answer.path.back();
  const std::string& from = *answer.Detail("from");
  const std::string& value = *answer.Detail("value");
  const auto [backend, op] = detail::Cut(node, '.');
  const bool is_last = next == nullptr || detail::Cut(next->path.back(), '.').first != backend ||
                       next->path[0] != answer.path[0];
  std::string label = (node == Name(Node{}) ? "" : "  ") + node;
  if (!op.empty()) label = fmt::format("  {} {}", is_last ? "└─" : "├─", op);
  std::string why = Describe(answer.source);
  if (from != node) why = fmt::format("from {}: {}", from, why);
  if (from != node && value == Name(Precision::kNone)) why += " (its value is not accepted here)";
  Row row = {label, {value, StyleOf(value)}, {why, Style::kDim}};
  if (const std::string* runs = answer.Detail("effective")) {
    row.emplace_back("runs " + *runs,
                     *answer.Detail("falls_short") == "true" ? Style::kRed : StyleOf(*runs));
    const bool as_asked =
        *runs == (value == Name(Precision::kNone) ? Name(Precision::kIeee) : value);
    if (!as_asked) row.emplace_back(*answer.Detail("reason"));
  }
  return row;
}

Row PlainRow(const Answer& answer) {
  const std::string label =
      answer.path.size() > 1 ? answer.Key().substr(answer.path[0].size() + 1) : answer.Key();
  if (const std::string* error = answer.Detail("error")) return {label, {*error, Style::kRed}};
  if (answer.kind == Answer::Kind::kView) return {label, answer.value};
  return {label, answer.value, {Describe(answer.source), Style::kDim}};
}

}  // namespace

Result RunShow(const Options& options) {
  MIXPREC_ASSIGN_OR_RETURN(loaded, Load(options));
  if (options.json) {
    PrintLine(ReportJson(loaded.policy, loaded.chip()));
    return Exit::kOk;
  }
  const std::vector<Answer> answers = ShownAnswers(loaded.policy, loaded.chip());
  std::vector<Row> rows;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    const Answer& answer = answers[i];
    const Answer* next = i + 1 < answers.size() ? &answers[i + 1] : nullptr;
    rows.push_back(answer.Detail("from") != nullptr ? BranchRow(answer, next) : PlainRow(answer));
    if (next != nullptr && next->path[0] == answer.path[0]) continue;
    PrintHeading(answer.path[0]);
    PrintTable(std::exchange(rows, {}));
    PrintLine();
  }
  if (loaded.policy.NvidiaTf32Vetoed()) {
    PrintLine("NVIDIA_TF32_OVERRIDE=0 forbids tf32 on NVIDIA hardware.\n");
  }
  if (const auto caveats =
          loaded.hardware ? Caveats(loaded.policy, *loaded.hardware) : std::vector<std::string>();
      !caveats.empty()) {
    PrintHeading("caveats");
    for (const std::string& caveat : caveats) PrintLine("  " + Paint(Style::kYellow, caveat));
    PrintLine();
  }
  if (const auto sections = loaded.policy.HardwareSections();
      !sections.empty() && !loaded.hardware) {
    PrintLine(fmt::format("There are sections for {}; apply one with --hardware.\n",
                          fmt::join(sections, ", ")));
  }
  PrintLine(fmt::format("{} {}{}", Paint(Style::kBold, "fingerprint"),
                        FingerprintText(loaded.policy, loaded.chip()),
                        loaded.hardware ? " on " + loaded.hardware->name : ""));
  return Exit::kOk;
}

}  // namespace mixprec::cli
