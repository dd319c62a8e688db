// PyTorch's older flags, as views of the precision tree. They have no storage of their own, so a
// read is never stale. It fails only when no value of the flag describes the tree.
#ifndef MIXPREC_LEGACY_H_
#define MIXPREC_LEGACY_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "mixprec/detail/macros.h"
#include "mixprec/legacy_flags.h"
#include "mixprec/policy.h"

namespace mixprec {

// Any flag of a Policy value, as text: "true", "false" or a level.
MIXPREC_API absl::StatusOr<std::string> ReadLegacy(const Policy& policy, LegacyFlag flag,
                                                   CallSite site = CallSite::Here());
MIXPREC_API absl::Status WriteLegacy(Policy& policy, LegacyFlag flag, std::string_view value,
                                     CallSite site = CallSite::Here());

// The flags under the names of at::Context and torch_xla. Getters see this thread's view, and
// setters change the process policy. A getter locks only the first time that it meets a view.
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
