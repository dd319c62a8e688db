// The numerics' options by name, for the command line and Python.
#ifndef MIXPREC_SRC_NUMERICS_OPTION_NAMES_H_
#define MIXPREC_SRC_NUMERICS_OPTION_NAMES_H_

#include <string_view>

#include "base/lookup.h"
#include "mixprec/numerics/matmul.h"

namespace mixprec::detail {

inline absl::StatusOr<Rounding> ParseRounding(std::string_view text) {
  constexpr const char* kRoundings[] = {"even", "away", "zero"};
  return ParseEnum<Rounding>("rounding", text, kRoundings);
}

inline absl::StatusOr<Split> ParseSplit(std::string_view text) {
  constexpr const char* kSplits[] = {"xla", "triton"};
  return ParseEnum<Split>("split", text, kSplits);
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_OPTION_NAMES_H_
