// The precision tree of a layer.
#ifndef MIXPREC_SRC_POLICY_SECTIONS_FP32_PRECISION_H_
#define MIXPREC_SRC_POLICY_SECTIONS_FP32_PRECISION_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "policy/section.h"

namespace mixprec::detail {

Resolution Resolve(const Vocabulary& names, const Tree& tree, Node node);

// Stores a node's value from a document.
void PutNode(Node node, const Sourced<Precision>& setting, const Cursor& at, Reading& reading);

// Visits each node whose own value differs from the one that `ancestor` would have given it, with a
// sentence that says so.
void ForEachUnreached(
    const Vocabulary& names, const Tree& tree,
    absl::FunctionRef<void(Node ancestor, Node node, const std::string& message)> visit);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SECTIONS_FP32_PRECISION_H_
