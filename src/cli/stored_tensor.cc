#include "cli/stored_tensor.h"

#include <algorithm>

#include "analysis/safetensors.h"
#include "base/lookup.h"

namespace mixprec::cli {
namespace {

struct StoredDType {
  const char* name;
  DType id;
};
constexpr StoredDType kStoredDTypes[] = {
    {"F64", DType::kFloat64},
    {"F32", DType::kFloat32},
    {"F16", DType::kFloat16},
    {"BF16", DType::kBFloat16},
    {"F8_E4M3", DType::kFloat8E4m3fn},
    {"F8_E5M2", DType::kFloat8E5m2},
    {"F8_E4M3FNUZ", DType::kFloat8E4m3fnuz},
    {"F8_E5M2FNUZ", DType::kFloat8E5m2fnuz},
};

absl::Status NoSuchTensor(const std::map<std::string, detail::StoredTensor>& tensors,
                          const std::optional<std::string>& name, std::string_view option) {
  constexpr std::size_t kMostShown = 8;
  std::vector<std::string> names;
  std::vector<std::string> shown;
  for (const auto& entry : tensors) {
    names.push_back(entry.first);
    if (shown.size() < kMostShown) shown.push_back(detail::Quote(entry.first));
  }
  const std::string near = name ? detail::NearMiss(*name, names) : "";
  return detail::Invalid("{}{}; the file has {} tensors: {}{}",
                         name ? "no tensor is called " + detail::Quote(*name)
                              : Format("name a tensor with {}", option),
                         near.empty() ? "" : Format(" (did you mean {}?)", detail::Quote(near)),
                         names.size(), fmt::join(shown, ", "),
                         names.size() > kMostShown ? ", ..." : "");
}

}  // namespace

absl::StatusOr<StoredMatrix> FindTensor(std::FILE* file, const std::optional<std::string>& name,
                                        std::string_view option) {
  MIXPREC_ASSIGN_OR_RETURN(tensors, detail::ReadSafetensorsHeader(file));
  const auto found = name ? tensors.find(*name) : tensors.begin();
  if (found == tensors.end() || (!name && tensors.size() > 1))
    return NoSuchTensor(tensors, name, option);
  const detail::StoredTensor& tensor = found->second;
  StoredMatrix matrix;
  for (const StoredDType& row : kStoredDTypes) {
    if (tensor.dtype == row.name) matrix.dtype = row.id;
  }
  if (matrix.dtype == DType::kNone) {
    return detail::Invalid("the tensor's dtype is {}; expected one of: {}",
                           detail::Quote(tensor.dtype),
                           fmt::join(detail::NamesOf(kStoredDTypes), ", "));
  }
  MIXPREC_RETURN_IF_ERROR(matrix.SetShape(tensor.shape));
  if (tensor.end - tensor.begin != matrix.Bytes()) {
    return detail::Invalid("the header gives {} bytes to a tensor that needs {}",
                           tensor.end - tensor.begin, matrix.Bytes());
  }
  const std::int64_t left = BytesLeft(file);
  if (left < 0) return detail::Invalid("a .safetensors file cannot be read from a pipe");
  const auto size = static_cast<std::uint64_t>(left);
  if (size < tensor.end || fseeko(file, static_cast<off_t>(tensor.begin), SEEK_CUR) != 0) {
    return matrix.WrongLength(size - std::min(size, tensor.begin));
  }
  return matrix;
}

}  // namespace mixprec::cli
