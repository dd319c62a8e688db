// What a runtime's measurements of a model say about where it loses precision, and what mends it.
#ifndef MIXPREC_ANALYSIS_AUDIT_H_
#define MIXPREC_ANALYSIS_AUDIT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/detail/macros.h"
#include "mixprec/resolve.h"

namespace mixprec {

// A float16 value is at risk within this factor of the limit, since other inputs give other values.
inline constexpr double kHeadroom = 4;
// A module with a smaller share of the error is not worth a rule of its own.
inline constexpr double kLeastShareForRule = 0.01;

// Whether a policy is measured inside a region that a caller opens. It is, unless all that the
// policy narrows is the algorithm of float32 products.
MIXPREC_API bool IsMeasuredInRegion(const ModelPlan& model);

// What one module's own ops do under a policy. An effect is a relative change of the model's
// output.
struct Observation {
  double squared_effect = 0;  // Of all its roundings.
  double underflow = 0;       // The share of its values that become zero.
  // If it has values that do not fit their dtype: the effect of doubling them.
  std::optional<double> overflow{};
  std::optional<double> near_limit{};  // The same for values that lack headroom.
  bool fails = false;       // An op raises an error, or gives an infinity for finite inputs.
  bool not_finite = false;  // Its result is not finite in the real run.
  // The modules whose overflowing values it would narrow again, were they mended.
  std::vector<std::size_t> receives_from{};
  bool gradient_overflows = false;
  double lost_updates = 0;  // The share of its tensors' updates that change nothing.
  // Its results are rounded to give the size of a tensor, so any error can change the output's
  // shape.
  bool decides_size = false;
};

enum class Verdict : std::uint8_t {
  kOverflows,
  kAtRisk,
  kDecidesSize,
  kUnderflows,
  kInexact,
  kLosesUpdates,
  kVictim,
  kFine
};
MIXPREC_API const char* Name(Verdict verdict);

struct Diagnosis {
  std::vector<Verdict> verdicts;  // For each module.
  // An overflow has 1. The others have their shares of the squared error that would remain.
  std::vector<double> shares;
  // Positions, worst first: overflows in the order given, modules at risk, and then by share.
  std::vector<std::size_t> suspects;
  std::vector<std::size_t> to_mend;  // Those of them that are not fine.
  // For each module, those that have to be raised with it.
  std::vector<std::vector<std::size_t>> receivers;
  double predicted_error = 0;
};

// Give the modules in the order in which they finish. `error` is that of the real run.
MIXPREC_API Diagnosis Diagnose(const std::vector<Observation>& modules, double error,
                               double max_error);

// For each module, whether it needs a wider range than it was observed in: it has values that
// matter and that lack headroom, or it would narrow another's again.
MIXPREC_API std::vector<bool> NeedWiderRange(const std::vector<Observation>& modules);

enum class Remedy : std::uint8_t { kNoRecipe, kIeee, kFloat32Storage, kFloat32 };

// For a module with this verdict. `arithmetic` is that of its worst op, if that is a product.
MIXPREC_API Remedy RemedyFor(Verdict verdict, const std::optional<Arithmetic>& arithmetic);

// A policy with one module rule, which gives the `chosen` modules a remedy. With the model's
// `names` its patterns are short, and without them each spells one module.
MIXPREC_API absl::StatusOr<Policy> RuleFor(Remedy remedy, const std::vector<std::string>& chosen,
                                           const std::vector<std::string>& names = {});

// The largest power of two, up to 2^24, that leaves this gradient its headroom in float16.
MIXPREC_API double SuggestLossScale(double largest_gradient);

}  // namespace mixprec

#endif  // MIXPREC_ANALYSIS_AUDIT_H_
