// How a matrix is cut into groups that share a scale, and how each scale is chosen.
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

// How a scale gets its value. docs/recipes.md says which dtypes take each.
enum class ScaleRounding : std::uint8_t {
  kNearest = 0,
  kPowerOfTwo = 1,
  kFloor = 2,
  kCeil = 3,
  kEven = 4,
  kRceil = 5,
  kThreeQuarters = 6,
};

inline constexpr const char* kScaleRoundings[] = {
    "nearest", "power_of_two", "floor", "ceil", "even", "rceil", "three_quarters"};

constexpr const char* Name(ScaleRounding rounding) {
  return detail::RowOf(kScaleRoundings, rounding);
}

// A preset of ScaledFormat's block and scale, for which chips have kernels.
struct ScalingInfo {
  Scaling id;
  const char* name;
  // A group's size across the inner dimension, and along it. 0 is all of the matrix.
  int block_rows;
  int block;
  DType scale;
  ScaleRounding rounding;
  EnumSet<TensorCore> cores;  // The only ones that run it. If empty, the chip's dtypes decide.
  // The libraries for NVIDIA's and AMD's GPUs take only multiples of these sizes.
  int inner_multiple;
  int columns_multiple;
};

namespace detail::scaling {
inline constexpr DTypeSet kFp8 = {
    DType::kFloat8E3m4,        DType::kFloat8E4m3, DType::kFloat8E4m3fn,  DType::kFloat8E4m3fnuz,
    DType::kFloat8E4m3b11fnuz, DType::kFloat8E5m2, DType::kFloat8E5m2fnuz};
inline constexpr DTypeSet kIntegers = {DType::kInt8, DType::kInt4};
inline constexpr DTypeSet kUnderFloats = kFp8 | kIntegers;
inline constexpr DTypeSet kMx = mma_operands::kFp864;
inline constexpr DTypeSet kFp4 = {DType::kFloat4E2m1fn};
inline constexpr EnumSet<TensorCore> kHopper = {TensorCore::kHopper};
inline constexpr EnumSet<TensorCore> kBlackwell = {TensorCore::kBlackwell,
                                                   TensorCore::kBlackwellRtx};
}  // namespace detail::scaling

// clang-format off
inline constexpr ScalingInfo kScalings[] = {
  // id                    name            group     scale                  rounding                 cores                        multiples
  {Scaling::kTensor,       "tensor",         0,   0, DType::kFloat32,       ScaleRounding::kNearest, {},                           16,  16},
  {Scaling::kRow,          "row",            1,   0, DType::kFloat32,       ScaleRounding::kNearest, {},                           16,  16},
  {Scaling::kBlock128,     "block128",       1, 128, DType::kFloat32,       ScaleRounding::kNearest, detail::scaling::kHopper,    128, 128},
  {Scaling::kBlock128x128, "block128x128", 128, 128, DType::kFloat32,       ScaleRounding::kNearest, detail::scaling::kHopper,    128, 128},
  {Scaling::kMxFloor,      "mx_floor",       1,  32, DType::kFloat8E8m0fnu, ScaleRounding::kFloor,   {},                           32,  16},
  {Scaling::kMxCeil,       "mx_ceil",        1,  32, DType::kFloat8E8m0fnu, ScaleRounding::kCeil,    {},                           32,  16},
  {Scaling::kMxEven,       "mx_even",        1,  32, DType::kFloat8E8m0fnu, ScaleRounding::kEven,    {},                           32,  16},
  {Scaling::kMxRceil,      "mx_rceil",       1,  32, DType::kFloat8E8m0fnu, ScaleRounding::kRceil,   {},                           32,  16},
  {Scaling::kNvfp4,        "nvfp4",          1,  16, DType::kFloat8E4m3fn,  ScaleRounding::kNearest, detail::scaling::kBlackwell,  32,  16},
};
// clang-format on
static_assert(detail::InEnumOrder(kScalings));

constexpr const ScalingInfo& Info(Scaling scaling) { return detail::RowOf(kScalings, scaling); }
constexpr const char* Name(Scaling scaling) { return Info(scaling).name; }

