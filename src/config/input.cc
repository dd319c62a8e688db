#include "config/input.h"

#include <cstdio>

#include "file.h"
#include "mixprec/limits.h"
#include "status_macros.h"
#include "text.h"

namespace mixprec::detail {
namespace {

void AppendUtf8(char32_t code, std::string& text) {
  constexpr char32_t kFirstOfLength[] = {0x80, 0x800, 0x10000};
  constexpr unsigned kLead[] = {0, 0xC0, 0xE0, 0xF0};
  unsigned tail = 0;
  while (tail < 3 && code >= kFirstOfLength[tail]) ++tail;
  text += static_cast<char>(kLead[tail] | code >> (6 * tail));
  while (tail-- > 0) text += static_cast<char>(0x80U | (code >> (6 * tail) & 0x3FU));
}

absl::StatusOr<std::string> FromUtf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t at) -> char32_t {
    const char32_t first = static_cast<unsigned char>(bytes[at]);
    const char32_t second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8U | second : second << 8U | first;
  };
  if (bytes.size() % 2 != 0) return Invalid("the file is UTF-16, but ends in half a character");
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if (code >> 11U == 0xD800 >> 11U) {
      if (code >= 0xDC00 || at + 2 == bytes.size() || unit(at + 2) >> 10U != 0xDC00 >> 10U) {
        return Invalid("the file is UTF-16, but has a broken character at byte {}", at);
      }
      at += 2;
      code = 0x10000 + ((code & 0x3FFU) << 10U | (unit(at) & 0x3FFU));
    }
    AppendUtf8(code, text);
  }
  return text;
}

}  // namespace

absl::StatusOr<std::string> ReadInput(std::string_view path) {
  MIXPREC_ASSIGN_OR_RETURN(file, OpenFile(path));
  std::string bytes;
  char block[4096];
  while (bytes.size() <= kMaxFileBytes) {
    const std::size_t count = std::fread(block, 1, sizeof(block), file.get());
    bytes.append(block, count);
    if (count < sizeof(block)) break;
  }
  if (std::ferror(file.get()) != 0) return FileError("cannot read the file");
  return bytes;
}

absl::StatusOr<std::string> DecodeInput(std::string_view bytes) {
  if (bytes.size() > kMaxFileBytes) {
    return OverLimit("the file is too large: the limit is {} MiB", kMaxFileBytes >> 20U);
  }
  // A policy starts with an ASCII character, so a zero byte beside it gives UTF-16 away.
  const bool one_zero = bytes.size() >= 2 && (bytes[0] == '\0') != (bytes[1] == '\0');
  const bool big_endian = StartsWith(bytes, "\xFE\xFF") || (one_zero && bytes[0] == '\0');
  std::string text(bytes);
  if (big_endian || one_zero || StartsWith(bytes, "\xFF\xFE")) {
    MIXPREC_ASSIGN_OR_RETURN(converted, FromUtf16(bytes, big_endian));
    text = std::move(converted);
  }
  if (text.find('\0') != std::string::npos) {
    return Invalid("the file has a NUL character; expected text in UTF-8 or UTF-16");
  }
  std::string_view rest = text;
  while (StartsWith(rest, "\xEF\xBB\xBF")) rest.remove_prefix(3);
  return std::string(rest);
}

}  // namespace mixprec::detail
