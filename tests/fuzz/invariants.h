// What must hold after any attempt to change a policy.
#ifndef MIXPREC_TESTS_FUZZ_INVARIANTS_H_
#define MIXPREC_TESTS_FUZZ_INVARIANTS_H_

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "mixprec/mixprec.h"

namespace mixprec::fuzz {

inline void Require(bool holds, const char* what) {
  if (holds) return;
  static_cast<void>(std::fprintf(stderr, "violated: %s\n", what));
  std::abort();
}

inline void RequirePrintable(const std::string& message) {
  Require(std::none_of(message.begin(), message.end(),
                       [](unsigned char c) { return c < 0x20 || c == 0x7F; }),
          "a message has no control characters");
}

// `apply` takes a Policy and a list of diagnostics.
template <typename Apply>
void CheckUpdate(Apply apply) {
  Policy policy;
  WriteLegacy(policy, LegacyFlag::kFloat32MatmulPrecision, "medium").IgnoreError();
  const std::uint64_t before = policy.Fingerprint();
  const auto names = [] { return AllNodes().size() + AllDeviceTypes().size(); };
  const std::size_t names_before = names();

  std::vector<Diagnostic> diagnostics;
  const bool accepted = apply(policy, &diagnostics).ok();
  for (const Diagnostic& finding : diagnostics) RequirePrintable(finding.message);
  if (!accepted) {
    Require(!diagnostics.empty(), "a refusal says why");
    Require(policy.Fingerprint() == before && names() == names_before, "a refusal changes nothing");
    return;
  }
  Policy reloaded;
  Require(ApplyJson(reloaded, ToJson(policy), "written", &diagnostics).ok(),
          "a written policy loads");
  Require(reloaded.Fingerprint() == policy.Fingerprint(), "a written policy has the same answers");
  const ScopedPolicy scope(policy);
  const char* path = "model.layers.1.mlp.gate";
  const ScopedModule inside((ModuleHandle(path)));
  reloaded = reloaded.ForModule(path);
  for (const Node node : AllNodes()) {
    Require(Fp32Precision(node.backend, node.op) == reloaded.Fp32Precision(node.backend, node.op),
            "the fast query agrees with the policy");
  }
}

}  // namespace mixprec::fuzz

#endif  // MIXPREC_TESTS_FUZZ_INVARIANTS_H_
