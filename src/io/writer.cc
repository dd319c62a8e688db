// Policies, and their schema, as text.
#include "mixprec/config.h"
#include "mixprec/limits.h"
#include "nlohmann/json.hpp"
#include "policy/document.h"
#include "process/registry.h"

namespace mixprec {

std::string ToJson(const Policy& policy) {
  const detail::Json document =
      WriteDocument(detail::NamesFor(policy), detail::PolicyAccess::Of(policy));
  const std::string indented = document.dump(2) + "\n";
  return indented.size() <= kMaxFileBytes ? indented : document.dump() + "\n";
}

std::string PolicySchema() { return DescribeDocument(detail::BuiltInNames()).dump(2) + "\n"; }

}  // namespace mixprec
