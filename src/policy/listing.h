// A whole policy's answers, as a list and as a hash.
#ifndef MIXPREC_SRC_POLICY_LISTING_H_
#define MIXPREC_SRC_POLICY_LISTING_H_

#include <cstdint>
#include <vector>

#include "policy/section.h"

namespace mixprec::detail {

// As Answers.
std::vector<Answer> ListAnswers(const Vocabulary& names, const Settings& settings,
                                const Hardware* hardware, const Settings& beside);

// Users keep these, so docs/concepts.md specifies them.
std::uint64_t Fingerprint(const Vocabulary& names, const Settings& settings);
std::uint64_t Fingerprint(const Vocabulary& names, const Settings& settings,
                          const Hardware& hardware);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_LISTING_H_
