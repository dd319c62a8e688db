// Past one of these, a call is refused with an error that names the limit.
#ifndef MIXPREC_LIMITS_H_
#define MIXPREC_LIMITS_H_

#include <cstddef>

#include "mixprec/detail/macros.h"

namespace mixprec {

MIXPREC_LOCAL inline constexpr std::size_t kMaxFileBytes = std::size_t{4} << 20;
MIXPREC_LOCAL inline constexpr std::size_t kMaxJsonDepth = 32;
MIXPREC_LOCAL inline constexpr std::size_t kMaxNameBytes = 256;
MIXPREC_LOCAL inline constexpr std::size_t kMaxPatternBytes = 4096;
MIXPREC_LOCAL inline constexpr std::size_t kMaxScopeDepth =
    1024;  // Scopes and regions on one thread.

// These count the built-in names too. They size tables that inline code reads, so they change
// only with the soname.
MIXPREC_LOCAL inline constexpr std::size_t kMaxBackends = 64;
MIXPREC_LOCAL inline constexpr std::size_t kMaxOps =
    64;  // Distinct op names of the precision tree.
MIXPREC_LOCAL inline constexpr std::size_t kMaxDeviceTypes = 32;
// Built-in chips that version 1.0 lacked do not count.
MIXPREC_LOCAL inline constexpr std::size_t kMaxHardware = 128;
MIXPREC_LOCAL inline constexpr std::size_t kMaxOpHandles = 65536;

}  // namespace mixprec

#endif  // MIXPREC_LIMITS_H_
