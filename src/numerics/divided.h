// Integer elements, and elements under 16-bit scales, as compressed-tensors and torchao make them.
#ifndef MIXPREC_SRC_NUMERICS_DIVIDED_H_
#define MIXPREC_SRC_NUMERICS_DIVIDED_H_

#include "mixprec/numerics/quantize.h"

namespace mixprec::detail {

constexpr bool IsDivided(ScaledFormat format) {
  return format.is_integer() || (!format.has_scale_codes() && format.scale != DType::kFloat32);
}

// Divides each value by its group's scale. The value, the scale and their quotient are all rounded
// to the scale's dtype, as in a model that is stored in that. The spans must have been checked.
void QuantizeDivided(absl::Span<const float> values, const QuantizedBuffers& out);

// DecodeAll, which also takes integers. Their codes are the bytes of an int8.
absl::Status DecodeElements(absl::Span<const std::uint8_t> codes, ScaledFormat format,
                            absl::Span<float> values);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_DIVIDED_H_
