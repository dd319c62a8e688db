// A finding is anything that a target will not do as the policy is written.
#ifndef MIXPREC_RULES_FINDING_H_
#define MIXPREC_RULES_FINDING_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "mixprec/detail/table.h"

namespace mixprec::rules {

// These numbers are shared with the C ABI: append, never renumber.
enum class FindingKind : std::uint8_t {
  kDeadPattern = 0,
  kShadowedRule = 1,
  kNeedsNames = 2,
  kOtherDevice = 3,
  kOtherBackend = 4,
  kBorrowedDevice = 5,
  kAutocastOff = 6,
  kScaledRule = 7,
  kChipLacks = 8,
  kRecipeShape = 9,
  kRecipeNotRun = 10,
  kTorchRefuses = 11,
  kStorageKept = 12,
  kGraphNode = 13,
  kUnknownOp = 14,
  kDeadOpRule = 15,
  kOwnType = 16,
  kRoundedWeights = 17,
  kRoundedBuffers = 18,
};

struct FindingInfo {
  FindingKind id;
  const char* name;
  bool is_warning;  // Otherwise it is a note: a correct program can have it, and only reports show
                    // it.
};

inline constexpr FindingInfo kFindingKinds[] = {
    {FindingKind::kDeadPattern, "dead_pattern", true},
    {FindingKind::kShadowedRule, "shadowed_rule", true},
    {FindingKind::kNeedsNames, "needs_names", true},
    {FindingKind::kOtherDevice, "other_device", true},
    {FindingKind::kOtherBackend, "other_backend", false},
    {FindingKind::kBorrowedDevice, "borrowed_device", false},
    {FindingKind::kAutocastOff, "autocast_off", false},
    {FindingKind::kScaledRule, "scaled_rule", false},  // Reading the file has warned of it.
    {FindingKind::kChipLacks, "chip_lacks", true},
    {FindingKind::kRecipeShape, "recipe_shape", false},
    {FindingKind::kRecipeNotRun, "recipe_not_run", true},
    {FindingKind::kTorchRefuses, "torch_refuses", true},
    {FindingKind::kStorageKept, "storage_kept", true},
    {FindingKind::kGraphNode, "graph_node", true},
    {FindingKind::kUnknownOp, "unknown_op", true},
    {FindingKind::kDeadOpRule, "dead_op_rule", true},
    {FindingKind::kOwnType, "own_type", true},
    {FindingKind::kRoundedWeights, "rounded_weights", false},  // Many are published in 16 bits.
    {FindingKind::kRoundedBuffers, "rounded_buffers", true},
};
static_assert(detail::InEnumOrder(kFindingKinds));

constexpr const char* Name(FindingKind kind) { return detail::RowOf(kFindingKinds, kind).name; }

struct Finding {
  [[nodiscard]] bool is_warning() const { return detail::RowOf(kFindingKinds, kind).is_warning; }

  FindingKind kind;
  std::string message;                 // One sentence, safe to print.
  std::optional<std::size_t> rule{};   // The module rule that it is about, if any,
  std::string pattern{};               // and the pattern.
  std::vector<std::size_t> modules{};  // Positions of the modules that it is about.
};

// The messages of the findings that are warnings.
inline std::vector<std::string> WarningsIn(const std::vector<Finding>& findings) {
  std::vector<std::string> messages;
  for (const Finding& finding : findings) {
    if (finding.is_warning()) messages.push_back(finding.message);
  }
  return messages;
}

}  // namespace mixprec::rules

#endif  // MIXPREC_RULES_FINDING_H_
