#ifndef MIXPREC_SRC_POLICY_FINGERPRINT_H_
#define MIXPREC_SRC_POLICY_FINGERPRINT_H_

#include <cstdint>

#include "policy/settings.h"

namespace mixprec::detail {

std::uint64_t Fingerprint(const Settings& settings);
std::uint64_t Fingerprint(const Settings& settings, const Hardware& hardware);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_FINGERPRINT_H_
