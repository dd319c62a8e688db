// The autocast settings of a layer: each device's switch, its dtype and its op rules.
#ifndef MIXPREC_SRC_POLICY_SECTIONS_AUTOCAST_H_
#define MIXPREC_SRC_POLICY_SECTIONS_AUTOCAST_H_

#include <string>
#include <string_view>
#include <vector>

#include "policy/section.h"

namespace mixprec::detail {

// As Section::list and Section::hash.
void ListAutocast(const Listing& listing, std::vector<Answer>& answers);
std::uint64_t HashAutocast(const Listing& listing);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SECTIONS_AUTOCAST_H_
