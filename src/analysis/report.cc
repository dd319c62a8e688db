#include "mixprec/analysis/report.h"

#include <algorithm>

#include "base/json_output.h"
#include "base/lookup.h"
#include "mixprec/hardware.h"
#include "mixprec/names.h"
#include "mixprec/numerics/matmul.h"

namespace mixprec {
namespace {

using detail::Json;

Json Typed(const std::string& text) {
  if (text == "true" || text == "false") return text == "true";
  return text.empty() ? Json() : Json(text);
}

Json EntryFor(const Answer& answer) {
  Json entry = Json::object();
  if (!answer.value.empty()) entry["value"] = Typed(answer.value);
  if (detail::StartsWith(answer.path[0], "x-")) entry["value"] = Json::parse(answer.value);
  if (answer.kind != Answer::Kind::kView) entry["source"] = Describe(answer.source);
  for (const auto& [name, text] : answer.details) entry[name] = Typed(text);
  return entry;
}

}  // namespace

std::vector<Answer> ShownAnswers(const Policy& policy, const Hardware* hardware) {
  std::vector<Answer> answers = Answers(policy, hardware);
  const auto hidden = [](const Answer& one) {
    return one.kind == Answer::Kind::kDetail && !one.IsSet();
  };
  answers.erase(std::remove_if(answers.begin(), answers.end(), hidden), answers.end());
  // The views come after what they are views of.
  const auto is_view = [](const Answer& one) { return one.kind == Answer::Kind::kView; };
  const auto is_node = [](const Answer& one) { return one.Detail("from") != nullptr; };
  const auto views = std::find_if(answers.begin(), answers.end(), is_view);
  const auto nodes = std::find_if(views, answers.end(), is_node);
  std::rotate(views, std::find_if_not(views, nodes, is_view),
              std::find_if_not(nodes, answers.end(), is_node));
  return answers;
}

std::string FingerprintText(const Policy& policy, const Hardware* hardware) {
  return Format("{:016x}", hardware != nullptr ? EffectiveFingerprint(policy, *hardware)
                                               : policy.Fingerprint());
}

std::string ReportJson(const Policy& policy, const Hardware* hardware) {
  Json out;
  for (const Answer& answer : ShownAnswers(policy, hardware)) {
    Json* parent = &out;
    for (std::size_t i = 0; i + 1 < answer.path.size(); ++i) parent = &(*parent)[answer.path[i]];
    detail::Append(*parent, answer.path.back(), EntryFor(answer));
  }
  out.emplace("autocast", Json::object());  // Present even if nothing there is set.
  out["hardware_sections"] = policy.HardwareSections();
  out["nvidia_tf32_vetoed"] = policy.NvidiaTf32Vetoed();
  if (hardware != nullptr) out["caveats"] = Caveats(policy, *hardware);
  out["fingerprint"] = FingerprintText(policy, hardware);
  return detail::Dump(out);
}

std::string HardwareJson(const Hardware& hardware) {
  const absl::StatusOr<DType> e4m3 = hardware.NativeE4m3();
  Json out = {{"name", hardware.name},     {"kind", Name(hardware.kind)},
              {"dtypes", Json::object()},  {"e4m3", e4m3.ok() ? Json(Name(*e4m3)) : Json()},
              {"backends", Json::array()}, {"algorithms", Json::object()},
              {"cost", Json::object()}};
  if (hardware.name == "host") out["detected"] = HostProfileName();
  for (const DTypeInfo& row : kDTypes) {
    if (IsFloat(row.id)) out["dtypes"][row.name] = Name(hardware.SupportFor(row.id));
  }
  const TensorCore core = TensorCoreOf(hardware);
  out["tensor_core"] = Name(core);
  out["sums"] = Json::object();
  for (const DTypeInfo& row : kDTypes) {
    if (!IsNarrow(row.id) || !row.HasSign() || !hardware.native.Contains(row.id)) continue;
    out["sums"][row.name] = DescribeSummation({core}, row.id);
  }
  PrecisionSet anywhere;
  for (const Node node : AllNodes()) {
    if (!hardware.Serves(node.backend)) continue;
    if (node.op == Op::kAll) out["backends"].push_back(Name(node));
    if (node.op != Op::kAll)
      out["algorithms"][Name(node)] = detail::NamesIn(hardware.Algorithms(node), kPrecisions);
    anywhere = anywhere | hardware.Algorithms(node);
  }
  for (const PrecisionInfo& row : kPrecisions) {
    const std::optional<double> cost = hardware.Cost(row.id);
    if (anywhere.Contains(row.id)) out["cost"][row.name] = cost ? Json(*cost) : Json();
  }
  return detail::Dump(out);
}

}  // namespace mixprec
