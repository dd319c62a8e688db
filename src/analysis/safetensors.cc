#include "analysis/safetensors.h"

#include <algorithm>

#include "base/lookup.h"
#include "nlohmann/json.hpp"

namespace mixprec::detail {
namespace {

// Discarded if `text` is not JSON. What nests deeper than these files do is left out.
nlohmann::json ParseShallow(const std::string& text) {
  const auto shallow = [](int depth, auto /*event*/, auto& /*value*/) { return depth <= 3; };
  return nlohmann::json::parse(text, shallow, /*allow_exceptions=*/false);
}

bool ReadSizes(const nlohmann::json& entry, const char* key, std::vector<std::uint64_t>& sizes) {
  if (!entry.contains(key) || !entry[key].is_array()) return false;
  for (const nlohmann::json& size : entry[key]) {
    if (!size.is_number_unsigned()) return false;
    sizes.push_back(size);
  }
  return true;
}

}  // namespace

absl::StatusOr<std::map<std::string, StoredTensor>> ReadSafetensorsHeader(std::FILE* file) {
  char block[4096];
  if (std::fread(block, 1, 8, file) != 8)
    return Invalid("the file is too short to be a .safetensors file");
  if (StartsWith({block, 8}, "version "))
    return Invalid("this is a Git LFS pointer; fetch the file with git lfs pull");
  std::uint64_t length = 0;
  for (int i = 7; i >= 0; --i) length = length << 8U | static_cast<unsigned char>(block[i]);
  if (length > kMaxHeaderBytes) {
    return Invalid("not a .safetensors file: its header would be over the limit of {} bytes",
                   kMaxHeaderBytes);
  }
  // Grown as the bytes arrive, since the length may be a lie.
  std::string text;
  while (text.size() < length) {
    const std::size_t count =
        std::fread(block, 1, std::min<std::size_t>(sizeof(block), length - text.size()), file);
    if (count == 0) return Invalid("the file is truncated in its header");
    text.append(block, count);
  }
  const nlohmann::json header = ParseShallow(text);
  if (!header.is_object())
    return Invalid("not a .safetensors file: its header is not a JSON object");
  std::map<std::string, StoredTensor> tensors;
  for (const auto& member : header.items()) {
    if (member.key() == "__metadata__") continue;
    const nlohmann::json& entry = member.value();
    StoredTensor& tensor = tensors[member.key()];
    std::vector<std::uint64_t> offsets;
    if (!entry.contains("dtype") || !entry["dtype"].is_string() ||
        !ReadSizes(entry, "shape", tensor.shape) || !ReadSizes(entry, "data_offsets", offsets) ||
        offsets.size() != 2 || offsets[0] > offsets[1]) {
      return Invalid("the header's entry for {} needs a dtype, a shape and two data_offsets",
                     Quote(member.key()));
    }
    tensor.dtype = entry["dtype"];
    tensor.begin = offsets[0];
    tensor.end = offsets[1];
  }
  return tensors;
}

absl::StatusOr<std::vector<std::string>> ReadSafetensorsIndex(const std::string& text) {
  const nlohmann::json index = ParseShallow(text);
  if (index.is_discarded()) return Invalid("the file is not valid JSON");
  if (!index.contains("weight_map") || !index["weight_map"].is_object()) {
    return Invalid(R"(the file has no "weight_map"; expected a model.safetensors.index.json)");
  }
  std::vector<std::string> names;
  for (const auto& member : index["weight_map"].items()) names.push_back(member.key());
  return names;
}

}  // namespace mixprec::detail
