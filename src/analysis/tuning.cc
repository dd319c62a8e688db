// The search's steps: which policy is to be run next, and which is the best so far.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "analysis/bracket.h"
#include "analysis/groups.h"
#include "analysis/interval.h"
#include "analysis/knapsack.h"
#include "base/errors.h"
#include "mixprec/analysis/search.h"
#include "mixprec/config.h"

namespace mixprec {
namespace {

using detail::Rungs;
using detail::Trial;

constexpr std::size_t kMostMeasurements = 10;

absl::Status CheckOptions(const SearchOptions& options) {
  if (!std::isfinite(options.max_error) || options.max_error < 0)
    return detail::Invalid("max_error is {}; expected a finite number that is not negative",
                           options.max_error);
  if (const double bits = options.max_bits.value_or(1); !std::isfinite(bits) || bits <= 0)
    return detail::Invalid("max_bits is {}; expected a finite number above 0", bits);
  if (!(options.headroom >= 0 && options.headroom < 1))
    return detail::Invalid("headroom is {}; expected a share from 0 up to 1", options.headroom);
  if (options.max_passes == 0) return detail::Invalid("max_passes is 0; expected at least 1");
  return absl::OkStatus();
}

// Adds what the result was checked on to its policy.
absl::Status Record(const SearchProblem& problem, const SearchOptions& options,
                    SearchResult& result) {
  constexpr const char* kMetrics[] = {"relative error", "KL divergence", "a metric of the user's"};
  const auto [low, high] = result.interval.value_or(std::pair(0.0, 0.0));
  const nlohmann::json record = {
      {"model", detail::Escape(problem.subject)},
      {"checked_on",
       Format("{}{}, {} held-out batch(es){}", problem.is_simulated ? "a simulation of " : "",
              problem.hardware ? problem.hardware->name : Name(problem.device), options.held_out,
              problem.trains ? ", in training" : "")},
      {"budget", Format("{} {:g}, {}", options.max_bits ? "max_bits" : "max_error",
                        options.max_bits.value_or(options.max_error),
                        result.meets_budget ? "met" : "not shown to be met")},
      {"result", Format("{} {:.3g}{}", detail::RowOf(kMetrics, options.metric), result.error,
                        result.interval ? Format(" ({:.3g} to {:.3g})", low, high) : "")}};
  return ApplyJson(result.policy, nlohmann::json{{"x-mixprec", record}}.dump(), "<tune>");
}

}  // namespace

class Tuning::State {
 public:
  State(SearchProblem problem, SearchOptions options, detail::Ladder ladder)
      : problem_(std::move(problem)),
        options_(std::move(options)),
        ladder_(std::move(ladder)),
        correction_(options_.metric) {}

  [[nodiscard]] absl::StatusOr<SearchStep> Ask() const {
    SearchStep step{kind_};
    if (kind_ == StepKind::kDone) return step;
    MIXPREC_ASSIGN_OR_RETURN(
        policy, kind_ == StepKind::kScore ? ladder_.ForScoring() : PolicyFor(asked_.rungs, false));
    step.policy = policy;
    step.predicted = {asked_.cost, asked_.bits, correction_.ErrorAt(asked_.effect)};
    for (std::size_t rung = 0; kind_ == StepKind::kScore && rung < ladder_.size(); ++rung) {
      MIXPREC_ASSIGN_OR_RETURN(all, ladder_.AllOn(rung));
      step.rungs.push_back(all);
    }
    return step;
  }

  absl::Status TellScores(std::vector<SearchUnit> units) {
    if (kind_ != StepKind::kScore) return detail::Invalid("the search has not asked for scores");
    SearchProblem scored = problem_;
    scored.units = std::move(units);
    MIXPREC_ASSIGN_OR_RETURN(ladder, detail::Ladder::Make(scored));
    MIXPREC_ASSIGN_OR_RETURN(groups, detail::GroupUnits(scored, ladder));
    problem_ = std::move(scored);
    ladder_ = ladder;
    groups_ = groups;
    for (const detail::UnitGroup& group : groups_) weights_ += group.weights;
    Restart();
    return absl::OkStatus();
  }

