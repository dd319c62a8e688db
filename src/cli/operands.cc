#include "cli/operands.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <random>

#include "base/file.h"
#include "cli/npy.h"
#include "cli/stored_tensor.h"

namespace mixprec::cli {
namespace {

// Standard normal float32 values. std::normal_distribution differs between libraries.
Operand Seeded(std::size_t size, std::mt19937_64& random) {
  const auto uniform = [&] { return (static_cast<double>(random() >> 11U) + 1) * 0x1p-53; };
  Operand operand{{size, size}, std::vector<double>(size * size)};
  for (double& value : operand.values) {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    value = static_cast<float>(radius * std::cos(2 * M_PI * uniform()));
  }
  return operand;
}

absl::StatusOr<StoredMatrix> ReadHeader(std::FILE* file, const OperandFile& given,
                                        const std::string& option) {
  if (given.tensor || std::filesystem::path(*given.path).extension() == ".safetensors") {
    if (given.dtype)
      return detail::Invalid("the file names its own dtypes, so leave out {}-dtype", option);
    return FindTensor(file, given.tensor, option + "-tensor");
  }
  MIXPREC_ASSIGN_OR_RETURN(codes, given.dtype ? ParseDType(*given.dtype) : DType::kNone);
  return ReadNpyHeader(file, codes, option + "-dtype");
}

StoredMatrix Transposed(StoredMatrix matrix) {
  std::swap(matrix.rows, matrix.columns);
  matrix.column_major = !matrix.column_major;
  return matrix;
}

absl::Status CheckShapes(const StoredMatrix& lhs, const StoredMatrix& rhs) {
  const std::string product =
      Format("{} x {} by {} x {}", lhs.rows, lhs.columns, rhs.rows, rhs.columns);
  if (lhs.columns != rhs.rows) {
    return detail::Invalid("cannot multiply {}: the inner dimensions do not match{}", product,
                           lhs.columns == rhs.columns
                               ? "; for a weight stored as (out, in), pass --transpose-rhs"
                           : lhs.rows == rhs.rows ? "; --transpose-lhs would make them match"
                                                  : "");
  }
  // A short inner dimension still costs as much as this one for each element of the result.
  constexpr std::size_t kLeastDepth = 256;
  constexpr std::size_t kSide = 8192;
  if (lhs.rows * rhs.columns <= kSide * kSide * kSide / std::max(lhs.columns, kLeastDepth)) {
    return absl::OkStatus();
  }
  return detail::OverLimit(
      "the product {} is too large: the limit is the work of two {} x {} matrices; use a slice",
      product, kSide, kSide);
}

}  // namespace

absl::StatusOr<std::array<Operand, 2>> LoadOperands(const Options& options) {
  std::array<Operand, 2> operands;
  if (!options.operands[0].path.has_value()) {
    std::mt19937_64 random(options.seed);
    for (Operand& operand : operands) operand = Seeded(options.size, random);
    return operands;
  }
  const std::string paths[] = {*options.operands[0].path, *options.operands[1].path};
  StoredMatrix stored[2];
  detail::File files[2];
  const auto for_both = [&](auto step) {
    absl::Status status = detail::Prefixed(detail::Escape(paths[0]), step(0U));
    return status.ok() ? detail::Prefixed(detail::Escape(paths[1]), step(1U)) : status;
  };
  MIXPREC_RETURN_IF_ERROR(for_both([&](std::size_t i) {
    MIXPREC_ASSIGN_OR_RETURN(file, detail::OpenFile(paths[i]));
    files[i] = std::move(file);
    MIXPREC_ASSIGN_OR_RETURN(header,
                             ReadHeader(files[i].get(), options.operands[i], kOperandOptions[i]));
    stored[i] = header;
    operands[i].shape = options.operands[i].transposed ? Transposed(header) : header;
    return absl::OkStatus();
  }));
  MIXPREC_RETURN_IF_ERROR(CheckShapes(operands[0].shape, operands[1].shape));
  MIXPREC_RETURN_IF_ERROR(for_both([&](std::size_t i) {
    MIXPREC_ASSIGN_OR_RETURN(values, ReadValues(files[i].get(), stored[i]));
    operands[i].values = std::move(values);
    return absl::OkStatus();
  }));
  return operands;
}

}  // namespace mixprec::cli