// What each dtype of scale goes with. Under float8_e4m3fn scales, the tensor has a float32 one too.
struct ScaleTypeInfo {
  DType id;
  DTypeSet elements;
  EnumSet<ScaleRounding> roundings;
  ScaleRounding usual;
};

// clang-format off
inline constexpr ScaleTypeInfo kScaleTypes[] = {
  {DType::kFloat32,       detail::scaling::kUnderFloats, {ScaleRounding::kNearest, ScaleRounding::kPowerOfTwo}, ScaleRounding::kNearest},
  {DType::kBFloat16,      detail::scaling::kUnderFloats, {ScaleRounding::kNearest}, ScaleRounding::kNearest},
  {DType::kFloat16,       detail::scaling::kUnderFloats, {ScaleRounding::kNearest}, ScaleRounding::kNearest},
  {DType::kFloat8E8m0fnu, detail::scaling::kMx,  {ScaleRounding::kFloor, ScaleRounding::kCeil, ScaleRounding::kEven, ScaleRounding::kRceil, ScaleRounding::kThreeQuarters}, ScaleRounding::kRceil},
  {DType::kFloat8E4m3fn,  detail::scaling::kFp4, {ScaleRounding::kNearest}, ScaleRounding::kNearest},
};
// clang-format on

// Null for a dtype that no scale has.
constexpr const ScaleTypeInfo* ScaleTypeOf(DType scale) {
  for (const ScaleTypeInfo& row : kScaleTypes) {
    if (row.id == scale) return &row;
  }
  return nullptr;
}

// How one operand is stored. The default is an operand that is not narrowed.
struct ScaledFormat {
  constexpr ScaledFormat() = default;
  constexpr ScaledFormat(DType type, Scaling preset)
      : element(type),
        scale(Info(preset).scale),
        rounding(Info(preset).rounding),
        block_rows(Info(preset).block_rows),
        block(Info(preset).block) {}

  [[nodiscard]] constexpr bool empty() const { return element == DType::kNone; }
  [[nodiscard]] constexpr bool is_integer() const {
    return detail::scaling::kIntegers.Contains(element);
  }
  // Its scales are MX's or NVFP4's. The others go into a kernel as float32.
  [[nodiscard]] constexpr bool has_scale_codes() const { return Info(scale).bits <= 8; }

  friend constexpr bool operator==(ScaledFormat a, ScaledFormat b) {
    return a.element == b.element && a.scale == b.scale && a.rounding == b.rounding &&
           a.block_rows == b.block_rows && a.block == b.block;
  }
  friend constexpr bool operator!=(ScaledFormat a, ScaledFormat b) { return !(a == b); }

  DType element = DType::kNone;
  DType scale = DType::kFloat32;
  ScaleRounding rounding = ScaleRounding::kNearest;
  // The values under one scale: across the inner dimension, and along it. 0 is all of the matrix.
  int block_rows = 0;
  int block = 0;
};

// The preset whose kernels take this format, or null. They do not mind how a scale was rounded, and
// a narrow scale can be repeated for several rows.
constexpr const ScalingInfo* KernelFor(ScaledFormat format) {
  const ScalingInfo* found = nullptr;
  for (const ScalingInfo& row : kScalings) {
    const bool rows_fit = row.block_rows == format.block_rows || format.has_scale_codes();
    const DType scale = format.has_scale_codes() ? format.scale : DType::kFloat32;
    if (row.scale != scale || row.block != format.block || !rows_fit) continue;
    if (found == nullptr || row.rounding == format.rounding) found = &row;
  }
  return found;
}

// Whether any chip multiplies the two. Their blocks must line up, and only one can be square.
constexpr bool Combine(ScaledFormat a, ScaledFormat b) {
  if (a.empty() || b.empty()) return true;
  if (a.is_integer() || b.is_integer()) {
    if (a.element != DType::kInt8 || b.element != DType::kInt8 || a.block != 0) return false;
  }
  return (a.scale == b.scale && a.block == b.block && (a.block_rows <= 1 || b.block_rows <= 1));
}

}  // namespace mixprec

#endif  // MIXPREC_SCALING_H_
