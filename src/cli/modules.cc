// `modules`: which rules reach each of a model's modules, and which reach none.
#include "cli/commands.h"
#include "mixprec/analysis/module_report.h"

namespace mixprec::cli {
namespace {

Json ModulesJson(const std::vector<std::string>& names, const ModuleReport& report) {
  Json out = {{"modules", Json::object()}, {"dead", Json::array()}, {"shadowed", report.shadowed}};
  Json& modules = out["modules"];
  for (std::size_t i = 0; i < names.size(); ++i) {
    const ModuleReport::Group& group = report.groups[report.group_of[i]];
    Append(modules, names[i],
           {{"rules", group.rules},
            {"dtype", group.dtype != DType::kNone ? Json(Name(group.dtype)) : Json()},
            {"recipe", group.recipe ? Json(Describe(*group.recipe)) : Json()}});
  }
  for (const ModuleReport::DeadPattern& dead : report.dead) out["dead"].push_back(dead.pattern);
  out["warnings"] = report.Complaints();
  return out;
}

void PrintTree(const std::vector<ModuleLine>& lines) {
  std::vector<Row> rows = {Header({"module", "dtype", "rules"})};
  for (const ModuleLine& line : lines) {
    std::string runs = line.dtype != DType::kNone ? Name(line.dtype) : "";
    if (line.recipe) runs += (runs.empty() ? "recipe " : ", recipe ") + Describe(*line.recipe);
    rows.push_back({std::string(2 * line.depth, ' ') + detail::Escape(line.label),
                    {runs, line.dtype == DType::kFloat32 ? Style::kGreen : Style::kYellow},
                    {fmt::format("{}", fmt::join(line.rules, ", ")), Style::kDim}});
  }
  PrintTable(rows);
}

}  // namespace

Result RunModules(const Options& options) {
  MIXPREC_ASSIGN_OR_RETURN(loaded, Load(options));
  MIXPREC_ASSIGN_OR_RETURN(names, ReadModuleNames(options.names));
  const Policy view = loaded.View();
  const ModuleReport report = ReportModules(view, names);
  const std::vector<std::string> complaints = report.Complaints();
  if (options.json) {
    PrintJson(ModulesJson(names, report));
  } else {
    PrintTree(ModuleTree(view, names));
    if (!complaints.empty()) PrintLine();
    for (const std::string& complaint : complaints) PrintLine(Paint(Style::kYellow, complaint));
    if (!report.dead.empty() && options.names.find(".safetensors") != std::string::npos) {
      PrintLine("A checkpoint names only the modules that have weights of their own.");
    }
  }
  return options.strict && !complaints.empty() ? Exit::kNo : Exit::kOk;
}

}  // namespace mixprec::cli
