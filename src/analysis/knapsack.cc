#include "analysis/knapsack.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>
#include <utility>

namespace mixprec::detail {
namespace {

constexpr std::size_t kStepsNearLimit = 16;  // On each side.
constexpr std::size_t kMostPartials = 4096;

bool IsCheaper(const Choice& a, const Choice& b) {
  return std::tie(a.cost, a.effect) < std::tie(b.cost, b.effect);
}

double Gain(const Choice& from, const Choice& to) {
  const bool is_step = to.cost > from.cost && std::isfinite(to.cost);
  return is_step ? (from.effect - to.effect) / (to.cost - from.cost) : 0;
}

// Options for some of the items, with their sums.
struct Partial {
  Choice sum;
  std::vector<std::size_t> options;
};

// Those that no other beats in both sums, from the cheapest up.
std::vector<Partial> Unbeaten(std::vector<Partial> all) {
  std::stable_sort(all.begin(), all.end(),
                   [](const Partial& a, const Partial& b) { return IsCheaper(a.sum, b.sum); });
  std::vector<Partial> kept;
  for (Partial& one : all) {
    if (kept.empty() || one.sum.effect < kept.back().sum.effect) kept.push_back(std::move(one));
  }
  const std::size_t stride = kept.size() / kMostPartials + 1;
  all.clear();
  for (std::size_t i = 0; i < kept.size(); ++i) {
    if (i % stride == 0 || i + 1 == kept.size()) all.push_back(std::move(kept[i]));
  }
  return all;
}

}  // namespace

Knapsack::Knapsack(std::vector<std::vector<Choice>> items) : items_(std::move(items)) {
  for (std::size_t item = 0; item < items_.size(); ++item) {
    const std::vector<Choice>& options = items_[item];
    const auto position = [&](auto at) { return static_cast<std::size_t>(at - options.begin()); };
    auto from = std::min_element(options.begin(), options.end(), IsCheaper);
    cheapest_.push_back(position(from));
    while (true) {
      const auto to = std::max_element(options.begin(), options.end(), [&](auto& a, auto& b) {
        return Gain(*from, a) < Gain(*from, b);
      });
      if (Gain(*from, *to) <= 0) break;
      steps_.push_back({item, position(from), position(to)});
      from = to;
    }
  }
  const auto gain = [&](const Step& step) {
    return static_cast<float>(Gain(items_[step.item][step.from], items_[step.item][step.to]));
  };
  std::stable_sort(steps_.begin(), steps_.end(),
                   [&](const Step& a, const Step& b) { return gain(a) > gain(b); });
}

Knapsack::Chosen Knapsack::Solve(double limit, bool limits_cost) const {
  Chosen chosen = cheapest_;
  Choice sum;
  const auto add = [&](std::size_t item, double sign) {
    sum.cost += sign * items_[item][chosen[item]].cost;
    sum.effect += sign * items_[item][chosen[item]].effect;
  };
  for (std::size_t item = 0; item < items_.size(); ++item) add(item, 1);
  std::size_t taken = 0;
  for (; taken < steps_.size() && (limits_cost ? sum.cost < limit : sum.effect > limit); ++taken) {
    add(steps_[taken].item, -1);
    chosen[steps_[taken].item] = steps_[taken].to;
    add(steps_[taken].item, 1);
  }

  std::set<std::size_t> near;
  for (std::size_t i = taken - std::min(taken, kStepsNearLimit);
       i < std::min(taken + kStepsNearLimit, steps_.size()); ++i)
    near.insert(steps_[i].item);
  sum = {};
  for (std::size_t item = 0; item < items_.size(); ++item) add(item, near.count(item) != 0 ? 0 : 1);
  std::vector<Partial> front = {{sum, {}}};
  for (const std::size_t item : near) {
    std::vector<Partial> longer;
    for (std::size_t option = 0; option < items_[item].size(); ++option) {
      const Choice choice = items_[item][option];
      for (std::size_t i = 0; std::isfinite(choice.cost) && i < front.size(); ++i) {
        Partial& next = longer.emplace_back(front[i]);
        next.sum = {next.sum.cost + choice.cost, next.sum.effect + choice.effect};
        next.options.push_back(option);
      }
    }
    front = Unbeaten(std::move(longer));
  }
  auto best = std::find_if(front.begin(), front.end(), [&](const Partial& one) {
    return limits_cost ? one.sum.cost > limit : one.sum.effect <= limit;
  });
  if (best == front.end() || (limits_cost && best != front.begin())) --best;
  auto option = best->options.begin();
  for (const std::size_t item : near) chosen[item] = *option++;
  return chosen;
}

}  // namespace mixprec::detail
