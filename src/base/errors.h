// Making and reading errors.
#ifndef MIXPREC_SRC_BASE_ERRORS_H_
#define MIXPREC_SRC_BASE_ERRORS_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/format.h"
#include "base/strings.h"

// Early returns, which Abseil itself offers only from 2026 on.
#define MIXPREC_RETURN_IF_ERROR(expression) \
  if (absl::Status failure = (expression); !failure.ok()) return failure

// Declares `name`, a reference to the value of a StatusOr.
#define MIXPREC_ASSIGN_OR_RETURN(name, expression) \
  auto name##_or = (expression);                   \
  if (!name##_or.ok()) return name##_or.status();  \
  auto& name = *name##_or /* NOLINT(bugprone-macro-parentheses): a declaration. */

namespace mixprec::detail {

inline std::string MessageOf(const absl::Status& status) {
  return std::string(ToStd(status.message()));
}

template <typename... Args>
absl::Status Invalid(fmt::string_view format, Args&&... args) {
  return absl::InvalidArgumentError(Format(format, std::forward<Args>(args)...));
}

template <typename... Args>
absl::Status OverLimit(fmt::string_view format, Args&&... args) {
  return absl::ResourceExhaustedError(Format(format, std::forward<Args>(args)...));
}

// OK if there is none.
inline absl::Status FromProblem(const std::string& problem) {
  return problem.empty() ? absl::OkStatus() : absl::InvalidArgumentError(problem);
}

inline absl::Status Prefixed(std::string_view where, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), Format("{}: {}", where, MessageOf(status))};
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_BASE_ERRORS_H_
