#include "base/input.h"

#include <cstdio>
#include <filesystem>
#include <stdexcept>

#include "absl/strings/str_replace.h"
#include "base/file.h"
#include "base/lookup.h"

namespace mixprec::detail {
namespace {

absl::StatusOr<std::string> FromUtf16(std::string_view bytes, bool big_endian) {
  if (bytes.size() % 2 != 0) return Invalid("the file is UTF-16, but ends in half a character");
  std::u16string units;
  for (std::size_t at = 0; at < bytes.size(); at += 2) {
    const auto high = static_cast<unsigned char>(bytes[big_endian ? at : at + 1]);
    const auto low = static_cast<unsigned char>(bytes[big_endian ? at + 1 : at]);
    units += static_cast<char16_t>(high * 256 + low);
  }
  try {
    // The standard library's one conversion from UTF-16 that is not deprecated.
    const auto text = std::filesystem::path(units).u8string();
    return std::string(text.begin(), text.end());
  } catch (const std::runtime_error&) {
    return Invalid("the file is UTF-16, but has a broken character");
  }
}

}  // namespace

absl::StatusOr<std::string> ReadInput(std::string_view path, std::size_t limit) {
  MIXPREC_ASSIGN_OR_RETURN(file, OpenFile(path));
  std::string bytes;
  char block[4096];
  while (bytes.size() <= limit) {
    const std::size_t count = std::fread(block, 1, sizeof(block), file.get());
    bytes.append(block, count);
    if (count < sizeof(block)) break;
  }
  if (std::ferror(file.get()) != 0) return FileError("cannot read the file");
  return bytes;
}

absl::StatusOr<std::string> DecodeInput(std::string_view bytes, std::size_t limit) {
  if (bytes.size() > limit) {
    return OverLimit("the file is too large: the limit is {} MiB", limit >> 20U);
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
  // Text pasted from a web page is often indented with these.
  return absl::StrReplaceAll(ToAbsl(rest), {{ToAbsl(kNoBreakSpace), " "}});
}

}  // namespace mixprec::detail
