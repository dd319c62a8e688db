// `accuracy`: what each algorithm costs in bits on the user's data, and the cheapest that will do.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <tuple>

#include "cli/operands.h"

namespace mixprec::cli {
namespace {

// Draws on a terminal once a run has taken half a second, and clears its line at the end.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (percent_ >= 0) static_cast<void>(std::fprintf(stderr, "\r%16s\r", ""));
  }

  void Update(double done) {
    const int percent = static_cast<int>(100 * done);
    if (percent == percent_ || !IsTerminal(stderr) ||
        std::chrono::steady_clock::now() - start_ < std::chrono::milliseconds(500)) {
      return;
    }
    percent_ = percent;
    static_cast<void>(std::fprintf(stderr, "\rmeasuring %3d%%", percent));
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int percent_ = -1;
};

absl::StatusOr<std::vector<Accuracy>> Measure(const std::array<Operand, 2>& operands,
                                              MatmulOptions how) {
  ProgressLine line;
  how.threads = 0;
  how.progress = [&](double done) { line.Update(done); };
  return MeasureAccuracy(operands[0].View(), operands[1].View(), how);
}

// What in the data keeps it from being measured.
Json CountNonFinite(const std::array<Operand, 2>& operands) {
  std::size_t counts[3] = {};
  for (const Operand& operand : operands) {
    for (const double x : operand.values) {
      if (std::isfinite(static_cast<float>(x))) continue;
      ++counts[std::isnan(x) ? 0 : 1 + static_cast<int>(std::isfinite(x))];
    }
  }
  return {{"nan", counts[0]}, {"infinite", counts[1]}, {"too_large_for_float32", counts[2]}};
}

const char* Outcome(const Accuracy& result) {
  if (std::isnan(result.rms_bits)) return "not_finite";
  if (std::isfinite(result.rms_bits)) return "measured";
  return result.rms_bits > 0 ? "exact" : "zero_reference";
}

// Picks among the algorithms that a chip runs for matmul.
struct Chooser {
  // The matmul nodes at which asking for `algorithm` gets it.
  [[nodiscard]] std::vector<Node> NodesRunning(Precision algorithm) const {
    std::vector<Node> running;
    for (const Node node : nodes) {
      Policy trial = view;
      if (trial.SetFp32Precision(node, algorithm).ok() &&
          EffectivePrecision(trial, hardware, node).value == algorithm) {
        running.push_back(node);
      }
    }
    return running;
  }

  // Where rates are unknown, one narrow pass is taken to beat `ieee`, and several to lose to it.
  [[nodiscard]] double Cost(Precision algorithm) const {
    const PrecisionInfo& info = Info(algorithm);
    return hardware.Cost(algorithm).value_or(info.passes * (0.9 + info.rank / 100.0));
  }

  // The algorithms with enough bits, cheapest first; the more accurate first at equal cost.
  [[nodiscard]] std::vector<Precision> Ranked(std::vector<Accuracy> results,
                                              double min_bits) const {
    const auto order = [&](const Accuracy& r) {
      return std::tuple(Cost(r.algorithm), -Info(r.algorithm).rank);
    };
    std::sort(results.begin(), results.end(),
              [&](const Accuracy& a, const Accuracy& b) { return order(a) < order(b); });
    std::vector<Precision> ranked;
    for (const Accuracy& result : results) {
      if (result.rms_bits >= min_bits && !NodesRunning(result.algorithm).empty()) {
        ranked.push_back(result.algorithm);
      }
    }
    return ranked;
  }

  // Gives each backend the first of `ranked` that it runs.
  [[nodiscard]] Policy PolicyFor(const std::vector<Precision>& ranked) const {
    Policy policy;
    for (const Precision algorithm : ranked) {
      for (const Node node : NodesRunning(algorithm)) {
        if (!policy.Stored(node)) policy.SetFp32Precision(node, algorithm).IgnoreError();
      }
    }
    return policy;
  }