  absl::Status TellErrors(std::vector<double> errors, double coverage) {
    if (kind_ != StepKind::kMeasure && kind_ != StepKind::kCheck)
      return detail::Invalid("the search has not asked for errors");
    if (errors.empty() || (kind_ == StepKind::kCheck && errors.size() != options_.held_out))
      return detail::Invalid("expected an error for each batch, but found {}", errors.size());
    for (double& error : errors) error = std::isfinite(error) ? error : HUGE_VAL;
    asked_.coverage = std::min(asked_.coverage, coverage);
    passes_ += asked_.seen.empty() ? 1U : 0U;
    (kind_ == StepKind::kCheck ? asked_.held_out : asked_.seen) = std::move(errors);
    if (kind_ == StepKind::kMeasure && options_.held_out != 0 &&
        (options_.max_bits || BoundOf(asked_, options_) <= options_.max_error)) {
      kind_ = StepKind::kCheck;
      return absl::OkStatus();
    }
    trials_.push_back(asked_);
    kind_ = StepKind::kDone;
    if (is_last_check_) return absl::OkStatus();
    correction_.Add(asked_.effect, ErrorOf(asked_));
    if (!std::isfinite(ErrorOf(asked_))) BarSuspects();
    Advance();
    return absl::OkStatus();
  }

  absl::Status Aim(double max_error, std::optional<double> max_bits) {
    if (kind_ == StepKind::kScore) return detail::Invalid("the search has no scores yet");
    SearchOptions options = options_;
    options.max_error = max_error;
    options.max_bits = max_bits;
    MIXPREC_RETURN_IF_ERROR(CheckOptions(options));
    options_ = options;
    Restart();
    return absl::OkStatus();
  }

  [[nodiscard]] absl::StatusOr<SearchResult> Result() const {
    const Trial* best = nullptr;
    for (const Trial& one : trials_) {
      const bool is_checked = options_.held_out == 0 || !one.held_out.empty();
      if (is_checked && (best == nullptr || Rank(one) < Rank(*best))) best = &one;
    }
    if (best == nullptr) return absl::FailedPreconditionError("no policy has been checked yet");
    MIXPREC_ASSIGN_OR_RETURN(policy, PolicyFor(best->rungs, true));
    SearchResult result{policy, Rungs(problem_.units.size()), {}, ErrorOf(*best), best->cost,
                        passes_};
    ForEachUnit(best->rungs, [&](std::size_t unit, std::size_t rung, const Rung& setting) {
      result.rungs[unit] = rung;
      const std::string& name = problem_.units[unit].names[0];
      if (!(setting == ladder_.Lowest(name))) result.raised.emplace_back(name, setting.Name());
    });
    result.interval = IntervalOf(*best, options_.metric);
    result.meets_budget = Meets(*best) && (result.interval || options_.max_bits);
    if (!best->seen.empty()) result.search_error = detail::MeanOf(best->seen);
    result.bits = std::round(best->bits * 1e9) / 1e9;  // Without the noise of its sum.
    result.coverage = best->coverage;
    result.ran_out = ran_out_;
    MIXPREC_RETURN_IF_ERROR(Record(problem_, options_, result));
    return result;
  }

  [[nodiscard]] std::vector<CurvePoint> Curve() const {
    if (!knapsack_.has_value()) return {};
    Trial at = TrialOf(knapsack_->cheapest());
    std::vector<CurvePoint> curve = {{at.cost, at.bits, correction_.ErrorAt(at.effect)}};
    for (const auto& [group, from, to] : knapsack_->steps()) {
      Add(at, groups_[group].options[from], -1);
      Add(at, groups_[group].options[to], 1);
      curve.push_back({at.cost, at.bits, correction_.ErrorAt(std::max(at.effect, 0.0))});
    }
    if (const Trial top = TrialOf(Top()); top.cost > at.cost * (1 + 1e-9))
      curve.push_back({top.cost, top.bits, correction_.ErrorAt(top.effect)});
    for (const Trial& one : trials_) curve.push_back({one.cost, one.bits, ErrorOf(one), true});
    std::stable_sort(curve.begin(), curve.end(), [&](const CurvePoint& a, const CurvePoint& b) {
      return options_.max_bits ? a.bits < b.bits : a.cost < b.cost;
    });
    return curve;
  }

 private:
  void Restart() {
    trials_.clear();
    passes_ = 0;
    ran_out_ = is_last_check_ = false;
    Pack();
    Advance();
  }

  void Pack() {
    std::vector<std::vector<detail::Choice>> items;
    for (const detail::UnitGroup& group : groups_) {
      std::vector<detail::Choice>& choices = items.emplace_back();
      for (const detail::RungOption& option : group.options) {
        const bool is_open = option.is_allowed && (!group.is_minor || choices.empty());
        const double cost = options_.max_bits ? option.bits : option.cost;
        choices.push_back({is_open ? cost : HUGE_VAL, option.effect});
      }
    }
    knapsack_.emplace(std::move(items));
  }

