// Where the findings about an input go.
#ifndef MIXPREC_SRC_IO_DELIVER_H_
#define MIXPREC_SRC_IO_DELIVER_H_

#include <vector>

#include "base/report.h"
#include "process/warn.h"

namespace mixprec::detail {

// Hands them to `diagnostics`, or else the warnings to the sink. Returns the errors.
inline absl::Status Deliver(const Report& report, std::vector<Diagnostic>* diagnostics) {
  for (const Diagnostic& finding : report.findings()) {
    if (diagnostics != nullptr) {
      diagnostics->push_back(finding);
    } else if (finding.kind == Diagnostic::Kind::kWarning) {
      Warn(finding.message);
    }
  }
  return report.status();
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_IO_DELIVER_H_
