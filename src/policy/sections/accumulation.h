// The accumulation switches of a layer.
#ifndef MIXPREC_SRC_POLICY_SECTIONS_ACCUMULATION_H_
#define MIXPREC_SRC_POLICY_SECTIONS_ACCUMULATION_H_

#include "policy/section.h"

namespace mixprec::detail {

Sourced<bool> ResolveAllows(const Layer& layer, Accumulation flag);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SECTIONS_ACCUMULATION_H_
