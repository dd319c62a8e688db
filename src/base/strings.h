// In some builds Abseil has a string_view of its own, and neither converts to the other.
#ifndef MIXPREC_SRC_BASE_STRINGS_H_
#define MIXPREC_SRC_BASE_STRINGS_H_

#include <string_view>

#include "absl/strings/string_view.h"
#include "mixprec/detail/text.h"

namespace mixprec::detail {

inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view ToStd(absl::string_view text) { return {text.data(), text.size()}; }

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_BASE_STRINGS_H_
