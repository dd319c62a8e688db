// The search takes three steps. It raises the suspects of an overflow, if that is enough. Otherwise
// it measures what each unit adds to the error, and raises those that give most for their cost.
// Then it lowers whatever it can again.
#include "mixprec/analysis/search.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "absl/types/span.h"
#include "analysis/ladder.h"
#include "base/errors.h"

namespace mixprec {
namespace {

using detail::Rungs;
using Units = std::vector<std::size_t>;

class Searcher {
 public:
  Searcher(const SearchProblem& problem, const Score& score, const SearchOptions& options)
      : problem_(problem),
        score_(score),
        options_(options),
        count_(problem.units.size()),
        top_(problem.ladder.size() - 1),
        aim_(options.max_error) {}

  absl::StatusOr<SearchResult> Run() {
    if (!Meets(Rungs(count_, 0))) {
      aim_ *= 1 - options_.headroom;
      if (!RaiseSuspects() && Meets(Rungs(count_, top_))) {
        RaiseByValue();
        TryEveryCheaper();
      }
    }
    MIXPREC_RETURN_IF_ERROR(status_);
    MIXPREC_ASSIGN_OR_RETURN(policy, detail::PolicyFor(problem_, best_.rungs, true));
    best_.policy = policy;
    return best_;
  }

 private:
  // Raising one unit to one rung.
  struct Raise {
    std::size_t unit;
    std::size_t rung;
    double value;
  };

  [[nodiscard]] double CostOf(const Rungs& rungs) const {
    double cost = 0;
    for (std::size_t i = 0; i < count_; ++i) cost += problem_.units[i].costs[rungs[i]];
    return cost;
  }

  // Infinity once the passes are used up.
  double ErrorOf(const Rungs& rungs) {
    if (const auto known = errors_.find(rungs); known != errors_.end()) return known->second;
    if (!status_.ok() || errors_.size() >= options_.max_passes) return HUGE_VAL;
    const absl::StatusOr<Policy> policy = detail::PolicyFor(problem_, rungs, false);
    const absl::StatusOr<double> scored = policy.ok() ? score_(*policy) : policy.status();
    status_ = scored.status();
    const double error = scored.ok() && !std::isnan(*scored) ? *scored : HUGE_VAL;
    errors_[rungs] = error;
    // Within the aim the cheaper is better, and outside it the more accurate.
    const auto rank = [&](double off, double cost, const Rungs& of) {
      return std::tuple(std::max(off, aim_), cost,
                        std::accumulate(of.begin(), of.end(), std::size_t{0}));
    };
    if (errors_.size() == 1 ||
        rank(error, CostOf(rungs), rungs) < rank(best_.error, best_.cost, best_.rungs))
      best_ = {Policy(), rungs, error, CostOf(rungs), 0, error <= options_.max_error};
    best_.passes = errors_.size();
    if (options_.progress) options_.progress(best_);
    return error;
  }

  bool Meets(const Rungs& rungs) { return ErrorOf(rungs) <= aim_; }

  bool RaiseSuspects() {
    Rungs rungs(count_, 0);
    Units suspects;
    for (std::size_t i = 0; i < count_; ++i) {
      if (!problem_.units[i].is_suspect) continue;
      rungs[i] = top_;
      suspects.push_back(i);
    }
    if (!Meets(rungs)) return false;
    const auto saving = [&](std::size_t i) {
      return problem_.units[i].costs[top_] - problem_.units[i].costs[0];
    };
    std::stable_sort(suspects.begin(), suspects.end(),
                     [&](std::size_t a, std::size_t b) { return saving(a) > saving(b); });
    Prune(rungs, suspects);
    return true;
  }

  // For each unit, what it adds to the squared error if it alone is on `rung`. If that would take
  // more than half of the passes, neighbours are measured together and share by their hints.
  std::vector<double> Harm(std::size_t rung) {
    const std::size_t passes = std::max<std::size_t>(options_.max_passes / 2 / top_, 1);
    const std::size_t together = (count_ + passes - 1) / passes;
    const double least = ErrorOf(Rungs(count_, top_));
    std::vector<double> harm(count_);
    for (std::size_t first = 0; first < count_; first += together) {
      const std::size_t end = std::min(first + together, count_);
      Rungs rungs(count_, top_);
      double hints = 0;
      for (std::size_t i = first; i < end; ++i) {
        const SearchUnit& unit = problem_.units[i];
        rungs[i] = rung;
        hints += harm[i] = (unit.is_suspect ? 1 : unit.own_error * unit.own_error) + 1e-30;
      }
      const double error = std::min(ErrorOf(rungs), 1e100);
      const double added = std::max(error * std::abs(error) - least * std::abs(least), 0.0);
      for (std::size_t i = first; i < end; ++i) harm[i] *= added / hints;
    }
    return harm;
  }

