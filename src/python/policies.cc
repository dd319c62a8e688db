// Policies as values: making, reading and comparing them.
#include <tuple>
#include <vector>

#include "mixprec/analysis/diff.h"
#include "mixprec/analysis/module_report.h"
#include "mixprec/analysis/report.h"
#include "python/binding.h"

namespace mixprec::python {
namespace {

// A changed copy, since Python's policies are immutable.
template <typename Edit>
Policy Edited(Policy policy, Edit edit) {
  Check(Warning([&] { return edit(policy); }));
  return policy;
}

nb::list ListAnswers(const std::vector<Answer>& answers) {
  nb::list list;
  for (const Answer& answer : answers) {
    list.append(nb::make_tuple(answer.path, answer.value, Describe(answer.source), answer.details));
  }
  return list;
}

nb::list ListDifferences(const std::vector<Difference>& differences) {
  nb::list list;
  for (const Difference& one : differences)
    list.append(nb::make_tuple(one.key, one.left, one.right));
  return list;
}

// One call as `policy` would decide it. With `region`, autocast is on in that dtype.
nb::tuple Decide(Policy policy, Text device_name, Text op,
                 const std::vector<std::pair<std::string, std::string>>& given, bool has_dtype_arg,
                 const std::optional<Text>& region, const std::optional<Text>& hardware,
                 Text if_not_native) {
  constexpr const char* kChoices[] = {"fail", "widen", "keep"};
  const IfNotNative choice = Get(detail::ParseEnum<IfNotNative>("choice", if_not_native, kChoices));
  const DeviceType device = Get(ParseDeviceType(device_name));
  const OpHandle handle = Get(GetOpHandle(op));
  const std::optional<Hardware> chip = ChipOrNone(hardware);
  if (chip.has_value()) policy = policy.ForHardware(chip->name);
  if (region.has_value()) {
    Check(policy.SetAutocastEnabled(device, true));
    Check(policy.SetAutocastDType(device, DTypeOrNone(region)));
  }
  std::vector<Input> inputs;
  inputs.reserve(given.size());
  for (const auto& [dtype, where] : given) {
    inputs.push_back({dtype.empty() ? DType::kNone : Get(ParseDType(dtype)),
                      ParseDeviceType(where).value_or(DeviceType::kOther)});
  }
  Casts casts = policy.Autocast(device, handle.name(), inputs, has_dtype_arg);
  Check(CastStatus(casts, op));
  if (chip.has_value()) casts.dtype = Get(chip->ChooseDType(casts.dtype, choice));
  nb::list dtypes;
  for (const Input input : inputs) dtypes.append(NameOrNone(casts.For(input)));
  const Sourced<OpRule> rule =
      policy.AutocastEnabled(device).value ? policy.Rule(device, handle.name()) : Sourced<OpRule>();
  return nb::make_tuple(nb::tuple(dtypes), NameOrNone(casts.dtype_arg), Name(rule.value),
                        Describe(rule.source));
}

// The rule and its source, or nothing if the user gave none.
std::optional<std::pair<std::string, std::string>> UsersRule(const Policy& policy, Text device,
                                                             Text op) {
  const auto [rule, source] = policy.Rule(Get(ParseDeviceType(device)), op);
  if (source.kind == Source::Kind::kDefault) return std::nullopt;
  return std::pair(Name(rule), Describe(source));
}

// Each name's group; each group's rules, those that decide and one of its names; the complaints.
nb::tuple Report(const Policy& policy, const std::vector<std::string>& names) {
  const ModuleReport report = ReportModules(policy, names);
  nb::list groups;
  for (const ModuleReport::Group& group : report.groups)
    groups.append(nb::make_tuple(group.rules, group.deciding, group.example));
  return nb::make_tuple(report.group_of, groups, report.Complaints());
}

}  // namespace

void BindPolicies(nb::module_& m) {
  const auto none = nb::arg().none();
  nb::class_<Policy>(m, "Policy")
      .def(nb::init<>())
      .def("with_file",
           [](const Policy& self, const nb::bytes& path) {
             const std::string name(path.c_str(), path.size());
             return Edited(self, [&](Policy& p) { return ApplyFile(p, name); });
           })
      .def("with_json",
           [](const Policy& self, Text json, Text name) {
             return Edited(self, [&](Policy& p) { return ApplyJson(p, json, name); });
           })
      .def("with_setting",
           [](const Policy& self, Text key, Text value, const Site& site) {
             return Edited(self, [&](Policy& p) {
               return ApplySetting(p, key, value, nullptr, ToCallSite(site));
             });
           })
      .def("with_environment",
           [](const Policy& self) {
             return Edited(self, [](Policy& p) { return ApplyEnvironment(p); });
           })
      .def("for_hardware", [](const Policy& self,
                              Text name) { return self.ForHardware(Get(FindHardware(name)).name); })
      .def("for_module", &Policy::ForModule)
      .def("module_settings", ModuleSettings)
      .def("module_rules",
           [](const Policy& self) {
             std::vector<std::vector<std::string>> patterns;
             for (const ModuleRule& rule : ModuleRules(self)) patterns.push_back(rule.patterns);
             return patterns;
           })
      .def("report_modules", Report)
      .def("hardware_sections", &Policy::HardwareSections)
      .def("to_json", ToJson)
      .def(
          "fingerprint",
          [](const Policy& self, const std::optional<Text>& hardware) {
            const std::optional<Hardware> chip = ChipOrNone(hardware);
            return FingerprintText(self, chip ? &*chip : nullptr);
          },
          none)
      .def(
          "answers",
          [](const Policy& self, const std::optional<Text>& hardware) {
            const std::optional<Hardware> chip = ChipOrNone(hardware);
            return ListAnswers(Answers(self, chip ? &*chip : nullptr));
          },
          none)
      .def(
          "diff",
          [](const Policy& self, const Policy& other, const std::optional<Text>& hardware) {
            const std::optional<Hardware> chip = ChipOrNone(hardware);
            return ListDifferences(chip ? Diff(self, *chip, other, *chip) : Diff(self, other));
          },
          nb::arg(), none)
      .def("decide", Decide, nb::arg(), nb::arg(), nb::arg(), nb::arg(), none, none, nb::arg())
      .def("users_rule", UsersRule)
      .def("users_ops",
           [](const Policy& self, Text name) {
             std::vector<std::string> ops;
             for (const std::string& op : self.ListedOps(Get(ParseDeviceType(name)))) {
               if (UsersRule(self, name, op).has_value()) ops.push_back(op);
             }
             return ops;
           })
      // The switch and the dtype, each None unless it is set.
      .def("autocast_settings",
           [](const Policy& self, Text name) {
             const DeviceType device = Get(ParseDeviceType(name));
             const auto [enabled, enabled_by] = self.AutocastEnabled(device);
             const auto [dtype, dtype_by] = self.AutocastDType(device);
             return nb::make_tuple(
                 enabled_by.kind != Source::Kind::kDefault ? std::optional(enabled) : std::nullopt,
                 NameOrNone(dtype_by.kind != Source::Kind::kDefault ? dtype : DType::kNone));
           })
      .def("autocast_dtype",
           [](const Policy& self, Text device) {
             return Name(self.AutocastDType(Get(ParseDeviceType(device))).value);
           })
      .def("nvidia_tf32_vetoed", &Policy::NvidiaTf32Vetoed);

  // Two other processes' policies, which may declare one name differently.
  m.def("diff_json", [](Text left, Text right) {
    std::vector<Diagnostic> unheard;
    Policy first;
    Check(ApplyJson(first, left, "left", &unheard));
    Policy second;
    Check(ApplyJson(second, right, "right", &unheard));
    return ListDifferences(Diff(first, second));
  });
}

}  // namespace mixprec::python
