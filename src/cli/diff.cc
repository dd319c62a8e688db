// `diff`: the answers in which two policies differ. Sources and spellings do not count.
#include <map>
#include <set>

#include "cli/commands.h"

namespace mixprec::cli {
namespace {

using Answers = std::map<std::string, std::pair<std::string, std::string>>;

std::set<std::string> Union(const std::vector<std::string>& a, const std::vector<std::string>& b) {
  std::set<std::string> both(a.begin(), a.end());
  both.insert(b.begin(), b.end());
  return both;
}

// Both policies' answers, by key. With `effective`, the tree's are those of that hardware.
Answers AllAnswers(const Policy& left, const Policy& right, const Hardware* effective) {
  Answers answers;
  const auto add = [&](const std::string& key, const auto& answer) {
    answers[key] = {fmt::to_string(answer(left)), fmt::to_string(answer(right))};
  };
  for (const Node node : AllNodes()) {
    add("fp32_precision." + Name(node), [&](const Policy& p) {
      return Name(effective != nullptr ? EffectivePrecision(p, *effective, node).value
                                       : p.Fp32Precision(node.backend, node.op));
    });
  }
  for (const AccumulationInfo& flag : kAccumulations) {
    add(fmt::format("accumulation.{}", flag.name),
        [&](const Policy& p) { return p.Allows(flag.id).value; });
  }
  for (const DeviceType device : AllDeviceTypes()) {
    const std::string prefix = fmt::format("autocast.{}.", Name(device));
    add(prefix + "enabled", [&](const Policy& p) { return p.AutocastStateOf(device).enabled; });
    add(prefix + "dtype", [&](const Policy& p) { return Name(p.AutocastStateOf(device).dtype); });
    add(prefix + "tables", [&](const Policy& p) { return Name(p.AutocastStateOf(device).tables); });
    for (const std::string& op : Union(left.ListedOps(device), right.ListedOps(device))) {
      add(fmt::format("{}ops.{}", prefix, op),
          [&](const Policy& p) { return Name(p.Rule(device, op).value); });
    }
  }
  return answers;
}

// Two files are compared. With fewer, --set is the change, or else the one file is.
std::pair<Options, Options> Sides(const Options& options) {
  Options left = options;
  Options right = options;
  if (options.arguments.size() == 2) {
    left.arguments = {options.arguments[0]};
    right.arguments = {options.arguments[1]};
  } else {
    (options.settings.empty() ? left.arguments : left.settings).clear();
  }
  return {left, right};
}

}  // namespace

Result RunDiff(const Options& options) {
  if (options.arguments.size() > 2 || (options.arguments.empty() && options.settings.empty())) {
    return UsageError("diff takes two policy files, or one, or --set");
  }
  auto [before, after] = Sides(options);
  const bool shares_files = before.arguments == after.arguments;
  before.hardware.reset();  // Either file may be the one that declares it.
  MIXPREC_ASSIGN_OR_RETURN(left, Load(before));
  // Standard input can be read only once.
  if (shares_files) after.arguments.clear();
  MIXPREC_ASSIGN_OR_RETURN(right, Load(after, nullptr, shares_files ? left.policy : Policy()));
  left.hardware = right.hardware;

  const Answers base =
      AllAnswers(left.View(), right.View(), right.hardware ? &*right.hardware : nullptr);
  Json differences = Json::array();
  std::vector<Row> rows;
  const auto report = [&](const std::string& key, const Answers::mapped_type& values) {
    if (values.first == values.second) return;
    differences.push_back({{"key", key}, {"left", values.first}, {"right", values.second}});
    rows.push_back({key, {values.first, Style::kRed}, "->", {values.second, Style::kGreen}});
  };
  for (const auto& [key, values] : base) report(key, values);
  for (const std::string& name :
       Union(left.View().HardwareSections(), right.View().HardwareSections())) {
    for (const auto& [key, values] :
         AllAnswers(left.policy.ForHardware(name), right.policy.ForHardware(name), nullptr)) {
      const auto everywhere = base.find(key);
      if (everywhere == base.end() || everywhere->second != values) {
        report(fmt::format("hardware.{}.{}", name, key), values);
      }
    }
  }

  if (options.json) {
    PrintJson({{"same", rows.empty()},
               {"differences", differences},
               {"fingerprints", Json::array({left.Fingerprint(), right.Fingerprint()})}});
  } else if (rows.empty()) {
    PrintLine("no differences");
  } else {
    PrintTable(rows);
  }
  return rows.empty() ? Exit::kOk : Exit::kNo;
}

}  // namespace mixprec::cli