  Hardware hardware;
  Policy view;
  std::vector<Node> nodes;
};

absl::StatusOr<std::optional<Chooser>> MakeChooser(Options options) {
  if (options.min_bits && !options.hardware) options.hardware = "host";
  MIXPREC_ASSIGN_OR_RETURN(loaded, Load(options));
  if (!loaded.hardware.has_value()) return std::nullopt;
  MIXPREC_ASSIGN_OR_RETURN(only, ParseNode(options.backend.value_or("generic")));
  Chooser chooser{*loaded.hardware, loaded.View(), {}};
  for (const Node node : AllNodes()) {
    if (node.op == Op::kMatmul && chooser.hardware.Serves(node.backend) &&
        (only == Node{} || only.backend == node.backend)) {
      chooser.nodes.push_back(node);
    }
  }
  if (!chooser.nodes.empty()) return chooser;
  return detail::Invalid("{} does not serve {}", chooser.hardware.name,
                         options.backend ? Name(only) : "any backend of the precision tree");
}

Row ResultRow(const Accuracy& result, const std::optional<Chooser>& chooser, bool recommended) {
  constexpr double kFullBar = 26;
  const auto number = [&](double bits) {
    return std::isfinite(bits) ? fmt::format("{:5.1f}", bits) : Outcome(result);
  };
  std::string bar;
  for (int i = 1; i <= std::min(result.rms_bits + 0.5, kFullBar); ++i) bar += "█";
  Row row = {{Name(result.algorithm), recommended ? Style::kBold : Style::kPlain},
             number(result.rms_bits),
             number(result.worst_bits),
             {bar, recommended ? Style::kGreen : Style::kPlain}};
  if (!chooser.has_value()) return row;
  std::vector<std::string> backends;
  for (const Node node : chooser->NodesRunning(result.algorithm)) {
    backends.push_back(Name(Node{node.backend}));
  }
  if (backends.empty()) return row;
  const std::optional<double> cost = chooser->hardware.Cost(result.algorithm);
  row.emplace_back(cost ? fmt::format("{:.3g}", *cost) : "unknown");
  row.emplace_back(fmt::format("{}", fmt::join(backends, " ")));
  return row;
}

}  // namespace

Result RunAccuracy(const Options& options) {
  constexpr const char* kSplits[] = {"xla", "triton"};
  MIXPREC_ASSIGN_OR_RETURN(split, detail::ParseEnum<Split>("split", options.split, kSplits));
  MIXPREC_ASSIGN_OR_RETURN(rounding, ParseRounding(options.rounding));
  if (options.min_bits && !std::isfinite(*options.min_bits)) {
    return UsageError("--min-bits takes a finite number");
  }
  MIXPREC_ASSIGN_OR_RETURN(chooser, MakeChooser(options));
  MIXPREC_ASSIGN_OR_RETURN(operands, LoadOperands(options));
  MIXPREC_ASSIGN_OR_RETURN(results, Measure(operands, {split, {rounding}}));

  const std::vector<Precision> ranked =
      options.min_bits ? chooser->Ranked(results, *options.min_bits) : std::vector<Precision>();
  const std::size_t shape[] = {operands[0].shape.rows, operands[0].shape.columns,
                               operands[1].shape.columns};
  Json out = {{"shape", shape}, {"non_finite_inputs", CountNonFinite(operands)}};
  std::vector<Row> rows = {Header({"algorithm", "rms_bits", "worst_bits", ""})};
  if (chooser) rows[0].insert(rows[0].end(), {{"cost", Style::kDim}, {"runs in", Style::kDim}});
  for (const Accuracy& result : results) {
    // A number that is not finite prints as null.
    out["algorithms"][Name(result.algorithm)] = {{"rms_bits", result.rms_bits},
                                                 {"worst_bits", result.worst_bits},
                                                 {"outcome", Outcome(result)}};
    rows.push_back(ResultRow(result, chooser, !ranked.empty() && ranked[0] == result.algorithm));
  }
  const std::string policy = ranked.empty() ? "null" : ToJson(chooser->PolicyFor(ranked));
  out["recommended"] = ranked.empty() ? Json() : Json(Name(ranked[0]));
  out["policy"] = Json::parse(policy);

  if (options.json) {
    PrintJson(out);
  } else {
    PrintHeading(
        fmt::format("{0} x {1} by {1} x {2}{3}, against float64", shape[0], shape[1], shape[2],
                    options.lhs ? "" : fmt::format(", normal with seed {}", options.seed)));
    PrintTable(rows);
    if (!ranked.empty()) {
      PrintLine(fmt::format(
          "\nRecommended: {}, the cheapest on {} with {} bits{}. Its policy file:\n\n{}",
          Name(ranked[0]), chooser->hardware.name, *options.min_bits,
          chooser->hardware.Cost(ranked[0]) ? "" : " (its cost is a guess)", detail::Trim(policy)));
    }
  }
  for (const auto& kind : out["non_finite_inputs"].items()) {
    if (kind.value() == 0) continue;
    PrintMessage("warning", Style::kYellow,
                 fmt::format("the product is not finite: {} input value(s) are {}",
                             kind.value().dump(), kind.key()));
  }
  if (!options.min_bits || !ranked.empty()) return Exit::kOk;
  PrintMessage("error", Style::kRed,
               fmt::format("no algorithm that {} runs reaches {} bits on this data",
                           chooser->hardware.name, *options.min_bits));
  return Exit::kNo;
}

}  // namespace mixprec::cli
