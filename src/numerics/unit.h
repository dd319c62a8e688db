// A row of the tensor-core table, chosen for some operands and an accumulator.
#ifndef MIXPREC_SRC_NUMERICS_UNIT_H_
#define MIXPREC_SRC_NUMERICS_UNIT_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "mixprec/numerics/matmul.h"

namespace mixprec::detail {

// The most products that any unit takes in one step.
inline constexpr std::size_t kLongestStep = 32;
// That leaves out the fp4 unit, which has no scalar twin.
inline constexpr std::size_t kFp4Step = 64;

struct Unit {
  // The products of one step: a block, or two of them on the way through the float16 unit.
  [[nodiscard]] std::size_t Step() const {
    if (sums_fp4_groups) return kFp4Step;
    return static_cast<std::size_t>(model->block) * (model->path == MmaPath::kViaFloat16 ? 2 : 1);
  }

  [[nodiscard]] bool Reorders() const {
    return model != nullptr &&
           (model->path == MmaPath::kViaFloat16 || model->path == MmaPath::kAmdFp8);
  }

  // Which product comes at `position` when each step is sorted into the halves that add apart.
  [[nodiscard]] std::size_t ProductAt(std::size_t position) const {
    if (!Reorders()) return position;
    const std::size_t run = model->path == MmaPath::kViaFloat16 ? 2 : 1;
    const std::size_t half = Step() / 2;
    const std::size_t within = position % half;
    const std::size_t side = position % Step() / half;
    return position - position % Step() + (within / run * 2 + side) * run + within % run;
  }

  [[nodiscard]] bool IsAmd() const {
    return model->path == MmaPath::kAmd || model->path == MmaPath::kAmdFp8;
  }
  [[nodiscard]] bool AddsInFloat16() const { return accumulator == DType::kFloat16; }
  [[nodiscard]] int Floor() const { return AddsInFloat16() ? model->floor16 : model->floor32; }

  const MmaModel* model = nullptr;  // Null for the chain of fused multiply-adds.
  DType accumulator = DType::kFloat32;
  int least_exponent[2] = {};     // The exponent that a subnormal of each operand counts as having.
  std::size_t promote_every = 0;  // Products between moves of a matmul's sums to float32, or 0.
  bool sums_fp4_groups = false;   // Set for the instruction of fp4_unit.cc.
};

// Gives the chain for float32 operands, and for a chip without a model.
absl::StatusOr<Unit> FindUnit(const Summation& summation, DType lhs, DType rhs);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_UNIT_H_
