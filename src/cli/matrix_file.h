// A matrix in a file, whatever the format of the file's header.
#ifndef MIXPREC_SRC_CLI_MATRIX_FILE_H_
#define MIXPREC_SRC_CLI_MATRIX_FILE_H_

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/dtype.h"

namespace mixprec::cli {

inline constexpr std::size_t kMaxMatrixElements = std::size_t{1} << 26;  // 8192 x 8192.

struct StoredMatrix {
  // Takes an array's leading axes together as the rows, and checks the size.
  absl::Status SetShape(const std::vector<std::uint64_t>& shape);
  [[nodiscard]] std::size_t ItemBytes() const {
    return static_cast<std::size_t>(Info(dtype).bits + 7) / 8;
  }
  [[nodiscard]] std::size_t Bytes() const { return rows * columns * ItemBytes(); }
  [[nodiscard]] absl::Status WrongLength(std::uint64_t found) const;

  std::size_t rows = 0;
  std::size_t columns = 0;
  DType dtype = DType::kNone;
  bool big_endian = false;
  bool column_major = false;
  std::vector<std::size_t> leading_axes{};
};

std::string ReadUpTo(std::FILE* file, std::size_t count);
std::uint64_t Unsigned(std::string_view bytes, bool big_endian);
// The bytes from here to the end, or -1 for a pipe.
std::int64_t BytesLeft(std::FILE* file);

// Allocates only as the data arrives, so a pipe that ends early costs little.
absl::StatusOr<std::vector<double>> ReadValues(std::FILE* file, const StoredMatrix& matrix);

}  // namespace mixprec::cli

#endif  // MIXPREC_SRC_CLI_MATRIX_FILE_H_
