#include "config/format.h"
#include "mixprec/config.h"
#include "nlohmann/json.hpp"
#include "policy/legacy_views.h"
#include "policy/settings.h"

namespace mixprec {
namespace detail {
namespace {

using Output = nlohmann::ordered_json;

const char* Key(Section key) { return kSectionKeys[Index(key)]; }
const char* Key(AutocastKey key) { return kAutocastKeys[Index(key)]; }
const char* Key(DeclareKey key) { return kDeclareKeys[Index(key)]; }
const char* Key(BackendKey key) { return kBackendKeys[Index(key)]; }
const char* Key(DeviceKey key) { return kDeviceKeys[Index(key)]; }
const char* Key(ProfileKey key) { return kProfileKeys[Index(key)]; }

// Two kinds of value behave differently for having come from a flag, so they are written as one.
void WriteTree(const Vocabulary& vocabulary, Tree tree, Output& out) {
  if (const char* level = CouplingLevel(tree)) {
    out[Key(Section::kLegacy)][Name(LegacyFlag::kFloat32MatmulPrecision)] = level;
    tree.erase(kMkldnnMatmul);
    if (tree[kCudaMatmul].value == Precision::kTf32) tree.erase(kCudaMatmul);
  }
  const auto mkldnn = tree.find(Node{Backend::kMkldnn});
  if (mkldnn != tree.end() && mkldnn->second.source.flag == kFpmathModeFlag) {
    const Precision mode = mkldnn->second.value;
    out[Key(Section::kLegacy)][kFpmathModeFlag] = mode == Precision::kIeee ? "strict" : Name(mode);
    tree.erase(mkldnn);
  }
  for (auto it = tree.begin(); it != tree.end(); ++it) {
    const Node node = it->first;
    Output& backend = out[Key(Section::kFp32)][vocabulary.Name({node.backend})];
    const bool has_ops =
        std::next(it) != tree.end() && std::next(it)->first.backend == node.backend;
    (node.op == Op::kAll && !has_ops ? backend : backend[vocabulary.ops[Index(node.op)]]) =
        Name(it->second.value);
  }
}

void WriteLayer(const Vocabulary& vocabulary, const Layer& layer, Output& out) {
  WriteTree(vocabulary, layer.fp32, out);
  for (const auto& [flag, setting] : layer.allows) {
    out[Key(Section::kAccumulation)][Name(flag)] = setting.value;
  }
  const auto field = [&](DeviceType device, AutocastKey key) -> Output& {
    return out[Key(Section::kAutocast)][vocabulary.Device(device).name][Key(key)];
  };
  for (const auto& [device, setting] : layer.mode) {
    field(device, AutocastKey::kEnabled) = setting.value == Mode::kOnCudaTables
                                               ? Output(kCudaTablesValue)
                                               : Output(setting.value == Mode::kOn);
  }
  for (const auto& [device, setting] : layer.dtype) {
    // A capture can hold the unsupported dtype of a disabled region, which no file may have.
    if (RegionSupports(device, setting.value)) {
      field(device, AutocastKey::kDType) = Name(setting.value);
    }
  }
  for (const auto& [device, rules] : layer.rules) {
    Output::object_t ops;
    // Appended directly: inserting by key searches the whole object each time.
    for (const auto& [op, setting] : rules) ops.emplace_back(op, Name(setting.value));
    field(device, AutocastKey::kOps) = std::move(ops);
  }
}

Output ProfileJson(const Vocabulary& vocabulary, const Hardware& profile) {
  Output out = {{Key(ProfileKey::kKind), Name(profile.kind)}};
  for (const DTypeInfo& row : kDTypes) {
    const Support support = profile.SupportFor(row.id);
    if (support != Support::kUnsupported) out[Key(ProfileKey::kDTypes)][row.name] = Name(support);
  }
  for (const auto& [node, algorithms] : profile.offered) {
    out[Key(ProfileKey::kOffered)][vocabulary.Name(node)] = NamesIn(algorithms);
  }
  out[Key(ProfileKey::kTf32Speedup)] = profile.tf32_speedup;
  out[Key(ProfileKey::kBf16Speedup)] = profile.bf16_speedup;
  return out;
}

void WriteDeclarations(const Vocabulary& vocabulary, Output& out) {
  const Vocabulary& built_in = Vocabulary::BuiltIn();
  const auto entry = [&](DeclareKey key, const std::string& name) -> Output& {
    return out[Key(Section::kDeclare)][Key(key)][name];
  };
  for (const Node node : vocabulary.Nodes()) {
    const BackendRow& row = vocabulary.backends[Index(node.backend)];
    if (node.op == Op::kAll && !built_in.Check(node).ok()) {
      entry(DeclareKey::kBackends, row.name)[Key(BackendKey::kAccepts)] = NamesIn(row.accepts);
    } else if (Index(node.op) >= built_in.ops.size()) {
      entry(DeclareKey::kBackends, row.name)[Key(BackendKey::kOps)].push_back(
          vocabulary.ops[Index(node.op)]);
    }
  }
  for (std::size_t i = built_in.devices.size(); i < vocabulary.devices.size(); ++i) {
    const DeviceRow& row = vocabulary.devices[i];
    Output& device = entry(DeclareKey::kDevices, row.name);
    device[Key(DeviceKey::kDType)] = Name(row.dtype);
    if (row.table != DeviceType::kOther) {
      device[Key(DeviceKey::kOpsLike)] = built_in.Device(row.table).name;
    }
  }
  for (std::size_t i = built_in.hardware.size(); i < vocabulary.hardware.size(); ++i) {
    const Hardware& profile = *vocabulary.hardware[i];
    entry(DeclareKey::kHardware, profile.name) = ProfileJson(vocabulary, profile);
  }
}

}  // namespace
}  // namespace detail

std::string ToJson(const Policy& policy) {
  using detail::Section;
  const detail::Vocabulary& vocabulary = detail::Vocabulary::Current();
  const detail::Settings& settings = detail::PolicyAccess::Of(policy);
  using detail::Key;
  detail::Output out = {{Key(Section::kVersion), detail::kFormatVersion}};
  detail::WriteDeclarations(vocabulary, out);
  detail::WriteLayer(vocabulary, settings.base, out);
  for (const auto& [name, section] : settings.hardware) {
    detail::WriteLayer(vocabulary, section,
                       out[Key(Section::kHardware)][name] = detail::Output::object());
  }
  return out.dump(2) + "\n";
}

}  // namespace mixprec
