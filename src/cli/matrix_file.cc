#include "cli/matrix_file.h"

#include <algorithm>

#include "base/errors.h"
#include "mixprec/numerics/round.h"

namespace mixprec::cli {
namespace {

// In Fortran's order the first axis runs fastest. This gives each column its rows in C's order.
void SortRows(const StoredMatrix& matrix, std::vector<double>& values) {
  std::vector<double> column(matrix.rows);
  for (auto start = values.begin(); start != values.end();) {
    for (std::size_t stored = 0; stored < matrix.rows; ++stored) {
      std::size_t row = 0;
      std::size_t rest = stored;
      for (const std::size_t size : matrix.leading_axes) {
        row = row * size + rest % size;
        rest /= size;
      }
      column[row] = start[static_cast<std::ptrdiff_t>(stored)];
    }
    start = std::copy(column.begin(), column.end(), start);
  }
}

}  // namespace

absl::Status StoredMatrix::SetShape(const std::vector<std::uint64_t>& shape) {
  if (shape.size() < 2) {
    return detail::Invalid("the array has {} dimension(s); expected a matrix, with 2 or more",
                           shape.size());
  }
  if (std::count(shape.begin(), shape.end(), 0) != 0) return detail::Invalid("the matrix is empty");
  std::size_t count = 1;
  for (const std::uint64_t size : shape) {
    if (size > kMaxMatrixElements / count) {
      return detail::OverLimit("the array is too large: the limit is {} elements",
                               kMaxMatrixElements);
    }
    count *= size;
  }
  columns = shape.back();
  rows = count / columns;
  std::remove_copy(shape.begin(), shape.end() - 1, std::back_inserter(leading_axes), 1);
  return absl::OkStatus();
}

absl::Status StoredMatrix::WrongLength(std::uint64_t found) const {
  return detail::Invalid("the file is {}: a {} x {} matrix needs {} bytes of data, but it has {}",
                         found < Bytes() ? "truncated" : "longer than its header says", rows,
                         columns, Bytes(), found);
}

std::string ReadUpTo(std::FILE* file, std::size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(std::fread(bytes.data(), 1, count, file));
  return bytes;
}

std::uint64_t Unsigned(std::string_view bytes, bool big_endian) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    value = value << 8U | static_cast<unsigned char>(bytes[big_endian ? i : bytes.size() - 1 - i]);
  }
  return value;
}

std::int64_t BytesLeft(std::FILE* file) {
  const std::int64_t here = ftello(file);
  if (here < 0 || fseeko(file, 0, SEEK_END) != 0) return -1;
  const std::int64_t end = ftello(file);
  return fseeko(file, here, SEEK_SET) == 0 ? end - here : -1;
}

absl::StatusOr<std::vector<double>> ReadValues(std::FILE* file, const StoredMatrix& matrix) {
  const std::size_t count = matrix.rows * matrix.columns;
  const std::size_t item = matrix.ItemBytes();
  const detail::Codec codec =
      detail::CodecFor(IsNarrow(matrix.dtype) ? matrix.dtype : DType::kFloat16);
  std::vector<double> values;
  if (BytesLeft(file) >= 0) values.reserve(count);
  while (values.size() < count) {
    const std::size_t wanted = std::min<std::size_t>(count - values.size(), 8192) * item;
    const std::string block = ReadUpTo(file, wanted);
    if (block.size() < wanted) return matrix.WrongLength(values.size() * item + block.size());
    for (std::size_t at = 0; at < wanted; at += item) {
      const std::uint64_t bits = Unsigned({&block[at], item}, matrix.big_endian);
      const auto code = static_cast<std::uint32_t>(bits);
      values.push_back(item == 8 ? __builtin_bit_cast(double, bits)
                                 : detail::FloatOf(item == 4 ? code : codec.Decode(code)));
    }
  }
  if (matrix.column_major && matrix.leading_axes.size() > 1) SortRows(matrix, values);
  return values;
}

}  // namespace mixprec::cli
