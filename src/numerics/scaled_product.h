// The operands of a product under a recipe, in the form in which a chip multiplies them.
#ifndef MIXPREC_SRC_NUMERICS_SCALED_PRODUCT_H_
#define MIXPREC_SRC_NUMERICS_SCALED_PRODUCT_H_

#include <cstddef>
#include <memory>

#include "mixprec/numerics/quantize.h"
#include "numerics/product.h"

namespace mixprec::detail {

class ScaledProduct {
 public:
  // For float and double.
  template <typename In>
  static absl::StatusOr<ScaledProduct> Make(MatrixView<In> lhs, MatrixView<In> rhs,
                                            const Recipe& recipe, LinearProduct which,
                                            Summation summation, const MatmulOptions& options);

  // It points into this object.
  [[nodiscard]] Product<float> View() const {
    const absl::Span<const float> left(values_.get(), rows_ * inner_);
    const absl::Span<const float> right(left.end(), inner_ * columns_);
    return {{left, rows_, inner_}, {right, inner_, columns_, true}, passes_, &scales_};
  }

 private:
  std::size_t rows_ = 0;
  std::size_t inner_ = 0;
  std::size_t columns_ = 0;
  std::unique_ptr<float[]> values_;
  Passes passes_{};
  Scales scales_;
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_SCALED_PRODUCT_H_
