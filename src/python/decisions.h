// Answers that policies and plans both give.
#ifndef MIXPREC_SRC_PYTHON_DECISIONS_H_
#define MIXPREC_SRC_PYTHON_DECISIONS_H_

#include "python/binding.h"

namespace mixprec::python {

// Casts, with the call that they are for.
struct Decision {
  std::vector<Input> inputs;
  Casts casts;
  Sourced<OpRule> rule;
};

// A chip's decision, with its reason in words.
struct ExplainedRecipe {
  RecipeDecision decision;
  std::string reason;
};

}  // namespace mixprec::python

#endif  // MIXPREC_SRC_PYTHON_DECISIONS_H_
