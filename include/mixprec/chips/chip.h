// A chip, as one record: its names, formats, algorithms, rates and tensor cores.
#ifndef MIXPREC_CHIPS_CHIP_H_
#define MIXPREC_CHIPS_CHIP_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "absl/status/statusor.h"
#include "mixprec/cast.h"
#include "mixprec/chips/matrix_units.h"
#include "mixprec/detail/abseil_version.h"
#include "mixprec/detail/macros.h"

namespace mixprec {

// These numbers are shared with the C ABI: append, never renumber.
enum class Support : std::uint8_t { kUnsupported = 0, kEmulated = 1, kNative = 2 };

namespace detail {

struct SupportInfo {
  Support id;
  const char* name;
};
inline constexpr SupportInfo kSupports[] = {
    {Support::kUnsupported, "unsupported"},
    {Support::kEmulated, "emulated"},
    {Support::kNative, "native"},
};
static_assert(InEnumOrder(kSupports));

}  // namespace detail

constexpr const char* Name(Support support) {
  return detail::RowOf(detail::kSupports, support).name;
}

// A profile. To describe a new chip, copy a known one, edit it and call RegisterHardware.
struct MIXPREC_API Hardware {
  std::string name;
  HardwareKind kind = HardwareKind::kCpu;
  // Floating-point types that the matrix units take (without those, the arithmetic units), and
  // those that software stands in for.
  // float32 is native everywhere; `offered` says how it is multiplied.
  DTypeSet native = {DType::kFloat32};
  DTypeSet emulated;
  // The algorithms of each backend that the chip serves. An op without an entry has its backend's.
  std::map<Node, PrecisionSet> offered;
  // The peak rate of one pass over that of the chip's most accurate algorithm; 0 if unknown.
  double tf32_speedup = 0;
  double bf16_speedup = 0;
  TensorCore tensor_core = TensorCore::kNone;  // The model of how it adds products.
  // What else a built-in chip is called, with commas between the names. Runtimes report one of the
  // first kind whole. A product's name starts with one of the second, as "A100-SXM4-80GB" does.
  std::string_view reported_names{};
  std::string_view products{};

  // Names do not count.
  [[nodiscard]] bool HasFactsOf(const Hardware& other) const {
    const auto facts = [](const Hardware& h) {
      return std::tie(h.kind, h.native, h.emulated, h.offered, h.tf32_speedup, h.bf16_speedup,
                      h.tensor_core);
    };
    return facts(*this) == facts(other);
  }

  [[nodiscard]] MatrixUnits Units() const { return {kind, tensor_core, native}; }
  [[nodiscard]] Support SupportFor(DType dtype) const;
  [[nodiscard]] bool Serves(Backend backend) const { return offered.count(Node{backend}) != 0; }
  // What runs at `node`: the algorithms offered there whose operands are native.
  [[nodiscard]] PrecisionSet Algorithms(Node node) const;
  // Time at peak rate, where `ieee` takes 1 (on a TPU, `bf16x6`); nullopt if unknown.
  [[nodiscard]] std::optional<double> Cost(Precision algorithm) const;

  // The narrowest native dtype that holds all the values of `dtype`, or kNone.
  [[nodiscard]] DType NarrowestHolding(DType dtype) const;

  // `dtype` if it is native; otherwise as `if_not_native` says.
  [[nodiscard]] absl::StatusOr<DType> ChooseDType(DType dtype, IfNotNative if_not_native) const;
  // The e4m3 variant that is native here.
  [[nodiscard]] absl::StatusOr<DType> NativeE4m3() const;
};

inline Support Hardware::SupportFor(DType dtype) const {
  if (native.Contains(dtype)) return Support::kNative;
  return emulated.Contains(dtype) ? Support::kEmulated : Support::kUnsupported;
}

inline PrecisionSet Hardware::Algorithms(Node node) const {
  auto entry = offered.find(node);
  if (entry == offered.end()) entry = offered.find(Node{node.backend});
  if (entry == offered.end()) return {};
  PrecisionSet runs = entry->second;
  for (const PrecisionInfo& row : kPrecisions) {
    if (!native.Contains(row.operand)) runs.Erase(row.id);
  }
  return runs;
}

inline std::optional<double> Hardware::Cost(Precision algorithm) const {
  const PrecisionInfo& info = Info(algorithm);
  double speedup = 1;
  if (info.operand == DType::kTf32) speedup = tf32_speedup;
  if (info.operand == DType::kBFloat16) speedup = bf16_speedup;
  if (!native.Contains(info.operand) || speedup <= 0) return std::nullopt;
  return info.passes / speedup;
}

inline DType Hardware::NarrowestHolding(DType dtype) const {
  DType wider = DType::kNone;
  for (const DTypeInfo& row : kDTypes) {
    // No tensor is stored as tf32. Of two equally narrow types, the earlier row wins.
    if (row.id != DType::kTf32 && native.Contains(row.id) && Holds(row.id, dtype) &&
        (wider == DType::kNone || row.bits < Info(wider).bits)) {
      wider = row.id;
    }
  }
  return wider;
}

inline TensorCore TensorCoreOf(const Hardware& hardware) { return hardware.tensor_core; }

// The device type of the chip's tensors: cuda for NVIDIA's and AMD's GPUs, xla for a TPU.
inline DeviceType DeviceTypeOf(const Hardware& hardware) {
  if (hardware.kind == HardwareKind::kCpu) return DeviceType::kCpu;
  if (hardware.Serves(Backend::kCuda)) return DeviceType::kCuda;
  if (hardware.Serves(Backend::kXpu)) return DeviceType::kXpu;
  return hardware.Serves(Backend::kXla) ? DeviceType::kXla : DeviceType::kMps;
}

}  // namespace mixprec

#endif  // MIXPREC_CHIPS_CHIP_H_
