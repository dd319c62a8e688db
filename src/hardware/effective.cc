#include "hardware/effective.h"

#include "base/lookup.h"

namespace mixprec::detail {
namespace {

std::string Reason(const Vocabulary& names, const Hardware& hardware, Node node,
                   const Effective& answer, bool tf32_veto) {
  const std::string chip = Escape(hardware.name);
  if (!hardware.Serves(node.backend)) {
    return Format("{} does not serve {}", chip, names.Name(Node{node.backend}));
  }
  const Precision allowed = NoneAsIeee(answer.requested.value);
  const Precision wanted = Wanted(hardware, allowed);
  const std::string level =
      wanted == allowed ? "" : Format("{} asks for {}; ", Name(allowed), Name(wanted));
  if (answer.value == wanted) return Format("{}{} runs {}", level, chip, Name(wanted));
  if (hardware.Algorithms(node).Contains(wanted) && Vetoed(hardware, wanted, tf32_veto)) {
    return Format("{}{}=0 forbids {}", level, kTf32VetoVariable, Name(wanted));
  }
  return Format("{}{} has no {} for {}, so {} runs{}", level, chip, Name(wanted), names.Name(node),
                Name(answer.value), answer.falls_short ? ", which falls short of the request" : "");
}

}  // namespace

Effective Explain(const Vocabulary& names, const Hardware& hardware, Node node,
                  const Resolution& requested, bool tf32_veto) {
  Effective answer{requested, Runs(hardware, node, requested.value, tf32_veto), false, ""};
  answer.falls_short = !Satisfies(answer.value, Wanted(hardware, requested.value));
  answer.reason = Reason(names, hardware, node, answer, tf32_veto);
  return answer;
}

}  // namespace mixprec::detail
