// Why a chip runs what it does, in words.
#ifndef MIXPREC_CHIPS_REASONS_H_
#define MIXPREC_CHIPS_REASONS_H_

#include <string>

#include "mixprec/chips/running.h"
#include "mixprec/detail/quote.h"
#include "mixprec/detail/text.h"
#include "mixprec/recipe_decision.h"
#include "mixprec/rules/recipe_spelling.h"
#include "mixprec/source.h"

namespace mixprec {

struct Effective {
  Resolution requested;  // With the hardware's section applied.
  Precision value;       // The algorithm that runs.
  bool falls_short;      // The chip has nothing as accurate as the request.
  std::string reason;
};

// Why the recipe does not run, as a sentence with the particulars. Empty if it runs.
inline std::string Reason(const RecipeDecision& decision, const Hardware& hardware) {
  const std::string chip = detail::Escape(hardware.name);
  const char* reason = Info(decision.obstacle).reason;
  if (decision.obstacle == Obstacle::kElement)
    return detail::Concat(chip, " has no ", Name(decision.lacking.element));
  if (decision.obstacle == Obstacle::kScaling)
    return detail::Concat(chip, " has no ", detail::ScalingText(decision.lacking), " scales");
  if (decision.multiple == 0) return reason;
  return detail::Concat(reason, ": ", std::to_string(decision.size), " is no multiple of ",
                        std::to_string(decision.multiple));
}

namespace detail {

inline constexpr const char* kTf32VetoVariable = "NVIDIA_TF32_OVERRIDE";

template <typename Names>
std::string WhyItRuns(const Names& names, const Hardware& hardware, Node node,
                      const Effective& answer, bool tf32_veto) {
  const std::string chip = Escape(hardware.name);
  if (!hardware.Serves(node.backend)) {
    return Concat(chip, " does not serve ", names.Name(Node{node.backend}));
  }
  const Precision allowed = NoneAsIeee(answer.requested.value);
  const Precision wanted = Wanted(hardware, allowed);
  const std::string level =
      wanted == allowed ? "" : Concat(Name(allowed), " asks for ", Name(wanted), "; ");
  if (answer.value == wanted) return Concat(level, chip, " runs ", Name(wanted));
  if (hardware.Algorithms(node).Contains(wanted) && Vetoed(hardware, wanted, tf32_veto)) {
    return Concat(level, kTf32VetoVariable, "=0 forbids ", Name(wanted));
  }
  return Concat(level, chip, " has no ", Name(wanted), " for ", names.Name(node), ", so ",
                Name(answer.value), " runs",
                answer.falls_short ? ", which falls short of the request" : "");
}

// What `hardware` runs at `node`, with the reason. `names.Name(node)` spells a node.
template <typename Names>
Effective Explain(const Names& names, const Hardware& hardware, Node node,
                  const Resolution& requested, bool tf32_veto) {
  Effective answer{requested, Runs(hardware, node, requested.value, tf32_veto), false, ""};
  answer.falls_short = !Satisfies(answer.value, Wanted(hardware, requested.value));
  answer.reason = WhyItRuns(names, hardware, node, answer, tf32_veto);
  return answer;
}

}  // namespace detail
}  // namespace mixprec

#endif  // MIXPREC_CHIPS_REASONS_H_
