// Autocast ops by name, and what the built-in tables say about them.
#ifndef MIXPREC_SRC_VOCABULARY_OP_NAMES_H_
#define MIXPREC_SRC_VOCABULARY_OP_NAMES_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/cast.h"

namespace mixprec::detail {

// The stored spelling of a rule's name: "softmax" or "softmax.int", without `aten::`, and in the
// tables' own letter case if they know it. "torch.ops.mylib.fused" is "mylib::fused".
absl::StatusOr<std::string> RuleKey(std::string_view text);

// The same with an overload always: "mm" gives "mm.default".
absl::StatusOr<std::string> OverloadKey(std::string_view text);

// "softmax" for "softmax.int".
std::string_view FamilyOf(std::string_view key);

// True for an overload that writes to an `out` argument, which its family's rule leaves alone.
bool WritesOut(std::string_view overload_key);

// The overloads that a built-in device type lists; none for kOther.
std::vector<std::string> BuiltInOps(DeviceType table);

// The overloads of a family that any device type lists.
std::vector<std::string_view> ListedOverloads(std::string_view family);

// The overload key and the counterparts of each op of a dialect that has any.
const std::vector<std::pair<std::string, std::string_view>>& DialectKeys();

// Why a rule of that name may never apply; empty if it looks fine.
std::string DoubtAboutOp(std::string_view key);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_VOCABULARY_OP_NAMES_H_
