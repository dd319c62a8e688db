#include "cli/npy.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/errors.h"
#include "base/lookup.h"
#include "mixprec/numerics/round.h"

namespace mixprec::cli {
namespace {

using detail::Invalid;

constexpr std::size_t kMaxHeaderBytes = 65535;

std::string ReadUpTo(std::FILE* file, std::size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(std::fread(bytes.data(), 1, count, file));
  return bytes;
}

std::uint64_t Unsigned(std::string_view bytes, bool big_endian) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    value = value << 8U | static_cast<unsigned char>(bytes[big_endian ? i : bytes.size() - 1 - i]);
  }
  return value;
}

// The header is a Python dict. This gives the text that follows `key` and its colon.
absl::StatusOr<std::string_view> After(std::string_view dict, std::string_view key) {
  for (const char quote : {'\'', '"'}) {
    const std::size_t at = dict.find(fmt::format("{0}{1}{0}", quote, key));
    if (at == std::string_view::npos) continue;
    std::string_view rest = detail::Trim(dict.substr(at + key.size() + 2));
    if (detail::ConsumePrefix(rest, ":")) return detail::Trim(rest);
  }
  return Invalid("the .npy header has no \"{}\"", key);
}

absl::Status ParseDescr(std::string_view text, NpyHeader& header) {
  const bool quoted = detail::ConsumePrefix(text, "'") || detail::ConsumePrefix(text, "\"");
  const std::string_view descr = text.substr(0, text.find_first_of("'\""));
  if (!quoted || descr.size() != 3 || descr.find_first_of("<>") != 0 || descr[1] != 'f' ||
      descr.find_last_of("248") != 2) {
    return Invalid("the array's dtype is {}; expected float16, float32 or float64",
                   quoted ? detail::Quote(descr) : "structured");
  }
  header.big_endian = descr[0] == '>';
  header.item_bytes = static_cast<std::size_t>(descr[2] - '0');
  return absl::OkStatus();
}

absl::Status ParseShape(std::string_view text, NpyHeader& header) {
  if (!detail::ConsumePrefix(text, "(") || text.find(')') == std::string_view::npos) {
    return Invalid("the .npy header's shape is not a tuple");
  }
  text = detail::Trim(detail::Cut(text, ')').first);
  std::vector<std::size_t> shape;
  for (const std::string& part : detail::Words(text, ',')) {
    std::string_view word = detail::Trim(part);
    detail::ConsumeSuffix(word, "L");  // From Python 2.
    std::size_t size = SIZE_MAX;       // Stays so if the number is too large.
    const char* end = word.data() + word.size();
    if (word.empty() || std::from_chars(word.data(), end, size).ptr != end) {
      return Invalid("the .npy header's shape has {}; expected a size", detail::Quote(word));
    }
    shape.push_back(size);
  }
  if (shape.size() != 2) {
    return Invalid("the array has {} dimension(s); expected a matrix, with 2", shape.size());
  }
  header.rows = shape[0];
  header.columns = shape[1];
  if (header.rows == 0 || header.columns == 0) return Invalid("the matrix is empty");
  if (header.rows <= kMaxMatrixElements / header.columns) return absl::OkStatus();
  return detail::OverLimit("the shape {} is too large: the limit is {} elements",
                           detail::Quote(text), kMaxMatrixElements);
}

absl::Status WrongLength(const NpyHeader& header, std::size_t found) {
  const std::size_t needed = header.rows * header.columns * header.item_bytes;
  return Invalid("the file is {}: a {} x {} matrix needs {} bytes of data, but it has {}",
                 found < needed ? "truncated" : "longer than its header says", header.rows,
                 header.columns, needed, found);
}

// The bytes from here to the end, or -1 for a pipe.
std::int64_t BytesLeft(std::FILE* file) {
  const std::int64_t here = ftello(file);
  if (here < 0 || fseeko(file, 0, SEEK_END) != 0) return -1;
  const std::int64_t end = ftello(file);
  return fseeko(file, here, SEEK_SET) == 0 ? end - here : -1;
}

}  // namespace

absl::StatusOr<NpyHeader> ReadNpyHeader(std::FILE* file) {
  const std::string start = ReadUpTo(file, 8);
  if (!detail::StartsWith(start, "\x93NUMPY")) {
    return Invalid(
        "not a .npy file{}; save one matrix with numpy.save",
        detail::StartsWith(start, "PK") ? " but a zip archive, such as .npz or .pt" : "");
  }
  const int version = start.size() > 6 ? start[6] : 1;
  if (version < 1 || version > 3)
    return Invalid("unknown .npy version {}; expected 1 to 3", version);
  const std::size_t length = Unsigned(ReadUpTo(file, version == 1 ? 2 : 4), false);
  if (length > kMaxHeaderBytes) {
    return detail::OverLimit("the .npy header is too long: the limit is {} bytes", kMaxHeaderBytes);
  }
  const std::string dict = ReadUpTo(file, length);
  if (dict.size() < length || length == 0) return Invalid("the file is truncated in its header");

  NpyHeader header;
  MIXPREC_ASSIGN_OR_RETURN(descr, After(dict, "descr"));
  MIXPREC_RETURN_IF_ERROR(ParseDescr(descr, header));
  MIXPREC_ASSIGN_OR_RETURN(shape, After(dict, "shape"));
  MIXPREC_RETURN_IF_ERROR(ParseShape(shape, header));
  MIXPREC_ASSIGN_OR_RETURN(order, After(dict, "fortran_order"));
  header.column_major = detail::StartsWith(order, "True");
  if (!header.column_major && !detail::StartsWith(order, "False")) {
    return Invalid("the .npy header's fortran_order is neither True nor False");
  }
  const std::int64_t left = BytesLeft(file);
  if (left >= 0 &&
      static_cast<std::size_t>(left) != header.rows * header.columns * header.item_bytes) {
    return WrongLength(header, static_cast<std::size_t>(left));
  }
  return header;
}

absl::StatusOr<std::vector<double>> ReadNpyData(std::FILE* file, const NpyHeader& header) {
  const std::size_t count = header.rows * header.columns;
  std::vector<double> values;
  if (BytesLeft(file) >= 0) values.reserve(count);
  while (values.size() < count) {
    const std::size_t wanted =
        std::min<std::size_t>(count - values.size(), 8192) * header.item_bytes;
    const std::string block = ReadUpTo(file, wanted);
    if (block.size() < wanted) {
      return WrongLength(header, values.size() * header.item_bytes + block.size());
    }
    for (std::size_t at = 0; at < wanted; at += header.item_bytes) {
      const std::uint64_t bits = Unsigned({&block[at], header.item_bytes}, header.big_endian);
      const auto code = static_cast<std::uint32_t>(bits);
      constexpr detail::Codec kHalf = detail::CodecFor(DType::kFloat16);
      values.push_back(header.item_bytes == 8
                           ? __builtin_bit_cast(double, bits)
                           : detail::FloatOf(header.item_bytes == 2 ? kHalf.Decode(code) : code));
    }
  }
  return values;
}

}  // namespace mixprec::cli
