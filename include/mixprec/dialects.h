// The ops of other frameworks, named as in "onnx::Softmax" and "jax::dot_general".
#ifndef MIXPREC_DIALECTS_H_
#define MIXPREC_DIALECTS_H_

#include <cstdint>
#include <string_view>

#include "mixprec/cast.h"
#include "mixprec/detail/dialect_rows.h"
#include "mixprec/detail/text.h"

namespace mixprec {

struct DialectOp {
  // For a runtime that decides one call at a time. It should not pass the kept inputs.
  [[nodiscard]] constexpr OpRule Rule() const {
    if (op_class == OpClass::kProduct) return CastPolicy::kLowerPrecisionFp;
    if (op_class == OpClass::kWide) return CastPolicy::kFp32;
    return op_class <= OpClass::kMoves ? CastPolicy::kPromote : CastPolicy::kUnlisted;
  }
  [[nodiscard]] constexpr bool Keeps(std::size_t input) const {
    return input < 32 && (kept_inputs >> input & 1U) != 0;
  }

  std::string_view dialect;  // "onnx::" or "jax::".
  std::string_view name;
  // ATen's ops, with commas between. A user's rule for one reaches this op, unless it has its own.
  std::string_view counterparts;
  OpClass op_class = OpClass::kKeeps;
  RangeEffect range = RangeEffect::kPlain;
  std::uint32_t kept_inputs = 0;  // Bit N is set if input N is never cast.
};

namespace detail {

constexpr bool IsDialect(std::string_view prefix) {
  return prefix == dialect::kOnnxPrefix || prefix == dialect::kJaxPrefix;
}

}  // namespace detail

// Calls `visit(op)` for every op of every dialect.
template <typename Visit>
constexpr void ForEachDialectOp(Visit visit) {
  const auto visit_all = [&](std::string_view dialect, const auto& table) {
    for (const detail::dialect::Rows& rows : table) {
      for (std::string_view rest = rows.ops; !rest.empty();) {
        std::string_view entry = detail::TakeUntil(rest, ' ');
        const std::string_view name = detail::TakeUntil(entry, '=');
        visit(DialectOp{dialect, name, entry, rows.op_class, rows.range, rows.kept_inputs});
      }
    }
  };
  visit_all(detail::dialect::kOnnxPrefix, detail::dialect::kOnnx);
  visit_all(detail::dialect::kJaxPrefix, detail::dialect::kJax);
}

// The result's name is empty for an op that no table has. ".default" after a name is ignored.
constexpr DialectOp FindDialectOp(std::string_view op) {
  DialectOp found{};
  const std::string_view family = detail::TakeUntil(op, '.');
  const std::size_t colons = family.find("::");
  if (colons == std::string_view::npos || !(op.empty() || op == "default")) return found;
  const std::string_view dialect = family.substr(0, colons + 2);
  if (!detail::IsDialect(dialect)) return found;
  ForEachDialectOp([&](const DialectOp& one) {
    if (one.name == family.substr(colons + 2) && one.dialect == dialect) found = one;
  });
  return found;
}

}  // namespace mixprec

#endif  // MIXPREC_DIALECTS_H_
