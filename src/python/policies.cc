// Policies as values: making, reading and comparing them.
#include <nanobind/stl/map.h>

#include "mixprec/analysis/diff.h"
#include "mixprec/analysis/report.h"
#include "mixprec/answers.h"
#include "python/decisions.h"
#include "python/record.h"

namespace mixprec::python {
namespace {

// A changed copy, since Python's policies are immutable.
Policy Edited(Policy policy, const std::function<absl::Status(Policy&)>& edit) {
  Check(WithoutGil([&] { return edit(policy); }));
  return policy;
}

Text TextOf(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

Decision Decide(const Policy& whole, DeviceType device, Text op, const std::vector<Input>& inputs,
                bool has_dtype_arg, const Hardware* chip, Text if_not_native) {
  constexpr const char* kChoices[] = {"fail", "widen", "keep"};
  const IfNotNative choice = Get(detail::ParseEnum<IfNotNative>("choice", if_not_native, kChoices));
  const OpHandle handle = Get(GetOpHandle(op));
  const Policy policy = chip != nullptr ? whole.ForHardware(chip->name) : whole;
  Casts casts = policy.Autocast(device, handle.name(), inputs, has_dtype_arg);
  Check(CastStatus(casts, op));
  if (chip != nullptr) casts.dtype = Get(chip->ChooseDType(casts.dtype, choice));
  return {inputs, casts,
          policy.AutocastEnabled(device).value ? policy.Rule(device, handle.name())
                                               : Sourced<OpRule>()};
}

void BindAnswers(nb::module_& m) {
  Record<Answer>(m, "Answer", "One thing that a policy says, and why.")
      .Field("key", &Answer::Key, "As in fp32_precision.cuda.matmul or autocast.cuda.dtype.")
      .Field("value", &Answer::value)
      .Field(
          "source", [](const Answer& self) { return Describe(self.source); },
          "The file, call, variable or module rule that gave the value, or default.")
      .Field(
          "details",
          [](const Answer& self) {
            return std::map<std::string, std::string>(self.details.begin(), self.details.end());
          },
          "The further facts of `mixprec show --json`, such as from and reason.");
  Record<Difference>(m, "Difference", "An answer in which two policies differ.")
      .Field("key", &Difference::key)
      .Field("left", &Difference::left)
      .Field("right", &Difference::right);
  nb::class_<Input>(m, "Input", "A tensor argument. Its dtype can be None if it is no float.")
      .def(
          "__init__",
          [](Input* self, const std::optional<Text>& dtype, Text device) {
            new (self)
                Input{DTypeOrNone(dtype), ParseDeviceType(device).value_or(DeviceType::kOther)};
          },
          "dtype"_a.none(), "device"_a);
  Record<Decision>(m, "Decision", "What autocast does to one call.")
      .Field(
          "dtypes",
          [](const Decision& self) {
            nb::list dtypes;
            for (const Input input : self.inputs) dtypes.append(OrNone(self.casts.For(input)));
            return nb::typed<nb::tuple, nb::str, nb::ellipsis>(nb::tuple(dtypes));
          },
          "The dtype that each input gets.")
      .Field(
          "dtype_arg", [](const Decision& self) { return OrNone(self.casts.dtype_arg); },
          "What to pass as the op's dtype argument, if anything.")
      .Field("rule", [](const Decision& self) { return Name(self.rule.value); })
      .Field("source", [](const Decision& self) { return Describe(self.rule.source); });
}

}  // namespace

void BindPolicies(nb::module_& m) {
  BindAnswers(m);
  const auto hardware = "hardware"_a.none();
  nb::class_<Policy>(m, "Policy")
      .def(nb::init<>())
      .def(
          "with_file",
          [](const Policy& self, const nb::bytes& path) {
            return Edited(self, [name = TextOf(path)](Policy& p) { return ApplyFile(p, name); });
          },
          "path"_a)
      .def(
          "with_json",
          [](const Policy& self, Text json, Text name, bool quietly) {
            std::vector<Diagnostic> unheard;
            return Edited(self, [&](Policy& p) {
              return ApplyJson(p, json, name, quietly ? &unheard : nullptr);
            });
          },
          "json"_a, "name"_a, "quietly"_a = false)
      .def(
          "with_setting",
          [](const Policy& self, Text key, Text value, const Site& site) {
            return Edited(self, [&](Policy& p) {
              return ApplySetting(p, key, value, nullptr, ToCallSite(site));
            });
          },
          "key"_a, "value"_a, "site"_a)
      .def("with_environment",
           [](const Policy& self) {
             return Edited(self, [](Policy& p) { return ApplyEnvironment(p); });
           })
      .def(
          "find_hardware",
          [](const Policy& self, Text name) { return Get(FindHardware(self, name)); }, "name"_a)
      .def("hardware_names", [](const Policy& self) { return detail::NamesOf(AllHardware(self)); })
      .def("hardware_sections", &Policy::HardwareSections)
      .def("for_hardware", &Policy::ForHardware, "name"_a)
      .def(
          "for_module",
          [](const Policy& self, Text path) {
            return WithoutGil([&] { return self.ForModule(path); });
          },
          "path"_a)
      .def("to_json", ToJson)
      .def("fingerprint", FingerprintText, hardware)
      .def(
          "answers", [](const Policy& self, const Hardware* chip) { return Answers(self, chip); },
          hardware)
      .def(
          "diff",
          [](const Policy& self, const Policy& other, const Hardware* chip) {
            return chip != nullptr ? Diff(self, *chip, other, *chip) : Diff(self, other);
          },
          "other"_a, hardware)
      .def("decide", Decide, "device"_a, "op"_a, "inputs"_a, "has_dtype_arg"_a, hardware,
           "if_not_native"_a)
      .def(
          "fp32_precision",
          [](const Policy& self, Text name) {
            const Node node = Get(ParseNode(name));
            return self.Fp32Precision(node.backend, node.op);
          },
          "node"_a)
      .def("caveats", Caveats, "hardware"_a)
      .def("nvidia_tf32_vetoed", &Policy::NvidiaTf32Vetoed);
}

}  // namespace mixprec::python
