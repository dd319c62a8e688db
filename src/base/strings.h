// Abseil's string helpers, for the standard string_view. In some builds Abseil has one of its own,
// and neither converts to the other.
#ifndef MIXPREC_SRC_BASE_STRINGS_H_
#define MIXPREC_SRC_BASE_STRINGS_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace mixprec::detail {

inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view ToStd(absl::string_view text) { return {text.data(), text.size()}; }

inline bool StartsWith(std::string_view text, std::string_view prefix) {
  return absl::StartsWith(ToAbsl(text), ToAbsl(prefix));
}

inline std::string_view StripPrefix(std::string_view text, std::string_view prefix) {
  return ToStd(absl::StripPrefix(ToAbsl(text), ToAbsl(prefix)));
}

inline std::string_view StripSuffix(std::string_view text, std::string_view suffix) {
  return ToStd(absl::StripSuffix(ToAbsl(text), ToAbsl(suffix)));
}

// These strip in place, and say whether there was anything to strip.
inline bool ConsumePrefix(std::string_view& text, std::string_view prefix) {
  const std::size_t before = text.size();
  return (text = StripPrefix(text, prefix)).size() != before;
}
inline bool ConsumeSuffix(std::string_view& text, std::string_view suffix) {
  const std::size_t before = text.size();
  return (text = StripSuffix(text, suffix)).size() != before;
}

// The text before and after the first `separator`; all of it and nothing if there is none.
inline std::pair<std::string_view, std::string_view> Cut(std::string_view text, char separator) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(ToAbsl(text), absl::MaxSplits(separator, 1));
  return {ToStd(parts.first), ToStd(parts.second)};
}

// The parts between separators. One more separator may end the text.
inline std::vector<std::string> Words(std::string_view text, char separator = ' ') {
  if (text.empty()) return {};
  return absl::StrSplit(ToAbsl(StripSuffix(text, {&separator, 1})), separator);
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_BASE_STRINGS_H_
