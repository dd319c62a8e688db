// Autocast's vocabulary, and the pure rule that turns an op's inputs into casts.
// Enum numbers are shared with the C ABI: append, never renumber.
#ifndef MIXPREC_CAST_H_
#define MIXPREC_CAST_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "mixprec/detail/macros.h"
#include "mixprec/detail/table.h"
#include "mixprec/dtype.h"

namespace mixprec {

// RegisterDeviceType hands out further numbers, which hold within one process.
enum class DeviceType : std::uint8_t {
  kCpu = 0,
  kCuda = 1,
  kXpu = 2,
  kMps = 3,
  kMtia = 4,
  kMaia = 5,
  kXla = 6,
  kOther = 31,  // For inputs on a device that has no autocast.
};

enum class CastPolicy : std::uint8_t {
  kUnlisted = 0,          // Nothing changes.
  kLowerPrecisionFp = 1,  // Eligible inputs get the region's dtype.
  kFp32 = 2,              // Eligible inputs get float32.
  kFp32SetOptDType = 3,   // An absent dtype argument becomes float32 if the first is eligible.
  kFp32AppendDType = 4,   // Likewise, but otherwise it becomes the first input's own dtype.
  kPromote = 5,           // Eligible inputs get float32 unless they share a dtype.
  kBanned = 6,            // The call is an error.
  kFixedDType = 7,        // Eligible inputs get OpRule::dtype.
};

// What autocast does at an op: a cast policy, or a fixed floating-point dtype.
struct OpRule {
  constexpr OpRule(CastPolicy cast_policy = CastPolicy::kUnlisted) : policy(cast_policy) {}
  constexpr OpRule(DType fixed)
      : policy(fixed == DType::kFloat32 ? CastPolicy::kFp32 : CastPolicy::kFixedDType),
        dtype(fixed == DType::kFloat32 ? DType::kNone : fixed) {}

  friend constexpr bool operator==(OpRule a, OpRule b) {
    return a.policy == b.policy && a.dtype == b.dtype;
  }
  friend constexpr bool operator!=(OpRule a, OpRule b) { return !(a == b); }

  CastPolicy policy;
  DType dtype = DType::kNone;
};

struct AutocastState {
  bool enabled = false;
  DType dtype = DType::kNone;
  // Whose op table applies: the device's own, or cuda's inside an XlaAutocastRegion on a GPU.
  DeviceType tables = DeviceType::kOther;
};

// One tensor argument.
struct Input {
  DType dtype;
  DeviceType device;
};

// A view of an op's tensor arguments in schema order. It must not outlive them.
class Inputs {
 public:
  constexpr Inputs(const Input* data, std::size_t size) : data_(data), size_(size) {}
  constexpr Inputs(std::initializer_list<Input> list) : Inputs(list.begin(), list.size()) {}
  template <typename Container, typename = typename Container::value_type>
  constexpr Inputs(const Container& container) : Inputs(container.data(), container.size()) {}

  [[nodiscard]] constexpr const Input* begin() const { return data_; }
  [[nodiscard]] constexpr const Input* end() const { return data_ + size_; }

 private:
  const Input* data_;
  std::size_t size_;
};

namespace detail {

// Indexed by any DType's number, so that a test is one load.
struct EligibleDTypes {
  bool has[256];
};
inline constexpr EligibleDTypes kEligibleDTypes = [] {
  EligibleDTypes table{};
  for (const DTypeInfo& row : kDTypes) {
    table.has[Index(row.id)] = IsFloat(row.id) && row.id != DType::kFloat64;
  }
  return table;
}();

}  // namespace detail

// True if a region of `device` may cast `input`: it is floating point but not float64, and on that
// device. A cuda region also takes xla tensors.
constexpr bool IsEligible(DeviceType device, Input input) {
  if (MIXPREC_LIKELY(input.device == device))
    return detail::kEligibleDTypes.has[detail::Index(input.dtype)];
  return device == DeviceType::kCuda && input.device == DeviceType::kXla && IsFloat(input.dtype) &&
         input.dtype != DType::kFloat64;
}

// One autocast decision.
struct [[nodiscard]] Casts {
  // The dtype that `input` gets.
  [[nodiscard]] constexpr DType For(Input input) const {
    if (!MIXPREC_LIKELY(dtype != DType::kNone)) return input.dtype;
    return MIXPREC_LIKELY(IsEligible(device, input)) ? dtype : input.dtype;
  }

