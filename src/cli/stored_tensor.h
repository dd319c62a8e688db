// One tensor of a .safetensors file, as a matrix.
#ifndef MIXPREC_SRC_CLI_STORED_TENSOR_H_
#define MIXPREC_SRC_CLI_STORED_TENSOR_H_

#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

#include "cli/matrix_file.h"

namespace mixprec::cli {

// Leaves `file` at the tensor's data. A file with one tensor needs no `name`, which a user gives
// with `option`.
absl::StatusOr<StoredMatrix> FindTensor(std::FILE* file, const std::optional<std::string>& name,
                                        std::string_view option);

}  // namespace mixprec::cli

#endif  // MIXPREC_SRC_CLI_STORED_TENSOR_H_
