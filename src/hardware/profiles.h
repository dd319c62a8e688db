// Chips as entries of a vocabulary.
#ifndef MIXPREC_SRC_HARDWARE_PROFILES_H_
#define MIXPREC_SRC_HARDWARE_PROFILES_H_

#include "absl/status/status.h"
#include "vocabulary/vocabulary.h"

namespace mixprec::detail {

// Every built-in name, chips included. Never destroyed.
const Vocabulary& BuiltInNames();

// Checks a profile's facts, and adds it.
absl::Status AddProfile(Vocabulary& names, const Chip& profile);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_HARDWARE_PROFILES_H_