  DeviceType device = DeviceType::kOther;
  CastPolicy policy = CastPolicy::kUnlisted;  // kUnlisted too while autocast is off.
  DType dtype = DType::kNone;                 // What eligible inputs get; kNone for no casts.
  DType dtype_arg = DType::kNone;             // What to pass as the op's dtype argument, if any.
  DType requested = DType::kNone;             // Differs from `dtype` after a hardware fallback.
  bool refused = false;                       // The op must not run; CastStatus says why.
};

// What to do with a dtype that the hardware does not run natively.
enum class IfNotNative : std::uint8_t {
  kFail = 0,
  kWiden = 1,  // Take the narrowest native dtype that holds all of its values.
  kKeep = 2,   // The backend emulates it.
};

namespace detail {

struct CastPolicyInfo {
  CastPolicy id;
  const char* name;
};
inline constexpr CastPolicyInfo kCastPolicies[] = {
    {CastPolicy::kUnlisted, "unlisted"},
    {CastPolicy::kLowerPrecisionFp, "lower_precision_fp"},
    {CastPolicy::kFp32, "fp32"},
    {CastPolicy::kFp32SetOptDType, "fp32_set_opt_dtype"},
    {CastPolicy::kFp32AppendDType, "fp32_append_dtype"},
    {CastPolicy::kPromote, "promote"},
    {CastPolicy::kBanned, "banned"},
};
static_assert(InEnumOrder(kCastPolicies));

struct DeviceDefault {
  DeviceType id;
  const char* name;
  DType dtype;
};
inline constexpr DeviceDefault kDeviceDefaults[] = {
    {DeviceType::kCpu, "cpu", DType::kBFloat16},  {DeviceType::kCuda, "cuda", DType::kFloat16},
    {DeviceType::kXpu, "xpu", DType::kFloat16},   {DeviceType::kMps, "mps", DType::kFloat16},
    {DeviceType::kMtia, "mtia", DType::kFloat16}, {DeviceType::kMaia, "maia", DType::kBFloat16},
    {DeviceType::kXla, "xla", DType::kBFloat16},
};
static_assert(InEnumOrder(kDeviceDefaults));

constexpr bool RegionSupports(DeviceType device, DType dtype) {
  if (device == DeviceType::kCuda) return IsFloat(dtype);
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 || dtype == DType::kFloat32;
}

// A device's autocast switch as it is stored.
enum class Mode : std::uint8_t { kUnset = 0, kOff = 1, kOn = 2, kOnCudaTables = 3 };

constexpr AutocastState StateOf(DeviceType device, Mode mode, DType dtype) {
  const bool borrows = device == DeviceType::kXla && mode == Mode::kOnCudaTables;
  return {mode >= Mode::kOn, dtype, borrows ? DeviceType::kCuda : device};
}

constexpr bool EligibleInputsDiffer(DeviceType device, Inputs inputs) {
  DType shared = DType::kNone;
  for (const Input input : inputs) {
    if (!IsEligible(device, input)) continue;
    if (shared != DType::kNone && input.dtype != shared) return true;
    shared = input.dtype;
  }
  return false;
}

constexpr DType DTypeArgument(DeviceType device, CastPolicy policy, Input first) {
  const bool appends = policy == CastPolicy::kFp32AppendDType;
  if (!appends && policy != CastPolicy::kFp32SetOptDType) return DType::kNone;
  if (IsEligible(device, first)) return DType::kFloat32;
  return appends ? first.dtype : DType::kNone;
}

// `rule` is kUnlisted where `state` is disabled.
constexpr Casts Decide(AutocastState state, OpRule rule, Inputs inputs, bool has_dtype_arg) {
  DType dtype = rule.dtype;
  DType dtype_arg = DType::kNone;
  if (MIXPREC_LIKELY(rule.policy <= CastPolicy::kFp32)) {
    // A byte for each of the three usual policies: a shift is cheaper than the branches would be.
    const std::size_t dtypes = Index(state.dtype) << 8U | Index(DType::kFloat32) << 16U;
    dtype = static_cast<DType>(dtypes >> 8 * Index(rule.policy) & 255U);
  } else if (rule.policy == CastPolicy::kPromote && EligibleInputsDiffer(state.tables, inputs)) {
    dtype = DType::kFloat32;
  } else if (!has_dtype_arg && inputs.begin() != inputs.end()) {
    dtype_arg = DTypeArgument(state.tables, rule.policy, *inputs.begin());
  }
  return {state.tables, rule.policy, dtype, dtype_arg, dtype, rule.policy == CastPolicy::kBanned};
}

}  // namespace detail

// The rule as a policy file spells it.
constexpr const char* Name(OpRule rule) {
  if (rule.policy == CastPolicy::kFixedDType) return Name(rule.dtype);
  return detail::RowOf(detail::kCastPolicies, rule.policy).name;
}

}  // namespace mixprec

#endif  // MIXPREC_CAST_H_
