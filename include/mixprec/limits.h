// Past one of these, a call is refused with an error that names the limit.
#ifndef MIXPREC_LIMITS_H_
#define MIXPREC_LIMITS_H_

#include <cstddef>

namespace mixprec {

inline constexpr std::size_t kMaxFileBytes = std::size_t{4} << 20;
inline constexpr std::size_t kMaxJsonDepth = 32;
inline constexpr std::size_t kMaxNameBytes = 256;
inline constexpr std::size_t kMaxPatternBytes = 4096;
inline constexpr std::size_t kMaxScopeDepth = 1024;  // Scopes and regions on one thread.

// These count the built-in names, and all that any policy of the process has declared.
inline constexpr std::size_t kMaxBackends = 64;
inline constexpr std::size_t kMaxOps = 64;  // Distinct op names of the precision tree.
inline constexpr std::size_t kMaxDeviceTypes = 32;
// The chips that one policy declares; and those that a process registers, or binds.
inline constexpr std::size_t kMaxHardware = 128;
inline constexpr std::size_t kMaxOpHandles = 65536;

}  // namespace mixprec

#endif  // MIXPREC_LIMITS_H_
