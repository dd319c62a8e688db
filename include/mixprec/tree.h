// The precision tree as a literal type, for a runtime that links nothing. It has the built-in
// nodes, and PyTorch's older flags as views of them. Policy runs the same rules.
#ifndef MIXPREC_TREE_H_
#define MIXPREC_TREE_H_

#include <iterator>
#include <optional>
#include <string_view>

#include "mixprec/legacy_flags.h"
#include "mixprec/precision.h"

namespace mixprec {
namespace detail {

struct Inherited {
  Precision value;  // kNone if nothing is set, or nothing that the backend accepts.
  Node from;
};

// The rule of inheritance. `stored` gives a node's own value, as an optional; `accepts` is what the
// backend of `node` accepts.
template <typename Stored>
constexpr Inherited Inherit(Node node, PrecisionSet accepts, Stored stored) {
  for (const Node holder : {node, Parent(node), Node{}}) {
    const Precision value = stored(holder).value_or(Precision::kNone);
    if (value == Precision::kNone) continue;
    return {accepts.Contains(value) ? value : Precision::kNone, holder};
  }
  for (const NodeDefault& row : kNodeDefaults) {
    if (row.node == node && !stored(node).has_value()) return {row.value, node};
  }
  return {Precision::kNone, node};
}

constexpr bool IsBuiltIn(Node node) {
  return Index(node.backend) < std::size(kBackends) && Index(node.op) < std::size(kOpNames) &&
         (node.backend != Backend::kGeneric || node.op == Op::kAll);
}

}  // namespace detail

// A plain value with no lock. A setter that returns false has changed nothing.
class PrecisionTree {
 public:
  // False unless `node` is built in and its backend accepts `value`. kNone means "inherit".
  constexpr bool Set(Node node, Precision value) {
    if (!detail::IsBuiltIn(node)) return false;
    if (value != Precision::kNone && !Accepts(node).Contains(value)) return false;
    At(node) = {value, true, false};
    return true;
  }

  // The node's own value; nullopt if it was never set.
  [[nodiscard]] constexpr std::optional<Precision> Stored(Node node) const {
    if (!detail::IsBuiltIn(node)) return std::nullopt;
    const Cell& cell = cells_[detail::Index(node.backend)][detail::Index(node.op)];
    return cell.is_set ? std::optional(cell.value) : std::nullopt;
  }

  // Its own value, else its nearest ancestor's, else its default. This can be kNone.
  [[nodiscard]] constexpr Precision Resolve(Node node) const {
    if (!detail::IsBuiltIn(node)) return Precision::kNone;
    return detail::Inherit(node, Accepts(node), [this](Node one) { return Stored(one); }).value;
  }

  // The arithmetic that a float32 op may use. Never kNone.
  [[nodiscard]] constexpr Precision Fp32Precision(Backend backend, Op op) const {
    return detail::NoneAsIeee(Resolve({backend, op}));
  }

  // Any legacy flag as text: "true", "false" or a level. A read is nullopt when no value of the
  // flag describes the tree.
  [[nodiscard]] constexpr std::optional<std::string_view> ReadLegacy(LegacyFlag flag) const {
    if (Info(flag).id != flag) return std::nullopt;
    return detail::ValueToRead(flag, ValuesOf(flag));
  }

  constexpr bool WriteLegacy(LegacyFlag flag, std::string_view value) {
    const std::optional<detail::FlagValues> values = detail::ValuesToWrite(flag, value);
    if (!values.has_value()) return false;
    Cell& mkldnn = At(detail::kMkldnnMatmul);
    if (flag == LegacyFlag::kCublasAllowTf32 &&
        detail::FollowsCublasFlag(mkldnn.value, mkldnn.from_flag)) {
      mkldnn.value = values->first;
    }
    At(Info(flag).first) = {values->first, true, true};
    At(Info(flag).second) = {values->second, true, true};
    return true;
  }

  // The same flags under the names of legacy.h.
  // clang-format off
  [[nodiscard]] constexpr std::optional<bool> AllowTF32CuBLAS() const { return ReadBool(LegacyFlag::kCublasAllowTf32); }
  [[nodiscard]] constexpr std::optional<bool> AllowTF32CuDNN() const  { return ReadBool(LegacyFlag::kCudnnAllowTf32); }
  [[nodiscard]] constexpr std::optional<bool> AllowTF32OneDNN() const { return ReadBool(LegacyFlag::kOnednnAllowTf32); }
  [[nodiscard]] constexpr std::optional<std::string_view> Float32MatmulPrecision() const { return ReadLegacy(LegacyFlag::kFloat32MatmulPrecision); }
  [[nodiscard]] constexpr std::optional<std::string_view> XlaMatMulPrecision() const     { return ReadLegacy(LegacyFlag::kXlaMatMulPrecision); }

  constexpr void SetAllowTF32CuBLAS(bool allow) { WriteBool(LegacyFlag::kCublasAllowTf32, allow); }
  constexpr void SetAllowTF32CuDNN(bool allow)  { WriteBool(LegacyFlag::kCudnnAllowTf32, allow); }
  constexpr void SetAllowTF32OneDNN(bool allow) { WriteBool(LegacyFlag::kOnednnAllowTf32, allow); }
  constexpr bool SetFloat32MatmulPrecision(std::string_view level) { return WriteLegacy(LegacyFlag::kFloat32MatmulPrecision, level); }
  constexpr bool SetXlaMatMulPrecision(std::string_view level)     { return WriteLegacy(LegacyFlag::kXlaMatMulPrecision, level); }
  // clang-format on

 private:
  struct Cell {
    Precision value = Precision::kNone;
    bool is_set = false;
    bool from_flag = false;
  };

  static constexpr PrecisionSet Accepts(Node node) {
    return detail::kBackends[detail::Index(node.backend)].accepts;
  }
  constexpr Cell& At(Node node) {
    return cells_[detail::Index(node.backend)][detail::Index(node.op)];
  }
  [[nodiscard]] constexpr detail::FlagValues ValuesOf(LegacyFlag flag) const {
    return {Resolve(Info(flag).first), Resolve(Info(flag).second)};
  }
  [[nodiscard]] constexpr std::optional<bool> ReadBool(LegacyFlag flag) const {
    return detail::BoolToRead(ValuesOf(flag));
  }
  constexpr void WriteBool(LegacyFlag flag, bool allow) {
    WriteLegacy(flag, allow ? "true" : "false");
  }

  // With room for built-in names to come, so that the size never changes.
  Cell cells_[8][8] = {};
  static_assert(std::size(detail::kBackends) <= 8 && std::size(detail::kOpNames) <= 8);
};

}  // namespace mixprec

#endif  // MIXPREC_TREE_H_
