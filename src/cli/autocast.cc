// `autocast`: enters a region as a framework would, then shows one decision or the whole table.
#include <map>
#include <variant>

#include "cli/commands.h"

namespace mixprec::cli {
namespace {

absl::StatusOr<DType> OptionalDType(const char* option, const std::optional<std::string>& text) {
  if (!text.has_value()) return DType::kNone;
  absl::StatusOr<DType> dtype = ParseDType(*text);
  return dtype.ok() ? dtype : detail::Prefixed(option, dtype.status());
}

// "float32,float16@cpu".
absl::StatusOr<std::vector<Input>> ParseInputs(std::string_view text, DeviceType region) {
  std::vector<Input> inputs;
  for (const std::string& word : detail::Words(text, ',')) {
    const auto [dtype_name, device_name] = detail::Cut(word, '@');
    MIXPREC_ASSIGN_OR_RETURN(dtype, OptionalDType("--inputs", std::string(dtype_name)));
    const absl::StatusOr<DeviceType> device =
        dtype_name == word ? region : ParseDeviceType(device_name);
    MIXPREC_RETURN_IF_ERROR(detail::Prefixed("--inputs", device.status()));
    inputs.push_back({dtype, *device});
  }
  return inputs;
}

// The region and the view inside it.
struct Inside {
  Policy view;
  DeviceType device;
  AutocastState state;
  const Hardware* hardware;
  bool fallback;

  // A disabled region applies no rule.
  [[nodiscard]] Sourced<OpRule> Rule(std::string_view op) const {
    return state.enabled ? view.Rule(device, op) : Sourced<OpRule>();
  }

