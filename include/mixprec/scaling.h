// How a matrix is cut into groups that share a scale, and how each scale is chosen. docs/recipes.md
// gives the formulas.
#ifndef MIXPREC_SCALING_H_
#define MIXPREC_SCALING_H_

#include <cstdint>

#include "mixprec/detail/table.h"
#include "mixprec/dtype.h"
#include "mixprec/tensor_cores.h"

namespace mixprec {

// These numbers are shared with the C ABI: append, never renumber.
enum class Scaling : std::uint8_t {
  kTensor = 0,
  kRow = 1,
  kBlock128 = 2,
  kBlock128x128 = 3,
  kMxFloor = 4,
  kMxCeil = 5,
  kMxEven = 6,
  kMxRceil = 7,
  kNvfp4 = 8,
};

struct ScalingInfo {
  Scaling id;
  const char* name;
  // A group's size across the inner dimension, and along it. 0 is all of the matrix.
  int block_rows;
  int block;
  DType scale;
  DTypeSet elements;
  EnumSet<TensorCore> cores;  // The only ones that run it. If empty, the chip's dtypes decide.
  // The libraries for NVIDIA's and AMD's GPUs take only multiples of these sizes.
  int inner_multiple;
  int columns_multiple;
};

namespace detail::scaling {
inline constexpr DTypeSet kFp8 = {
    DType::kFloat8E3m4,        DType::kFloat8E4m3, DType::kFloat8E4m3fn,  DType::kFloat8E4m3fnuz,
    DType::kFloat8E4m3b11fnuz, DType::kFloat8E5m2, DType::kFloat8E5m2fnuz};
inline constexpr DTypeSet kMx = mma_operands::kFp864;
inline constexpr DTypeSet kFp4 = {DType::kFloat4E2m1fn};
inline constexpr EnumSet<TensorCore> kHopper = {TensorCore::kHopper};
inline constexpr EnumSet<TensorCore> kBlackwell = {TensorCore::kBlackwell,
                                                   TensorCore::kBlackwellRtx};
}  // namespace detail::scaling

// clang-format off
inline constexpr ScalingInfo kScalings[] = {
  // id                    name            group     scale                  elements               cores                        multiples
  {Scaling::kTensor,       "tensor",         0,   0, DType::kFloat32,       detail::scaling::kFp8, {},                           16,  16},
  {Scaling::kRow,          "row",            1,   0, DType::kFloat32,       detail::scaling::kFp8, {},                           16,  16},
  {Scaling::kBlock128,     "block128",       1, 128, DType::kFloat32,       detail::scaling::kFp8, detail::scaling::kHopper,    128, 128},
  {Scaling::kBlock128x128, "block128x128", 128, 128, DType::kFloat32,       detail::scaling::kFp8, detail::scaling::kHopper,    128, 128},
  {Scaling::kMxFloor,      "mx_floor",       1,  32, DType::kFloat8E8m0fnu, detail::scaling::kMx,  {},                           32,  16},
  {Scaling::kMxCeil,       "mx_ceil",        1,  32, DType::kFloat8E8m0fnu, detail::scaling::kMx,  {},                           32,  16},
  {Scaling::kMxEven,       "mx_even",        1,  32, DType::kFloat8E8m0fnu, detail::scaling::kMx,  {},                           32,  16},
  {Scaling::kMxRceil,      "mx_rceil",       1,  32, DType::kFloat8E8m0fnu, detail::scaling::kMx,  {},                           32,  16},
  {Scaling::kNvfp4,        "nvfp4",          1,  16, DType::kFloat8E4m3fn,  detail::scaling::kFp4, detail::scaling::kBlackwell,  32,  16},
};
// clang-format on
static_assert(detail::InEnumOrder(kScalings));

constexpr const ScalingInfo& Info(Scaling scaling) { return detail::RowOf(kScalings, scaling); }
constexpr const char* Name(Scaling scaling) { return Info(scaling).name; }

// How one operand is stored.
struct ScaledFormat {
  friend constexpr bool operator==(ScaledFormat a, ScaledFormat b) {
    return a.element == b.element && a.scaling == b.scaling;
  }
  friend constexpr bool operator!=(ScaledFormat a, ScaledFormat b) { return !(a == b); }

  DType element = DType::kNone;
  Scaling scaling = Scaling::kTensor;
};

// Whether the scaling is defined for the element type.
constexpr bool Fits(ScaledFormat format) {
  return Info(format.scaling).id == format.scaling &&
         Info(format.scaling).elements.Contains(format.element);
}

// Whether any chip multiplies the two. Their blocks must line up, and only one can be square.
constexpr bool Combine(ScaledFormat left, ScaledFormat right) {
  const ScalingInfo& a = Info(left.scaling);
  const ScalingInfo& b = Info(right.scaling);
  return a.block == b.block && (a.block_rows <= 1 || b.block_rows <= 1);
}

}  // namespace mixprec

#endif  // MIXPREC_SCALING_H_
