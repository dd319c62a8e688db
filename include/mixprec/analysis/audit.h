// What a runtime's measurements of a model say about where it loses precision.
#ifndef MIXPREC_ANALYSIS_AUDIT_H_
#define MIXPREC_ANALYSIS_AUDIT_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "mixprec/detail/macros.h"
#include "mixprec/dtype.h"

namespace mixprec {

// What one module does under a policy, beside a run at full precision.
struct Observation {
  DType dtype = DType::kFloat32;  // The narrowest in which it computes.
  double own_error = 0;           // The relative error of its ops, given exact inputs.
  double underflow = 0;           // The share of its values that become zero.
  bool overflows = false;         // Given exact inputs that fit, a result is not finite.
  bool spoilt = false;            // An input does not fit, or the run gave it no finite result.
};

enum class Verdict : std::uint8_t { kOverflows, kUnderflows, kInexact, kVictim, kFine };
MIXPREC_API const char* Name(Verdict verdict);

struct Diagnosis {
  std::vector<Verdict> verdicts;  // For each module.
  // Positions, worst first: overflows in the order given, then the others by their own error.
  // Victims and modules without an error of their own are left out.
  std::vector<std::size_t> suspects;
};

// Give the modules in the order in which they finish.
MIXPREC_API Diagnosis Diagnose(const std::vector<Observation>& modules);

// The largest power of two, up to 2^24, that keeps this gradient within a quarter of float16's
// range. The rest is room for other batches.
MIXPREC_API double SuggestLossScale(double largest_gradient);

}  // namespace mixprec

#endif  // MIXPREC_ANALYSIS_AUDIT_H_
