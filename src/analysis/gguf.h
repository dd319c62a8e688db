// The header of a .gguf file, in versions 2 and 3 of the format.
#ifndef MIXPREC_SRC_ANALYSIS_GGUF_H_
#define MIXPREC_SRC_ANALYSIS_GGUF_H_

#include <cstdio>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/detail/macros.h"

namespace mixprec::detail {

// In the file's order. Reads no tensor's data.
MIXPREC_API absl::StatusOr<std::vector<std::string>> ReadGgufTensorNames(std::FILE* file);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_ANALYSIS_GGUF_H_
