#include "analysis/gguf.h"

#include <algorithm>
#include <cstdint>

#include "base/lookup.h"

namespace mixprec::detail {
namespace gguf {
namespace {

// The bytes of a value, by its type's number. A string and an array start with their lengths.
constexpr std::uint64_t kValueBytes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
constexpr std::uint64_t kString = 8;
constexpr std::uint64_t kArray = 9;

// After the first error it reads nothing more, and gives zeros. Every item takes some bytes, so a
// count that is a lie only leads to the end of the file.
class Reader {
 public:
  explicit Reader(std::FILE* file) : file_(file) {}

  [[nodiscard]] const absl::Status& status() const { return status_; }
  void Fail(const absl::Status& status) { status_.Update(status); }

  std::string Bytes(std::size_t count) {
    std::string bytes(count, '\0');
    if (status_.ok() && std::fread(bytes.data(), 1, count, file_) != count)
      Fail(Invalid("the file is truncated in its header"));
    return bytes;
  }

  std::uint64_t Number(std::size_t size) {
    const std::string bytes = Bytes(size);
    std::uint64_t number = 0;
    while (size-- > 0) number = number << 8U | static_cast<unsigned char>(bytes[size]);
    return status_.ok() ? number : 0;
  }

  void Skip(std::uint64_t count) {
    for (std::uint64_t part = 0; count != 0 && status_.ok(); count -= part)
      Bytes(part = std::min<std::uint64_t>(count, 4096));
  }

  void SkipValue(std::uint64_t type, std::size_t depth) {
    if (type >= std::size(kValueBytes))
      return Fail(Invalid("its header has a value of the unknown type {}", type));
    if (type != kArray) return Skip(type == kString ? Number(8) : kValueBytes[type]);
    if (depth == kMaxJsonDepth) return Fail(Invalid("its header's arrays nest too deeply"));
    const std::uint64_t item = Number(4);
    for (std::uint64_t left = Number(8); left != 0 && status_.ok(); --left)
      SkipValue(item, depth + 1);
  }

  std::string Name() {
    const std::uint64_t size = Number(8);
    if (size > kMaxNameBytes)
      Fail(OverLimit("a tensor's name is too long: the limit is {} bytes", kMaxNameBytes));
    std::string name = Bytes(status_.ok() ? size : 0);
    if (Escape(name) != name)
      Fail(Invalid("the tensor name {} has a character that cannot be printed", Quote(name)));
    return name;
  }

 private:
  std::FILE* file_;
  absl::Status status_;
};

}  // namespace
}  // namespace gguf

absl::StatusOr<std::vector<std::string>> ReadGgufTensorNames(std::FILE* file) {
  gguf::Reader reader(file);
  const std::string magic = reader.Bytes(4);
  if (magic == "vers" && reader.Bytes(4) == "ion ")
    return Invalid("this is a Git LFS pointer; fetch the file with git lfs pull");
  if (magic != "GGUF") return Invalid("not a .gguf file: it does not start with GGUF");
  if (const std::uint64_t version = reader.Number(4); version != 2 && version != 3) {
    reader.Fail(version >> 24U != 0
                    ? Invalid("the file is big-endian; only little-endian GGUF is read")
                    : Invalid("the file has version {} of GGUF; expected 2 or 3", version));
  }
  const std::uint64_t tensors = reader.Number(8);
  for (std::uint64_t left = reader.Number(8); left != 0 && reader.status().ok(); --left) {
    reader.SkipValue(gguf::kString, 0);
    reader.SkipValue(reader.Number(4), 0);
  }
  std::vector<std::string> names;
  while (names.size() < tensors && reader.status().ok()) {
    names.push_back(reader.Name());
    reader.Skip(8 * reader.Number(4) + 4 + 8);  // Its sizes, its type and its data's offset.
  }
  MIXPREC_RETURN_IF_ERROR(reader.status());
  return names;
}

}  // namespace mixprec::detail
