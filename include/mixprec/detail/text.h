// The few operations on names that the rules need, on the standard library alone.
#ifndef MIXPREC_DETAIL_TEXT_H_
#define MIXPREC_DETAIL_TEXT_H_

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace mixprec::detail {

inline constexpr std::string_view kDigits = "0123456789";
inline constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

constexpr bool StartsWith(std::string_view text, std::string_view prefix) {
  return text.substr(0, prefix.size()) == prefix;
}

constexpr std::string_view StripPrefix(std::string_view text, std::string_view prefix) {
  return StartsWith(text, prefix) ? text.substr(prefix.size()) : text;
}

constexpr std::string_view StripSuffix(std::string_view text, std::string_view suffix) {
  const std::size_t start = text.size() - std::min(suffix.size(), text.size());
  return text.substr(start) == suffix ? text.substr(0, start) : text;
}

// These strip in place, and say whether there was anything to strip.
constexpr bool ConsumePrefix(std::string_view& text, std::string_view prefix) {
  const std::size_t before = text.size();
  return (text = StripPrefix(text, prefix)).size() != before;
}

constexpr bool ConsumeSuffix(std::string_view& text, std::string_view suffix) {
  const std::size_t before = text.size();
  return (text = StripSuffix(text, suffix)).size() != before;
}

// Takes from `list` what comes before the first `separator`, and that too.
constexpr std::string_view TakeUntil(std::string_view& list, char separator) {
  const std::string_view first = list.substr(0, list.find(separator));
  list.remove_prefix(std::min(first.size() + 1, list.size()));
  return first;
}

// The text before and after the first `separator`; all of it and nothing if there is none.
constexpr std::pair<std::string_view, std::string_view> Cut(std::string_view text, char separator) {
  const std::string_view first = TakeUntil(text, separator);
  return {first, text};
}

// The parts between separators. One more separator may end the text.
inline std::vector<std::string> Words(std::string_view text, char separator = ' ') {
  std::vector<std::string> words;
  while (!text.empty()) words.emplace_back(TakeUntil(text, separator));
  return words;
}

inline std::string Join(const std::vector<std::string>& words, std::string_view separator) {
  std::string text;
  for (std::size_t i = 0; i < words.size(); ++i)
    text.append(i != 0 ? separator : "").append(words[i]);
  return text;
}

template <typename... Parts>
std::string Concat(const Parts&... parts) {
  std::string text;
  (text.append(parts), ...);
  return text;
}

// Also trims the no-break spaces that come with text pasted from a web page.
constexpr std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\n\v\f\r";
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
    text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
    text = StripSuffix(StripPrefix(text, kNoBreakSpace), kNoBreakSpace);
  }
  return text;
}

inline bool ToNumber(std::string_view digits, std::uint64_t& number) {
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc() && end == digits.data() + digits.size();
}

// The form in which names are compared: trimmed and in lower case.
inline std::string Fold(std::string_view text) {
  std::string folded(Trim(text));
  for (char& c : folded) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return folded;
}

}  // namespace mixprec::detail

#endif  // MIXPREC_DETAIL_TEXT_H_