  [[nodiscard]] absl::StatusOr<DType> Native(DType dtype) const {
    if (hardware == nullptr) return dtype;
    absl::StatusOr<DType> chosen =
        hardware->ChooseDType(dtype, fallback ? IfNotNative::kWiden : IfNotNative::kFail);
    if (chosen.ok() || !hardware->ChooseDType(dtype, IfNotNative::kWiden).ok()) return chosen;
    return absl::FailedPreconditionError(detail::MessageOf(chosen.status()) +
                                         " (pass --fallback to use it)");
  }
};

void PrintRegion(const Inside& inside) {
  const AutocastState& state = inside.state;
  PrintHeading(Format(
      "{} region: {}, {}{}", Name(inside.device), state.enabled ? "enabled" : "disabled",
      Name(state.dtype),
      state.tables == inside.device ? "" : Format(", on the {} tables", Name(state.tables))));
}

Exit ShowTable(const Inside& inside, Json out, bool json) {
  Json ops = Json::object();
  std::multimap<std::string, Row> by_rule;
  for (const std::string& op : inside.view.ListedOps(inside.device)) {
    const auto [rule, source] = inside.Rule(op);
    std::string_view name = op;
    detail::ConsumeSuffix(name, ".default");
    Append(ops, std::string(name), {{"policy", Name(rule)}, {"source", Describe(source)}});
    const bool built_in = source.kind == Source::Kind::kDefault;
    by_rule.emplace(Name(rule),
                    Row{{name}, Name(rule), {built_in ? "" : Describe(source), Style::kDim}});
  }
  if (json) {
    out["ops"] = std::move(ops);
    PrintJson(out);
    return Exit::kOk;
  }
  std::vector<Row> rows;
  rows.reserve(by_rule.size());
  for (auto& entry : by_rule) rows.push_back(std::move(entry.second));
  PrintRegion(inside);
  PrintTable(rows);
  return Exit::kOk;
}

// For a bare name without a rule, the overloads that have one.
std::vector<std::string> ListedOverloads(const Inside& inside, std::string_view op) {
  std::vector<std::string> listed;
  if (!detail::ConsumeSuffix(op, ".default")) return listed;
  for (const std::string& name : inside.view.ListedOps(inside.device)) {
    if (detail::FamilyOf(name) == op) listed.push_back(name);
  }
  return listed;
}

Result ShowDecision(const Inside& inside, Json out, const Options& options) {
  MIXPREC_ASSIGN_OR_RETURN(op, GetOpHandle(*options.op));
  MIXPREC_ASSIGN_OR_RETURN(inputs, ParseInputs(options.inputs, inside.device));
  MIXPREC_ASSIGN_OR_RETURN(given, OptionalDType("--dtype-arg", options.dtype_arg));
  const auto [rule, source] = inside.Rule(op.name());
  Casts casts = inside.view.Autocast(inside.device, op.name(), inputs, given != DType::kNone);
  MIXPREC_RETURN_IF_ERROR(CastStatus(casts, *options.op));
  MIXPREC_ASSIGN_OR_RETURN(native, inside.Native(casts.dtype));
  casts.dtype = native;

  out["policy"] = Name(rule);
  out["source"] = Describe(source);
  out["inputs"] = Json::array();
  std::vector<Row> rows = {{"op", op.name()},
                           {"policy", Name(rule), {Describe(source), Style::kDim}}};
  for (const Input input : inputs) {
    const DType dtype = casts.For(input);
    rows.push_back({Format("input {}", out["inputs"].size()),
                    dtype == input.dtype ? Cell(Name(dtype))
                                         : Cell(Format("{} -> {}", Name(input.dtype), Name(dtype)),
                                                Style::kYellow)});
    out["inputs"].push_back(Name(dtype));
  }
  out["dtype_arg"] = casts.dtype_arg != DType::kNone ? Json(Name(casts.dtype_arg)) : Json();
  if (casts.dtype_arg != DType::kNone) rows.push_back({"dtype argument", Name(casts.dtype_arg)});
  if (casts.dtype != casts.requested) {
    out["fallback"] = {{"requested", Name(casts.requested)}, {"used", Name(casts.dtype)}};
    rows.push_back(
        {"fallback", Name(casts.dtype),
         Format("{} is not native on {}", Name(casts.requested), inside.hardware->name)});
  }
  if (options.json) {
    PrintJson(out);
    return Exit::kOk;
  }
  PrintRegion(inside);
  PrintTable(rows);
  if (const auto listed = ListedOverloads(inside, op.name());
      inside.state.enabled && rule == OpRule() && !listed.empty()) {
    PrintLine(Format("Other overloads have rules: {}", fmt::join(listed, ", ")));
  }
  return Exit::kOk;
}

}  // namespace

Result RunAutocast(const Options& options) {
  MIXPREC_ASSIGN_OR_RETURN(loaded, Load(options));
  MIXPREC_ASSIGN_OR_RETURN(device, ParseDeviceType(options.device.value_or("")));
  MIXPREC_ASSIGN_OR_RETURN(dtype, OptionalDType("--dtype", options.dtype));
  const bool on_xla_hardware = device == DeviceType::kXla && loaded.hardware.has_value();
  if (options.without_cuda && !on_xla_hardware) {
    return UsageError("--without-cuda goes with --device xla and --hardware");
  }

  const ScopedPolicy scope(loaded.View());
  std::variant<std::monostate, AutocastRegion, XlaAutocastRegion> region;
  if (on_xla_hardware) {
    const XlaAutocastRegion::Options xla{dtype, true, !options.without_cuda};
    MIXPREC_RETURN_IF_ERROR(region.emplace<XlaAutocastRegion>(*loaded.hardware, xla).status());
  } else {
    region.emplace<AutocastRegion>(device, dtype);
  }
  Inside inside{CurrentPolicy(), device, CurrentAutocast(device), loaded.chip(), options.fallback};
  // A region that refuses its dtype is still shown with it.
  if (!inside.state.enabled && dtype != DType::kNone) inside.state.dtype = dtype;
  if (inside.state.enabled) MIXPREC_RETURN_IF_ERROR(inside.Native(inside.state.dtype).status());

  Json out = {{"enabled", inside.state.enabled}, {"dtype", Name(inside.state.dtype)}};
  if (on_xla_hardware) out["backend"] = Name(inside.state.tables);
  return options.op ? ShowDecision(inside, out, options) : ShowTable(inside, out, options.json);
}

}  // namespace mixprec::cli
