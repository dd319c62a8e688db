// The legacy flags as views of a layer's tree, which remembers the flag that wrote each value.
#ifndef MIXPREC_RULES_LEGACY_TREE_H_
#define MIXPREC_RULES_LEGACY_TREE_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "mixprec/legacy_flags.h"
#include "mixprec/rules/reading.h"

namespace mixprec::detail {

static_assert(std::size(kLegacyFlags) <= 8 && std::size(kPrecisions) <= 16, "see PackFlagValues");

// Two more keys, with the exact meanings of oneDNN's and JAX's variables.
inline constexpr const char* kFpmathModeFlag = "onednn.default_fpmath_mode";
inline constexpr const char* kJaxFlag = "jax.default_matmul_precision";
inline constexpr Node kOneDnnBackends[] = {{Backend::kMkldnn}, {Backend::kXpu}};
inline constexpr Node kXlaMatmul{Backend::kXla, Op::kMatmul};

inline constexpr std::string_view kPresetsWithoutValue =
    "ANY_F8_ANY_F8_F32 ANY_F8_ANY_F8_F32_FAST_ACCUM ANY_F8_ANY_F8_ANY ANY_F8_ANY_F8_ANY_FAST_ACCUM "
    "F16_F16_F16 F16_F16_F32 BF16_BF16_BF16 F8E4M3FN_F8E4M3FN_F32_X3 F8E4M3FN_F8E4M3FN_F32_X4 "
    "F64_F64_F64";

struct FpmathMode {
  const char* name;
  Precision value;
};
inline constexpr FpmathMode kFpmathModes[] = {
    {"strict", Precision::kIeee}, {"tf32", Precision::kTf32}, {"f16", Precision::kTf32},
    {"bf16", Precision::kBf16},   {"any", Precision::kBf16},
};

inline bool MkldnnFollows(const Tree& tree) {
  const Sourced<Precision>* mkldnn = FindOrNull(tree, kMkldnnMatmul);
  return mkldnn != nullptr && FollowsCublasFlag(mkldnn->value, !mkldnn->source.flag.empty());
}

inline bool HasJaxPreset(const Tree& tree) {
  return ValueOr(tree, kXlaMatmul, Precision::kNone).source.flag == kJaxFlag;
}

// The tree as the flags see it.
inline Tree AsFlagsSee(Tree tree) {
  SiftMap(tree, [](const Source& source) { return source.flag != kFpmathModeFlag; });
  if (HasJaxPreset(tree)) tree.try_emplace({Backend::kXla, Op::kConv}, tree.at(kXlaMatmul));
  return tree;
}

// What every flag reads from a tree: a byte each, for the values of its two nodes.
inline std::uint64_t PackFlagValues(const Tree& tree) {
  const Tree visible = AsFlagsSee(tree);
  const auto number = [&](Node node) { return Index(ResolveBuiltInNode(visible, node).value); };
  std::uint64_t all = 0;
  for (const LegacyFlagInfo& flag : kLegacyFlags) {
    all |= std::uint64_t{number(flag.first) | number(flag.second) << 4U} << (8 * Index(flag.id));
  }
  return all;
}

constexpr FlagValues ValuesOf(std::uint64_t packed, LegacyFlag flag) {
  const std::uint64_t own = packed >> (8 * Index(Info(flag).id));
  return {static_cast<Precision>(own & 15U), static_cast<Precision>(own >> 4U & 15U)};
}

// Carries a write of the cuBLAS flag in `over` to mkldnn.matmul, if that follows it in `under`.
inline void CoupleMatmulFlags(const Tree& under, Tree& over) {
  const Sourced<Precision>* cuda = FindOrNull(over, kCudaMatmul);
  if (cuda == nullptr || cuda->source.flag != Name(LegacyFlag::kCublasAllowTf32)) return;
  const bool sets_mkldnn =
      ResolveBuiltInNode(over, kMkldnnMatmul).source.kind != Source::Kind::kDefault;
  if (!sets_mkldnn && MkldnnFollows(under)) over[kMkldnnMatmul] = *cuda;
}

// Two kinds of value behave differently for having come from a flag, so a file gives them as flags.
struct FlagsAndRest {
  std::map<std::string, std::string> flags;
  Tree rest;
};

inline FlagsAndRest SplitOffFlags(const Tree& tree) {
  FlagsAndRest split{{}, tree};
  if (MkldnnFollows(tree)) {
    constexpr LegacyFlag kLevel = LegacyFlag::kFloat32MatmulPrecision;
    split.flags[Name(kLevel)] =
        ValueToRead(kLevel, {Precision::kTf32, tree.at(kMkldnnMatmul).value}).value_or("");
    split.rest.erase(kMkldnnMatmul);
    // The level also sets cuda.matmul to tf32. Any other value, or `none`, must then undo that.
    if (split.rest[kCudaMatmul].value == Precision::kTf32) split.rest.erase(kCudaMatmul);
  }
  for (const Node node : kOneDnnBackends) {
    const Sourced<Precision> own = ValueOr(tree, node, Precision::kNone);
    if (own.source.flag != kFpmathModeFlag) continue;
    split.flags[own.source.flag] = own.value == Precision::kIeee ? "strict" : Name(own.value);
    split.rest.erase(node);
    // The mode sets both backends, so one that has no value must undo that.
    for (const Node other : kOneDnnBackends) {
      if (tree.count(other) == 0) split.rest.try_emplace(other);
    }
  }
  if (HasJaxPreset(tree)) {
    split.flags[kJaxFlag] = Info(tree.at(kXlaMatmul).value).jax_preset;
    split.rest.erase(kXlaMatmul);
  }
  return split;
}

// The values that JAX takes for its config option, in its own letter case.
inline std::vector<std::string> JaxConfigValues() {
  std::vector<std::string> values;
  for (const XlaLevel& level : kXlaLevels) values.emplace_back(level.name);
  for (const XlaLevel& level : kXlaLevels) values.emplace_back(level.config_alias);
  for (const PrecisionInfo& row : kPrecisions) {
    if (IsAlgorithm(row.id)) values.emplace_back(row.jax_preset);
  }
  for (const std::string& preset : Words(kPresetsWithoutValue)) values.push_back(preset);
  return values;
}

}  // namespace mixprec::detail

#endif  // MIXPREC_RULES_LEGACY_TREE_H_
