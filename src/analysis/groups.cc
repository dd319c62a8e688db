#include "analysis/groups.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/costs.h"
#include "base/errors.h"

namespace mixprec::detail {
namespace {

absl::Status CheckUnit(const SearchUnit& unit, std::size_t rungs) {
  const auto is_amount = [](double x) { return std::isfinite(x) && x >= 0; };
  const auto fits = [&](const std::vector<double>& list) {
    return list.empty() || list.size() == rungs;
  };
  if (!unit.names.empty() && fits(unit.costs) && fits(unit.effects) && is_amount(unit.values) &&
      is_amount(unit.weights) && is_amount(unit.observed.squared_effect) &&
      std::all_of(unit.costs.begin(), unit.costs.end(), is_amount) &&
      std::all_of(unit.products.begin(), unit.products.end(), [&](const UnitProduct& one) {
        return is_amount(one.count) && is_amount(one.activations.value_or(0));
      }))
    return absl::OkStatus();
  return Invalid(
      "each unit needs a name, amounts that are finite and not negative, and a cost and an effect "
      "for each rung or for none");
}

class Grouper {
 public:
  Grouper(const SearchProblem& problem, const Ladder& ladder)
      : problem_(problem), ladder_(ladder), chip_(problem.hardware.value_or(Hardware())) {
    std::vector<Observation> observed;
    observed.reserve(problem.units.size());
    for (const SearchUnit& unit : problem.units) observed.push_back(unit.observed);
    needs_range_ = NeedWiderRange(observed);
  }

  void Fill(UnitGroup& group) const {
    for (std::size_t rung = 0; rung <= ladder_.size(); ++rung) {
      RungOption& option = group.options.emplace_back();
      option.takes_recipe = TakesRecipe(group, rung);
      for (const std::size_t unit : group.units) Add(unit, rung, option);
    }
    RungOption& float32 = group.options.back();
    float32.is_allowed = std::none_of(group.options.begin(), group.options.end() - 1,
                                      [](const RungOption& one) { return one.is_allowed; });
    const auto setting = [&](std::size_t rung) {
      const std::string& name = problem_.units[group.units[0]].names[0];
      return ladder_.At(name, rung, group.options[rung].takes_recipe);
    };
    bool changes_weights = false;
    for (std::size_t rung = 1; rung < ladder_.size(); ++rung)
      changes_weights = changes_weights || !(setting(rung) == setting(0));
    for (const std::size_t unit : group.units) {
      const SearchUnit& own = problem_.units[unit];
      group.weights += changes_weights ? own.weights : 0;
      group.is_suspect = group.is_suspect || own.observed.fails ||
                         own.observed.overflow.has_value() || !own.observed.receives_from.empty();
    }
    for (RungOption& option : group.options) option.bits *= changes_weights ? 1 : 0;
  }

 private:
  // A fused layer has one format. And weights that never ran cannot be said to bear a recipe.
  [[nodiscard]] bool TakesRecipe(const UnitGroup& group, std::size_t rung) const {
    bool has_weights = false;
    bool has_run = false;
    for (const std::size_t unit : group.units) {
      const SearchUnit& own = problem_.units[unit];
      const Rung setting = ladder_.At(own.names[0], rung);
      if (!setting.recipe.empty() &&
          !RunsRecipe(own, ladder_.PlanOf(own.names[0], setting), problem_.trains))
        return false;
      has_weights = has_weights || own.weights > 0;
      has_run = has_run || !own.products.empty() || !own.costs.empty();
    }
    return has_run || !has_weights;
  }

  // If the setting is not the rung's own, its effect is at least that of the best rung like it.
  [[nodiscard]] double EffectOf(const SearchUnit& unit, std::size_t rung,
                                const Rung& setting) const {
    double effect = rung < unit.effects.size() ? unit.effects[rung] : 0;
    const bool has_given_way = !(setting == ladder_.At(unit.names[0], rung));
    for (std::size_t other = 0; has_given_way && other < unit.effects.size(); ++other) {
      if (ladder_.At(unit.names[0], other).dtype == setting.dtype)
        effect = std::min(effect, unit.effects[other]);
    }
    const double ratio = Info(setting.dtype).Epsilon() / Info(ladder_.scoring_dtype()).Epsilon();
    const bool rounds = IsNarrow(setting.dtype) && IsNarrow(ladder_.scoring_dtype());
    return effect + (rounds ? unit.observed.squared_effect * ratio * ratio : 0);
  }

  void Add(std::size_t position, std::size_t rung, RungOption& option) const {
    const SearchUnit& unit = problem_.units[position];
    const Rung setting = ladder_.At(unit.names[0], rung, option.takes_recipe);
    const double effect = EffectOf(unit, rung, setting);
    const bool lacks_range = needs_range_[position] && IsNarrow(setting.dtype) &&
                             Info(setting.dtype).Max() <= Info(ladder_.scoring_dtype()).Max();
    const bool lacks_digits = unit.observed.decides_size && IsNarrow(setting.dtype);
    if (!ladder_.IsPinned(unit.names[0]) && (lacks_range || lacks_digits || !std::isfinite(effect)))
      option.is_allowed = false;
    option.effect += std::isfinite(effect) ? std::max(effect, 0.0) : 0;
    const ModulePlan plan = ladder_.PlanOf(unit.names[0], setting);
    option.bits += unit.weights * BitsPerWeight(unit, plan);
    option.cost += unit.costs.empty() ? TimeOf(unit, plan, chip_, problem_.trains)
                                      : unit.costs[std::min(rung, unit.costs.size() - 1)];
  }

  const SearchProblem& problem_;
  const Ladder& ladder_;
  Hardware chip_;
  std::vector<bool> needs_range_;
};

}  // namespace

absl::StatusOr<std::vector<UnitGroup>> GroupUnits(const SearchProblem& problem,
                                                  const Ladder& ladder) {
  const std::vector<SearchUnit>& units = problem.units;
  for (const SearchUnit& unit : units) MIXPREC_RETURN_IF_ERROR(CheckUnit(unit, ladder.size()));
  MIXPREC_ASSIGN_OR_RETURN(tied, TieUnits(units, problem.ties));
  std::vector<UnitGroup> groups;
  std::map<std::pair<std::size_t, bool>, std::size_t> positions;
  for (std::size_t unit = 0; unit < units.size(); ++unit) {
    const bool is_pinned = ladder.IsPinned(units[unit].names[0]);
    const auto [entry, is_new] =
        positions.try_emplace({is_pinned ? unit : tied[unit], is_pinned}, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].units.push_back(unit);
  }
  const Grouper grouper(problem, ladder);
  double total = 0;
  for (UnitGroup& group : groups) {
    grouper.Fill(group);
    total += group.options[0].effect;
  }
  for (UnitGroup& group : groups) {
    const bool has_work = std::any_of(group.units.begin(), group.units.end(), [&](std::size_t i) {
      return !units[i].products.empty() || !units[i].costs.empty() || units[i].weights > 0;
    });
    group.is_minor = !has_work && group.options[0].is_allowed &&
                     group.options[0].effect <= kLeastShareForRule * total;
    // Where no gradient arrives, raising a product is still worth more than nothing.
    for (RungOption& option : group.options) {
      if (has_work && option.effect == 0 && option.cost < group.options[ladder.size() - 1].cost)
        option.effect = 1e-12 * (total > 0 ? total : 1);
    }
  }
  return groups;
}

}  // namespace mixprec::detail
