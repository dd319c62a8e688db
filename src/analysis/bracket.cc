#include "analysis/bracket.h"

#include <algorithm>
#include <cmath>

#include "analysis/interval.h"

namespace mixprec::detail {
namespace {

using Points = std::vector<std::pair<double, double>>;

// A user's metric can be negative.
double SignedPower(double x, double power) {
  return std::copysign(std::pow(std::abs(x), power), x);
}

// Straight between the points, and beyond them in proportion. Both of their parts are in order.
double Along(const Points& points, double x) {
  if (points.empty()) return x;
  const auto after = std::lower_bound(points.begin(), points.end(), std::pair(x, -HUGE_VAL));
  if (after == points.begin() || after == points.end()) {
    const auto [near_x, near_y] = after == points.end() ? points.back() : points.front();
    return near_x > 0 ? near_y * x / near_x : near_y + x - near_x;
  }
  const auto [x0, y0] = *(after - 1);
  return y0 + (after->second - y0) * (x - x0) / (after->first - x0);
}

}  // namespace

double ErrorOf(const Trial& trial) {
  return MeanOf(trial.held_out.empty() ? trial.seen : trial.held_out);
}

std::optional<std::pair<double, double>> IntervalOf(const Trial& trial, Metric metric) {
  std::vector<double> all = trial.seen;
  all.insert(all.end(), trial.held_out.begin(), trial.held_out.end());
  if (trial.held_out.empty() || all.size() < 2) return std::nullopt;
  const double mean = MeanOf(trial.held_out);
  if (!std::isfinite(MeanOf(all))) return std::pair(HUGE_VAL, HUGE_VAL);
  const double reach = StudentsT(all.size() - 1) * DeviationOf(all) /
                       std::sqrt(static_cast<double>(trial.held_out.size()));
  return std::pair(metric == Metric::kOther ? mean - reach : std::max(mean - reach, 0.0),
                   mean + reach);
}

double BoundOf(const Trial& trial, const SearchOptions& options) {
  const double mean = MeanOf(trial.seen);
  const auto interval = IntervalOf(trial, options.metric);
  double bound = std::max(mean, mean / (1 - options.headroom));
  if (interval.has_value()) return std::max(bound, interval->second);
  if (options.held_out != 0) {
    const double t = StudentsT(trial.seen.size() + options.held_out - 1);
    const double spread =
        DeviationOf(trial.seen) / std::sqrt(static_cast<double>(options.held_out));
    bound = std::max(bound, mean + t * spread);
  }
  return bound;
}

void Correction::Add(double effect, double error) {
  if (!std::isfinite(error)) return;
  points_.emplace_back(effect, SignedPower(error, power_));
  std::sort(points_.begin(), points_.end());
  for (std::size_t i = 1; i < points_.size(); ++i)
    points_[i].second = std::max(points_[i].second, points_[i - 1].second);
}

double Correction::ErrorAt(double effect) const {
  return SignedPower(Along(points_, effect), 1 / power_);
}

double Correction::EffectAt(double error) const {
  Points turned = points_;
  for (auto& [x, y] : turned) std::swap(x, y);
  return Along(turned, SignedPower(error, power_));
}

Bracket::Bracket(const std::vector<Trial>& trials, const SearchOptions& options) {
  const auto meets = [&](const Trial& one) { return BoundOf(one, options) <= options.max_error; };
  for (const Trial& one : trials) {
    if (meets(one) && (good == nullptr || one.cost < good->cost)) good = &one;
  }
  for (const Trial& one : trials) {
    const bool is_cheaper = good == nullptr || one.cost < good->cost;
    if (!meets(one) && is_cheaper && (bad == nullptr || one.cost > bad->cost)) bad = &one;
  }
  is_close = good != nullptr && ((bad != nullptr && good->cost <= 1.01 * bad->cost) ||
                                 BoundOf(*good, options) > 0.98 * options.max_error);
  is_stuck = (bad != nullptr && !std::isfinite(BoundOf(*bad, options))) ||
             (trials.size() >= 3 && std::all_of(trials.end() - 3, trials.end(), [&](auto& one) {
                return meets(one) == meets(trials.back());
              }));
}

}  // namespace mixprec::detail
