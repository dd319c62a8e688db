// Switches that let sums of 16-bit products lose precision, with PyTorch's names and defaults.
#ifndef MIXPREC_ACCUMULATION_H_
#define MIXPREC_ACCUMULATION_H_

#include <cstdint>

#include "mixprec/detail/table.h"

namespace mixprec {

// These numbers are shared with the C ABI: append, never renumber.
enum class Accumulation : std::uint8_t {
  kFp16Reduction = 0,
  kFp16SplitK = 1,
  kBf16Reduction = 2,
  kBf16SplitK = 3,
  kFp16Accumulation = 4,
  kCpuFp16Reduction = 5,
  kMathSdpReduction = 6,
};

struct AccumulationInfo {
  Accumulation id;
  const char* name;
  bool allowed_by_default;
  // The switch reads false while this one does: without split-K there is no reduction to narrow.
  Accumulation needs;
};

// clang-format off
inline constexpr AccumulationInfo kAccumulations[] = {
  {Accumulation::kFp16Reduction,    "cuda.matmul.allow_fp16_reduced_precision_reduction",         true,  Accumulation::kFp16SplitK},
  {Accumulation::kFp16SplitK,       "cuda.matmul.allow_fp16_reduced_precision_reduction_split_k", true,  Accumulation::kFp16SplitK},
  {Accumulation::kBf16Reduction,    "cuda.matmul.allow_bf16_reduced_precision_reduction",         true,  Accumulation::kBf16SplitK},
  {Accumulation::kBf16SplitK,       "cuda.matmul.allow_bf16_reduced_precision_reduction_split_k", true,  Accumulation::kBf16SplitK},
  {Accumulation::kFp16Accumulation, "cuda.matmul.allow_fp16_accumulation",                        false, Accumulation::kFp16Accumulation},
  {Accumulation::kCpuFp16Reduction, "cpu.allow_fp16_reduced_precision_reduction",                 false, Accumulation::kCpuFp16Reduction},
  {Accumulation::kMathSdpReduction, "cuda.allow_fp16_bf16_reduction_math_sdp",                    false, Accumulation::kMathSdpReduction},
};
// clang-format on
static_assert(detail::InEnumOrder(kAccumulations));

constexpr const AccumulationInfo& Info(Accumulation flag) {
  return detail::RowOf(kAccumulations, flag);
}
// The switches that float32 sums turn off. A split-K switch narrows nothing by itself, and
// PyTorch's default cuBLAS backend refuses to run with one off.
inline constexpr Accumulation kNarrowSums[] = {
    Accumulation::kFp16Reduction, Accumulation::kBf16Reduction, Accumulation::kFp16Accumulation,
    Accumulation::kCpuFp16Reduction, Accumulation::kMathSdpReduction};

constexpr const char* Name(Accumulation flag) { return Info(flag).name; }

}  // namespace mixprec

#endif  // MIXPREC_ACCUMULATION_H_