  // An error that is not finite shows that the infinities which seemed harmless are not.
  void BarSuspects() {
    for (detail::UnitGroup& group : groups_) {
      if (!std::exchange(group.is_suspect, false)) continue;
      group.is_minor = false;
      const bool ends_wide =
          !IsNarrow(problem_.ladder.back().dtype) && problem_.ladder.back().dtype != DType::kNone;
      for (detail::RungOption& option : group.options) option.is_allowed = false;
      group.options[ladder_.size() - (ends_wide ? 1 : 0)].is_allowed = true;
      has_barred_ = true;
    }
    Pack();
  }

  [[nodiscard]] bool WasTried(const Rungs& rungs) const {
    return std::any_of(trials_.begin(), trials_.end(),
                       [&](const Trial& one) { return one.rungs == rungs; });
  }

  [[nodiscard]] Rungs Top() const {
    Rungs top;
    for (const detail::UnitGroup& group : groups_) {
      const auto last = std::find_if(group.options.rbegin(), group.options.rend(),
                                     [](const detail::RungOption& one) { return one.is_allowed; });
      top.push_back(static_cast<std::size_t>(group.options.rend() - last) - 1);
    }
    return top;
  }

  // Nothing, once the search is over.
  [[nodiscard]] std::optional<Rungs> NextWithinError(const detail::Knapsack& knapsack, bool is_last,
                                                     bool starts_again) const {
    const detail::Bracket bracket(trials_, options_);
    if (bracket.is_close || (bracket.good != nullptr && bracket.good->rungs == knapsack.cheapest()))
      return std::nullopt;
    const bool is_other = options_.metric == Metric::kOther;
    if (is_other && (trials_.empty() || starts_again) && !is_last) return knapsack.cheapest();
    if (bracket.good == nullptr &&
        ((is_last && !trials_.empty()) || is_other || (bracket.is_stuck && !starts_again)))
      return Top();
    detail::Correction bounds(options_.metric);
    for (const Trial& one : trials_) bounds.Add(one.effect, BoundOf(one, options_));
    const double aim = options_.max_error * (trials_.empty() ? 1 - options_.headroom : 0.99);
    Rungs guess = knapsack.WithinEffect((trials_.empty() ? correction_ : bounds).EffectAt(aim));
    const double cheap = bracket.bad != nullptr && !starts_again ? bracket.bad->cost : -1;
    const double dear = bracket.good != nullptr ? bracket.good->cost : HUGE_VAL;
    const auto is_between = [&](const Rungs& rungs) {
      const double cost = TrialOf(rungs).cost;
      return cost > cheap && cost < dear && !WasTried(rungs);
    };
    if ((!bracket.is_stuck || starts_again) && is_between(guess)) return guess;
    if (bracket.good == nullptr) return Top();
    const double least = std::max(cheap, TrialOf(knapsack.cheapest()).cost);
    const Rungs middle = knapsack.WithinCost((least + dear) / 2);
    return is_between(middle) ? std::optional(middle) : std::nullopt;
  }

  void Advance() {
    if (!knapsack_.has_value()) return;
    const std::size_t most = std::min(options_.max_passes, kMostMeasurements);
    const bool starts_again = std::exchange(has_barred_, false);
    const std::optional<Rungs> next =
        options_.max_bits ? knapsack_->WithinCost(*options_.max_bits * weights_ * (1 + 1e-12))
                          : NextWithinError(*knapsack_, passes_ + 1 >= most, starts_again);
    const bool is_over = !next.has_value() || WasTried(*next);
    ran_out_ = !is_over && passes_ >= most;
    if (!is_over && !ran_out_) {
      asked_ = TrialOf(*next);
      // Bits follow from the scores alone, so the other batches would only add to the interval.
      kind_ = options_.max_bits && options_.held_out >= 2 ? StepKind::kCheck : StepKind::kMeasure;
      return;
    }
    kind_ = StepKind::kDone;
    const auto best = std::min_element(trials_.begin(), trials_.end(),
                                       [&](auto& a, auto& b) { return Rank(a) < Rank(b); });
    if (options_.held_out == 0 || !best->held_out.empty()) return;
    asked_ = *best;
    trials_.erase(best);
    kind_ = StepKind::kCheck;
    is_last_check_ = true;
  }

