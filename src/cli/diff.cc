// `diff`: the answers in which two policies differ.
#include <array>

#include "cli/commands.h"
#include "mixprec/analysis/diff.h"
#include "mixprec/analysis/report.h"

namespace mixprec::cli {
namespace {

// Two files are compared. With fewer, --set is the change, or else the one file is.
absl::StatusOr<std::array<Loaded, 2>> LoadSides(const Options& options) {
  Options before = options;
  before.hardware.reset();
  before.module.reset();
  Options after = before;
  const bool sets_differ = options.arguments.size() < 2 && !options.settings.empty();
  if (sets_differ) before.settings.clear();
  if (!sets_differ) before.arguments.pop_back();
  MIXPREC_ASSIGN_OR_RETURN(left, Load(before));
  if (sets_differ) {
    // Not loaded again, since standard input can be read only once.
    Loaded right = left;
    MIXPREC_RETURN_IF_ERROR(ApplySettings(options, right.policy));
    return std::array{left, right};
  }
  after.arguments = {options.arguments.back()};
  MIXPREC_ASSIGN_OR_RETURN(right, Load(after));
  return std::array{left, right};
}

}  // namespace

Result RunDiff(const Options& options) {
  if (options.arguments.size() > 2 || (options.arguments.empty() && options.settings.empty())) {
    return UsageError("diff takes two policy files, or one, or --set");
  }
  MIXPREC_ASSIGN_OR_RETURN(sides, LoadSides(options));
  auto& [left, right] = sides;
  for (Loaded& side : sides) {
    if (options.module.has_value()) side.policy = side.policy.ForModule(*options.module);
  }
  if (options.hardware.has_value()) {
    // It is enough that one side declares the chip.
    absl::StatusOr<Hardware> chip = FindHardware(right.policy, *options.hardware);
    if (!chip.ok()) chip = FindHardware(left.policy, *options.hardware);
    MIXPREC_RETURN_IF_ERROR(chip.status());
    left.hardware = FindHardware(left.policy, chip->name).value_or(*chip);
    right.hardware = *chip;
  }
  Json differences = Json::array();
  std::vector<Row> rows;
  for (const Difference& one :
       options.hardware ? Diff(left.policy, *left.hardware, right.policy, *right.hardware)
                        : Diff(left.policy, right.policy)) {
    differences.push_back({{"key", one.key}, {"left", one.left}, {"right", one.right}});
    rows.push_back({one.key, {one.left, Style::kRed}, "->", {one.right, Style::kGreen}});
  }
  if (options.json) {
    PrintJson({{"same", rows.empty()},
               {"differences", differences},
               {"fingerprints", Json::array({FingerprintText(left.policy, left.chip()),
                                             FingerprintText(right.policy, right.chip())})}});
  } else if (rows.empty()) {
    PrintLine("no differences");
  } else {
    PrintTable(rows);
  }
  return rows.empty() ? Exit::kOk : Exit::kNo;
}

}  // namespace mixprec::cli
