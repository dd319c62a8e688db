// The answers in which two policies differ. Sources and spellings do not count.
#ifndef MIXPREC_ANALYSIS_DIFF_H_
#define MIXPREC_ANALYSIS_DIFF_H_

#include <string>
#include <vector>

#include "mixprec/detail/macros.h"
#include "mixprec/policy.h"
#include "mixprec/profile.h"

namespace mixprec {

struct Difference {
  std::string key;  // As Answer::Key, after "hardware.NAME." if only that section differs so.
  std::string left;
  std::string right;  // Either is "absent" for a name that only the other policy has.
};

// Sorted by key, with each hardware section's differences after the rest.
MIXPREC_API std::vector<Difference> Diff(const Policy& left, const Policy& right);

// What differs when each policy runs on its chip. Pass one chip twice to compare policies there.
MIXPREC_API std::vector<Difference> Diff(const Policy& left, const Hardware& left_hardware,
                                         const Policy& right, const Hardware& right_hardware);

}  // namespace mixprec

#endif  // MIXPREC_ANALYSIS_DIFF_H_
