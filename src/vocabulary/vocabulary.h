// A set of names with their facts, as a plain value: the built-in ones, and those added since.
#ifndef MIXPREC_SRC_VOCABULARY_VOCABULARY_H_
#define MIXPREC_SRC_VOCABULARY_VOCABULARY_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/lookup.h"
#include "mixprec/cast.h"
#include "mixprec/precision.h"
#include "mixprec/profile.h"

namespace mixprec::detail {

struct BackendRow {
  std::string name;
  PrecisionSet accepts;
  EnumSet<Op> ops;
};

struct DeviceRow {
  std::string name;
  DType dtype;
  DeviceType table;  // The built-in device whose op table it has, or kOther.
};

struct Chip : Hardware {
  TensorCore tensor_core = TensorCore::kNone;
  // True if version 1.0 lacked this built-in chip or these facts. A user's own facts then hide it.
  bool yields = false;
};

// The built-in chips that version 1.0 lacked do not count toward kMaxHardware.
inline constexpr std::size_t kLaterChips = 25;

// A value that only grows. Row N of each list describes id N.
class Vocabulary {
 public:
  // The built-in backends, ops and device types. BuiltInNames() adds the chips.
  Vocabulary();

  // These names with their own facts, then those of a vocabulary that has grown from them.
  [[nodiscard]] Vocabulary WithNamesOf(const Vocabulary& grown) const;

  absl::StatusOr<Backend> AddBackend(std::string_view name, PrecisionSet accepts);
  absl::StatusOr<Op> AddOp(Backend backend, std::string_view name);
  absl::StatusOr<DeviceType> AddDevice(std::string_view name, DType dtype, DeviceType ops_like);
  // For AddProfile, which checks the facts first.
  absl::Status AddHardware(const Chip& profile);

  [[nodiscard]] absl::StatusOr<Backend> ParseBackend(std::string_view text) const;
  [[nodiscard]] absl::StatusOr<Node> ParseNode(std::string_view text) const;
  [[nodiscard]] absl::StatusOr<DeviceType> ParseDevice(std::string_view text) const;
  // By its own name, or else by one that a runtime or a person gives it.
  [[nodiscard]] absl::StatusOr<std::size_t> FindHardware(std::string_view text) const;
  // The chip with exactly this name, if any.
  [[nodiscard]] std::optional<std::size_t> HardwareNamed(std::string_view name) const;
  // With the tensor cores of the chip that has this profile's name, if any.
  [[nodiscard]] MatrixUnits UnitsOf(const Hardware& profile) const;
  // Without those that are hidden.
  [[nodiscard]] std::vector<Hardware> Profiles() const;

  [[nodiscard]] absl::Status Check(Node node) const;
  [[nodiscard]] absl::Status Check(DeviceType device) const;
  [[nodiscard]] absl::Status CheckValue(Node node, Precision value) const;
  [[nodiscard]] absl::Status CheckRegionDType(DeviceType device, DType dtype) const;
  [[nodiscard]] PrecisionSet Accepted(Backend backend) const;
  [[nodiscard]] bool Has(Node node) const {
    return Index(node.backend) < backends.size() &&
           backends[Index(node.backend)].ops.Contains(node.op);
  }

  // These tolerate ids that were never handed out.
  [[nodiscard]] std::string Name(Node node) const;
  [[nodiscard]] DeviceRow Device(DeviceType device) const;

  [[nodiscard]] std::vector<Node> Nodes() const;
  [[nodiscard]] std::vector<DeviceType> Devices() const;

  std::vector<BackendRow> backends;
  std::vector<std::string> ops;
  std::vector<DeviceRow> devices;
  std::vector<std::shared_ptr<const Chip>> hardware;
  std::size_t built_in_hardware = 0;
  std::size_t additions = 0;
  // Adding a name again replaces its facts, unless it is built in. Never true of the registry.
  bool redeclares = false;
};

inline std::vector<std::string> NamesIn(PrecisionSet set) { return NamesIn(set, kPrecisions); }

// The dtypes that regions of `device` take.
std::vector<std::string> RegionDTypeNames(DeviceType device);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_VOCABULARY_VOCABULARY_H_
