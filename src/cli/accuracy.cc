// `accuracy`: what each algorithm costs in bits on the user's data, and the cheapest that will do.
#include <algorithm>
#include <chrono>
#include <cmath>

#include "cli/operands.h"
#include "mixprec/analysis/arithmetic.h"
#include "mixprec/analysis/recommend.h"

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
                                              const Summation& summation, MatmulOptions how) {
  ProgressLine line;
  how.threads = 0;
  how.progress = [&](double done) { line.Update(done); };
  return MeasureAccuracyOn(summation, operands[0].View(), operands[1].View(), how);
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

template <typename Bits>
const char* Outcome(const Bits& result) {
  if (std::isnan(result.rms_bits)) return "not_finite";
  if (std::isfinite(result.rms_bits)) return "measured";
  return result.rms_bits > 0 ? "exact" : "zero_reference";
}

// A number that is not finite prints as null.
template <typename Bits>
Json BitsJson(const Bits& result) {
  return {{"rms_bits", result.rms_bits},
          {"worst_bits", result.worst_bits},
          {"outcome", Outcome(result)}};
}

template <typename Bits>
Row BitsRow(const char* name, const Bits& result, bool recommended = false) {
  constexpr double kFullBar = 26;
  const auto number = [&](double bits) {
    return std::isfinite(bits) ? Format("{:5.1f}", bits) : Outcome(result);
  };
  std::string bar;
  for (int i = 1; i <= std::min(result.rms_bits + 0.5, kFullBar); ++i) bar += "█";
  return {{name, recommended ? Style::kBold : Style::kPlain},
          number(result.rms_bits),
          number(result.worst_bits),
          {bar, recommended ? Style::kGreen : Style::kPlain}};
}

// Adds the recipes to the JSON, and gives their table.
absl::StatusOr<std::vector<Row>> AddRecipes(const std::array<Operand, 2>& operands,
                                            const Hardware* hardware, Json& out) {
  MatmulOptions how;
  how.threads = 0;
  MIXPREC_ASSIGN_OR_RETURN(recipes,
                           MeasureRecipes(hardware, operands[0].View(), operands[1].View(), how));
  std::vector<Row> rows = {Header({"recipe", "rms_bits", "worst_bits"})};
  for (const auto& [name, accuracy, obstacle] : recipes) {
    Json& entry = out["recipes"][Name(name)] = BitsJson(accuracy);
    if (hardware != nullptr) entry["obstacle"] = obstacle.empty() ? Json() : Json(obstacle);
    rows.push_back(BitsRow(Name(name), accuracy));
    if (!obstacle.empty()) rows.back().emplace_back(obstacle, Style::kDim);
  }
  return rows;
}

// The chip that is asked about, if any, and its one backend or kGeneric.
struct Subject {
  Loaded loaded;
  Backend only;
};

absl::StatusOr<Subject> LoadSubject(Options options) {
  if (options.min_bits && !options.hardware) options.hardware = "host";
  MIXPREC_ASSIGN_OR_RETURN(loaded, Load(options));
  MIXPREC_ASSIGN_OR_RETURN(only, ParseNode(options.backend.value_or("generic")));
  const std::optional<Hardware>& chip = loaded.hardware;
  if (!chip || (only == Node{} ? !chip->offered.empty() : chip->Serves(only.backend))) {
    return Subject{loaded, only.backend};
  }
  return detail::Invalid("{} does not serve {}", chip->name,
                         options.backend ? Name(only) : "any backend of the precision tree");
}

Row ResultRow(const Accuracy& result, const Subject& subject, bool recommended) {
  Row row = BitsRow(Name(result.algorithm), result, recommended);
  const auto& [policy, hardware] = subject.loaded;
  if (!hardware.has_value()) return row;
  std::vector<std::string> backends;
  for (const Backend backend : BackendsRunning(policy, *hardware, result.algorithm)) {
    if (subject.only == Backend::kGeneric || subject.only == backend)
      backends.push_back(Name(Node{backend}));
  }
  if (backends.empty()) return row;
  const std::optional<double> cost = hardware->Cost(result.algorithm);
  row.emplace_back(cost ? Format("{:.3g}", *cost) : "unknown");
  row.emplace_back(Format("{}", fmt::join(backends, " ")));
  return row;
}

void PrintSums(const Summation& summation) {
  PrintLine();
  for (const DType operands : {DType::kBFloat16, DType::kTf32}) {
    PrintLine(Format("{} sums: {}.", Name(operands), DescribeSummation(summation, operands)));
  }
}

}  // namespace

