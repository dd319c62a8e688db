// Keeps the byte tables that inline queries read in step with the process policy.
#ifndef MIXPREC_SRC_PROCESS_TABLES_H_
#define MIXPREC_SRC_PROCESS_TABLES_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/bound_hardware.h"
#include "policy/settings.h"

namespace mixprec::detail {

// The cells that `layer` sets, before backends and hardware have their say. If `whole`, the rest
// get their defaults; otherwise they are zero.
Cells CompileCells(const Vocabulary& vocabulary, const Layer& layer, bool whole);

std::uint64_t FamilyBit(std::string_view key);

// The rule table of a policy without rules.
const RuleRow* BuiltInRules();

// The View::slot of the profile at `index`. Slot 0 is for no hardware.
constexpr std::size_t SlotOf(std::size_t index) { return index + 1; }

// There is one, and its callers hold the state's lock. Queries read without it.
class Tables {
 public:
  Tables();

  [[nodiscard]] const std::shared_ptr<const Settings>& settings() const { return settings_; }

  void Install(std::shared_ptr<const Settings> settings);
  // Fills in the cells of names that `vocabulary` adds.
  void Extend(const Vocabulary& vocabulary);
  absl::StatusOr<OpHandle> Intern(const std::string& overload_key);
  absl::StatusOr<BoundHardware> Bind(std::size_t hardware_index);

 private:
  struct Target {
    View* view;
    const Hardware* hardware;  // Null for the plain view.
    Layer rules{};             // The user's rules that the view holds now.
  };

  void WriteEffective(const Vocabulary& vocabulary, const Target& target) const;
  void WriteSettings(const Vocabulary& vocabulary, Target& target, std::size_t first_new_device);

  std::shared_ptr<const Settings> settings_ = std::make_shared<Settings>();
  std::vector<Target> targets_;
  std::map<std::string, OpEntry> ops_;
  std::size_t devices_ = 0;  // How many device types the rule tables cover.
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_TABLES_H_
