// A Tuning for a runtime that can only run a model under a policy.
#include "mixprec/analysis/search.h"

#include <algorithm>
#include <cmath>

#include "analysis/groups.h"
#include "base/errors.h"

namespace mixprec {
namespace {

// Fills in what each unit adds to the squared error if it alone leaves the top rung. That takes at
// most `most` passes, of which it gives the number.
absl::StatusOr<std::size_t> ScoreByLowering(SearchProblem& problem, const Score& score,
                                            std::size_t most) {
  MIXPREC_ASSIGN_OR_RETURN(ladder, detail::Ladder::Make(problem));
  MIXPREC_RETURN_IF_ERROR(detail::GroupUnits(problem, ladder).status());
  std::vector<SearchUnit>& units = problem.units;
  const std::size_t top = ladder.size() - 1;
  if (most <= top) return 0;
  std::size_t passes = 0;
  const auto squared_error = [&](std::size_t first, std::size_t end,
                                 std::size_t rung) -> absl::StatusOr<double> {
    std::map<std::string, Rung> settings;
    for (std::size_t i = 0; i < units.size(); ++i) {
      for (const std::string& name : units[i].names)
        settings[name] = ladder.At(name, i >= first && i < end ? rung : top);
    }
    MIXPREC_ASSIGN_OR_RETURN(policy, ladder.PolicyFor(settings, false));
    MIXPREC_ASSIGN_OR_RETURN(error, score(policy));
    ++passes;
    return error * std::abs(error);
  };
  MIXPREC_ASSIGN_OR_RETURN(least, squared_error(0, 0, top));
  const std::size_t groups = (most - 1) / top;
  const std::size_t together = (units.size() + groups - 1) / groups;
  for (SearchUnit& unit : units) unit.effects.assign(ladder.size(), 0);
  for (std::size_t first = 0; first < units.size() && std::isfinite(least); first += together) {
    const std::size_t end = std::min(first + together, units.size());
    for (std::size_t rung = 0; rung < top; ++rung) {
      MIXPREC_ASSIGN_OR_RETURN(squared, squared_error(first, end, rung));
      for (std::size_t i = first; i < end; ++i)
        units[i].effects[rung] = (squared - least) / static_cast<double>(end - first);
    }
  }
  return passes;
}

}  // namespace

absl::StatusOr<SearchResult> Search(const SearchProblem& problem, const Score& score,
                                    const SearchOptions& options) {
  SearchOptions rest = options;
  rest.held_out = 0;
  MIXPREC_RETURN_IF_ERROR(Tuning::Start(problem, rest).status());
  SearchProblem scored = problem;
  MIXPREC_ASSIGN_OR_RETURN(passes, ScoreByLowering(scored, score, options.max_passes * 3 / 4));
  rest.max_passes -= passes;
  absl::StatusOr<Tuning> tuning = Tuning::Start(problem, rest);
  MIXPREC_RETURN_IF_ERROR(tuning.status());
  MIXPREC_RETURN_IF_ERROR(tuning->TellScores(scored.units));
  SearchResult best;
  while (true) {
    MIXPREC_ASSIGN_OR_RETURN(step, tuning->Ask());
    if (step.kind == StepKind::kDone) return best;
    MIXPREC_ASSIGN_OR_RETURN(error, score(step.policy));
    MIXPREC_RETURN_IF_ERROR(tuning->TellErrors({error}));
    MIXPREC_ASSIGN_OR_RETURN(found, tuning->Result());
    best = found;
    best.passes += passes;
    if (!options.max_bits.has_value()) best.meets_budget = best.error <= options.max_error;
    if (options.progress) options.progress(best);
  }
}

}  // namespace mixprec