Result RunAccuracy(const Options& options) {
  MIXPREC_ASSIGN_OR_RETURN(split, detail::ParseSplit(options.split));
  MIXPREC_ASSIGN_OR_RETURN(rounding, detail::ParseRounding(options.rounding.value_or("even")));
  if (options.min_bits && !std::isfinite(*options.min_bits)) {
    return UsageError("--min-bits takes a finite number");
  }
  MIXPREC_ASSIGN_OR_RETURN(subject, LoadSubject(options));
  const std::optional<Hardware>& hardware = subject.loaded.hardware;
  MIXPREC_ASSIGN_OR_RETURN(operands, LoadOperands(options));
  Summation summation{hardware ? TensorCoreOf(*hardware) : TensorCore::kNone};
  if (options.rounding) summation.tf32_rounding = rounding;
  MIXPREC_ASSIGN_OR_RETURN(results, Measure(operands, summation, {split}));

  const Recommendation best = options.min_bits ? Recommend(subject.loaded.policy, *hardware,
                                                           results, *options.min_bits, subject.only)
                                               : Recommendation();
  const bool found = best.algorithm != Precision::kNone;
  const std::size_t shape[] = {operands[0].shape.rows, operands[0].shape.columns,
                               operands[1].shape.columns};
  Json out = {{"shape", shape}, {"non_finite_inputs", CountNonFinite(operands)}};
  std::vector<Row> rows = {Header({"algorithm", "rms_bits", "worst_bits", ""})};
  if (hardware) rows[0].insert(rows[0].end(), {{"cost", Style::kDim}, {"runs in", Style::kDim}});
  for (const Accuracy& result : results) {
    out["algorithms"][Name(result.algorithm)] = BitsJson(result);
    if (hardware)
      out["algorithms"][Name(result.algorithm)]["sums"] =
          DescribeSummation(summation, Info(result.algorithm).operand);
    rows.push_back(ResultRow(result, subject, best.algorithm == result.algorithm));
  }
  MIXPREC_ASSIGN_OR_RETURN(recipe_rows, AddRecipes(operands, subject.loaded.chip(), out));
  const std::string policy = found ? ToJson(best.policy) : "null";
  out["recommended"] = found ? Json(Name(best.algorithm)) : Json();
  out["recommended_for"] = Json::object();
  for (const auto& [backend, own] : best.by_backend)
    out["recommended_for"][Name(Node{backend})] = Name(own);
  out["policy"] = Json::parse(policy);

  if (options.json) {
    PrintJson(out);
  } else {
    PrintHeading(
        Format("{0} x {1} by {1} x {2}{3}, against float64", shape[0], shape[1], shape[2],
               options.operands[0].path ? "" : Format(", normal with seed {}", options.seed)));
    PrintTable(rows);
    PrintLine();
    PrintTable(recipe_rows);
    if (hardware) PrintSums(summation);
    if (found) {
      PrintLine(Format("\nRecommended: {}, the cheapest on {} with {} bits{}.",
                       Name(best.algorithm), hardware->name, *options.min_bits,
                       hardware->Cost(best.algorithm) ? "" : " (its cost is a guess)"));
      for (const auto& [backend, own] : best.by_backend) {
        PrintLine(Format("  for {}: {}", Name(Node{backend}), Name(own)));
      }
      PrintLine(Format("Its policy file:\n\n{}", detail::Trim(policy)));
    }
  }
  for (const auto& kind : out["non_finite_inputs"].items()) {
    if (kind.value() == 0) continue;
    PrintMessage("warning", Style::kYellow,
                 Format("the product is not finite: {} input value(s) are {}", kind.value().dump(),
                        kind.key()));
  }
  if (!options.min_bits || found) return Exit::kOk;
  PrintMessage("error", Style::kRed,
               Format("no algorithm that {} runs reaches {} bits on this data", hardware->name,
                      *options.min_bits));
  return Exit::kNo;
}

}  // namespace mixprec::cli
