// The ops of other frameworks, named as in "onnx::Softmax" and "jax::dot_general".
#ifndef MIXPREC_DIALECTS_H_
#define MIXPREC_DIALECTS_H_

#include <optional>
#include <string_view>

#include "mixprec/detail/dialect_rows.h"
#include "mixprec/detail/text.h"

namespace mixprec {
namespace detail {

// Such as "onnx::", or "" for an op of PyTorch's own.
constexpr std::string_view DialectOf(std::string_view op) {
  const std::size_t colons = op.find("::");
  return op.substr(0, colons != std::string_view::npos ? colons + 2 : 0);
}

// Whether a table has all of the dialect's ops. onnxruntime has many more than its table.
constexpr bool IsBuiltInDialect(std::string_view prefix) {
  return prefix == dialect::kOnnxPrefix || prefix == dialect::kJaxPrefix;
}

}  // namespace detail

// Calls `visit(dialect, name, facts)` for every op of the built-in dialects.
template <typename Visit>
constexpr void ForEachDialectOp(Visit visit) {
  const auto visit_all = [&](std::string_view dialect, const auto& table) {
    for (const detail::dialect::Rows& rows : table) {
      for (std::string_view rest = rows.ops; !rest.empty();) {
        const auto entry = detail::Cut(detail::TakeUntil(rest, ' '), '=');
        visit(dialect, entry.first,
              OpFacts{rows.op_class, entry.second, rows.range, rows.kept_inputs, DType::kNone,
                      rows.mask_inputs});
      }
    }
  };
  visit_all(detail::dialect::kOnnxPrefix, detail::dialect::kOnnx);
  visit_all(detail::dialect::kOnnxRuntimePrefix, detail::dialect::kOnnxRuntime);
  visit_all(detail::dialect::kJaxPrefix, detail::dialect::kJax);
}

// ".default" after a name is ignored.
constexpr std::optional<OpFacts> FindDialectOp(std::string_view op) {
  const std::string_view prefix = detail::DialectOf(op);
  if (!detail::IsBuiltInDialect(prefix) && prefix != detail::dialect::kOnnxRuntimePrefix)
    return std::nullopt;
  const std::string_view wanted = detail::StripSuffix(op.substr(prefix.size()), ".default");
  OpFacts found;
  bool is_found = false;
  ForEachDialectOp([&](std::string_view dialect, std::string_view name, const OpFacts& facts) {
    if (name != wanted || dialect != prefix) return;
    found = facts;
    is_found = true;
  });
  return is_found ? std::optional(found) : std::nullopt;
}

}  // namespace mixprec

#endif  // MIXPREC_DIALECTS_H_
