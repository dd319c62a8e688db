// The process policy, and the fast queries of this thread's view.
#include <map>

#include "python/binding.h"

namespace mixprec::python {
namespace {

// Parsing a name would cost more than all the rest of a query. The GIL guards `known`.
template <typename Value, typename Parse>
const Value& Remember(std::map<std::string, Value, std::less<>>& known, Text name, Parse parse) {
  if (const Value* found = detail::FindOrNull(known, name)) return *found;
  const Value value = Get(parse(name));
  if (known.size() > kMaxBackends * kMaxOps) known.clear();
  return known.emplace(name, value).first->second;
}

BoundHardware Bound(Text name) {
  static auto* const kKnown = new std::map<std::string, BoundHardware, std::less<>>;
  return Remember(*kKnown, name, BindHardware);
}

const char* QueryPrecision(Text name, const std::optional<Text>& hardware) {
  static auto* const kKnown = new std::map<std::string, Node, std::less<>>;
  const Node node = Remember(*kKnown, name, ParseNode);
  SettleScopes();
  return Name(hardware ? Bound(*hardware).Fp32Precision(node.backend, node.op)
                       : Fp32Precision(node.backend, node.op));
}

void Update(const std::function<absl::Status(Policy&)>& edit) {
  Check(Warning([&] { return UpdateProcessPolicy(edit); }));
}

}  // namespace

void BindProcess(nb::module_& m) {
  const auto none = nb::arg().none();
  m.def("fp32_precision", QueryPrecision, nb::arg(), none);
  m.def(
      "allows",
      [](Text name, const std::optional<Text>& hardware) {
        SettleScopes();
        return hardware ? Bound(*hardware).Allows(ParseAccumulation(name))
                        : Allows(ParseAccumulation(name));
      },
      nb::arg(), none);
  m.def(
      "autocast_state",
      [](Text name, const std::optional<Text>& hardware) {
        SettleScopes();
        const DeviceType device = Get(ParseDeviceType(name));
        const AutocastState state =
            hardware ? Bound(*hardware).CurrentAutocast(device) : CurrentAutocast(device);
        return nb::make_tuple(state.enabled, Name(state.dtype));
      },
      nb::arg(), none);
  m.def("legacy", [](Text name, const Site& site) {
    SettleScopes();
    const LegacyFlag flag = Get(detail::ParseEnum<LegacyFlag>("legacy flag", name, kLegacyFlags));
    return Get(Warning([&] { return ReadLegacy(CurrentPolicy(), flag, ToCallSite(site)); }));
  });
  m.def("current_policy", [] {
    SettleScopes();
    return CurrentPolicy();
  });
  m.def("process_policy", ProcessPolicy);
  m.def("set_process_policy",
        [](const Policy& policy) { Check(Warning([&] { return SetProcessPolicy(policy); })); });
  m.def("update",
        [](const std::vector<std::pair<std::string, std::string>>& settings, const Site& site) {
          Update([&](Policy& policy) {
            for (const auto& [key, value] : settings) {
              MIXPREC_RETURN_IF_ERROR(ApplySetting(policy, key, value, nullptr, ToCallSite(site)));
            }
            return absl::OkStatus();
          });
        });
  m.def("apply_environment",
        [] { Update([](Policy& policy) { return ApplyEnvironment(policy); }); });
}

}  // namespace mixprec::python
