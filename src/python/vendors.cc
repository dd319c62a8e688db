// Vendors' settings, and PyTorch's flags.
#include <nanobind/stl/map.h>

#include "mixprec/adapters/torch_flags.h"
#include "mixprec/translate.h"
#include "python/record.h"

namespace mixprec::python {
namespace {

// One class serves every vendor.
using AnyTranslation = Translation<nb::object>;

template <typename Setting>
AnyTranslation ForPython(const Translation<Setting>& found) {
  return {nb::cast(found.setting, nb::rv_policy::copy), found.exact};
}

void BindTranslations(nb::module_& m) {
  Record<CublasSetting>(m, "CublasSetting",
                        "The numbers of a cublasComputeType_t and a cublasMath_t.")
      .Field("compute_type", &CublasSetting::compute_type)
      .Field("math_mode", &CublasSetting::math_mode);
  Record<XlaSetting>(m, "XlaSetting",
                     "The numbers of XLA's precision and algorithm, and JAX's name for the two.")
      .Field("precision", &XlaSetting::precision)
      .Field("algorithm", &XlaSetting::algorithm)
      .Field("jax_precision", &XlaSetting::jax_precision);
  Record<StableHloSetting>(m, "StableHloSetting",
                           "dot_general's precision, and the text of its algorithm attribute.")
      .Field("precision", &StableHloSetting::precision)
      .Field("algorithm", &StableHloSetting::algorithm);
  Record<AnyTranslation>(m, "Translation", "A vendor's setting.")
      .Field("setting",
             [](const AnyTranslation& self) { return nb::borrow<nb::any>(self.setting); })
      .Field("exact", &AnyTranslation::exact,
             "False where it is more accurate, for lack of an equal one.");

  const auto answer = "answer"_a;
  m.def(
      "to_cublas",
      [](Precision p, int version, bool pedantic, bool reduced) {
        return ForPython(ToCublas(p, {version, pedantic, reduced}));
      },
      answer, "cuda_version"_a, "pedantic"_a, "allow_reduced_reduction"_a);
  m.def(
      "to_cudnn", [](Precision p) { return ForPython(ToCudnn(p)); }, answer);
  m.def(
      "to_cudnn_graph", [](Precision p) { return ForPython(ToCudnnGraph(p)); }, answer);
  m.def(
      "to_miopen", [](Precision p, bool emulated) { return ForPython(ToMiopen(p, emulated)); },
      answer, "tf32_is_emulated"_a);
  m.def(
      "to_hipblaslt",
      [](Precision p, bool emulated) { return ForPython(ToHipblasLt(p, emulated)); }, answer,
      "tf32_is_emulated"_a);
  m.def(
      "to_onednn",
      [](Precision p, int major, int minor) { return ForPython(ToOneDnn(p, major, minor)); },
      answer, "major"_a, "minor"_a);
  m.def(
      "to_xla", [](Precision p) { return ForPython(ToXla(p)); }, answer);
  m.def(
      "to_xla_level", [](Precision p) { return ForPython(ToXlaLevel(p)); }, answer);
  m.def(
      "to_stablehlo", [](Precision p) { return ForPython(ToStableHlo(p)); }, answer);
  m.def(
      "to_triton",
      [](Precision p, Text target, bool has_bf16_passes) {
        constexpr const char* kTargets[] = {"nvidia", "gfx942", "other_amd", "nvidia_rounded"};
        return ForPython(ToTriton(
            p, Get(detail::ParseEnum<TritonTarget>("target", target, kTargets)), has_bf16_passes));
      },
      answer, "target"_a, "has_bf16_passes"_a);
}

using Nodes = std::map<std::string, std::string>;
using Switches = std::map<std::string, bool>;

void MakeFlags(TorchFlags* self, const std::string& level, bool cudnn, bool onednn,
               const Nodes& nodes, const Switches& allows) {
  TorchFlags flags{level, cudnn, onednn, {}, {}};
  for (const auto& [node, value] : nodes)
    flags.nodes[Get(ParseNode(node))] = Get(ParsePrecision(value));
  for (const auto& [flag, allowed] : allows) flags.allows[Get(ParseAccumulation(flag))] = allowed;
  new (self) TorchFlags(std::move(flags));
}

nb::typed<nb::dict, nb::str, nb::str> NodesOf(const TorchFlags& flags) {
  nb::dict nodes;
  for (const auto& [node, value] : flags.nodes) nodes[Name(node).c_str()] = TorchName(value);
  return nodes;
}

}  // namespace

void BindVendors(nb::module_& m) {
  BindTranslations(m);
  Record<TorchFlags>(m, "TorchFlags", "PyTorch's precision flags.")
      .Field("matmul_precision", &TorchFlags::matmul_precision)
      .Field("cudnn_allow_tf32", &TorchFlags::cudnn_allow_tf32)
      .Field("onednn_allow_tf32", &TorchFlags::onednn_allow_tf32)
      .Field("nodes", NodesOf, "Parents come before their children.")
      .Field("allows", &TorchFlags::allows)
      .def("__init__", MakeFlags, "matmul_precision"_a, "cudnn_allow_tf32"_a, "onednn_allow_tf32"_a,
           "nodes"_a, "allows"_a)
      .def("as_policy", [](const TorchFlags& self) {
        return FromTorchFlags(self, {"torch.backends", 0});
      });
  m.def("to_torch_flags", ToTorchFlags, "policy"_a, "has_bf16x9"_a);
  m.def("lost_in_torch_flags", LostInTorchFlags, "policy"_a, "held"_a);
}

}  // namespace mixprec::python
