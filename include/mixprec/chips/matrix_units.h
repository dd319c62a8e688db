// The view of a chip that a kernel can include: what decides which scaled products it runs.
#ifndef MIXPREC_CHIPS_MATRIX_UNITS_H_
#define MIXPREC_CHIPS_MATRIX_UNITS_H_

#include <cstdint>

#include "mixprec/detail/table.h"
#include "mixprec/dtype.h"
#include "mixprec/precision.h"
#include "mixprec/tensor_cores.h"

namespace mixprec {

// Decides what XLA's levels and regions mean, and whether NVIDIA_TF32_OVERRIDE applies.
enum class HardwareKind : std::uint8_t {
  kCpu = 0,
  kNvidiaGpu = 1,
  kAmdGpu = 2,
  kOtherGpu = 3,
  kTpu = 4,
  kNeuron = 5,
};

namespace detail {

struct HardwareKindInfo {
  HardwareKind id;
  const char* name;
  Precision xla_default;  // What XLA's levels ask of the chip.
  Precision xla_high;
};
inline constexpr HardwareKindInfo kHardwareKinds[] = {
    {HardwareKind::kCpu, "cpu", Precision::kIeee, Precision::kIeee},
    {HardwareKind::kNvidiaGpu, "nvidia_gpu", Precision::kTf32, Precision::kTf32},
    {HardwareKind::kAmdGpu, "amd_gpu", Precision::kTf32, Precision::kTf32},
    {HardwareKind::kOtherGpu, "other_gpu", Precision::kTf32, Precision::kTf32},
    {HardwareKind::kTpu, "tpu", Precision::kBf16, Precision::kBf16x3},
    {HardwareKind::kNeuron, "neuron", Precision::kIeee, Precision::kIeee},
};
static_assert(InEnumOrder(kHardwareKinds));

}  // namespace detail

constexpr const char* Name(HardwareKind kind) {
  return detail::RowOf(detail::kHardwareKinds, kind).name;
}

// Hardware::Units gives a chip's.
struct MatrixUnits {
  // The chip's own format with the bits of `dtype`, as float8_e4m3fnuz is AMD's e4m3; or kNone.
  [[nodiscard]] constexpr DType OwnVariant(DType dtype) const {
    for (const DTypeInfo& row : kDTypes) {
      if (native.Contains(row.id) && row.exponent_bits == Info(dtype).exponent_bits &&
          row.mantissa_bits == Info(dtype).mantissa_bits) {
        return row.id;
      }
    }
    return DType::kNone;
  }

  // With exact sums. Volta's tensor cores take only float16, and no such product is known for
  // Neuron.
  [[nodiscard]] constexpr bool MultipliesInt8() const {
    return core != TensorCore::kVolta && kind != HardwareKind::kNeuron;
  }

  HardwareKind kind = HardwareKind::kCpu;
  TensorCore core = TensorCore::kNone;
  DTypeSet native{};
};

}  // namespace mixprec

#endif  // MIXPREC_CHIPS_MATRIX_UNITS_H_
