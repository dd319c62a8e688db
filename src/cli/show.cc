// `show`: every answer of a policy, with its source.
#include "cli/commands.h"

namespace mixprec::cli {
namespace {

// Each part of the report is built once, as JSON and as rows.
struct Part {
  Json json = Json::object();
  std::vector<Row> rows;
};

Style StyleOf(Precision value) {
  if (value == Precision::kNone) return Style::kDim;
  return value == Precision::kIeee ? Style::kGreen : Style::kYellow;
}

std::string Branch(Node node, bool is_last) {
  const std::string name = Name(node);
  if (node.op == Op::kAll) return (node == Node{} ? "" : "  ") + name;
  return fmt::format("  {} {}", is_last ? "└─" : "├─", detail::Cut(name, '.').second);
}

Part TreePart(const Loaded& loaded, const Policy& view) {
  Part part;
  const std::vector<Node> nodes = AllNodes();
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const Node node = nodes[i];
    const Resolution answer = view.Resolve(node);
    const std::optional<Precision> stored = view.Stored(node);
    Json entry = {{"value", Name(answer.value)},
                  {"source", Describe(answer.source)},
                  {"from", Name(answer.from)},
                  {"stored", stored ? Json(Name(*stored)) : Json()}};
    std::string why = Describe(answer.source);
    if (answer.from != node) why = fmt::format("from {}: {}", Name(answer.from), why);
    if (answer.from != node && answer.value == Precision::kNone) {
      why += fmt::format(" ({} is not accepted here)", Name(*view.Stored(answer.from)));
    }
    Row row = {Branch(node, i + 1 == nodes.size() || nodes[i + 1].op == Op::kAll),
               {Name(answer.value), StyleOf(answer.value)},
               {why, Style::kDim}};
    if (loaded.hardware && node.op != Op::kAll && loaded.hardware->Serves(node.backend)) {
      const Effective effective = EffectivePrecision(loaded.policy, *loaded.hardware, node);
      entry["effective"] = Name(effective.value);
      entry["reason"] = effective.reason;
      entry["falls_short"] = effective.falls_short;
      row.emplace_back(fmt::format("runs {}", Name(effective.value)),
                       effective.falls_short ? Style::kRed : StyleOf(effective.value));
      if (effective.value != detail::NoneAsIeee(answer.value)) row.emplace_back(effective.reason);
    }
    Append(part.json, Name(node), entry);
    part.rows.push_back(row);
  }
  return part;
}

Part LegacyPart(const Policy& view) {
  Part part;
  for (const LegacyFlagInfo& flag : kLegacyFlags) {
    const absl::StatusOr<std::string> value = ReadLegacy(view, flag.id);
    if (value.ok()) {
      part.json[flag.name]["value"] = flag.is_boolean ? Json(*value == "true") : Json(*value);
      part.rows.push_back({flag.name, *value});
    } else {
      part.json[flag.name]["error"] = detail::MessageOf(value.status());
      part.rows.push_back({flag.name, {detail::MessageOf(value.status()), Style::kRed}});
    }
  }
  return part;
}

template <typename Value>
Json Explained(const Value& value, const Source& source, const std::string& label, Part& part) {
  part.rows.push_back({label, fmt::to_string(value), {Describe(source), Style::kDim}});
  return {{"value", value}, {"source", Describe(source)}};
}

Part AccumulationPart(const Policy& view) {
  Part part;
  for (const AccumulationInfo& flag : kAccumulations) {
    const Sourced<bool> allowed = view.Allows(flag.id);
    part.json[flag.name] = Explained(allowed.value, allowed.source, flag.name, part);
  }
  return part;
}

// Only what is set; `mixprec autocast` shows a device's whole table.
Part AutocastPart(const Policy& view) {
  Part part;
  const auto is_set = [](const Source& source) { return source.kind != Source::Kind::kDefault; };
  for (const DeviceType device : AllDeviceTypes()) {
    const std::string name = Name(device);
    if (const auto [enabled, source] = view.AutocastEnabled(device); is_set(source)) {
      part.json[name]["enabled"] = Explained(enabled, source, name + ".enabled", part);
    }
    if (const auto [dtype, source] = view.AutocastDType(device); is_set(source)) {
      part.json[name]["dtype"] = Explained(Name(dtype), source, name + ".dtype", part);
    }
    Json ops = Json::object();
    for (const std::string& op : view.ListedOps(device)) {
      const auto [rule, source] = view.Rule(device, op);
      if (!is_set(source)) continue;
      Append(ops, op, Explained(Name(rule), source, fmt::format("{}.ops.{}", name, op), part));
    }
    if (!ops.empty()) part.json[name]["ops"] = std::move(ops);
  }
  return part;
}

}  // namespace

Result RunShow(const Options& options) {
  MIXPREC_ASSIGN_OR_RETURN(loaded, Load(options));
  const Policy view = loaded.View();
  const std::pair<const char*, Part> parts[] = {{"fp32_precision", TreePart(loaded, view)},
                                                {"legacy", LegacyPart(view)},
                                                {"accumulation", AccumulationPart(view)},
                                                {"autocast", AutocastPart(view)}};
  const std::vector<std::string> sections = loaded.policy.HardwareSections();
  if (options.json) {
    Json out;
    for (const auto& [name, part] : parts) out[name] = part.json;
    out["hardware_sections"] = sections;
    out["nvidia_tf32_vetoed"] = view.NvidiaTf32Vetoed();
    out["fingerprint"] = loaded.Fingerprint();
    PrintJson(out);
    return Exit::kOk;
  }
  for (const auto& [name, part] : parts) {
    if (part.rows.empty()) continue;
    PrintHeading(name);
    PrintTable(part.rows);
    PrintLine();
  }
  if (view.NvidiaTf32Vetoed())
    PrintLine("NVIDIA_TF32_OVERRIDE=0 forbids tf32 on NVIDIA hardware.\n");
  if (!sections.empty() && !loaded.hardware) {
    PrintLine(fmt::format("There are sections for {}; apply one with --hardware.\n",
                          fmt::join(sections, ", ")));
  }
  PrintLine(fmt::format("{} {}{}", Paint(Style::kBold, "fingerprint"), loaded.Fingerprint(),
                        loaded.hardware ? " on " + loaded.hardware->name : ""));
  return Exit::kOk;
}

Result RunMerge(const Options& options) {
  MIXPREC_ASSIGN_OR_RETURN(loaded, Load(options));
  PrintLine(detail::Trim(ToJson(loaded.View())));
  return Exit::kOk;
}

}  // namespace mixprec::cli
