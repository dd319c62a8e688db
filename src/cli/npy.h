// Reads a floating-point matrix from NumPy's .npy format.
#ifndef MIXPREC_SRC_CLI_NPY_H_
#define MIXPREC_SRC_CLI_NPY_H_

#include <cstddef>
#include <cstdio>
#include <vector>

#include "absl/status/statusor.h"

namespace mixprec::cli {

inline constexpr std::size_t kMaxMatrixElements = std::size_t{1} << 26;  // 8192 x 8192.

struct NpyHeader {
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::size_t item_bytes = 0;
  bool big_endian = false;
  bool column_major = false;
};

// Leaves `file` at its data. Also checks the data's length, where the file can seek.
absl::StatusOr<NpyHeader> ReadNpyHeader(std::FILE* file);

// Allocates only as the data arrives, so a pipe that ends early costs little.
absl::StatusOr<std::vector<double>> ReadNpyData(std::FILE* file, const NpyHeader& header);

}  // namespace mixprec::cli

#endif  // MIXPREC_SRC_CLI_NPY_H_
