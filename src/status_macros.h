// Early returns for absl::Status, which Abseil itself offers only from 2026 on.
#ifndef MIXPREC_SRC_STATUS_MACROS_H_
#define MIXPREC_SRC_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"

#define MIXPREC_RETURN_IF_ERROR(expression) \
  if (absl::Status failure = (expression); !failure.ok()) return failure

// Declares `name`, a reference to the value of a StatusOr.
#define MIXPREC_ASSIGN_OR_RETURN(name, expression) \
  auto name##_or = (expression);                   \
  if (!name##_or.ok()) return name##_or.status();  \
  auto& name = *name##_or /* NOLINT(bugprone-macro-parentheses): a declaration. */

#endif  // MIXPREC_SRC_STATUS_MACROS_H_
