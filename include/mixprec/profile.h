// What a chip can run.
#ifndef MIXPREC_PROFILE_H_
#define MIXPREC_PROFILE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/cast.h"
#include "mixprec/detail/abseil_version.h"
#include "mixprec/detail/macros.h"
#include "mixprec/detail/table.h"
#include "mixprec/matrix_units.h"
#include "mixprec/precision.h"
#include "mixprec/recipe_decision.h"

namespace mixprec {

// These numbers are shared with the C ABI: append, never renumber.
enum class Support : std::uint8_t { kUnsupported = 0, kEmulated = 1, kNative = 2 };

namespace detail {

struct SupportInfo {
  Support id;
  const char* name;
};
MIXPREC_LOCAL inline constexpr SupportInfo kSupports[] = {
    {Support::kUnsupported, "unsupported"},
    {Support::kEmulated, "emulated"},
    {Support::kNative, "native"},
};
static_assert(InEnumOrder(kSupports));

}  // namespace detail

MIXPREC_LOCAL constexpr const char* Name(Support support) {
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

  [[nodiscard]] Support SupportFor(DType dtype) const;
  [[nodiscard]] bool Serves(Backend backend) const;
  // What runs at `node`: the algorithms offered there whose operands are native.
  [[nodiscard]] PrecisionSet Algorithms(Node node) const;
  // Time at peak rate, where `ieee` takes 1 (on a TPU, `bf16x6`); nullopt if unknown.
  [[nodiscard]] std::optional<double> Cost(Precision algorithm) const;

  // `dtype` if it is native; otherwise as `if_not_native` says.
  [[nodiscard]] absl::StatusOr<DType> ChooseDType(DType dtype, IfNotNative if_not_native) const;
  // The e4m3 variant that is native here.
  [[nodiscard]] absl::StatusOr<DType> NativeE4m3() const;
};

// A built-in or registered profile. "host" is this CPU. The names that runtimes report and those of
// products work too, such as "gfx942:sramecc+:xnack-" and "NVIDIA H100 80GB HBM3".
MIXPREC_API absl::StatusOr<Hardware> FindHardware(std::string_view name);
MIXPREC_API std::vector<Hardware> AllHardware();

// The model of how the known chip of this name adds products, or kNone.
MIXPREC_API TensorCore TensorCoreOf(const Hardware& hardware);
MIXPREC_API MatrixUnits MatrixUnitsOf(const Hardware& hardware);

// The device type of the chip's tensors: cuda for NVIDIA's and AMD's GPUs, xla for a TPU.
MIXPREC_API DeviceType DeviceTypeOf(const Hardware& hardware);

// Why the recipe does not run, as a sentence with the particulars. Empty if it runs.
MIXPREC_API std::string Reason(const RecipeDecision& decision, const Hardware& hardware);

// The built-in profile that "host" is a copy of.
MIXPREC_API const char* HostProfileName();

}  // namespace mixprec

#endif  // MIXPREC_PROFILE_H_
