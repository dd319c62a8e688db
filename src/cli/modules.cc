// `modules`: the plan for each of a model's modules, and the findings.
#include "cli/commands.h"
#include "mixprec/analysis/module_names.h"

namespace mixprec::cli {
namespace {

Json DTypeJson(DType dtype) { return dtype != DType::kNone ? Json(Name(dtype)) : Json(); }

bool IsByRule(const Source& source) { return source.module_rule >= 0; }

Json PlanJson(const ModulePlan& plan) {
  const ModulePlan::Sources& by = plan.sources;
  Json out = {{"region", Name(plan.region.state)},
              {"dtype", DTypeJson(plan.region.dtype)},
              {"storage", DTypeJson(plan.storage)},
              {"matmul", Name(plan.matmul)},
              {"conv", Name(plan.conv)},
              {"sums", detail::NamesIn(plan.sums, kAccumulations)},
              {"recipe", Describe(plan.recipe)}};
  for (const Arithmetic& product : plan.Products())
    out["products"][Info(product.recipe.product).name] = product.Name();
  for (const auto& [key, json] : Extensions(plan)) out[key] = Json::parse(json);
  out["sources"] = {{"region", Describe(by.region)},
                    {"storage", Describe(by.storage)},
                    {"algorithm", Describe(by.algorithm)},
                    {"sums", Describe(by.sums)},
                    {"recipe", Describe(by.recipe)}};
  return out;
}

void PrintModelJson(const std::vector<std::string>& names, const ModelPlan& model) {
  Json rest = {{"device", Name(model.unruled.platform.device)},
               {"dead", Json::array()},
               {"shadowed", Json::array()},
               {"warnings", WarningsIn(model.findings)},
               {"findings", FindingsJson(model.findings)}};
  for (const Finding& finding : model.findings) {
    if (finding.kind == FindingKind::kDeadPattern) rest["dead"].push_back(finding.pattern);
    if (finding.kind == FindingKind::kShadowedRule)
      rest["shadowed"].push_back(finding.rule.value_or(0));
  }
  std::vector<std::string> entries;
  for (const ModulePlan& plan : model.plans) {
    const Json entry = {
        {"rules", plan.matching},
        {"dtype", DTypeJson(plan.dtype)},
        {"recipe", IsByRule(plan.sources.recipe) ? Json(Describe(plan.recipe)) : Json()},
        {"plan", entries.size()}};
    entries.push_back(entry.dump());
    rest["plans"].push_back(PlanJson(plan));
  }
  // A tree of JSON values for a large model's modules would take longer than resolving them.
  std::string text = "{\n  \"modules\": {";
  for (std::size_t i = 0; i < names.size(); ++i)
    text.append(i != 0 ? ",\n    " : "\n    ")
        .append(detail::Dump(names[i]))
        .append(": ")
        .append(entries[model.plan_of[i]]);
  PrintLine(text + "\n  }," + detail::Dump(rest).substr(1));
}

// The region, and then whatever else some setting has decided.
std::string Summary(const ModulePlan& plan) {
  const Region region = plan.region;
  const auto is_set = [](const Source& source) {
    return source.kind != Source::Kind::kDefault && !source.is_implied;
  };
  std::vector<std::string> facts = {region.is_open() ? Name(region.dtype) : "no autocast"};
  if (!region.is_open() && region.dtype != DType::kNone)
    facts[0] = Format("{} under autocast", Name(region.dtype));
  const auto products = plan.Products();
  const bool runs = std::any_of(products.begin(), products.end(),
                                [](const Arithmetic& one) { return one.recipe.runs(); });
  if (!plan.recipe.empty())
    facts.push_back((runs ? "recipe " : "not the recipe ") + Describe(plan.recipe));
  if (plan.names_storage()) facts.push_back(Format("stored in {}", Name(plan.storage)));
  if (plan.matmul != Precision::kIeee) facts.push_back(Format("{} for float32", Name(plan.matmul)));
  const auto is_allowed = [&](Accumulation flag) { return plan.sums.Contains(flag); };
  if (is_set(plan.sources.sums))
    facts.emplace_back(std::any_of(std::begin(kNarrowSums), std::end(kNarrowSums), is_allowed)
                           ? "some narrow sums"
                           : "float32 sums");
  return Format("{}", fmt::join(facts, ", "));
}

void PrintTree(const std::vector<std::string>& names, const ModelPlan& model) {
  const std::vector<ModuleLine> lines = ModuleTree(model, names);
  std::vector<Module> shown;
  shown.reserve(lines.size());
  for (const ModuleLine& line : lines) shown.emplace_back(line.path);
  const ModelPlan plans = PlanMore(model, shown);
  std::vector<Row> rows = {
      Header({"module", "plan on " + Name(model.unruled.platform.device), "rules"})};
  std::vector<std::string> above;  // The summary at each depth.
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const ModulePlan& plan = plans[i];
    above.resize(lines[i].depth);
    const std::string summary = Summary(plan);
    const bool is_as_parent = !above.empty() && above.back() == summary;
    above.push_back(summary);
    const Style ruled =
        plan.region.state == Region::State::kFullPrecision ? Style::kGreen : Style::kYellow;
    rows.push_back({std::string(2 * lines[i].depth, ' ') + detail::Escape(lines[i].label),
                    {is_as_parent ? "" : summary, plan.matching.empty() ? Style::kDim : ruled},
                    {Format("{}", fmt::join(plan.matching, ", ")), Style::kDim}});
  }
  PrintTable(rows);
}

void PrintFindings(const std::vector<Finding>& findings, bool is_checkpoint) {
  if (!findings.empty()) PrintLine();
  bool has_dead = false;
  for (const Finding& finding : findings) {
    PrintLine(Paint(finding.is_warning() ? Style::kYellow : Style::kDim, finding.message));
    has_dead = has_dead || finding.kind == FindingKind::kDeadPattern;
  }
  if (has_dead && is_checkpoint)
    PrintLine("A checkpoint names only the modules that have weights of their own.");
}

}  // namespace

Result RunModules(const Options& options) {
  MIXPREC_ASSIGN_OR_RETURN(loaded, Load(options));
  MIXPREC_ASSIGN_OR_RETURN(names, ReadModuleNames(options.names));
  MIXPREC_ASSIGN_OR_RETURN(model, PlanFor(options, loaded, names));
  if (options.json) {
    PrintModelJson(names, model);
  } else {
    PrintTree(names, model);
    PrintFindings(model.findings, options.names.find(".safetensors") != std::string::npos ||
                                      options.names.find(".gguf") != std::string::npos);
  }
  return options.strict && !WarningsIn(model.findings).empty() ? Exit::kNo : Exit::kOk;
}

}  // namespace mixprec::cli
