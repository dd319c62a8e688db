// How one layer of settings goes over another.
#ifndef MIXPREC_RULES_LAYERING_H_
#define MIXPREC_RULES_LAYERING_H_

#include <cstddef>
#include <memory>
#include <utility>

#include "mixprec/rules/layer.h"

namespace mixprec::rules {

inline void LayTree(Tree& under, const Tree& over, Layering how) {
  if (how == Layering::kSameKeys) return LayOver(under, over);
  // Parents come first, so an entry never erases a more specific one from its own layer.
  for (const auto& [node, setting] : over) {
    if (setting.value == Precision::kNone) continue;
    for (auto it = under.upper_bound(node);
         node.op == Op::kAll && it != under.end() &&
         (node == Node{} || it->first.backend == node.backend);) {
      it = under.erase(it);
    }
    under[node] = setting;
  }
}

template <typename Value>
void LayDevices(SettingMap<DeviceType, Value>& under, const SettingMap<DeviceType, Value>& over,
                Layering how) {
  if (how == Layering::kSubtrees && over.count(kEveryDevice) != 0) under.clear();
  LayOver(under, over);
}

// The module rules of `over` follow those of `under`.
inline void AppendModuleRules(Layer& under, const Layer& over) {
  if (under.modules->rules().empty()) {
    under.modules = over.modules;
    return;
  }
  for (const auto& rule : over.modules->rules()) under.modules.Edit().Add(rule);
}

// Erases the values that one at `path` cannot stand beside: those above it and those inside it.
inline void MakeRoom(ExtensionValues& values, const std::vector<std::string>& path) {
  for (std::vector<std::string> above = path; above.size() > 1;) {
    above.pop_back();
    values.erase(above);
  }
  const auto is_inside = [&](const std::vector<std::string>& other) {
    return other.size() > path.size() && std::equal(path.begin(), path.end(), other.begin());
  };
  for (auto it = values.upper_bound(path); it != values.end() && is_inside(it->first);)
    it = values.erase(it);
}

inline void Lay(Layer& under, const Layer& over, Layering how) {
  under.known_ops.Lay(over.known_ops);
  LayTree(under.fp32, over.fp32, how);
  LayOver(under.allows, over.allows);
  LayDevices(under.mode, over.mode, how);
  LayDevices(under.dtype, over.dtype, how);
  if (how == Layering::kSubtrees && over.recipe.has_value()) {
    for (auto& [device, ops] : under.rules) ops.EndScaledRules(under.known_ops);
  }
  for (const auto& [device, ops] : over.rules) under.rules[device].Lay(under.known_ops, ops, how);
  if (over.recipe.has_value()) under.recipe = over.recipe;
  if (over.storage.has_value()) under.storage = over.storage;
  for (const auto& entry : over.extensions) MakeRoom(under.extensions, entry.first);
  LayOver(under.extensions, over.extensions);
  AppendModuleRules(under, over);
}

inline void Cover(Layer& under, const Layer& over) { Lay(under, over, Layering::kSubtrees); }

// Passes every setting through `sieve`, and gives the number that stay. A module rule stays or goes
// whole. Declared ops are no settings, so it leaves them alone.
inline std::size_t Sift(Layer& layer, Sieve sieve) {
  std::size_t kept = 0;
  const std::function<bool(Source&)> keep = [&](Source& source) {
    return sieve(source) && ++kept != 0;
  };
  SiftMap(layer.fp32, keep);
  SiftMap(layer.allows, keep);
  SiftMap(layer.mode, keep);
  SiftMap(layer.dtype, keep);
  for (auto it = layer.rules.begin(); it != layer.rules.end();) {
    SiftMap(it->second.Edit(), keep);
    it = it->second.all().empty() ? layer.rules.erase(it) : std::next(it);
  }
  if (layer.recipe.has_value() && !keep(layer.recipe->source)) layer.recipe.reset();
  if (layer.storage.has_value() && !keep(layer.storage->source)) layer.storage.reset();
  SiftMap(layer.extensions, keep);
  const detail::Shared<ModuleList> before = std::exchange(layer.modules, {});
  for (const auto& rule : before->rules()) {
    auto copy = std::make_shared<StoredModuleRule>(*rule);
    if (keep(copy->source)) layer.modules.Edit().Add(std::move(copy));
  }
  return kept;
}

// What "dtype": "float32" implies, wherever the same file or rule does not say otherwise.
inline Layer FullPrecision(Source source) {
  source.is_implied = true;
  Layer layer;
  layer.fp32[Node{}] = {Precision::kIeee, source};
  for (const Accumulation flag : kNarrowSums) layer.allows[flag] = {false, source};
  layer.storage = {DType::kFloat32, source};
  return layer;
}

// The layer's top-level dtype, or kNone.
inline Sourced<DType> ModelDType(const Layer& layer) {
  if (layer.mode.count(kEveryDevice) == 0) return {};
  return ValueOr(layer.dtype, kEveryDevice, DType::kNone);
}

// The layer without the settings that its top-level dtype would bring back.
inline Layer WithoutImplied(Layer layer) {
  if (ModelDType(layer).value == DType::kFloat32)
    Sift(layer, [](const Source& one) { return !one.is_implied; });
  return layer;
}

// Turns autocast on in `dtype` for each device that has no settings of its own. What an earlier
// top-level dtype implied goes with that.
inline void SetModelDType(Layer& layer, DType dtype, const Source& source) {
  layer = WithoutImplied(std::move(layer));
  layer.mode[kEveryDevice] = {detail::Mode::kOn, source};
  layer.dtype[kEveryDevice] = {dtype, source};
  if (dtype != DType::kFloat32) return;
  Layer implied = FullPrecision(source);
  implied.recipe = {Recipe(), implied.storage->source};
  Cover(layer, implied);
}

}  // namespace mixprec::rules

#endif  // MIXPREC_RULES_LAYERING_H_
