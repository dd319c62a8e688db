// What mixprec knows of an op that is not PyTorch's. The ops of ONNX and JAX have built-in facts,
// and a runtime declares those of its own. Enum numbers are shared with the C ABI: append, never
// renumber.
#ifndef MIXPREC_OP_FACTS_H_
#define MIXPREC_OP_FACTS_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "mixprec/cast.h"

namespace mixprec {

enum class OpClass : std::uint8_t {
  kProduct = 0,  // Runs in the region's dtype.
  kWide = 1,     // Runs in float32.
  kFollows = 2,  // Is safe in either.
  kMoves = 3,    // Only moves data, so it takes either.
  kReads = 4,    // Takes its inputs in any dtype, and its results' dtypes do not depend on that.
  kKeeps = 5,    // Keeps the dtypes that it has.
};
inline constexpr const char* kOpClasses[] = {"product", "wide",  "follows",
                                             "moves",   "reads", "keeps"};

// What an op does to the range of its values.
enum class RangeEffect : std::uint8_t {
  kPlain = 0,
  kGrows = 1,       // Its result can pass float16's range when its inputs are ordinary.
  kBounds = 2,      // Its result is ordinary whatever its inputs.
  kInverts = 3,     // A product with its result normalises.
  kMultiplies = 4,  // It grows if both inputs are one tensor.
  kDivides = 5,
  kTakesAngle = 6,  // It bounds, and a large input needs all of its digits.
};
inline constexpr const char* kRangeEffects[] = {"plain",      "grows",   "bounds",     "inverts",
                                                "multiplies", "divides", "takes_angle"};

struct OpFacts {
  static constexpr std::size_t kMaxKeptInputs = 32;

  // For a runtime that decides one call at a time. It should not pass the kept inputs.
  [[nodiscard]] constexpr OpRule Rule() const {
    if (op_class == OpClass::kProduct) return CastPolicy::kLowerPrecisionFp;
    if (op_class == OpClass::kWide) return CastPolicy::kFp32;
    return op_class <= OpClass::kMoves ? CastPolicy::kPromote : CastPolicy::kUnlisted;
  }
  [[nodiscard]] constexpr bool Keeps(std::size_t input) const {
    return input < kMaxKeptInputs && (kept_inputs >> input & 1U) != 0;
  }
  [[nodiscard]] constexpr bool TakesMask(std::size_t input) const {
    return input < kMaxKeptInputs && (mask_inputs >> input & 1U) != 0;
  }

  friend constexpr bool operator==(const OpFacts& a, const OpFacts& b) {
    return a.op_class == b.op_class && a.like == b.like && a.range == b.range &&
           a.kept_inputs == b.kept_inputs && a.result == b.result && a.mask_inputs == b.mask_inputs;
  }

  OpClass op_class = OpClass::kKeeps;
  // Other ops, with commas between and the closest first. A user's rule for one of them reaches
  // this op, unless it has its own.
  std::string_view like{};
  RangeEffect range = RangeEffect::kPlain;
  std::uint32_t kept_inputs = 0;  // Bit N is set if input N is never cast.
  DType result = DType::kNone;    // Of its results, if that does not follow from its inputs.
  // Bit N is set if input N can be an additive mask, which a cast must not turn into -inf.
  std::uint32_t mask_inputs = 0;
};

}  // namespace mixprec

#endif  // MIXPREC_OP_FACTS_H_
