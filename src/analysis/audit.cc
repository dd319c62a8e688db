#include "mixprec/analysis/audit.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/ladder.h"
#include "base/errors.h"
#include "mixprec/config.h"
#include "mixprec/modules.h"

namespace mixprec {
namespace {

using Observations = std::vector<Observation>;

// Values with less effect than this do not reach the output. A saturated tanh leaves exactly 0.
constexpr double kLeastEffect = 1e-6;
constexpr double kMostUnderflow = 0.01;
constexpr double kMostLostUpdates = 0.1;

bool Reaches(const std::optional<double>& effect) {
  return effect.has_value() && !(*effect < kLeastEffect);
}

// A gradient misses an infinity that is multiplied by zero. So if no overflow explains a run that
// failed, the ops that fail do, and failing those any overflow.
std::vector<bool> Overflowing(const Observations& modules, double error, double max_error) {
  std::vector<bool> found(modules.size());
  const auto mark = [&](auto is_cause) {
    std::transform(modules.begin(), modules.end(), found.begin(), is_cause);
    return std::find(found.begin(), found.end(), true) != found.end();
  };
  if (error <= max_error) return found;
  if (mark([](const Observation& one) { return Reaches(one.overflow); }) || std::isfinite(error))
    return found;
  if (!mark([](const Observation& one) { return one.fails; }))
    mark([](const Observation& one) { return one.overflow.has_value(); });
  return found;
}

Verdict FirstVerdictOn(const Observation& module, bool overflows) {
  if (overflows || module.gradient_overflows) return Verdict::kOverflows;
  if (Reaches(module.near_limit)) return Verdict::kAtRisk;
  if (module.decides_size) return Verdict::kDecidesSize;
  if (module.lost_updates > kMostLostUpdates) return Verdict::kLosesUpdates;
  return module.not_finite ? Verdict::kVictim : Verdict::kFine;
}

// Takes suspects in turn until what is left of the error would be well within the limit.
void BlameRoundings(const Observations& modules, double error, double max_error, Diagnosis& found) {
  double left = 1;
  for (const std::size_t i : found.suspects) {
    if (error * std::sqrt(std::max(left, 0.0)) <= max_error * 0.8) return;
    if (found.verdicts[i] > Verdict::kDecidesSize) {
      if (found.shares[i] < kLeastShareForRule) return;
      found.verdicts[i] =
          modules[i].underflow > kMostUnderflow ? Verdict::kUnderflows : Verdict::kInexact;
    }
    left -= found.shares[i];
  }
}

// Without those that lie beneath another, which its pattern covers.
std::vector<std::string> Topmost(const std::vector<std::string>& names) {
  std::set<std::string> sorted;  // With its last dot, a name comes just before those beneath it.
  for (const std::string& name : names) sorted.insert(rules::DottedPath(name) + '.');
  std::vector<std::string> tops;
  for (const std::string& path : sorted) {
    if (tops.empty() || !detail::StartsWith(path, tops.back())) tops.push_back(path);
  }
  return tops;
}

}  // namespace

bool IsMeasuredInRegion(const ModelPlan& model) {
  bool has_algorithm = false;
  bool narrows = false;
  rules::ForEachPart(model.policy, [&](const rules::Layer& part, auto /*rule*/) {
    for (const auto& entry : part.fp32) has_algorithm |= !entry.second.source.is_implied;
  });
  const auto note = [&](const ModulePlan& plan) {
    const bool names_dtype = rules::ForDevice(plan.settings.dtype, plan.platform.device) != nullptr;
    narrows |= !plan.recipe.empty() || (names_dtype && plan.default_dtype != DType::kFloat32);
  };
  note(model.unruled);
  std::for_each(model.plans.begin(), model.plans.end(), note);
  return narrows || !has_algorithm;
}

const char* Name(Verdict verdict) {
  constexpr const char* kNames[] = {"overflows", "at_risk",       "decides_size", "underflows",
                                    "inexact",   "loses_updates", "victim",       "fine"};
  return detail::RowOf(kNames, verdict);
}

Diagnosis Diagnose(const Observations& modules, double error, double max_error) {
  const std::vector<bool> overflows = Overflowing(modules, error, max_error);
  Diagnosis found;
  found.receivers.resize(modules.size());
  double total = 0;
  for (std::size_t i = 0; i < modules.size(); ++i) {
    found.verdicts.push_back(FirstVerdictOn(modules[i], overflows[i]));
    for (const std::size_t from : modules[i].receives_from) {
      if (from == i || from >= modules.size() || !overflows[from]) continue;
      found.receivers[from].push_back(i);
      found.verdicts[i] = std::min(found.verdicts[i], Verdict::kVictim);
    }
    if (found.verdicts[i] != Verdict::kOverflows) total += modules[i].squared_effect;
  }
  found.predicted_error = std::sqrt(total);
  for (std::size_t i = 0; i < modules.size(); ++i) {
    const double share = total > 0 ? modules[i].squared_effect / total : 0;
    found.shares.push_back(found.verdicts[i] == Verdict::kOverflows ? 1 : share);
    if (share > 0 || found.verdicts[i] < Verdict::kVictim) found.suspects.push_back(i);
  }
  const auto rank = [&](std::size_t i) {
    return std::pair(std::min(found.verdicts[i], Verdict::kUnderflows), -found.shares[i]);
  };
  std::stable_sort(found.suspects.begin(), found.suspects.end(),
                   [&](std::size_t a, std::size_t b) { return rank(a) < rank(b); });
  if (error > max_error && std::find(overflows.begin(), overflows.end(), true) == overflows.end())
    BlameRoundings(modules, std::isfinite(error) ? error : found.predicted_error, max_error, found);
  std::copy_if(found.suspects.begin(), found.suspects.end(), std::back_inserter(found.to_mend),
               [&](std::size_t i) { return found.verdicts[i] < Verdict::kVictim; });
  return found;
}

std::vector<bool> NeedWiderRange(const Observations& modules) {
  const auto overflows = [&](std::size_t i) {
    return i < modules.size() && Reaches(modules[i].overflow);
  };
  std::vector<bool> needs;
  needs.reserve(modules.size());
  for (const Observation& one : modules) {
    needs.push_back(Reaches(one.overflow) || Reaches(one.near_limit) || one.gradient_overflows ||
                    std::any_of(one.receives_from.begin(), one.receives_from.end(), overflows));
  }
  return needs;
}

Remedy RemedyFor(Verdict verdict, const std::optional<Arithmetic>& arithmetic) {
  if (verdict == Verdict::kLosesUpdates) return Remedy::kFloat32Storage;
  if (verdict <= Verdict::kDecidesSize || !arithmetic.has_value()) return Remedy::kFloat32;
  if (arithmetic->recipe.runs()) return Remedy::kNoRecipe;
  return arithmetic->algorithm != Precision::kIeee ? Remedy::kIeee : Remedy::kFloat32;
}

absl::StatusOr<Policy> RuleFor(Remedy remedy, const std::vector<std::string>& chosen,
                               const std::vector<std::string>& names) {
  const std::vector<std::string> tops = Topmost(chosen);
  ModuleRule rule{names.empty() ? tops : FoldIntoPatterns(tops, names)};
  if (names.empty())
    std::transform(tops.begin(), tops.end(), rule.patterns.begin(), detail::ExactPattern);
  constexpr std::pair<const char*, const char*> kSettings[] = {
      {"recipe", "none"}, {"fp32_precision", "ieee"}, {"storage", "float32"}};
  if (remedy == Remedy::kFloat32) {
    rule.dtype = DType::kFloat32;
  } else {
    const auto [key, value] = detail::RowOf(kSettings, remedy);
    MIXPREC_RETURN_IF_ERROR(ApplySetting(rule.settings, key, value));
  }
  Policy policy;
  MIXPREC_RETURN_IF_ERROR(AddModuleRule(policy, rule));
  return policy;
}

double SuggestLossScale(double largest_gradient) {
  const double room = Info(DType::kFloat16).Max() / kHeadroom / largest_gradient;
  return std::exp2(std::min(std::floor(std::log2(room)), 24.0));
}

}  // namespace mixprec
