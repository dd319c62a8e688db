// The caveats that hold for a policy in this environment.
#include "mixprec/chips/caveats.h"

#include "base/environment.h"
#include "base/lookup.h"
#include "mixprec/hardware.h"

namespace mixprec {
namespace detail::caveats {
namespace {

bool Weakens(const Caveat& caveat, const Policy& policy, const Hardware& hardware) {
  for (const Node node : caveat.nodes) {
    const Effective answer = EffectivePrecision(policy, hardware, node);
    if (hardware.Serves(node.backend) &&
        (caveat.requests.empty() || caveat.requests.Contains(answer.requested.value)) &&
        (caveat.may_run == kBelowAll || !Satisfies(caveat.may_run, answer.value))) {
      return true;
    }
  }
  return caveat.nodes[0] == Node{};
}

}  // namespace
}  // namespace detail::caveats

std::vector<std::string> Caveats(const Policy& policy, const Hardware& hardware) {
  std::vector<std::string> found;
  for (const auto& caveat : detail::caveats::kCaveats) {
    std::string name;
    std::string value;
    for (const std::string& variable : detail::Words(caveat.variables)) {
      if (value.empty()) value = detail::Variable((name = variable).c_str());
    }
    if (caveat.on_chip(hardware) && IsTriggered(caveat, detail::Fold(value)) &&
        detail::caveats::Weakens(caveat, policy, hardware)) {
      found.push_back(Format(caveat.effect, name + "=" + detail::Escape(value)));
    }
  }
  return found;
}

}  // namespace mixprec
