// PyTorch's older flags, as views of the precision tree. They have no storage of their own, so a
// read is never stale. It fails only when no value of the flag describes the tree.
#ifndef MIXPREC_LEGACY_H_
#define MIXPREC_LEGACY_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "mixprec/detail/macros.h"
#include "mixprec/detail/table.h"
#include "mixprec/policy.h"

namespace mixprec {

// These numbers are shared with the C ABI: append, never renumber.
enum class LegacyFlag : std::uint8_t {
  kFloat32MatmulPrecision = 0,
  kCublasAllowTf32 = 1,
  kCudnnAllowTf32 = 2,
  kOnednnAllowTf32 = 3,
  kXlaMatMulPrecision = 4,
};

struct LegacyFlagInfo {
  LegacyFlag id;
  const char* name;
  bool is_boolean;
  Node first;  // The nodes that it writes and reads; the same twice if there is one.
  Node second;
};

// A policy file applies them in this order.
// clang-format off
inline constexpr LegacyFlagInfo kLegacyFlags[] = {
  {LegacyFlag::kFloat32MatmulPrecision, "float32_matmul_precision", false, {Backend::kCuda, Op::kMatmul}, {Backend::kMkldnn, Op::kMatmul}},
  {LegacyFlag::kCublasAllowTf32,        "cuda.matmul.allow_tf32",   true,  {Backend::kCuda, Op::kMatmul}, {Backend::kCuda, Op::kMatmul}},
  {LegacyFlag::kCudnnAllowTf32,         "cudnn.allow_tf32",         true,  {Backend::kCuda, Op::kConv},   {Backend::kCuda, Op::kRnn}},
  {LegacyFlag::kOnednnAllowTf32,        "mkldnn.allow_tf32",        true,  {Backend::kXpu, Op::kMatmul},  {Backend::kXpu, Op::kConv}},
  {LegacyFlag::kXlaMatMulPrecision,     "xla.mat_mul_precision",    false, {Backend::kXla, Op::kMatmul},  {Backend::kXla, Op::kConv}},
};
// clang-format on
static_assert(detail::InEnumOrder(kLegacyFlags));

constexpr const LegacyFlagInfo& Info(LegacyFlag flag) { return detail::RowOf(kLegacyFlags, flag); }
constexpr const char* Name(LegacyFlag flag) { return Info(flag).name; }

// Any flag of a Policy value, as text: "true", "false" or a level.
MIXPREC_API absl::StatusOr<std::string> ReadLegacy(const Policy& policy, LegacyFlag flag,
                                                   CallSite site = CallSite::Here());
MIXPREC_API absl::Status WriteLegacy(Policy& policy, LegacyFlag flag, std::string_view value,
                                     CallSite site = CallSite::Here());

// The flags under the names of at::Context and torch_xla. Getters see this thread's view, and
// setters change the process policy. They lock, so kernels should use query.h.
MIXPREC_API absl::StatusOr<bool> AllowTF32CuBLAS(CallSite site = CallSite::Here());
MIXPREC_API absl::Status SetAllowTF32CuBLAS(bool allow, CallSite site = CallSite::Here());
MIXPREC_API absl::StatusOr<bool> AllowTF32CuDNN(CallSite site = CallSite::Here());
MIXPREC_API absl::Status SetAllowTF32CuDNN(bool allow, CallSite site = CallSite::Here());
MIXPREC_API absl::StatusOr<bool> AllowTF32OneDNN(CallSite site = CallSite::Here());
MIXPREC_API absl::Status SetAllowTF32OneDNN(bool allow, CallSite site = CallSite::Here());
// "highest", "high" or "medium".
MIXPREC_API absl::StatusOr<std::string> Float32MatmulPrecision(CallSite site = CallSite::Here());
MIXPREC_API absl::Status SetFloat32MatmulPrecision(std::string_view level,
                                                   CallSite site = CallSite::Here());
// "default", "high" or "highest". The setter also takes JAX's aliases and preset names.
MIXPREC_API absl::StatusOr<std::string> XlaMatMulPrecision(CallSite site = CallSite::Here());
MIXPREC_API absl::Status SetXlaMatMulPrecision(std::string_view level,
                                               CallSite site = CallSite::Here());

// While on, the first read and the first write of each flag through this header send a warning
// that names the replacement and the caller. Off by default.
MIXPREC_API void SetDeprecationNotices(bool on);

}  // namespace mixprec

#endif  // MIXPREC_LEGACY_H_
