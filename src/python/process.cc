// The process policy, and the fast queries of this thread's view.
#include <map>

#include "python/record.h"

namespace mixprec::python {
namespace {

// Parsing a name would cost more than all the rest of a query. The GIL guards the map.
Node NodeCalled(Text name) {
  static auto* const kKnown = new std::map<std::string, Node, std::less<>>;
  if (const Node* found = detail::FindOrNull(*kKnown, name)) return *found;
  const Node node = Get(ParseNode(name));
  if (kKnown->size() > kMaxBackends * kMaxOps) kKnown->clear();
  return kKnown->emplace(name, node).first->second;
}

BoundHardware Bound(Text name) { return Get(BindHardware(name)); }

const char* QueryPrecision(Text name, const std::optional<Text>& hardware) {
  const Node node = NodeCalled(name);
  SettleScopes();
  return Name(hardware ? Bound(*hardware).Fp32Precision(node.backend, node.op)
                       : Fp32Precision(node.backend, node.op));
}

void Update(const std::function<absl::Status(Policy&)>& edit) {
  Check(WithoutGil([&] { return UpdateProcessPolicy(edit); }));
}

}  // namespace

void BindProcess(nb::module_& m) {
  const auto hardware = "hardware"_a.none();
  Record<AutocastState>(m, "AutocastState",
                        "Whether autocast is on for a device, and the dtype that it casts to.")
      .Field("enabled", &AutocastState::enabled)
      .Field("dtype", &AutocastState::dtype);
  m.def("fp32_precision", QueryPrecision, "node"_a, hardware);
  m.def(
      "allows",
      [](Accumulation flag, const std::optional<Text>& chip) {
        SettleScopes();
        return chip ? Bound(*chip).Allows(flag) : Allows(flag);
      },
      "flag"_a, hardware);
  m.def(
      "autocast_state",
      [](DeviceType device, const std::optional<Text>& chip) {
        SettleScopes();
        return chip ? Bound(*chip).CurrentAutocast(device) : CurrentAutocast(device);
      },
      "device"_a, hardware);
  m.def(
      "legacy",
      [](Text name, const Site& site) {
        SettleScopes();
        const LegacyFlag flag =
            Get(detail::ParseEnum<LegacyFlag>("legacy flag", name, kLegacyFlags));
        return Get(WithoutGil([&] { return ReadLegacy(CurrentPolicy(), flag, ToCallSite(site)); }));
      },
      "flag"_a, "site"_a);

  m.def("current_policy", [] {
    SettleScopes();
    return CurrentPolicy();
  });
  m.def("process_policy", ProcessPolicy);
  m.def(
      "set_process_policy",
      [](const Policy& policy) { Check(WithoutGil([&] { return SetProcessPolicy(policy); })); },
      "policy"_a);
  m.def(
      "update",
      [](const std::vector<std::pair<std::string, std::string>>& settings, const Site& site) {
        Update([&](Policy& policy) {
          for (const auto& [key, value] : settings) {
            MIXPREC_RETURN_IF_ERROR(ApplySetting(policy, key, value, nullptr, ToCallSite(site)));
          }
          return absl::OkStatus();
        });
      },
      "settings"_a, "site"_a);
  m.def("apply_environment",
        [] { Update([](Policy& policy) { return ApplyEnvironment(policy); }); });
}

}  // namespace mixprec::python
