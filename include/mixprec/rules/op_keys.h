// The keys of op rules. A family such as "softmax" or "my::fused" has overloads such as
// "softmax.int". PyTorch's own ops are written without `aten::`.
#ifndef MIXPREC_RULES_OP_KEYS_H_
#define MIXPREC_RULES_OP_KEYS_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "mixprec/detail/aten_names.h"
#include "mixprec/detail/text.h"
#include "mixprec/op_tables.h"

namespace mixprec::detail {

// After a family's name, this stands for the overloads that only the family's rule covers.
inline constexpr std::string_view kAnyOverload = ".*";

// `list` has a space after each name.
inline bool Lists(std::string_view list, std::string_view name) {
  for (std::size_t at = 0; !name.empty() && (at = list.find(name, at)) != std::string_view::npos;
       ++at) {
    if ((at == 0 || list[at - 1] == ' ') && list[at + name.size()] == ' ') return true;
  }
  return false;
}

// A namespace can have dots, as in "com.microsoft::FusedMatMul".
constexpr std::string_view FamilyOf(std::string_view key) {
  const std::size_t colons = key.find("::");
  return key.substr(0, key.find('.', colons != std::string_view::npos ? colons : 0));
}

// The family, and the overload or "".
constexpr std::pair<std::string_view, std::string_view> SplitOp(std::string_view key) {
  const std::string_view family = FamilyOf(key);
  return {family, StripPrefix(key.substr(family.size()), ".")};
}

inline std::string WithOverload(std::string_view key) {
  return std::string(key) + (FamilyOf(key) == key ? ".default" : "");
}

// True for an overload that writes to an `out` argument, which its family's rule leaves alone.
inline bool WritesOut(std::string_view overload_key) {
  std::string_view overload = SplitOp(overload_key).second;
  if (overload == "grad_input" || overload == "output") return true;
  while (!overload.empty()) {
    const auto [word, rest] = Cut(overload, '_');
    if (word == "out") return true;
    overload = rest;
  }
  return Lists(kOtherOutOverloads, overload_key);
}

inline bool HasRows(std::string_view family) {
  const aten::OpRow* row = FirstRowOf(family);
  return row != std::end(aten::kRows) && row->family == family;
}

// Whether some device's table runs this family of PyTorch's in the region's dtype.
inline bool IsAtenProduct(std::string_view family) {
  for (const auto* row = FirstRowOf(family); row != std::end(aten::kRows) && row->family == family;
       ++row) {
    for (const CastPolicy policy : row->policies) {
      if (policy == CastPolicy::kLowerPrecisionFp) return true;
    }
  }
  return false;
}

// The ops that compute a linear layer, and so take its recipe.
inline constexpr const char* kLinearOps[] = {"linear.default", "addmm.default", "mm.default",
                                             "matmul.default"};

// The overloads of a family that any device type lists.
inline std::vector<std::string_view> ListedOverloads(std::string_view family) {
  std::vector<std::string_view> overloads;
  for (const auto* row = FirstRowOf(family); row != std::end(aten::kRows) && row->family == family;
       ++row) {
    overloads.push_back(row->overload);
  }
  return overloads;
}

// The overloads that a built-in device type lists; none for kOther.
inline std::vector<std::string> BuiltInOps(DeviceType table) {
  std::vector<std::string> ops;
  for (const aten::OpRow& row : aten::kRows) {
    std::string op = std::string(row.family).append(".").append(row.overload);
    if (BuiltInRule(table, op) != OpRule()) ops.push_back(std::move(op));
  }
  return ops;
}

}  // namespace mixprec::detail

#endif  // MIXPREC_RULES_OP_KEYS_H_