  [[nodiscard]] bool Meets(const Trial& trial) const {
    if (trial.coverage < 1 || !std::isfinite(ErrorOf(trial))) return false;
    if (options_.max_bits) return trial.bits <= *options_.max_bits * (1 + 1e-9);
    const auto interval = IntervalOf(trial, options_.metric);
    return (interval ? interval->second : ErrorOf(trial)) <= options_.max_error;
  }

  // Within the budget the cheaper is better, and outside it the more accurate.
  [[nodiscard]] std::pair<double, double> Rank(const Trial& trial) const {
    if (options_.max_bits) return {ErrorOf(trial), trial.bits};
    return {std::max(BoundOf(trial, options_), options_.max_error), trial.cost};
  }

  void Add(Trial& trial, const detail::RungOption& option, double sign) const {
    trial.effect += sign * option.effect;
    trial.cost += sign * option.cost;
    trial.bits += weights_ > 0 ? sign * option.bits / weights_ : 0;
  }

  [[nodiscard]] Trial TrialOf(const Rungs& rungs) const {
    Trial trial{rungs};
    for (std::size_t i = 0; i < rungs.size(); ++i) Add(trial, groups_[i].options[rungs[i]], 1);
    return trial;
  }

  template <typename Visit>
  void ForEachUnit(const Rungs& rungs, Visit visit) const {
    for (std::size_t i = 0; i < rungs.size(); ++i) {
      const bool takes_recipe = groups_[i].options[rungs[i]].takes_recipe;
      for (const std::size_t unit : groups_[i].units)
        visit(unit, rungs[i], ladder_.At(problem_.units[unit].names[0], rungs[i], takes_recipe));
    }
  }

  [[nodiscard]] absl::StatusOr<Policy> PolicyFor(const Rungs& rungs, bool fold) const {
    std::vector<bool> follows(problem_.units.size());  // The module above it.
    for (std::size_t i = 0; i < rungs.size(); ++i) {
      for (const std::size_t unit : groups_[i].units) follows[unit] = groups_[i].is_minor;
    }
    std::map<std::string, Rung> settings;
    if (rungs == Top() && !rungs.empty()) settings[""] = ladder_.At("", ladder_.size() - 1);
    ForEachUnit(rungs, [&](std::size_t unit, std::size_t /*rung*/, const Rung& setting) {
      for (const std::string& name : problem_.units[unit].names) {
        if (!follows[unit]) settings[name] = setting;
      }
    });
    return ladder_.PolicyFor(settings, fold);
  }

  SearchProblem problem_;
  SearchOptions options_;
  detail::Ladder ladder_;
  std::vector<detail::UnitGroup> groups_;
  double weights_ = 0;
  std::optional<detail::Knapsack> knapsack_;
  detail::Correction correction_;

  // For the present budget.
  StepKind kind_ = StepKind::kScore;
  Trial asked_{};
  std::vector<Trial> trials_;
  std::size_t passes_ = 0;
  bool ran_out_ = false;
  bool is_last_check_ = false;
  bool has_barred_ = false;
};

Tuning::Tuning(std::unique_ptr<State> state) : state_(std::move(state)) {}
Tuning::Tuning(Tuning&& other) noexcept = default;
Tuning& Tuning::operator=(Tuning&& other) noexcept = default;
Tuning::~Tuning() = default;

absl::StatusOr<Tuning> Tuning::Start(const SearchProblem& problem, const SearchOptions& options) {
  MIXPREC_RETURN_IF_ERROR(CheckOptions(options));
  MIXPREC_RETURN_IF_ERROR(detail::TieUnits({}, problem.ties).status());
  MIXPREC_ASSIGN_OR_RETURN(ladder, detail::Ladder::Make(problem));
  return Tuning(std::make_unique<State>(problem, options, ladder));
}

absl::StatusOr<SearchStep> Tuning::Ask() const { return state_->Ask(); }
absl::Status Tuning::TellScores(std::vector<SearchUnit> units) {
  return state_->TellScores(std::move(units));
}
absl::Status Tuning::TellErrors(std::vector<double> errors, double coverage) {
  return state_->TellErrors(std::move(errors), coverage);
}
absl::Status Tuning::Aim(double max_error, std::optional<double> max_bits) {
  return state_->Aim(max_error, max_bits);
}
absl::StatusOr<SearchResult> Tuning::Result() const { return state_->Result(); }
std::vector<CurvePoint> Tuning::Curve() const { return state_->Curve(); }

}  // namespace mixprec
