// The installed policy, and the tables that inline queries read in its place.
#ifndef MIXPREC_SRC_PROCESS_TABLES_H_
#define MIXPREC_SRC_PROCESS_TABLES_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/bound_hardware.h"
#include "policy/settings.h"

namespace mixprec::detail {

// Rises before each change of the process policy or of the registry.
extern std::atomic<std::uint64_t> process_version;

// PackFlagValues of the process policy, or 0 before the tables exist.
extern std::atomic<std::uint64_t> process_flag_values;

// Those of built-in and registered devices.
extern Byte default_dtypes[kMaxDeviceTypes];

// The op's packed rule where no user has given it one.
inline Byte BuiltInRuleOf(const KnownOps& known, const OpEntry& op, DeviceFacts device) {
  if (const auto* declared = known.FindDeclared(op.name))
    return Pack(declared->value.facts().Rule(), false);
  return op.built_in[Slot<sizeof(op.built_in)>(device.table)];
}

// Queries read the tables without a lock, so each cell is written with one atomic store.
class Tables {
 public:
  Tables();

  [[nodiscard]] const Policy& policy() const { return policy_; }

  void Install(Policy policy);
  // Fills in the cells of what `registry` adds.
  void Extend(const Registry& registry);
  absl::StatusOr<OpHandle> Intern(const std::string& overload_key);
  absl::StatusOr<BoundHardware> Bind(const Hardware& hardware);
  // The View::slot of the chips of this name. It is 0, as for no hardware, once all are taken.
  std::size_t SlotFor(const std::string& chip);

 private:
  struct Target {
    View* view;
    std::optional<Hardware> hardware{};  // None for the plain view.
    Layer layer{};                       // What the view holds now.
  };

  [[nodiscard]] Vocabulary Names(const Registry& registry) const {
    return {registry, *PolicyAccess::Of(policy_).facts};
  }
  static void WriteDecision(const Target& target, DeviceType device, DeviceFacts facts,
                            const OpEntry& op);
  void WriteEffective(const Registry& registry, const Target& target) const;
  // Unless `names_changed`, it skips the decisions of devices whose settings are the same.
  void WriteSettings(const Registry& registry, Target& target, bool names_changed) const;

  Policy policy_;
  std::vector<Target> targets_;
  std::map<std::string, OpEntry> ops_;
  std::map<std::string, std::size_t> slots_;
};

// Call this, and use the result, under the state's lock.
Tables& TheTables();

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_TABLES_H_
