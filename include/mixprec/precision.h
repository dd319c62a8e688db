// The precision tree's vocabulary: its values, its nodes and their defaults.
// Enum numbers are shared with the C ABI: append, never renumber.
#ifndef MIXPREC_PRECISION_H_
#define MIXPREC_PRECISION_H_

#include <cstdint>

#include "mixprec/detail/table.h"
#include "mixprec/dtype.h"
#include "mixprec/enum_set.h"

namespace mixprec {

// The arithmetic that a float32 op may use. A backend may always be more accurate.
enum class Precision : std::uint8_t {
  kNone = 0,  // Inherit.
  kIeee = 1,
  kTf32 = 2,
  kBf16 = 3,
  kTf32x3 = 4,
  kBf16x3 = 5,
  kBf16x6 = 6,
  kBf16x9 = 7,
  kXlaDefault = 8,  // XLA's levels, whose algorithm depends on the chip.
  kXlaHigh = 9,
};
using PrecisionSet = EnumSet<Precision>;

struct PrecisionInfo {
  Precision id;
  const char* name;
  DType operand;  // What the multipliers take; kNone unless this names an algorithm.
  int passes;     // Partial products.
  int rank;       // Only its order counts: larger is more accurate. A level's is its worst.
  const char* jax_preset;
};

inline constexpr PrecisionInfo kPrecisions[] = {
    {Precision::kNone, "none", DType::kNone, 0, 7, ""},
    {Precision::kIeee, "ieee", DType::kFloat32, 1, 7, "F32_F32_F32"},
    {Precision::kTf32, "tf32", DType::kTf32, 1, 2, "TF32_TF32_F32"},
    {Precision::kBf16, "bf16", DType::kBFloat16, 1, 1, "BF16_BF16_F32"},
    {Precision::kTf32x3, "tf32x3", DType::kTf32, 3, 4, "TF32_TF32_F32_X3"},
    {Precision::kBf16x3, "bf16x3", DType::kBFloat16, 3, 3, "BF16_BF16_F32_X3"},
    {Precision::kBf16x6, "bf16x6", DType::kBFloat16, 6, 5, "BF16_BF16_F32_X6"},
    {Precision::kBf16x9, "bf16x9", DType::kBFloat16, 9, 6, "BF16_BF16_F32_X9"},
    {Precision::kXlaDefault, "xla_default", DType::kNone, 0, 1, ""},
    {Precision::kXlaHigh, "xla_high", DType::kNone, 0, 2, ""},
};
static_assert(detail::InEnumOrder(kPrecisions));

constexpr const PrecisionInfo& Info(Precision value) { return detail::RowOf(kPrecisions, value); }
constexpr const char* Name(Precision value) { return Info(value).name; }

// PyTorch's spelling, which differs for one value.
constexpr const char* TorchName(Precision value) {
  return value == Precision::kBf16x9 ? "bfx9" : Name(value);
}

// False for `none` and for XLA's levels.
constexpr bool IsAlgorithm(Precision value) { return Info(value).passes > 0; }

// True if running `actual` honours the permission `allowed`.
constexpr bool Satisfies(Precision actual, Precision allowed) {
  return Info(actual).rank >= Info(allowed).rank;
}

// RegisterBackend and RegisterOp hand out further numbers, which hold within one process.
enum class Backend : std::uint8_t { kGeneric = 0, kCuda = 1, kMkldnn = 2, kXpu = 3, kXla = 4 };
enum class Op : std::uint8_t { kAll = 0, kMatmul = 1, kConv = 2, kRnn = 3 };

// `{}` is generic, `{Backend::kCuda}` a backend, `{Backend::kCuda, Op::kConv}` its op.
struct Node {
  Backend backend = Backend::kGeneric;
  Op op = Op::kAll;

  friend constexpr bool operator==(Node a, Node b) {
    return a.backend == b.backend && a.op == b.op;
  }
  friend constexpr bool operator!=(Node a, Node b) { return !(a == b); }
  // A parent sorts before its subtree.
  friend constexpr bool operator<(Node a, Node b) {
    return a.backend != b.backend ? a.backend < b.backend : a.op < b.op;
  }
};

namespace detail {

// The parent of generic is generic.
constexpr Node Parent(Node node) { return node.op == Op::kAll ? Node{} : Node{node.backend}; }

constexpr Precision NoneAsIeee(Precision value) {
  return value == Precision::kNone ? Precision::kIeee : value;
}

constexpr PrecisionSet AlgorithmsExcept(Precision excluded) {
  PrecisionSet set;
  for (const PrecisionInfo& row : kPrecisions) {
    if (IsAlgorithm(row.id) && row.id != excluded) set.Insert(row.id);
  }
  return set;
}
inline constexpr PrecisionSet kAlgorithms = AlgorithmsExcept(Precision::kNone);

struct BackendInfo {
  Backend id;
  const char* name;
  const char* alias;
  PrecisionSet accepts;
};
inline constexpr BackendInfo kBackends[] = {
    {Backend::kGeneric, "generic", "generic", kAlgorithms},
    {Backend::kCuda, "cuda", "cudnn", AlgorithmsExcept(Precision::kBf16)},
    {Backend::kMkldnn, "mkldnn", "onednn", {Precision::kIeee, Precision::kTf32, Precision::kBf16}},
    {Backend::kXpu, "xpu", "xpu", {Precision::kIeee, Precision::kTf32, Precision::kBf16}},
    {Backend::kXla, "xla", "xla",
     kAlgorithms | PrecisionSet{Precision::kXlaDefault, Precision::kXlaHigh}},
};
static_assert(InEnumOrder(kBackends));

inline constexpr const char* kOpNames[] = {"all", "matmul", "conv", "rnn"};

struct NodeDefault {
  Node node;
  Precision value;
};
inline constexpr NodeDefault kNodeDefaults[] = {
    {{Backend::kCuda, Op::kConv}, Precision::kTf32},
    {{Backend::kCuda, Op::kRnn}, Precision::kTf32},
    {{Backend::kXla, Op::kMatmul}, Precision::kXlaDefault},
    {{Backend::kXla, Op::kConv}, Precision::kXlaDefault},
};

}  // namespace detail
}  // namespace mixprec

#endif  // MIXPREC_PRECISION_H_
