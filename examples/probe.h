// Finds out what arithmetic a library really used. Its own reports only echo the request.
#ifndef MIXPREC_EXAMPLES_PROBE_H_
#define MIXPREC_EXAMPLES_PROBE_H_

#include <cstddef>
#include <cstdio>
#include <vector>

#include "mixprec/mixprec.h"

namespace probe {

inline constexpr int kSide = 256;

// A matrix to square. Of its two diagonal values, 1 + 2^-12 survives only in float32, and
// 1 + 2^-9 survives in tf32 too.
inline std::vector<float> Matrix() {
  constexpr std::size_t kN = kSide;
  std::vector<float> matrix(kN * kN);
  for (std::size_t i = 0; i < kN; ++i) matrix[i * kN + i] = i % 2 == 0 ? 1 + 0x1p-12F : 1 + 0x1p-9F;
  return matrix;
}

// kIeee stands for the multi-pass algorithms too.
inline mixprec::Precision Classify(const std::vector<float>& squared) {
  if (squared[0] != 1) return mixprec::Precision::kIeee;
  return squared[kSide + 1] != 1 ? mixprec::Precision::kTf32 : mixprec::Precision::kBf16;
}

// Calls `square` under the policy as loaded, then under each of `values` at `node`. It returns the
// squared Matrix(), or nothing if it fails. Gives the exit status: 1 if what ran was less accurate
// than the effective answer. A library is free to be more accurate.
template <typename Square>
int Compare(const mixprec::Hardware& hardware, mixprec::Node node,
            std::vector<mixprec::Precision> values, Square square) {
  int status = 0;
  values.insert(values.begin(), mixprec::Precision::kNone);
  for (const mixprec::Precision value : values) {
    const mixprec::ScopedOverride scope(node, value);
    const mixprec::Effective expected =
        EffectivePrecision(mixprec::CurrentPolicy(), hardware, node);
    const std::vector<float> squared = square(expected.requested.value);
    if (squared.empty()) return 1;
    const mixprec::Precision ran = Classify(squared);
    const char* verdict = ran == expected.value ? "as predicted" : "more accurate";
    if (!Satisfies(ran, expected.value)) {
      verdict = "LESS ACCURATE";
      status = 1;
    }
    std::printf("%s allows %-6s effective %-6s ran %-4s %s (%s)\n",
                value == mixprec::Precision::kNone ? "policy" : "scope ",
                Name(expected.requested.value), Name(expected.value), Name(ran), verdict,
                expected.reason.c_str());
  }
  return status;
}

// Applies the environment and an optional file, and prints why if that fails.
inline bool LoadPolicy(int argc, char** argv) {
  absl::Status status = mixprec::ApplyEnvironment();
  if (status.ok() && argc > 1) status = mixprec::ApplyFile(argv[1]);
  if (!status.ok()) std::puts(status.ToString().c_str());
  return status.ok();
}

}  // namespace probe

#endif  // MIXPREC_EXAMPLES_PROBE_H_
