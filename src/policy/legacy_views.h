// What each legacy flag reads from the tree and writes to it.
#ifndef MIXPREC_SRC_POLICY_LEGACY_VIEWS_H_
#define MIXPREC_SRC_POLICY_LEGACY_VIEWS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "mixprec/legacy.h"
#include "policy/settings.h"

namespace mixprec::detail {

inline constexpr Node kCudaMatmul{Backend::kCuda, Op::kMatmul};
inline constexpr Node kMkldnnMatmul{Backend::kMkldnn, Op::kMatmul};

// Source::flag of a value from oneDNN's own default, which legacy reads ignore.
inline constexpr const char* kFpmathModeFlag = "onednn.default_fpmath_mode";

absl::StatusOr<std::string> ReadFlag(const Tree& tree, LegacyFlag flag);

struct LegacyWrite {
  Tree nodes;
  std::string warning;  // Why there are no nodes, for a value that is valid but has no effect.
};

// The write of `value` on top of `tree`.
absl::StatusOr<LegacyWrite> WriteFlag(const Tree& tree, LegacyFlag flag, std::string_view value,
                                      Source source);
absl::StatusOr<LegacyWrite> WriteFpmathMode(std::string_view mode, Source source);

// Up to PyTorch 2.7 the cuBLAS flag and the level were one setting. So a write of that flag in
// `over` carries over to mkldnn.matmul while `under` has a reduced legacy value there.
void CoupleMatmulFlags(const Tree& under, Tree& over);

// The level that put such a value in mkldnn.matmul; null if it holds none.
const char* CouplingLevel(const Tree& tree);

// The values that JAX takes for its config option, in its own letter case.
std::vector<std::string> JaxConfigValues();

// The fp32_precision settings that replace `flag`.
std::string ReplacementOf(LegacyFlag flag);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_LEGACY_VIEWS_H_
