// The words for why a recipe does not run.
#include "base/lookup.h"
#include "mixprec/profile.h"
#include "mixprec/rules/recipe_spelling.h"

namespace mixprec {

std::string Reason(const RecipeDecision& decision, const Hardware& hardware) {
  const std::string chip = detail::Escape(hardware.name);
  const char* reason = Info(decision.obstacle).reason;
  if (decision.obstacle == Obstacle::kElement)
    return Format("{} has no {}", chip, Name(decision.lacking.element));
  if (decision.obstacle == Obstacle::kScaling)
    return Format("{} has no {} scales", chip, detail::ScalingText(decision.lacking));
  if (decision.multiple == 0) return reason;
  return Format("{}: {} is no multiple of {}", reason, decision.size, decision.multiple);
}

}  // namespace mixprec
