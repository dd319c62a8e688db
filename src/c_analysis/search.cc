// The C ABI's search.
#include "mixprec/analysis/search.h"

#include <cmath>

#include "absl/types/span.h"
#include "c_api/boundary.h"
#include "mixprec/c_analysis.h"

// NOLINTNEXTLINE(readability-identifier-naming)
struct mixprec_search {
  mixprec::Tuning tuning;
  std::size_t rungs;
};

namespace mixprec::c_api {
namespace {

std::vector<std::string> TextsOf(const char* const* list) {
  std::vector<std::string> texts;
  while (list != nullptr && *list != nullptr) texts.emplace_back(*list++);
  return texts;
}

std::optional<double> BitsOrNone(double max_bits) {
  return max_bits != 0 ? std::optional(max_bits) : std::nullopt;
}

absl::StatusOr<SearchProblem> ProblemOf(const Policy& policy, const Hardware* chip,
                                        const mixprec_search_problem& given) {
  MIXPREC_ASSIGN_OR_RETURN(device, ToDevice(given.device));
  SearchProblem problem{policy, device};
  if (chip != nullptr) problem.hardware = *chip;
  if (given.ladder != nullptr) problem.ladder.clear();
  for (const std::string& name : TextsOf(given.ladder)) {
    MIXPREC_ASSIGN_OR_RETURN(rung, ParseRung(name));
    problem.ladder.push_back(rung);
  }
  if (given.ties != nullptr) problem.ties.clear();
  for (const auto* tie = given.ties; tie != nullptr && *tie != nullptr; ++tie)
    problem.ties.push_back(TextsOf(*tie));
  problem.names = TextsOf(given.names);
  problem.without_recipe = TextsOf(given.without_recipe);
  problem.trains = given.trains != 0;
  return problem;
}

absl::StatusOr<SearchUnit> UnitOf(const mixprec_search_unit& given, std::size_t rungs) {
  if (given.name == nullptr || given.effects == nullptr ||
      IfAny(given.product_count, given.products) == nullptr)
    return detail::Invalid("the name, the effects or the products of a unit are null");
  SearchUnit unit{{given.name}};
  unit.effects.assign(given.effects, given.effects + rungs);
  if (given.costs != nullptr) unit.costs.assign(given.costs, given.costs + rungs);
  for (const mixprec_unit_product& one : absl::MakeSpan(given.products, given.product_count)) {
    MIXPREC_ASSIGN_OR_RETURN(node, ToEnum<Op>("op", one.op, MIXPREC_OP_RNN + 1));
    unit.products.push_back({{one.shape.rows, one.shape.inner, one.shape.columns},
                             one.has_weight != 0,
                             one.count,
                             node != Op::kAll ? node : Op::kMatmul});
  }
  unit.weights = given.weights;
  if (given.lacks_range != 0) unit.observed.near_limit = 1;
  return unit;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

mixprec_status mixprec_search_create(const mixprec_policy* policy, const mixprec_hardware* hardware,
                                     const mixprec_search_problem* problem,
                                     mixprec_search** search) {
  return Call({policy, problem, search}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(given, ProblemOf(policy->value, ChipOf(hardware), *problem));
    MIXPREC_ASSIGN_OR_RETURN(metric,
                             ToEnum<Metric>("metric", problem->metric, MIXPREC_METRIC_OTHER + 1));
    SearchOptions options{problem->max_error, problem->headroom};
    options.max_bits = BitsOrNone(problem->max_bits);
    options.metric = metric;
    options.held_out = problem->held_out;
    absl::StatusOr<Tuning> tuning = Tuning::Start(given, options);
    MIXPREC_RETURN_IF_ERROR(tuning.status());
    return Give(new mixprec_search{*std::move(tuning), given.ladder.size()}, search);
  });
}

void mixprec_search_destroy(mixprec_search* search) { delete search; }

mixprec_status mixprec_search_ask(const mixprec_search* search, mixprec_step* step,
                                  mixprec_policy** policy) {
  return Call({search, step, policy}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(next, search->tuning.Ask());
    *step = static_cast<mixprec_step>(next.kind);
    *policy = nullptr;
    return next.kind == StepKind::kDone ? absl::OkStatus() : Give(next.policy, policy);
  });
}

mixprec_status mixprec_search_rung(const mixprec_search* search, size_t rung,
                                   mixprec_policy** policy) {
  return Call({search, policy}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(next, search->tuning.Ask());
    if (rung < next.rungs.size()) return Give(next.rungs[rung], policy);
    return detail::Invalid("the search asks for no scores on rung {}", rung);
  });
}

mixprec_status mixprec_search_tell_scores(mixprec_search* search, const mixprec_search_unit* units,
                                          size_t count) {
  return Call({search, IfAny(count, units)}, [&] {
    std::vector<SearchUnit> scored;
    for (const mixprec_search_unit& given : absl::MakeSpan(units, count)) {
      MIXPREC_ASSIGN_OR_RETURN(unit, UnitOf(given, search->rungs));
      scored.push_back(unit);
    }
    return search->tuning.TellScores(std::move(scored));
  });
}

mixprec_status mixprec_search_tell_errors(mixprec_search* search, const double* errors,
                                          size_t count, double coverage) {
  return Call({search, errors}, [&] {
    return search->tuning.TellErrors({errors, errors + count}, coverage);
  });
}

mixprec_status mixprec_search_aim(mixprec_search* search, double max_error, double max_bits) {
  return Call({search}, [&] { return search->tuning.Aim(max_error, BitsOrNone(max_bits)); });
}

mixprec_status mixprec_search_best(const mixprec_search* search, mixprec_search_result* result,
                                   mixprec_policy** policy) {
  return Call({search, result, policy}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(best, search->tuning.Result());
    const auto [least, most] = best.interval.value_or(std::pair(std::nan(""), std::nan("")));
    *result = {{best.cost, best.bits, best.error, 1},
               least,
               most,
               best.coverage,
               best.passes,
               best.meets_budget ? 1 : 0};
    return Give(best.policy, policy);
  });
}

mixprec_status mixprec_search_curve(const mixprec_search* search, mixprec_curve_point* points,
                                    size_t capacity, size_t* count) {
  return Call({search, IfAny(capacity, points), count}, [&] {
    const std::vector<CurvePoint> curve = search->tuning.Curve();
    for (std::size_t i = 0; i < std::min(capacity, curve.size()); ++i)
      points[i] = {curve[i].cost, curve[i].bits, curve[i].error, curve[i].is_measured ? 1 : 0};
    return Give(curve.size(), count);
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace mixprec::c_api
