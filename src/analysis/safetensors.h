// The header of a .safetensors file, which says where each tensor lies.
#ifndef MIXPREC_SRC_ANALYSIS_SAFETENSORS_H_
#define MIXPREC_SRC_ANALYSIS_SAFETENSORS_H_

#include <cstdint>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/detail/macros.h"

namespace mixprec::detail {

// The format's own limit.
inline constexpr std::size_t kMaxHeaderBytes = 100'000'000;

struct StoredTensor {
  std::string dtype;  // As the format spells it: "BF16".
  std::vector<std::uint64_t> shape;
  std::uint64_t begin = 0;  // Offsets from the end of the header.
  std::uint64_t end = 0;
};

// Reads no data, and leaves `file` at the end of the header.
MIXPREC_API absl::StatusOr<std::map<std::string, StoredTensor>> ReadSafetensorsHeader(
    std::FILE* file);

// The tensors' names in a model.safetensors.index.json.
absl::StatusOr<std::vector<std::string>> ReadSafetensorsIndex(const std::string& text);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_ANALYSIS_SAFETENSORS_H_
