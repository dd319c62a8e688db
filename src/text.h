// Handling users' text: normalising it, matching it against names, and quoting it in messages.
#ifndef MIXPREC_SRC_TEXT_H_
#define MIXPREC_SRC_TEXT_H_

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "fmt/format.h"
#include "fmt/ranges.h"

namespace mixprec::detail {

inline bool StartsWith(std::string_view text, std::string_view prefix) {
  return text.substr(0, prefix.size()) == prefix;
}

inline bool ConsumePrefix(std::string_view& text, std::string_view prefix) {
  if (!StartsWith(text, prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

inline bool ConsumeSuffix(std::string_view& text, std::string_view suffix) {
  if (text.size() < suffix.size() || text.substr(text.size() - suffix.size()) != suffix) {
    return false;
  }
  text.remove_suffix(suffix.size());
  return true;
}

// The text before and after the first `separator`; all of it and nothing if there is none.
inline std::pair<std::string_view, std::string_view> Cut(std::string_view text, char separator) {
  const std::size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, {}};
  return {text.substr(0, at), text.substr(at + 1)};
}

inline std::vector<std::string_view> Words(std::string_view text, char separator = ' ') {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const auto [word, rest] = Cut(text, separator);
    words.push_back(word);
    text = rest;
  }
  return words;
}

// Also trims the no-break spaces that come with text pasted from a web page.
inline std::string_view Trim(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\r", "\n", "\xC2\xA0"}) {
      ConsumePrefix(text, space);
      ConsumeSuffix(text, space);
    }
  }
  return text;
}

// The form in which names are compared: trimmed and in lower case.
inline std::string Fold(std::string_view text) {
  std::string folded(Trim(text));
  for (char& c : folded) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return folded;
}

// The length of the printable UTF-8 character that starts `text`, or 0 for anything else: a
// control, a broken sequence, or an invisible mark that could reorder a terminal's line.
inline std::size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  const std::size_t length = 2U + (lead >= 0xE0 ? 1U : 0U) + (lead >= 0xF0 ? 1U : 0U);
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) return 0;
  char32_t code = lead & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((static_cast<unsigned char>(next) & 0xC0U) != 0x80) return 0;
    code = code << 6U | (static_cast<unsigned char>(next) & 0x3FU);
  }
  constexpr char32_t kSmallest[] = {0, 0, 0xA1, 0x800, 0x10000};
  constexpr std::pair<char32_t, char32_t> kUnprintable[] = {{0x200B, 0x200F}, {0x2028, 0x202E},
                                                            {0x2060, 0x2069}, {0xD800, 0xDFFF},
                                                            {0xFEFF, 0xFEFF}, {0x110000, 0x1FFFFF}};
  for (const auto& [first, last] : kUnprintable) {
    if (code >= first && code <= last) return 0;
  }
  return code >= kSmallest[length] ? length : 0;
}

// Valid UTF-8 on one line, with nothing that a terminal would act on.
inline std::string Escape(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    const std::size_t length = PrintableLength(text);
    if (length == 0) escaped += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    escaped += text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return escaped;
}

// Escaped, in double quotes, and cut short if long.
inline std::string Quote(std::string_view text) {
  constexpr std::size_t kMostShown = 100;
  std::string marked;
  for (const char c : text.substr(0, kMostShown)) {
    if (c == '"' || c == '\\') marked += '\\';
    marked += c;
  }
  return fmt::format("\"{}\"{}", Escape(marked), text.size() > kMostShown ? "..." : "");
}

// Insertions, deletions, substitutions and swaps from `a` to `b`; above `limit` if it takes more.
inline std::size_t EditDistance(std::string_view a, std::string_view b, std::size_t limit) {
  while (!a.empty() && !b.empty() && a[0] == b[0]) {
    a.remove_prefix(1);
    b.remove_prefix(1);
  }
  const auto [shorter, longer] = std::minmax({a.size(), b.size()});
  if (shorter == 0 || longer - shorter > limit) return longer;
  if (limit == 0) return 1;
  const auto after = [&](std::size_t i, std::size_t j) {
    return 1 + EditDistance(a.substr(i), b.substr(j), limit - 1);
  };
  const bool swapped = shorter > 1 && a[0] == b[1] && a[1] == b[0];
  return std::min({after(1, 0), after(0, 1), swapped ? after(2, 2) : after(1, 1), after(1, 1)});
}

// The candidate that `text` most likely misspells; empty if none is near.
template <typename Names>
std::string NearMiss(std::string_view text, const Names& candidates) {
  std::size_t limit = text.size() > 4 ? 2 : 1;
  std::string nearest;
  for (const std::string_view candidate : candidates) {
    const std::size_t distance = EditDistance(text, candidate, limit);
    if (distance > limit) continue;
    nearest = candidate;
    if (distance == 0) break;
    limit = distance - 1;
  }
  return nearest;
}

// Abseil's string_view is not the standard one in every build.
inline std::string MessageOf(const absl::Status& status) {
  return {status.message().data(), status.message().size()};
}

template <typename... Args>
absl::Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return absl::InvalidArgumentError(fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
absl::Status OverLimit(fmt::format_string<Args...> format, Args&&... args) {
  return absl::ResourceExhaustedError(fmt::format(format, std::forward<Args>(args)...));
}

inline absl::Status Prefixed(std::string_view where, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), fmt::format("{}: {}", where, MessageOf(status))};
}

inline absl::Status Unknown(std::string_view what, std::string_view text,
                            const std::vector<std::string>& valid) {
  const std::string near = NearMiss(Fold(text), valid);
  return Invalid("unknown {} {}{}; expected one of: {}", what, Quote(text),
                 near.empty() ? "" : fmt::format(" (did you mean \"{}\"?)", near),
                 fmt::join(valid, ", "));
}

// A row's name, where a plain string is its own.
inline std::string NameOfRow(const char* name) { return name; }
inline std::string NameOfRow(const std::string& name) { return name; }
template <typename Row>
std::string NameOfRow(const Row& row) {
  return row.name;
}

template <typename Table>
std::vector<std::string> NamesOf(const Table& table) {
  std::vector<std::string> names;
  names.reserve(std::size(table));
  for (const auto& row : table) names.push_back(NameOfRow(row));
  return names;
}

// The position of the row called `text`.
template <typename Table>
absl::StatusOr<std::size_t> Find(std::string_view what, std::string_view text, const Table& table) {
  const std::string folded = Fold(text);
  for (std::size_t i = 0; i < std::size(table); ++i) {
    if (NameOfRow(table[i]) == folded) return i;
  }
  return Unknown(what, text, NamesOf(table));
}

// Find, for a table whose row N describes enumerator N.
template <typename Enum, typename Table>
absl::StatusOr<Enum> ParseEnum(std::string_view what, std::string_view text, const Table& table) {
  const absl::StatusOr<std::size_t> index = Find(what, text, table);
  if (!index.ok()) return index.status();
  return static_cast<Enum>(*index);
}

inline const char* BoolName(bool value) { return value ? "true" : "false"; }

inline absl::StatusOr<bool> ParseBool(std::string_view text) {
  const std::string folded = Fold(text);
  if (folded == "true" || folded == "1") return true;
  if (folded == "false" || folded == "0") return false;
  return Unknown("boolean", text, {"true", "false", "1", "0"});
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_TEXT_H_
