// `hardware`: the matrix of all profiles, or one in full.
#include "cli/commands.h"
#include "mixprec/analysis/report.h"

namespace mixprec::cli {
namespace {

constexpr Style kSupportStyles[] = {Style::kDim, Style::kYellow, Style::kGreen};

Json DescribeProfile(const Hardware& hardware) { return Json::parse(HardwareJson(hardware)); }

std::string Joined(const Json& names) {
  return Format("{}", fmt::join(names.get<std::vector<std::string>>(), " "));
}

void PrintProfile(const Hardware& hardware) {
  const Json profile = DescribeProfile(hardware);
  PrintHeading(
      Format("{} ({}{})", hardware.name, Name(hardware.kind),
             hardware.name == "host" ? Format(", detected as {}", HostProfileName()) : ""));
  std::vector<Row> dtypes = {Header({"dtype", "support", "fallback"})};
  for (const DTypeInfo& row : kDTypes) {
    if (!IsFloat(row.id)) continue;
    const Support support = hardware.SupportFor(row.id);
    const DType wider = hardware.ChooseDType(row.id, IfNotNative::kWiden).value_or(DType::kNone);
    dtypes.push_back({row.name,
                      {Name(support), kSupportStyles[detail::Index(support)]},
                      wider == row.id ? "" : Name(wider)});
  }
  std::vector<Row> nodes = {Header({"op", "float32 algorithms"})};
  for (const auto& entry : profile["algorithms"].items()) {
    nodes.push_back({entry.key(), Joined(entry.value())});
  }
  std::vector<Row> costs = {Header({"algorithm", "relative cost"})};
  for (const auto& entry : profile["cost"].items()) {
    const Json& cost = entry.value();
    costs.push_back(
        {entry.key(), cost.is_null() ? "unknown" : Format("{:.3g}", cost.get<double>())});
  }
  std::vector<Row> sums = {Header({"operands", "simulated by"})};
  for (const auto& entry : profile["sums"].items()) {
    sums.push_back({entry.key(), entry.value().get<std::string>()});
  }
  for (const std::vector<Row>& table : {dtypes, nodes, costs, sums}) {
    if (table.size() == 1) continue;
    PrintLine();
    PrintTable(table);
  }
}

void PrintMatrix(const Loaded& loaded) {
  std::vector<Row> rows = {Header({"hardware", "backends"})};
  for (const DTypeInfo& row : kDTypes) {
    const std::string_view short_name = detail::Cut(row.name, '_').second;
    if (IsFloat(row.id))
      rows[0].emplace_back(short_name.empty() ? row.mlir : short_name, Style::kDim);
  }
  for (const Hardware& hardware : AllHardware(loaded.policy)) {
    Row& row = rows.emplace_back(Row{hardware.name, Joined(DescribeProfile(hardware)["backends"])});
    for (const DTypeInfo& dtype : kDTypes) {
      constexpr const char* kMarks[] = {"-", "e", "N"};
      const std::size_t support = detail::Index(hardware.SupportFor(dtype.id));
      if (IsFloat(dtype.id)) row.emplace_back(kMarks[support], kSupportStyles[support]);
    }
  }
  PrintTable(rows);
  PrintLine(Format("\nN native, e emulated, - unsupported. host is {}.", HostProfileName()));
}

}  // namespace

Result RunHardware(const Options& options) {
  // A profile's name has no dot or slash; the other arguments are files that may declare it.
  Options files = options;
  files.arguments.clear();
  for (const std::string& argument : options.arguments) {
    if (argument == "-" || argument.find_first_of("./") != std::string::npos) {
      files.arguments.push_back(argument);
    } else if (std::exchange(files.hardware, argument).has_value()) {
      return UsageError("hardware takes one name");
    }
  }
  MIXPREC_ASSIGN_OR_RETURN(loaded, Load(files));
  if (loaded.hardware.has_value()) {
    options.json ? PrintJson(DescribeProfile(*loaded.hardware)) : PrintProfile(*loaded.hardware);
  } else if (options.json) {
    Json all;
    for (const Hardware& hardware : AllHardware(loaded.policy))
      all[hardware.name] = DescribeProfile(hardware);
    PrintJson(all);
  } else {
    PrintMatrix(loaded);
  }
  return Exit::kOk;
}

}  // namespace mixprec::cli
