// The header of NumPy's .npy format.
#ifndef MIXPREC_SRC_CLI_NPY_H_
#define MIXPREC_SRC_CLI_NPY_H_

#include <cstdio>
#include <string_view>

#include "cli/matrix_file.h"

namespace mixprec::cli {

// Leaves `file` at its data. Also checks the data's length, where the file can seek. NumPy saves
// ml_dtypes' arrays as plain bytes, so `codes` can name their dtype, as `option` does for a user.
absl::StatusOr<StoredMatrix> ReadNpyHeader(std::FILE* file, DType codes = DType::kNone,
                                           std::string_view option = "");

}  // namespace mixprec::cli

#endif  // MIXPREC_SRC_CLI_NPY_H_
