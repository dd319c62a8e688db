// The built-in autocast tables and the decisions that follow from them, for a runtime that links
// nothing. Policy runs the same lookup.
#ifndef MIXPREC_OP_TABLES_H_
#define MIXPREC_OP_TABLES_H_

#include <cstddef>
#include <iterator>
#include <string_view>

#include "mixprec/cast.h"
#include "mixprec/detail/aten_rows.h"
#include "mixprec/dialects.h"

namespace mixprec {

// Part of every fingerprint. It rises when the tables change a result, or the hash itself changes.
inline constexpr int kOpTableRevision = 3;

namespace detail {

// The first row whose family is not before `family`.
constexpr const aten::OpRow* FirstRowOf(std::string_view family) {
  std::size_t low = 0;
  for (std::size_t high = std::size(aten::kRows); low < high;) {
    const std::size_t middle = (low + high) / 2;
    if (aten::kRows[middle].family < family) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return aten::kRows + low;
}

}  // namespace detail

// The built-in rule for one overload, named as PyTorch does: "softmax.int" or "aten::softmax.int".
// A bare name is the overload "default". dialects.h has other names. It is kUnlisted for an op or a
// device without a row.
constexpr OpRule BuiltInRule(DeviceType device, std::string_view op) {
  if (const std::optional<OpFacts> facts = FindDialectOp(op)) return facts->Rule();
  if (detail::Index(device) >= std::size(detail::kDeviceDefaults)) return {};
  constexpr std::string_view kAten = "aten::";
  if (op.substr(0, kAten.size()) == kAten) op.remove_prefix(kAten.size());
  const std::string_view family = op.substr(0, op.find('.'));
  const std::string_view overload = family == op ? "default" : op.substr(family.size() + 1);
  for (const auto* row = detail::FirstRowOf(family);
       row != std::end(detail::aten::kRows) && row->family == family; ++row) {
    if (row->overload == overload) return row->policies[detail::Index(device)];
  }
  return {};
}

// Decides one call in an enabled region of `dtype`, or of the device's default for kNone. A dtype
// that the device does not support disables the region, so nothing is cast.
constexpr Casts BuiltInAutocast(DeviceType device, DType dtype, std::string_view op, Inputs inputs,
                                bool has_dtype_arg = false) {
  if (dtype == DType::kNone) dtype = detail::RowOf(detail::kDeviceDefaults, device).dtype;
  const bool enabled = detail::RegionSupports(device, dtype);
  return detail::Decide({enabled, dtype, device}, enabled ? BuiltInRule(device, op) : OpRule(),
                        inputs, has_dtype_arg);
}

}  // namespace mixprec

#endif  // MIXPREC_OP_TABLES_H_
