// Users' text in messages and on terminals.
#ifndef MIXPREC_DETAIL_QUOTE_H_
#define MIXPREC_DETAIL_QUOTE_H_

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace mixprec::detail {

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

// In characters.
inline std::size_t Width(std::string_view text) {
  return static_cast<std::size_t>(std::count_if(text.begin(), text.end(), [](char c) {
    return (static_cast<unsigned char>(c) & 0xC0U) != 0x80;
  }));
}

// Valid UTF-8 on one line, with nothing that a terminal would act on.
inline std::string Escape(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    const std::size_t length = PrintableLength(text);
    constexpr std::string_view kHex = "0123456789abcdef";
    const auto byte = static_cast<unsigned char>(text[0]);
    if (length == 0) escaped += {'\\', 'x', kHex[byte / 16], kHex[byte % 16]};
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
  return '"' + Escape(marked) + (text.size() > kMostShown ? "\"..." : "\"");
}

}  // namespace mixprec::detail

#endif  // MIXPREC_DETAIL_QUOTE_H_