  void RaiseByValue() {
    std::vector<Raise> raises;
    std::vector<double> above(count_, 0);
    for (std::size_t rung = top_; rung > 0; --rung) {
      const std::vector<double> below = Harm(rung - 1);
      for (std::size_t i = 0; i < count_; ++i) {
        const std::vector<double>& costs = problem_.units[i].costs;
        raises.push_back(
            {i, rung, (below[i] - above[i]) / std::max(costs[rung] - costs[rung - 1], 1e-30)});
      }
      above = below;
    }
    std::stable_sort(raises.begin(), raises.end(),
                     [](const Raise& a, const Raise& b) { return a.value > b.value; });
    const auto after = [&](std::size_t taken) {
      Rungs rungs(count_, 0);
      for (std::size_t i = 0; i < taken; ++i)
        rungs[raises[i].unit] = std::max(rungs[raises[i].unit], raises[i].rung);
      return rungs;
    };
    std::size_t enough = raises.size();
    for (std::size_t too_few = 0; too_few + 1 < enough;) {
      const std::size_t middle = (too_few + enough) / 2;
      (Meets(after(middle)) ? enough : too_few) = middle;
    }
    Units raised;  // The least valuable first.
    for (std::size_t i = enough; i-- > 0;) {
      if (std::count(raised.begin(), raised.end(), raises[i].unit) == 0)
        raised.push_back(raises[i].unit);
    }
    Prune(after(enough), raised);
  }

  // Lowers `units` rung by rung, in that order, while the error allows it.
  void Prune(Rungs rungs, Units units) {
    constexpr std::size_t kMostGroups = 24;
    while (!units.empty()) {
      const Rungs before = rungs;
      const std::size_t size = (units.size() + kMostGroups - 1) / kMostGroups;
      for (std::size_t first = 0; first < units.size(); first += size)
        Lower(rungs, absl::MakeConstSpan(units).subspan(first, size));
      const auto is_settled = [&](std::size_t i) { return rungs[i] == before[i] || rungs[i] == 0; };
      units.erase(std::remove_if(units.begin(), units.end(), is_settled), units.end());
    }
  }

  void Lower(Rungs& rungs, absl::Span<const std::size_t> units) {
    Rungs trial = rungs;
    for (const std::size_t i : units) --trial[i];
    if (Meets(trial)) {
      rungs = trial;
    } else if (units.size() > 1) {
      Lower(rungs, units.first(units.size() / 2));
      Lower(rungs, units.subspan(units.size() / 2));
    }
  }

  // Makes a small search exact, given that raising a unit never adds error.
  void TryEveryCheaper() {
    constexpr double kMostStates = 1024;
    if (std::pow(top_ + 1, count_) > kMostStates) return;
    std::vector<Rungs> all = {Rungs()};
    for (std::size_t i = 0; i < count_; ++i) {
      for (const Rungs& start : std::exchange(all, {})) {
        for (std::size_t rung = 0; rung <= top_; ++rung) all.emplace_back(start).push_back(rung);
      }
    }
    // The dearest first, since one failure then rules out many.
    std::stable_sort(all.begin(), all.end(),
                     [&](const Rungs& a, const Rungs& b) { return CostOf(a) > CostOf(b); });
    for (const Rungs& rungs : all) {
      const auto rules_out = [&](const auto& tried) {
        return tried.second > aim_ &&
               std::equal(rungs.begin(), rungs.end(), tried.first.begin(), std::less_equal<>());
      };
      if (CostOf(rungs) < best_.cost && std::none_of(errors_.begin(), errors_.end(), rules_out))
        ErrorOf(rungs);
    }
  }

  const SearchProblem& problem_;
  const Score& score_;
  const SearchOptions& options_;
  std::size_t count_;
  std::size_t top_;
  double aim_;
  std::map<Rungs, double> errors_;
  SearchResult best_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<SearchResult> Search(const SearchProblem& problem, const Score& score,
                                    const SearchOptions& options) {
  MIXPREC_RETURN_IF_ERROR(LowestPolicy(problem).status());
  if (!std::isfinite(options.max_error) || options.max_error < 0)
    return detail::Invalid("max_error is {}; expected a finite number that is not negative",
                           options.max_error);
  if (!(options.headroom >= 0 && options.headroom < 1))
    return detail::Invalid("headroom is {}; expected a share from 0 up to 1", options.headroom);
  if (options.max_passes == 0) return detail::Invalid("max_passes is 0; expected at least 1");
  for (const SearchUnit& unit : problem.units) {
    const auto is_finite = [](double x) { return std::isfinite(x); };
    if (unit.names.empty() || unit.costs.size() != problem.ladder.size() ||
        !is_finite(unit.own_error) ||
        !std::all_of(unit.costs.begin(), unit.costs.end(), is_finite)) {
      return detail::Invalid(
          "each unit needs a name, a finite own_error and a finite cost for each rung");
    }
  }
  return Searcher(problem, score, options).Run();
}

}  // namespace mixprec
