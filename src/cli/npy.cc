#include "cli/npy.h"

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

constexpr std::size_t kMaxNpyHeaderBytes = 65535;

// The header is a Python dict. This gives the text that follows `key` and its colon.
absl::StatusOr<std::string_view> After(std::string_view dict, std::string_view key) {
  for (const char quote : {'\'', '"'}) {
    const std::size_t at = dict.find(Format("{0}{1}{0}", quote, key));
    if (at == std::string_view::npos) continue;
    std::string_view rest = detail::Trim(dict.substr(at + key.size() + 2));
    if (detail::ConsumePrefix(rest, ":")) return detail::Trim(rest);
  }
  return Invalid("the .npy header has no \"{}\"", key);
}

absl::Status ParseDescr(std::string_view text, DType codes, std::string_view option,
                        StoredMatrix& header) {
  const bool quoted = detail::ConsumePrefix(text, "'") || detail::ConsumePrefix(text, "\"");
  const std::string_view descr = text.substr(0, text.find_first_of("'\""));
  const std::string found = quoted ? detail::Quote(descr) : "structured";
  const std::string_view kind = quoted && descr.find_first_of("<>|") == 0 ? descr.substr(1) : "";
  header.big_endian = detail::StartsWith(descr, ">");
  // bfloat16 is the only two-byte type of ml_dtypes.
  constexpr std::pair<std::string_view, DType> kKinds[] = {{"f2", DType::kFloat16},
                                                           {"f4", DType::kFloat32},
                                                           {"f8", DType::kFloat64},
                                                           {"V2", DType::kBFloat16}};
  for (const auto& [name, dtype] : kKinds) {
    if (kind == name) header.dtype = dtype;
  }
  const bool has_codes =
      kind == "V1" || kind == "V2" || kind == "f1" || kind == "u1" || kind == "u2";
  if (codes != DType::kNone && codes != header.dtype) {
    header.dtype = codes;
    if (has_codes && IsNarrow(codes) && kind.substr(1) == std::to_string(header.ItemBytes()))
      return absl::OkStatus();
    return Invalid("the array's dtype is {}, which does not hold codes of {}", found, Name(codes));
  }
  if (header.dtype != DType::kNone) return absl::OkStatus();
  return Invalid("the array's dtype is {}; expected float16, float32 or float64{}", found,
                 has_codes ? Format(", or name the format of its codes with {}", option) : "");
}

absl::Status ParseShape(std::string_view text, StoredMatrix& header) {
  if (!detail::ConsumePrefix(text, "(") || text.find(')') == std::string_view::npos) {
    return Invalid("the .npy header's shape is not a tuple");
  }
  text = detail::Trim(detail::Cut(text, ')').first);
  std::vector<std::uint64_t> shape;
  for (const std::string& part : detail::Words(text, ',')) {
    std::string_view word = detail::Trim(part);
    detail::ConsumeSuffix(word, "L");  // From Python 2.
    std::uint64_t size = UINT64_MAX;   // Stays so if the number is too large.
    const char* end = std::from_chars(word.data(), word.data() + word.size(), size).ptr;
    if (word.empty() || end != word.data() + word.size()) {
      return Invalid("the .npy header's shape has {}; expected a size", detail::Quote(word));
    }
    shape.push_back(size);
  }
  return header.SetShape(shape);
}

}  // namespace

absl::StatusOr<StoredMatrix> ReadNpyHeader(std::FILE* file, DType codes, std::string_view option) {
  const std::string start = ReadUpTo(file, 8);
  if (!detail::StartsWith(start, "\x93NUMPY")) {
    return Invalid(
        "not a .npy file{}; save one matrix with numpy.save, or as .safetensors",
        detail::StartsWith(start, "PK") ? " but a zip archive, such as .npz or .pt" : "");
  }
  const int version = start.size() > 6 ? start[6] : 1;
  if (version < 1 || version > 3)
    return Invalid("unknown .npy version {}; expected 1 to 3", version);
  const std::size_t length = Unsigned(ReadUpTo(file, version == 1 ? 2 : 4), false);
  if (length > kMaxNpyHeaderBytes) {
    return detail::OverLimit("the .npy header is too long: the limit is {} bytes",
                             kMaxNpyHeaderBytes);
  }
  const std::string dict = ReadUpTo(file, length);
  if (dict.size() < length || length == 0) return Invalid("the file is truncated in its header");

  StoredMatrix header;
  MIXPREC_ASSIGN_OR_RETURN(descr, After(dict, "descr"));
  MIXPREC_RETURN_IF_ERROR(ParseDescr(descr, codes, option, header));
  MIXPREC_ASSIGN_OR_RETURN(shape, After(dict, "shape"));
  MIXPREC_RETURN_IF_ERROR(ParseShape(shape, header));
  MIXPREC_ASSIGN_OR_RETURN(order, After(dict, "fortran_order"));
  header.column_major = detail::StartsWith(order, "True");
  if (!header.column_major && !detail::StartsWith(order, "False")) {
    return Invalid("the .npy header's fortran_order is neither True nor False");
  }
  const std::int64_t left = BytesLeft(file);
  if (left >= 0 && static_cast<std::size_t>(left) != header.Bytes()) {
    return header.WrongLength(static_cast<std::size_t>(left));
  }
  return header;
}

}  // namespace mixprec::cli
