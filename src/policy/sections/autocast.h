// The autocast settings of a layer: each device's switch, its dtype and its op rules.
#ifndef MIXPREC_SRC_POLICY_SECTIONS_AUTOCAST_H_
#define MIXPREC_SRC_POLICY_SECTIONS_AUTOCAST_H_

#include <string>
#include <string_view>
#include <vector>

#include "policy/section.h"

namespace mixprec::detail {

// After a family's name, this stands for the overloads that only the family's rule covers.
inline constexpr std::string_view kAnyOverload = ".*";

Sourced<Mode> ResolveMode(const Layer& layer, DeviceType device);
Sourced<DType> ResolveDType(const Vocabulary& names, const Layer& layer, DeviceType device);
AutocastState ResolveState(const Vocabulary& names, const Layer& layer, DeviceType device);

// The user's rule that covers an overload, if any. Does not allocate.
const Setting<OpRule>* UserRule(const Layer& layer, DeviceType device,
                                std::string_view overload_key);
// That, or else the rule in the table that the device uses.
Sourced<OpRule> ResolveRule(const Vocabulary& names, const Layer& layer, DeviceType device,
                            std::string_view overload_key);
// The rules that, laid over `layer`, undo those of its rules that name a dtype.
Layer EndFixedDTypes(const Layer& layer, const Origin& source);
// As Policy::ListedOps.
std::vector<std::string> ListedOps(const Vocabulary& names, const Layer& layer, DeviceType device);

// As Section::list and Section::hash.
void ListAutocast(const Listing& listing, std::vector<Answer>& answers);
std::uint64_t HashAutocast(const Listing& listing);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SECTIONS_AUTOCAST_H_
