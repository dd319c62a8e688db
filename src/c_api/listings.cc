// The C ABI's listings and diagnostics.
#include "base/lookup.h"
#include "c_api/boundary.h"

namespace mixprec::c_api {
namespace {

template <typename Value>
std::vector<std::string> NamesOfAll(const std::vector<Value>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const Value value : values) names.push_back(Name(value));
  return names;
}

template <typename Apply>
absl::Status Diagnose(mixprec_diagnostic_sink sink, void* user, Apply apply) {
  if (sink == nullptr) return absl::InvalidArgumentError("the sink is null");
  std::vector<Diagnostic> found;
  absl::Status status = apply(&found);
  for (const Diagnostic& one : found)
    sink(static_cast<mixprec_diagnostic>(one.kind), one.message.c_str(), user);
  return status;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

mixprec_status mixprec_list_nodes(char*** names) {
  return Call({names}, [&] { return Give(NamesOfAll(AllNodes()), names); });
}

mixprec_status mixprec_list_devices(char*** names) {
  return Call({names}, [&] { return Give(NamesOfAll(AllDeviceTypes()), names); });
}

mixprec_status mixprec_list_hardware(char*** names) {
  return Call({names}, [&] { return Give(detail::NamesOf(AllHardware()), names); });
}

mixprec_status mixprec_policy_list_ops(const mixprec_policy* policy, mixprec_device device,
                                       char*** names) {
  return Call({policy, names}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToDevice(device));
    return Give(policy->value.ListedOps(known), names);
  });
}

mixprec_status mixprec_hardware_caveats(const mixprec_hardware* hardware,
                                        const mixprec_policy* policy, char*** caveats) {
  return Call({hardware, policy, caveats},
              [&] { return Give(Caveats(policy->value, hardware->profile), caveats); });
}

mixprec_status mixprec_policy_check_file(mixprec_policy* policy, const char* path,
                                         mixprec_diagnostic_sink sink, void* user) {
  return Call({policy, path}, [&] {
    return Diagnose(sink, user, [&](auto* found) { return ApplyFile(policy->value, path, found); });
  });
}

mixprec_status mixprec_policy_check_json(mixprec_policy* policy, const char* json, size_t size,
                                         mixprec_diagnostic_sink sink, void* user) {
  return Call({policy, json}, [&] {
    return Diagnose(sink, user, [&](auto* found) {
      return ApplyJson(policy->value, {json, size}, "<json>", found);
    });
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace mixprec::c_api
