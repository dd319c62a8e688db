#include "vocabulary/op_names.h"

#include <utility>

#include "absl/strings/match.h"
#include "base/lookup.h"
#include "mixprec/op_tables.h"

namespace mixprec::detail {
namespace {

// The known ops of the dialect that `key` names, each with its prefix.
std::vector<std::string> OpsOfDialect(const rules::KnownOps& known, std::string_view key) {
  std::vector<std::string> ops;
  const std::string dialect = Fold(DialectOf(key));
  if (!IsBuiltInDialect(dialect) && known.declared().empty()) return ops;
  known.ForEach([&](const std::string& name, const OpFacts& /*facts*/) {
    if (Fold(DialectOf(name)) == dialect) ops.push_back(name);
  });
  return ops;
}

// Whether a bare name is spelt as an op of ONNX's that is not PyTorch's of that name, as Sum is.
bool IsOnlyOnnx(std::string_view name) {
  if (name.empty() || name[0] < 'A' || name[0] > 'Z') return false;
  const std::optional<OpFacts> op = FindDialectOp(Format("onnx::{}", name));
  return op && Cut(op->like, ',').first != Fold(name) && op->op_class != OpClass::kProduct;
}

// In the tables' own letter case, as far as they know the name.
std::string Respell(std::string_view name) {
  const auto [family, overload] = SplitOp(name);
  const std::string folded = Fold(family);
  for (const std::string& op : OpsOfDialect({}, family)) {
    if (Fold(op) == folded) return op + std::string(name.substr(family.size()));
  }
  if (!HasRows(folded) || IsOnlyOnnx(name)) return std::string(name);
  for (const std::string_view known : ListedOverloads(folded)) {
    if (Fold(overload) == Fold(known)) return Format("{}.{}", folded, known);
  }
  return folded + std::string(name.substr(family.size()));
}

bool ConsumeInAnyCase(std::string_view& text, std::string_view prefix) {
  if (!absl::StartsWithIgnoreCase(ToAbsl(text), ToAbsl(prefix))) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// The listed op that an unknown one probably stands for; empty if there is none.
std::string LikelyOp(std::string_view key) {
  if (std::string onnx = Format("onnx::{}", key); FindDialectOp(onnx)) return onnx;
  if (std::string jax = Format("jax::{}", key); FindDialectOp(jax)) return jax;
  // A Python path, as in "torch.nn.functional.linear" or "nn.Linear".
  std::string last = Fold(key.substr(key.rfind('.') + 1));
  if (HasRows(last)) return last;
  std::vector<std::string_view> families;
  for (const aten::OpRow& row : aten::kRows) families.push_back(row.family);
  return NearMiss(Fold(FamilyOf(key)), families);
}

}  // namespace

absl::StatusOr<std::string> RuleKey(std::string_view text) {
  std::string_view name = Trim(text);
  const bool from_python = ConsumeInAnyCase(name, "torch.ops.");
  const std::size_t with_namespace = name.size();
  ConsumeInAnyCase(name, "aten::");
  ConsumeInAnyCase(name, "aten.");
  MIXPREC_RETURN_IF_ERROR(CheckNameLength(name));
  const auto [family, rest] = SplitOp(name);
  if (family.empty() || name.back() == '.' || Escape(name) != name ||
      name.find_first_of(" *") != std::string_view::npos) {
    return Invalid("bad op name {}; expected a name such as softmax, softmax.int or my::fused",
                   Quote(text));
  }
  // After "torch.ops." comes a namespace, unless what comes is plainly an op.
  if (from_python && name.size() == with_namespace && !rest.empty() && rest[0] != '.' &&
      family.find("::") == std::string_view::npos && !Lists(kAtenOps, Fold(family))) {
    return Format("{}::{}", family, rest);
  }
  // Stored files have these two ONNX domains with underscores.
  return Respell(absl::StrReplaceAll(
      ToAbsl(name), {{"com_microsoft::", "com.microsoft::"}, {"ai_onnx_ml::", "ai.onnx.ml::"}}));
}

absl::StatusOr<std::string> OverloadKey(std::string_view text) {
  MIXPREC_ASSIGN_OR_RETURN(key, RuleKey(text));
  return WithOverload(key);
}

std::string DoubtAboutOp(const rules::KnownOps& known, std::string_view key) {
  const auto [family, overload] = SplitOp(key);
  if (family.find("::") != std::string_view::npos) {
    if (known.Find(key)) return "";
    const std::vector<std::string> ops = OpsOfDialect(known, key);
    if (ops.empty()) return "";
    const std::string near = NearMissInAnyCase(family, ops);
    return Format("no table lists the op {}{}", Quote(key),
                  near.empty() ? "" : Format("; did you mean {}?", Quote(near)));
  }
  // No overload's name has a dot or starts with a digit, as parts of a module's path do.
  const bool is_path = overload.find('.') != std::string_view::npos ||
                       overload.find_first_of("0123456789") == 0 || overload == "weight" ||
                       overload == "bias";
  if (is_path || !Lists(kAtenOps, family)) {
    const std::string likely = LikelyOp(key);
    return Format(
        R"(no op {} is known, so this rule may never apply; {} A layer's rule goes under "modules")",
        Quote(key),
        likely.empty() ? "a custom op is written namespace::name."
                       : Format("did you mean \"{}\"?", likely));
  }
  if (overload.empty() || !HasRows(family) || WritesOut(key)) return "";
  std::vector<std::string_view> overloads = ListedOverloads(family);
  overloads.emplace_back("default");
  const std::string near = NearMiss(overload, overloads);
  if (near.empty() || near == overload) return "";
  return Format("no table lists the op {}; did you mean \"{}.{}\"?", Quote(key), family, near);
}

}  // namespace mixprec::detail
