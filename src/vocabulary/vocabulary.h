// The names that a process knows: the built-in ones, and those registered since.
#ifndef MIXPREC_SRC_VOCABULARY_VOCABULARY_H_
#define MIXPREC_SRC_VOCABULARY_VOCABULARY_H_

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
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

// A value that only grows. Row N of each list describes id N.
class Vocabulary {
 public:
  static const Vocabulary& BuiltIn();
  // Lock-free. Published vocabularies are immutable and never freed.
  static const Vocabulary& Current();
  // For the process module alone, which serialises the calls.
  static void Publish(Vocabulary next);

  absl::StatusOr<Backend> AddBackend(std::string_view name, PrecisionSet accepts);
  absl::StatusOr<Op> AddOp(Backend backend, std::string_view name);
  absl::StatusOr<DeviceType> AddDevice(std::string_view name, DType dtype, DeviceType ops_like);
  absl::Status AddHardware(const Hardware& profile);

  [[nodiscard]] absl::StatusOr<Backend> ParseBackend(std::string_view text) const;
  [[nodiscard]] absl::StatusOr<Node> ParseNode(std::string_view text) const;
  [[nodiscard]] absl::StatusOr<DeviceType> ParseDevice(std::string_view text) const;
  [[nodiscard]] absl::StatusOr<std::size_t> FindHardware(std::string_view text) const;

  [[nodiscard]] absl::Status Check(Node node) const;
  [[nodiscard]] absl::Status Check(DeviceType device) const;
  [[nodiscard]] absl::Status CheckValue(Node node, Precision value) const;
  [[nodiscard]] absl::Status CheckRegionDType(DeviceType device, DType dtype) const;
  [[nodiscard]] bool Accepts(Backend backend, Precision value) const;

  // These tolerate ids that were never handed out.
  [[nodiscard]] std::string Name(Node node) const;
  [[nodiscard]] DeviceRow Device(DeviceType device) const;

  [[nodiscard]] std::vector<Node> Nodes() const;
  [[nodiscard]] std::vector<DeviceType> Devices() const;

  std::vector<BackendRow> backends;
  std::vector<std::string> ops;
  std::vector<DeviceRow> devices;
  std::vector<std::shared_ptr<const Hardware>> hardware;
  std::size_t additions = 0;
};

std::vector<Hardware> BuiltInProfiles();

std::vector<std::string> NamesIn(PrecisionSet set);

absl::Status CheckNameLength(std::string_view name);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_VOCABULARY_VOCABULARY_H_
