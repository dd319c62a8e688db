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
#include "mixprec/rules/legacy_tree.h"
#include "policy/section.h"

namespace mixprec::detail {

// The keys of the section.
std::vector<std::string> LegacyKeys();

inline std::uint64_t FlagValuesOf(const Settings& settings) {
  return settings.legacy_values.Get([&] { return PackFlagValues(settings.base.fp32); });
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

// The fp32_precision settings that replace `flag`.
std::string ReplacementOf(LegacyFlag flag);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SECTIONS_LEGACY_H_
