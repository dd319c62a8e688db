// The C ABI's reports on a policy.
#include <algorithm>

#include "c_api/boundary.h"
#include "mixprec/analysis/diff.h"
#include "mixprec/analysis/report.h"
#include "mixprec/c_analysis.h"
#include "mixprec/resolve.h"

namespace mixprec::c_api {

#pragma GCC visibility push(default)
extern "C" {

mixprec_status mixprec_policy_report(const mixprec_policy* policy, const mixprec_hardware* hardware,
                                     char** json) {
  return Call({policy, json},
              [&] { return Give(ReportJson(policy->value, ChipOf(hardware)), json); });
}

mixprec_status mixprec_hardware_report(const mixprec_hardware* hardware, char** json) {
  return Call({hardware, json}, [&] { return Give(HardwareJson(hardware->profile), json); });
}

mixprec_status mixprec_hardware_warnings(const mixprec_hardware* hardware,
                                         const mixprec_policy* policy, char*** warnings) {
  return Call({hardware, policy, warnings}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(model, Resolve(policy->value, {{}, hardware->profile}, {}));
    return Give(WarningsIn(model.findings), warnings);
  });
}

mixprec_status mixprec_policy_check_modules(const mixprec_policy* policy, const char* const* names,
                                            size_t count, char*** complaints) {
  return Call({policy, IfAny(count, names), complaints}, [&] {
    if (std::count(names, names + count, nullptr) != 0) return detail::Invalid("a name is null");
    MIXPREC_ASSIGN_OR_RETURN(model, Resolve(policy->value, {}, {names, names + count}));
    return Give(WarningsIn(model.findings), complaints);
  });
}

mixprec_status mixprec_policy_diff(const mixprec_policy* left, const mixprec_policy* right,
                                   char*** differences) {
  return Call({left, right, differences}, [&] {
    std::vector<std::string> texts;
    for (const Difference& one : Diff(left->value, right->value))
      texts.insert(texts.end(), {one.key, one.left, one.right});
    return Give(texts, differences);
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace mixprec::c_api
