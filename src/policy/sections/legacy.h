// The legacy flags of a layer. They have no storage of their own: they read and write its tree.
#ifndef MIXPREC_SRC_POLICY_SECTIONS_LEGACY_H_
#define MIXPREC_SRC_POLICY_SECTIONS_LEGACY_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/legacy_flags.h"
#include "policy/section.h"

namespace mixprec::detail {

// The keys of the section.
std::vector<std::string> LegacyKeys();

// What every flag reads from a tree: a byte each, for the values of its two nodes.
std::uint64_t PackFlagValues(const Tree& tree);

inline std::uint64_t FlagValuesOf(const Settings& settings) {
  return settings.legacy_values.Get([&] { return PackFlagValues(settings.base.fp32); });
}

constexpr FlagValues ValuesOf(std::uint64_t packed, LegacyFlag flag) {
  const std::uint64_t own = packed >> (8 * Index(Info(flag).id));
  return {static_cast<Precision>(own & 15U), static_cast<Precision>(own >> 4U & 15U)};
}

// Why `flag` cannot be read.
absl::Status Unreadable(const Tree& tree, LegacyFlag flag);

struct LegacyWrite {
  Tree nodes;
  std::string warning;  // Why there are no nodes, for a value that is valid but has no effect.
};

// The write of `value` on top of `tree`.
absl::StatusOr<LegacyWrite> WriteFlag(const Tree& tree, LegacyFlag flag, std::string_view value,
                                      Source source);
// The write of oneDNN's own default, which legacy reads ignore.
absl::StatusOr<LegacyWrite> WriteFpmathMode(std::string_view mode, Source source);
// As JAX has it: a level reaches dots and convolutions, but a preset reaches only dots.
absl::StatusOr<LegacyWrite> WriteJaxPrecision(std::string_view value, Source source);

// Carries a write of the cuBLAS flag in `over` to mkldnn.matmul, if that follows it in `under`.
void CoupleMatmulFlags(const Tree& under, Tree& over);

// Two kinds of value behave differently for having come from a flag, so a file gives them as flags.
struct FlagsAndRest {
  std::map<std::string, std::string> flags;
  Tree rest;
};
FlagsAndRest SplitOffFlags(const Tree& tree);

// The values that JAX takes for its config option, in its own letter case.
std::vector<std::string> JaxConfigValues();

// The fp32_precision settings that replace `flag`.
std::string ReplacementOf(LegacyFlag flag);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SECTIONS_LEGACY_H_
