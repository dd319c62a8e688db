// PyTorch's older flags: which nodes of the precision tree each stands for, and with what values.
#ifndef MIXPREC_LEGACY_FLAGS_H_
#define MIXPREC_LEGACY_FLAGS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "mixprec/detail/table.h"
#include "mixprec/precision.h"

namespace mixprec {

// These numbers are shared with the C ABI: append, never renumber.
enum class LegacyFlag : std::uint8_t {
  kFloat32MatmulPrecision = 0,
  kCublasAllowTf32 = 1,
  kCudnnAllowTf32 = 2,
  kOnednnAllowTf32 = 3,
  kXlaMatMulPrecision = 4,
};

struct LegacyFlagInfo {
  LegacyFlag id;
  const char* name;
  bool is_boolean;
  Node first;  // The nodes that it writes and reads; the same twice if there is one.
  Node second;
};

// A policy file applies them in this order.
// clang-format off
inline constexpr LegacyFlagInfo kLegacyFlags[] = {
  {LegacyFlag::kFloat32MatmulPrecision, "float32_matmul_precision", false, {Backend::kCuda, Op::kMatmul}, {Backend::kMkldnn, Op::kMatmul}},
  {LegacyFlag::kCublasAllowTf32,        "cuda.matmul.allow_tf32",   true,  {Backend::kCuda, Op::kMatmul}, {Backend::kCuda, Op::kMatmul}},
  {LegacyFlag::kCudnnAllowTf32,         "cudnn.allow_tf32",         true,  {Backend::kCuda, Op::kConv},   {Backend::kCuda, Op::kRnn}},
  {LegacyFlag::kOnednnAllowTf32,        "mkldnn.allow_tf32",        true,  {Backend::kXpu, Op::kMatmul},  {Backend::kXpu, Op::kConv}},
  {LegacyFlag::kXlaMatMulPrecision,     "xla.mat_mul_precision",    false, {Backend::kXla, Op::kMatmul},  {Backend::kXla, Op::kConv}},
};
// clang-format on
static_assert(detail::InEnumOrder(kLegacyFlags));

constexpr const LegacyFlagInfo& Info(LegacyFlag flag) { return detail::RowOf(kLegacyFlags, flag); }
constexpr const char* Name(LegacyFlag flag) { return Info(flag).name; }

namespace detail {

// What a flag's two nodes hold.
struct FlagValues {
  Precision first;
  Precision second;
};

struct MatmulLevel {
  const char* name;
  FlagValues values;
};
inline constexpr MatmulLevel kMatmulLevels[] = {
    {"highest", {Precision::kIeee, Precision::kIeee}},
    {"high", {Precision::kTf32, Precision::kTf32}},
    {"medium", {Precision::kTf32, Precision::kBf16}},
};

struct XlaLevel {
  const char* name;
  const char* config_alias;
  const char* call_alias;  // JAX takes these as arguments but not in its config.
  Precision value;
  PrecisionSet also_read_for;
};
// clang-format off
inline constexpr XlaLevel kXlaLevels[] = {
  {"default", "bfloat16",      "fastest",     Precision::kXlaDefault, {Precision::kBf16}},
  {"high",    "tensorfloat32", "bfloat16_3x", Precision::kXlaHigh,    {Precision::kTf32, Precision::kBf16x3}},
  {"highest", "float32",       "highest",     Precision::kIeee,       {}},
};
// clang-format on

// In any letter case.
constexpr bool SameWord(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  if (a.size() != b.size()) return false;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (lower(a[i]) != lower(b[i])) return false;
  }
  return true;
}

// Nothing if the flag has no such value.
constexpr std::optional<FlagValues> ValuesToWrite(LegacyFlag flag, std::string_view text) {
  const auto both = [](Precision value) { return FlagValues{value, value}; };
  if (flag == LegacyFlag::kFloat32MatmulPrecision) {
    for (const MatmulLevel& level : kMatmulLevels) {
      if (SameWord(text, level.name)) return level.values;
    }
  } else if (flag == LegacyFlag::kXlaMatMulPrecision) {
    for (const XlaLevel& level : kXlaLevels) {
      for (const char* name : {level.name, level.config_alias, level.call_alias}) {
        if (SameWord(text, name)) return both(level.value);
      }
    }
    for (const PrecisionInfo& row : kPrecisions) {
      if (IsAlgorithm(row.id) && SameWord(text, row.jax_preset)) return both(row.id);
    }
  } else if (Info(flag).id == flag) {
    if (SameWord(text, "true") || text == "1") return both(Precision::kTf32);
    if (SameWord(text, "false") || text == "0") return both(Precision::kIeee);
  }
  return std::nullopt;
}

constexpr std::optional<bool> BoolToRead(FlagValues values) {
  const bool allowed = values.first == Precision::kTf32;
  if (allowed != (values.second == Precision::kTf32)) return std::nullopt;
  return allowed;
}

constexpr std::string_view XlaLevelOf(Precision value) {
  for (const XlaLevel& level : kXlaLevels) {
    if (value == level.value || level.also_read_for.Contains(value)) return level.name;
  }
  return "highest";
}

// Nothing if no value of the flag describes the pair.
constexpr std::optional<std::string_view> ValueToRead(LegacyFlag flag, FlagValues values) {
  if (flag == LegacyFlag::kFloat32MatmulPrecision) {
    if (values.first == Precision::kTf32) {
      return values.second == Precision::kBf16 ? "medium" : "high";
    }
    if (NoneAsIeee(values.second) == Precision::kIeee) return "highest";
  } else if (flag == LegacyFlag::kXlaMatMulPrecision) {
    if (XlaLevelOf(values.first) == XlaLevelOf(values.second)) return XlaLevelOf(values.first);
  } else if (const std::optional<bool> allowed = BoolToRead(values)) {
    return *allowed ? "true" : "false";
  }
  return std::nullopt;
}

// Up to PyTorch 2.7 the cuBLAS flag and the level were one setting. So a write of that flag carries
// over to mkldnn.matmul while this is true of that node.
constexpr bool FollowsCublasFlag(Precision value, bool written_by_a_flag) {
  return written_by_a_flag && value != Precision::kIeee;
}

inline constexpr Node kCudaMatmul{Backend::kCuda, Op::kMatmul};
inline constexpr Node kMkldnnMatmul{Backend::kMkldnn, Op::kMatmul};

}  // namespace detail
}  // namespace mixprec

#endif  // MIXPREC_LEGACY_FLAGS_H_
