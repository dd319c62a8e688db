// The two matrices that `accuracy` multiplies: from files, or seeded.
#ifndef MIXPREC_SRC_CLI_OPERANDS_H_
#define MIXPREC_SRC_CLI_OPERANDS_H_

#include <array>
#include <vector>

#include "cli/commands.h"
#include "cli/matrix_file.h"
#include "mixprec/numerics/matmul.h"

namespace mixprec::cli {

struct Operand {
  [[nodiscard]] MatrixView<double> View() const {
    return {values, shape.rows, shape.columns, shape.column_major};
  }

  StoredMatrix shape;
  std::vector<double> values;
};

// Checks both files' headers, and the size of the work, before it reads any data.
absl::StatusOr<std::array<Operand, 2>> LoadOperands(const Options& options);

}  // namespace mixprec::cli

#endif  // MIXPREC_SRC_CLI_OPERANDS_H_
