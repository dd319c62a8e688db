#include "mixprec/analysis/recommend.h"

#include <algorithm>
#include <tuple>

#include "mixprec/hardware.h"
#include "mixprec/names.h"

namespace mixprec {

std::vector<Backend> BackendsRunning(const Policy& policy, const Hardware& hardware,
                                     Precision algorithm) {
  std::vector<Backend> running;
  for (const Node node : AllNodes()) {
    if (node.op != Op::kMatmul || !hardware.Serves(node.backend)) continue;
    Policy trial = policy.ForHardware(hardware.name);
    if (trial.SetFp32Precision(node, algorithm).ok() &&
        EffectivePrecision(trial, hardware, node).value == algorithm) {
      running.push_back(node.backend);
    }
  }
  return running;
}

Recommendation Recommend(const Policy& policy, const Hardware& hardware,
                         std::vector<Accuracy> measured, double min_bits, Backend only) {
  const auto order = [&](const Accuracy& result) {
    const PrecisionInfo& info = Info(result.algorithm);
    const double guess = info.passes * (0.9 + info.rank / 100.0);
    return std::tuple(hardware.Cost(info.id).value_or(guess), -info.rank);
  };
  std::sort(measured.begin(), measured.end(),
            [&](const Accuracy& a, const Accuracy& b) { return order(a) < order(b); });
  Recommendation best;
  for (const Accuracy& result : measured) {
    if (!(result.rms_bits >= min_bits)) continue;
    for (const Backend backend : BackendsRunning(policy, hardware, result.algorithm)) {
      if (only != Backend::kGeneric && backend != only) continue;
      if (!best.by_backend.emplace(backend, result.algorithm).second) continue;
      best.policy.SetFp32Precision({backend, Op::kMatmul}, result.algorithm).IgnoreError();
      if (best.algorithm == Precision::kNone) best.algorithm = result.algorithm;
    }
  }
  return best;
}

}  // namespace mixprec
