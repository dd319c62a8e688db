// Walking the groups of a quantised matrix.
#ifndef MIXPREC_SRC_NUMERICS_GROUPS_H_
#define MIXPREC_SRC_NUMERICS_GROUPS_H_

#include <algorithm>
#include <cstddef>

#include "mixprec/numerics/quantize.h"

namespace mixprec::detail {

// What NVFP4's scale for a whole tensor follows from, as bits. Other formats have no use for it.
std::uint32_t LargestOfTensor(absl::Span<const float> values, ScaledFormat format);
// Quantize, for some whole groups of such a tensor.
absl::StatusOr<float> QuantizePart(absl::Span<const float> values, std::uint32_t largest,
                                   const QuantizedBuffers& out);

// Calls `visit(run, group)` in order for each run of `values` that lies in one row and one group.
template <typename Spans, typename Visit>
void ForEachGroupRun(const Spans& quantized, float* values, Visit visit) {
  const ScaledFormat format = quantized.format;
  const std::size_t columns = quantized.columns;
  const std::size_t groups = GridOf(format, quantized.rows, columns).columns;
  const std::size_t length = format.block != 0 ? static_cast<std::size_t>(format.block) : columns;
  const auto height = static_cast<std::size_t>(format.block_rows);
  for (std::size_t row = 0; row < quantized.rows; ++row) {
    for (std::size_t n = 0; n < groups; ++n) {
      visit(absl::MakeSpan(values + row * columns + n * length,
                           std::min(length, columns - n * length)),
            (height != 0 ? row / height : 0) * groups + n);
    }
  }
}

// The same with `visit(run, scale)`.
template <typename Spans, typename Visit>
void ForEachRun(const Spans& quantized, float* values, Visit visit) {
  const bool has_codes = quantized.format.has_scale_codes();
  const Codec codec = CodecFor(has_codes ? quantized.format.scale : DType::kFloat8E8m0fnu);
  ForEachGroupRun(quantized, values, [&](absl::Span<float> run, std::size_t group) {
    visit(run, has_codes ? FloatOf(codec.Decode(quantized.scale_codes[group]))
                         : quantized.scales[group]);
  });
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_GROUPS_H_
