// The `ops` of the `declare` section.
#ifndef MIXPREC_SRC_POLICY_SECTIONS_DECLARE_OPS_H_
#define MIXPREC_SRC_POLICY_SECTIONS_DECLARE_OPS_H_

#include "policy/section.h"

namespace mixprec::detail {

void ReadDeclaredOps(const Cursor& object, const Source& source, KeyClaims& claims,
                     KnownOps& known);

// Null if there are none.
Json DeclaredOpsJson(const KnownOps& known);

Json DescribeDeclaredOps();

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SECTIONS_DECLARE_OPS_H_
