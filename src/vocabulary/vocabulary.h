// The names of backends, ops, devices and chips, and their facts.
//
// A number stands for one name throughout the process, since inline queries index tables by it.
// Facts belong to whoever gave them: to the process if they were registered, and otherwise to the
// policy that declared them.
#ifndef MIXPREC_SRC_VOCABULARY_VOCABULARY_H_
#define MIXPREC_SRC_VOCABULARY_VOCABULARY_H_

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/lookup.h"
#include "mixprec/chips/names.h"
#include "mixprec/rules/reading.h"

namespace mixprec::detail {

// With "host". Never destroyed.
const Chips& BuiltInChips();

// Of names that are not built in.
struct Facts {
  std::map<Backend, PrecisionSet> backends;  // What each accepts.
  std::set<Node> ops;                        // Beside matmul, conv and rnn.
  std::map<DeviceType, DeviceFacts> devices;
  Chips chips;
};

// Adds the facts of the names that `facts` lacks.
void AddMissing(Shared<Facts>& facts, const Shared<Facts>& more);

// What a process knows. It only grows, and entry N of each list is the name with the number N.
struct Registry {
  Registry();

  // It rises with every addition.
  [[nodiscard]] std::size_t size() const;

  std::vector<std::string> backends;
  std::vector<std::string> ops;
  std::vector<std::string> devices;
  std::vector<EnumSet<Op>> ops_of;  // Those that each backend has anywhere.
  Facts registered;
};

// The names that one policy knows: its own, the registered ones and the built-in ones. It is a
// view, and must not outlive its arguments.
class Vocabulary {
 public:
  Vocabulary(const Registry& registry, const Facts& own) : registry_(&registry), own_(&own) {}
  explicit Vocabulary(const Registry& registry) : Vocabulary(registry, registry.registered) {}

  [[nodiscard]] const Registry& registry() const { return *registry_; }
  [[nodiscard]] const Facts& own() const { return *own_; }

  [[nodiscard]] absl::StatusOr<Backend> ParseBackend(std::string_view text) const;
  [[nodiscard]] absl::StatusOr<Node> ParseNode(std::string_view text) const;
  [[nodiscard]] absl::StatusOr<DeviceType> ParseDevice(std::string_view text) const;
  // By its own name, or else by one that a runtime or a person gives it.
  [[nodiscard]] absl::StatusOr<const Hardware*> FindHardware(std::string_view text) const;
  // The chip with exactly this name, or null.
  [[nodiscard]] const Hardware* HardwareNamed(std::string_view name) const;
  // The built-in chips come first.
  [[nodiscard]] std::vector<Hardware> Profiles() const;

  [[nodiscard]] absl::Status Check(Node node) const;
  [[nodiscard]] absl::Status Check(DeviceType device) const;
  [[nodiscard]] absl::Status CheckValue(Node node, Precision value) const;
  [[nodiscard]] absl::Status CheckRegionDType(DeviceType device, DType dtype) const;

  // These tolerate numbers that it does not know.
  [[nodiscard]] bool Has(Node node) const;
  [[nodiscard]] bool Has(DeviceType device) const { return Device(device).dtype != DType::kNone; }
  [[nodiscard]] bool Numbers(Op op) const { return Index(op) < registry_->ops.size(); }
  [[nodiscard]] PrecisionSet Accepted(Backend backend) const;
  [[nodiscard]] DeviceFacts Device(DeviceType device) const;
  [[nodiscard]] std::string Name(Node node) const;
  [[nodiscard]] std::string Name(DeviceType device) const;

  // Parents come before their children.
  [[nodiscard]] std::vector<Node> Nodes() const;
  [[nodiscard]] std::vector<DeviceType> Devices() const;

 private:
  const Registry* registry_;
  const Facts* own_;
};

// Only the built-in names.
Vocabulary BuiltInNames();

// Facts that stand in for those of every name with a number, so that all of them can be parsed.
Facts OfEveryNumber(const Registry& registry);

inline std::vector<std::string> NamesIn(PrecisionSet set) { return NamesIn(set, kPrecisions); }

// The dtypes that regions of `device` take.
std::vector<std::string> RegionDTypeNames(DeviceType device);

// The dtypes in which a model or a module can run, or be stored.
absl::Status CheckModelDType(DType dtype);
absl::StatusOr<DType> ParseModelDType(std::string_view text);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_VOCABULARY_VOCABULARY_H_
