// Autocast ops by name, and what the built-in tables say about them.
#ifndef MIXPREC_SRC_VOCABULARY_OP_NAMES_H_
#define MIXPREC_SRC_VOCABULARY_OP_NAMES_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "mixprec/rules/known_ops.h"

namespace mixprec::detail {

// The stored spelling of a rule's name: "softmax" or "softmax.int", without `aten::`, and in the
// tables' own letter case if they know it. "torch.ops.mylib.fused" is "mylib::fused".
absl::StatusOr<std::string> RuleKey(std::string_view text);

// The same with an overload always: "mm" gives "mm.default".
absl::StatusOr<std::string> OverloadKey(std::string_view text);

// Why a rule of that name may never apply; empty if it looks fine.
std::string DoubtAboutOp(const rules::KnownOps& known, std::string_view key);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_VOCABULARY_OP_NAMES_H_
