// Autocast ops by name, and what the built-in tables say about them.
#ifndef MIXPREC_SRC_VOCABULARY_OP_NAMES_H_
#define MIXPREC_SRC_VOCABULARY_OP_NAMES_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/cast.h"

namespace mixprec::detail {

// The stored spelling of a rule's name: "softmax" or "softmax.int", without `aten::`, and in the
// tables' own letter case if they know it.
absl::StatusOr<std::string> RuleKey(std::string_view text);

// The same with an overload always: "mm" gives "mm.default".
absl::StatusOr<std::string> OverloadKey(std::string_view text);

// "softmax" for "softmax.int".
std::string_view FamilyOf(std::string_view key);

// True for an overload that writes to an `out` argument, which its family's rule leaves alone.
bool WritesOut(std::string_view overload_key);

// `table` is a built-in device type, or kOther for the empty table.
CastPolicy BuiltInPolicy(DeviceType table, std::string_view overload_key);
std::vector<std::string> BuiltInOps(DeviceType table);

// The listed op that a rule's name probably misspells; empty if it looks fine.
std::string SuggestOp(std::string_view key);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_VOCABULARY_OP_NAMES_H_
