// `show`: what a policy sets, what follows from that, and what differs on a chip.
#include <algorithm>

#include "cli/commands.h"
#include "mixprec/analysis/report.h"

namespace mixprec::cli {
namespace {

// Items under keys, in the order in which the keys first came.
template <typename Item>
class Groups : public std::vector<std::pair<std::string, std::vector<Item>>> {
 public:
  void Add(const std::string& key, Item item) {
    auto group =
        std::find_if(this->begin(), this->end(), [&](const auto& one) { return one.first == key; });
    if (group == this->end()) group = this->insert(group, {key, {}});
    group->second.push_back(std::move(item));
  }
};

void PrintSection(std::string_view heading, const std::vector<Row>& rows) {
  if (rows.empty()) return;
  PrintParagraph(heading, Style::kBold);
  PrintTable(rows, Wrap::kLastCell);
  PrintLine();
}

bool IsNode(const Answer& answer) { return answer.Detail("from") != nullptr; }
bool IsInherited(const Answer& answer) {
  return IsNode(answer) && *answer.Detail("from") != answer.path.back();
}

// What the policy asks for, before any chip has its say.
Cell Asked(const Answer& answer) {
  if (const std::string* error = answer.Detail("error")) return {*error, Style::kRed};
  const std::string* asked = answer.Detail("value");
  if (asked == nullptr) return answer.value;
  if (*asked == Name(Precision::kNone)) return {*asked, Style::kDim};
  return {*asked, *asked == Name(Precision::kIeee) ? Style::kGreen : Style::kYellow};
}

void PrintWhatIsSet(const std::vector<Answer>& answers) {
  Groups<Row> by_source;
  for (const Answer& answer : answers) {
    const bool repeats_dtype = answer.source.is_implied && answer.path[0] == "autocast";
    if (answer.IsSet() && !IsInherited(answer) && !repeats_dtype)
      by_source.Add(Describe(answer.source), {answer.Key(), Asked(answer)});
  }
  for (const auto& [source, rows] : by_source)
    PrintSection(Format("Set by {}", detail::StripPrefix(source, "call ")), rows);
  if (by_source.empty()) PrintLine("Nothing is set, so every answer is its default.\n");
}

void PrintWhatFollows(const std::vector<Answer>& answers) {
  const std::vector<Answer> defaults = Answers(Policy());
  Groups<std::string> nodes;
  std::vector<Row> rows;
  const Answer* backend = nullptr;
  for (const Answer& answer : answers) {
    const bool is_op = answer.path.back().find('.') != std::string::npos;
    if (IsNode(answer) && !is_op) backend = &answer;
    // An op that has its backend's value needs no mention.
    if (IsInherited(answer) && answer.IsSet() &&
        !(is_op && backend != nullptr && Asked(*backend).text == Asked(answer).text)) {
      const bool is_refused = Asked(answer).text == Name(Precision::kNone);
      nodes.Add(is_refused ? "ieee, as the value above is not accepted there" : Asked(answer).text,
                answer.path.back());
    }
    const auto is_same = [&](const Answer& one) {
      return one.path == answer.path && one.value == answer.value;
    };
    if (answer.kind == Answer::Kind::kView &&
        std::none_of(defaults.begin(), defaults.end(), is_same))
      rows.push_back({answer.path.back(), Asked(answer)});
  }
  for (auto group = nodes.rbegin(); group != nodes.rend(); ++group)
    rows.insert(rows.begin(), {Format("{}", fmt::join(group->second, ", ")), group->first});
  PrintSection("What follows", rows);
}

void PrintWhatDiffers(const std::vector<Answer>& answers, const Hardware& hardware) {
  Groups<std::string> by_outcome;
  for (const Answer& answer : answers) {
    if (const std::string* refusal = answer.Detail("torch_refusal");
        refusal != nullptr && !refusal->empty())
      by_outcome.Add("the chip has the instructions, but " + *refusal, answer.path.back());
    const std::string* runs = answer.Detail("effective");
    const std::string asked = Asked(answer).text;
    if (runs == nullptr || *runs == asked ||
        (asked == Name(Precision::kNone) && *runs == Name(Precision::kIeee)))
      continue;
    // A node's reason says what runs.
    const std::string& reason = *answer.Detail("reason");
    const std::string outcome = Format("runs {}{}{}", *runs, reason.empty() ? "" : ": ", reason);
    by_outcome.Add(IsNode(answer) ? reason : outcome, answer.path.back());
  }
  std::vector<Row> rows;
  for (const auto& [outcome, names] : by_outcome)
    rows.push_back({Format("{}", fmt::join(names, ", ")), {outcome, Style::kYellow}});
  if (rows.empty()) rows.push_back({"Everything above runs as asked."});
  PrintSection("On " + hardware.name, rows);
}

// Section by section, with the nodes drawn as a tree.
void PrintEverything(const std::vector<Answer>& answers) {
  Groups<Row> sections;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    const Answer& answer = answers[i];
    std::string label = answer.Key().substr(answer.path.size() > 1 ? answer.path[0].size() + 1 : 0);
    std::string why = answer.IsSet() ? "set above" : "default";
    if (IsNode(answer)) {
      const auto [backend, op] = detail::Cut(answer.path.back(), '.');
      const bool is_last = i + 1 == answers.size() || !IsNode(answers[i + 1]) ||
                           detail::Cut(answers[i + 1].path.back(), '.').first != backend;
      if (label != Name(Node{})) label.insert(0, "  ");
      if (!op.empty()) label = Format("  {} {}", is_last ? "└─" : "├─", op);
      if (IsInherited(answer)) why = "from " + *answer.Detail("from");
      if (const std::string* runs = answer.Detail("effective")) why += "; runs " + *runs;
    }
    const bool is_plain = answer.kind == Answer::Kind::kView || (!IsNode(answer) && answer.IsSet());
    sections.Add(answer.path[0], is_plain ? Row{label, Asked(answer)}
                                          : Row{label, Asked(answer), {why, Style::kDim}});
  }
  for (const auto& [heading, rows] : sections) PrintSection(heading, rows);
}

}  // namespace

Result RunShow(const Options& options) {
  MIXPREC_ASSIGN_OR_RETURN(loaded, Load(options));
  if (options.json) {
    PrintLine(ReportJson(loaded.policy, loaded.chip()));
    return Exit::kOk;
  }
  const std::vector<Answer> answers = ShownAnswers(loaded.policy, loaded.chip());
  PrintWhatIsSet(answers);
  options.all ? PrintEverything(answers) : PrintWhatFollows(answers);
  if (loaded.hardware) {
    PrintWhatDiffers(answers, *loaded.hardware);
    std::vector<Row> caveats;
    for (const std::string& caveat : Caveats(loaded.policy, *loaded.hardware))
      caveats.push_back({"-", {caveat, Style::kYellow}});
    PrintSection("Caveats", caveats);
  } else if (const auto sections = loaded.policy.HardwareSections(); !sections.empty()) {
    PrintParagraph(
        Format("There are sections for {}; apply one with --hardware.", fmt::join(sections, ", ")));
  }
  if (loaded.policy.NvidiaTf32Vetoed())
    PrintParagraph("NVIDIA_TF32_OVERRIDE=0 forbids tf32 on NVIDIA hardware.");
  PrintLine(Format("{} {}{}", Paint(Style::kBold, "fingerprint"),
                   FingerprintText(loaded.policy, loaded.chip()),
                   loaded.hardware ? " on " + loaded.hardware->name : ""));
  return Exit::kOk;
}

}  // namespace mixprec::cli
