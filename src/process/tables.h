// The installed policy, and the tables that inline queries read in its place.
#ifndef MIXPREC_SRC_PROCESS_TABLES_H_
#define MIXPREC_SRC_PROCESS_TABLES_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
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

// What a policy without settings has, by [op handle][device] and by [device].
extern RuleRow built_in_rules[kMaxOpHandles];
extern Byte default_dtypes[kMaxDeviceTypes];

// Queries read the tables without a lock, so each cell is written with one atomic store.
class Tables {
 public:
  Tables();

  [[nodiscard]] const Policy& policy() const { return policy_; }

  // Rewrites only the cells that can have changed.
  void Install(Policy policy);
  // Fills in the cells of what `names` adds.
  void Extend(const Vocabulary& names);
  absl::StatusOr<OpHandle> Intern(const std::string& overload_key);
  absl::StatusOr<BoundHardware> Bind(std::size_t hardware_index);

 private:
  struct Target {
    View* view;
    Packed* packed;
    const Hardware* hardware;  // Null for the plain view.
    Layer layer{};             // What the view holds now.
    std::size_t devices = 0;   // How many device types that covers.
  };

  static void WriteDecision(const Target& target, DeviceType device, const OpEntry& op);
  void WriteEffective(const Vocabulary& names, const Target& target) const;
  void WriteSettings(const Vocabulary& names, Target& target) const;
  void WriteDevice(const Target& target, const Layer& before, DeviceType device, Word state) const;

  Policy policy_;
  std::vector<Target> targets_;
  std::map<std::string, OpEntry> ops_;
  std::array<std::vector<const OpEntry*>, OpRules::kBuckets> ops_by_bucket_;
};

// Call this, and use the result, under the state's lock.
Tables& TheTables();

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_TABLES_H_
