// How each generation of matrix units adds products, as one table. mixprec::numerics runs these
// models, and docs/numerics.md explains the parameters and credits their sources.
#ifndef MIXPREC_TENSOR_CORES_H_
#define MIXPREC_TENSOR_CORES_H_

#include <cstdint>

#include "mixprec/detail/table.h"
#include "mixprec/dtype.h"

namespace mixprec {

// Append, never renumber.
enum class TensorCore : std::uint8_t {
  kNone = 0,  // No model: products go through a chain of float32 fused multiply-adds.
  kVolta = 1,
  kTuring = 2,
  kAmpere = 3,
  kAda = 4,
  kHopper = 5,
  kBlackwell = 6,
  kBlackwellRtx = 7,
  kCdna3 = 8,
};

namespace detail {

struct TensorCoreInfo {
  TensorCore id;
  const char* name;
  bool truncates_tf32;  // Whether the vendor's library leaves float32 operands for the chip to cut.
};
inline constexpr TensorCoreInfo kTensorCores[] = {
    {TensorCore::kNone, "none", false},
    {TensorCore::kVolta, "volta", false},
    {TensorCore::kTuring, "turing", false},
    {TensorCore::kAmpere, "ampere", false},
    {TensorCore::kAda, "ada", false},
    {TensorCore::kHopper, "hopper", false},
    {TensorCore::kBlackwell, "blackwell", false},
    {TensorCore::kBlackwellRtx, "blackwell_rtx", false},
    {TensorCore::kCdna3, "cdna3", true},
};
static_assert(InEnumOrder(kTensorCores));

enum class MmaPath : std::uint8_t {
  kNvidia,      // The accumulator is one more term of each block.
  kViaFloat16,  // Two blocks on the float16 unit from zero, and then an IEEE addition.
  kAmd,         // The accumulator is added to each block's sum.
  kAmdFp8,      // The same, with a block's even and odd products summed apart.
};

inline constexpr int kNoFloor = -1000;

struct MmaModel {
  TensorCore core;
  DTypeSet operands;
  const char* instructions;
  MmaPath path;
  int block;          // Products that are added at once.
  int fraction_bits;  // What each term keeps, below the block's largest exponent.
  int result_bits;    // The fraction bits of a float32 result.
  int floor32;        // The least exponent that a block aligns to, by the accumulator's dtype.
  int floor16;
  const char* recorded_on;  // The chips whose recordings confirm it; "" if it was only read.
  const char* only_read;    // A part that those recordings leave open, or "".
};

namespace mma_operands {
inline constexpr DTypeSet kF16 = {DType::kFloat16};
inline constexpr DTypeSet k16Bit = {DType::kFloat16, DType::kBFloat16};
inline constexpr DTypeSet kTf32 = {DType::kTf32};
inline constexpr DTypeSet kFp8 = {DType::kFloat8E4m3fn, DType::kFloat8E5m2};
inline constexpr DTypeSet kFnuz = {DType::kFloat8E4m3fnuz, DType::kFloat8E5m2fnuz};
inline constexpr DTypeSet kFp864 =
    kFp8 | DTypeSet{DType::kFloat6E2m3fn, DType::kFloat6E3m2fn, DType::kFloat4E2m1fn};
}  // namespace mma_operands

// Where two rows of a chip take the same operands, the first is the default.
// clang-format off
inline constexpr MmaModel kMmaModels[] = {
  // core                     operands              instructions             path              block   F   R  floors
  {TensorCore::kVolta,        mma_operands::kF16,   "mma.sync wmma",         MmaPath::kNvidia,     4, 23, 23, kNoFloor, -19,      "V100",       ""},
  {TensorCore::kTuring,       mma_operands::kF16,   "mma.sync wmma",         MmaPath::kNvidia,     8, 24, 23, kNoFloor, kNoFloor, "",           ""},
  {TensorCore::kAmpere,       mma_operands::k16Bit, "mma.sync wmma",         MmaPath::kNvidia,     8, 24, 23, -132,     -20,      "A100, A2",   ""},
  {TensorCore::kAmpere,       mma_operands::kTf32,  "mma.sync wmma",         MmaPath::kNvidia,     4, 24, 23, -132,     kNoFloor, "A100, A2",   ""},
  {TensorCore::kAda,          mma_operands::k16Bit, "mma.sync wmma",         MmaPath::kNvidia,     8, 24, 23, -132,     -20,      "Ada, L40S",  ""},
  {TensorCore::kAda,          mma_operands::kTf32,  "mma.sync wmma",         MmaPath::kNvidia,     4, 24, 23, -132,     kNoFloor, "Ada, L40S",  ""},
  {TensorCore::kAda,          mma_operands::kFp8,   "mma.sync",              MmaPath::kNvidia,    16, 13, 13, kNoFloor, kNoFloor, "Ada, L40S",  ""},
  {TensorCore::kHopper,       mma_operands::k16Bit, "wgmma mma.sync wmma",   MmaPath::kNvidia,    16, 25, 23, -133,     -21,      "H100, H200", ""},
  {TensorCore::kHopper,       mma_operands::kTf32,  "wgmma mma.sync wmma",   MmaPath::kNvidia,     8, 25, 23, -133,     kNoFloor, "H100, H200", "the block's length"},
  {TensorCore::kHopper,       mma_operands::kFp8,   "wgmma",                 MmaPath::kNvidia,    32, 13, 13, kNoFloor, kNoFloor, "H100, H200", "an accumulator that is not zero"},
  {TensorCore::kHopper,       mma_operands::kFp8,   "mma.sync",              MmaPath::kViaFloat16, 16, 25, 23, -133,    -21,      "H100, H200", "a float32 result"},
  {TensorCore::kBlackwell,    mma_operands::k16Bit, "tcgen05 mma.sync wmma", MmaPath::kNvidia,    16, 25, 23, -133,     -21,      "B200",       ""},
  {TensorCore::kBlackwell,    mma_operands::kTf32,  "tcgen05 mma.sync wmma", MmaPath::kNvidia,     8, 25, 23, -133,     kNoFloor, "B200",       "the block's length"},
  {TensorCore::kBlackwell,    mma_operands::kFp864, "tcgen05",               MmaPath::kNvidia,    32, 25, 23, kNoFloor, kNoFloor, "",           ""},
  {TensorCore::kBlackwell,    mma_operands::kFp8,   "mma.sync",              MmaPath::kViaFloat16, 16, 25, 23, -133,    -21,      "B200",       ""},
  {TensorCore::kBlackwellRtx, mma_operands::k16Bit, "mma.sync wmma",         MmaPath::kNvidia,    16, 25, 23, -133,     -21,      "",           ""},
  {TensorCore::kBlackwellRtx, mma_operands::kTf32,  "mma.sync wmma",         MmaPath::kNvidia,     8, 25, 23, -133,     kNoFloor, "",           ""},
  {TensorCore::kBlackwellRtx, mma_operands::kFp864, "mma.sync",              MmaPath::kNvidia,    32, 25, 23, kNoFloor, kNoFloor, "",           ""},
  {TensorCore::kCdna3,        mma_operands::k16Bit, "mfma",                  MmaPath::kAmd,        8, 24, 23, kNoFloor, kNoFloor, "MI300X",     "the finer roundings"},
  {TensorCore::kCdna3,        mma_operands::kTf32,  "mfma",                  MmaPath::kAmd,        4, 24, 23, kNoFloor, kNoFloor, "MI300X",     "the finer roundings"},
  {TensorCore::kCdna3,        mma_operands::kFnuz,  "mfma",                  MmaPath::kAmdFp8,    16, 24, 23, kNoFloor, kNoFloor, "MI300X",     "the finer roundings"},
};
// clang-format on

}  // namespace detail

constexpr const char* Name(TensorCore core) {
  return detail::RowOf(detail::kTensorCores, core).name;
}

}  // namespace mixprec

#endif  // MIXPREC_TENSOR_CORES_H_
