#include "mixprec/analysis/audit.h"

#include <algorithm>
#include <cmath>

namespace mixprec {
namespace {

Verdict VerdictOn(const Observation& module) {
  if (module.overflows) return Verdict::kOverflows;
  // Rounding alone gives less than this, also that of a float32 module's 16-bit inputs.
  const double ordinary = std::max(16 * Info(module.dtype).Epsilon(), 0.02);
  if (module.own_error > ordinary)
    return module.underflow > 0.01 ? Verdict::kUnderflows : Verdict::kInexact;
  return module.spoilt ? Verdict::kVictim : Verdict::kFine;
}

}  // namespace

const char* Name(Verdict verdict) {
  constexpr const char* kNames[] = {"overflows", "underflows", "inexact", "victim", "fine"};
  return kNames[static_cast<std::size_t>(verdict)];
}

Diagnosis Diagnose(const std::vector<Observation>& modules) {
  Diagnosis diagnosis;
  for (std::size_t i = 0; i < modules.size(); ++i) {
    const Verdict verdict = diagnosis.verdicts.emplace_back(VerdictOn(modules[i]));
    if (verdict < Verdict::kVictim || (verdict == Verdict::kFine && modules[i].own_error > 0))
      diagnosis.suspects.push_back(i);
  }
  const auto harm = [&](std::size_t i) {
    return modules[i].overflows ? HUGE_VAL : modules[i].own_error;
  };
  std::stable_sort(diagnosis.suspects.begin(), diagnosis.suspects.end(),
                   [&](std::size_t a, std::size_t b) { return harm(a) > harm(b); });
  return diagnosis;
}

double SuggestLossScale(double largest_gradient) {
  const double room = Info(DType::kFloat16).Max() / 4 / largest_gradient;
  return std::exp2(std::min(std::floor(std::log2(room)), 24.0));
}

}  // namespace mixprec
