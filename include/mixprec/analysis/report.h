// What `mixprec show` says about a policy.
#ifndef MIXPREC_ANALYSIS_REPORT_H_
#define MIXPREC_ANALYSIS_REPORT_H_

#include <string>
#include <vector>

#include "mixprec/answers.h"
#include "mixprec/detail/macros.h"

namespace mixprec {

// The answers that are worth showing: all but the details that were left at their defaults.
MIXPREC_API std::vector<Answer> ShownAnswers(const Policy& policy,
                                             const Hardware* hardware = nullptr);

// The policy's fingerprint, or its effective one, as 16 hex digits.
MIXPREC_API std::string FingerprintText(const Policy& policy, const Hardware* hardware = nullptr);

// Both of those as the JSON of `mixprec show --json`.
MIXPREC_API std::string ReportJson(const Policy& policy, const Hardware* hardware = nullptr);

// A profile as the JSON of `mixprec hardware NAME --json`.
MIXPREC_API std::string HardwareJson(const Hardware& hardware);

}  // namespace mixprec

#endif  // MIXPREC_ANALYSIS_REPORT_H_
