// The policy file's keys, shared by the reader and the writer.
#ifndef MIXPREC_SRC_CONFIG_FORMAT_H_
#define MIXPREC_SRC_CONFIG_FORMAT_H_

#include <cstddef>
#include <cstdint>

namespace mixprec::detail {

inline constexpr int kFormatVersion = 1;

// Each enum numbers the array after it.

// A hardware section has the first four, which apply in this order.
enum class Section : std::uint8_t {
  kLegacy,
  kFp32,
  kAccumulation,
  kAutocast,
  kHardware,
  kDeclare,
  kVersion,
  kSchema,
};
inline constexpr const char* kSectionKeys[] = {"legacy",   "fp32_precision", "accumulation",
                                               "autocast", "hardware",       "declare",
                                               "version",  "$schema"};
inline constexpr std::size_t kLayerSections = 4;

enum class AutocastKey : std::uint8_t { kEnabled, kDType, kOps };
inline constexpr const char* kAutocastKeys[] = {"enabled", "dtype", "ops"};

enum class DeclareKey : std::uint8_t { kBackends, kDevices, kHardware };
inline constexpr const char* kDeclareKeys[] = {"backends", "devices", "hardware"};

enum class BackendKey : std::uint8_t { kAccepts, kOps };
inline constexpr const char* kBackendKeys[] = {"accepts", "ops"};

enum class DeviceKey : std::uint8_t { kDType, kOpsLike };
inline constexpr const char* kDeviceKeys[] = {"dtype", "ops_like"};

enum class ProfileKey : std::uint8_t {
  kBase,
  kKind,
  kDTypes,
  kOffered,
  kTf32Speedup,
  kBf16Speedup,
};
inline constexpr const char* kProfileKeys[] = {"base",       "kind",         "dtypes",
                                               "algorithms", "tf32_speedup", "bf16_speedup"};

// The value of autocast.xla.enabled in a capture from an XlaAutocastRegion on a GPU.
inline constexpr const char* kCudaTablesValue = "cuda_tables";

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_CONFIG_FORMAT_H_
