// Chips, vendors' settings and PyTorch's flags.
#include <map>

#include "mixprec/adapters/torch_flags.h"
#include "mixprec/analysis/report.h"
#include "python/binding.h"

namespace mixprec::python {
namespace {

Precision Parsed(Text answer) { return Get(ParsePrecision(answer)); }

template <typename Setting>
nb::tuple Pair(const Translation<Setting>& result) {
  return nb::make_tuple(result.setting, result.exact);
}

nb::tuple Pair(const Translation<XlaSetting>& result) {
  const auto [precision, algorithm, jax_precision] = result.setting;
  return nb::make_tuple(nb::make_tuple(precision, algorithm, jax_precision), result.exact);
}

// TorchFlags by name: the level, the two switches, the nodes and the accumulation flags.
using NamedFlags =
    std::tuple<std::string, bool, bool, std::vector<std::pair<std::string, std::string>>,
               std::map<std::string, bool>>;

NamedFlags Named(const TorchFlags& flags) {
  NamedFlags named{flags.matmul_precision, flags.cudnn_allow_tf32, flags.onednn_allow_tf32, {}, {}};
  for (const auto& [node, value] : flags.nodes)
    std::get<3>(named).emplace_back(Name(node), TorchName(value));
  for (const auto& [flag, allowed] : flags.allows) std::get<4>(named)[Name(flag)] = allowed;
  return named;
}

TorchFlags Unnamed(const NamedFlags& named) {
  const auto& [level, cudnn, onednn, nodes, allows] = named;
  TorchFlags flags{level, cudnn, onednn, {}, {}};
  for (const auto& [node, value] : nodes) flags.nodes[Get(ParseNode(node))] = Parsed(value);
  for (const auto& [flag, allowed] : allows) flags.allows[ParseAccumulation(flag)] = allowed;
  return flags;
}

}  // namespace

void BindVendors(nb::module_& m) {
  m.def("hardware_json", [](Text name) { return HardwareJson(Get(FindHardware(name))); });
  m.def("caveats",
        [](const Policy& policy, Text name) { return Caveats(policy, Get(FindHardware(name))); });
  m.def("hardware_names", [] { return detail::NamesOf(AllHardware()); });
  m.def("device_types", [] {
    std::vector<std::string> names;
    for (const DeviceType device : AllDeviceTypes()) names.push_back(Name(device));
    return names;
  });

  m.def("to_cublas",
        [](Text answer, int cuda_version, bool pedantic, bool allow_reduced_reduction) {
          const auto [setting, exact] =
              ToCublas(Parsed(answer), {cuda_version, pedantic, allow_reduced_reduction});
          return nb::make_tuple(nb::make_tuple(setting.compute_type, setting.math_mode), exact);
        });
  m.def("to_cudnn", [](Text answer) { return Pair(ToCudnn(Parsed(answer))); });
  m.def("to_cudnn_graph", [](Text answer) { return Pair(ToCudnnGraph(Parsed(answer))); });
  m.def("to_miopen",
        [](Text answer, bool emulated) { return Pair(ToMiopen(Parsed(answer), emulated)); });
  m.def("to_hipblaslt",
        [](Text answer, bool emulated) { return Pair(ToHipblasLt(Parsed(answer), emulated)); });
  m.def("to_onednn", [](Text answer, int major, int minor) {
    return Pair(ToOneDnn(Parsed(answer), major, minor));
  });
  m.def("to_xla", [](Text answer) { return Pair(ToXla(Parsed(answer))); });
  m.def("to_xla_level", [](Text answer) { return Pair(ToXlaLevel(Parsed(answer))); });
  m.def("to_stablehlo", [](Text answer) {
    const Translation<StableHloSetting> result = ToStableHlo(Parsed(answer));
    return nb::make_tuple(nb::make_tuple(result.setting.precision, result.setting.algorithm),
                          result.exact);
  });
  m.def("to_triton", [](Text answer, Text target, bool has_bf16_passes) {
    constexpr const char* kTargets[] = {"nvidia", "gfx942", "other_amd"};
    return Pair(ToTriton(Parsed(answer),
                         Get(detail::ParseEnum<TritonTarget>("target", target, kTargets)),
                         has_bf16_passes));
  });

  m.def("to_torch_flags", [](const Policy& policy, bool has_bf16x9) {
    return Named(ToTorchFlags(policy, has_bf16x9));
  });
  m.def("from_torch_flags", [](const NamedFlags& flags) {
    return FromTorchFlags(Unnamed(flags), {"torch.backends", 0});
  });
  m.def("lost_in_torch_flags", [](const Policy& policy, const Policy& held) {
    std::vector<std::pair<std::vector<std::string>, std::string>> lost;
    for (const Answer& answer : LostInTorchFlags(policy, held))
      lost.emplace_back(answer.path, answer.value);
    return lost;
  });
}

}  // namespace mixprec::python
