// What a layer answers, with the defaults beneath it.
#ifndef MIXPREC_RULES_READING_H_
#define MIXPREC_RULES_READING_H_

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "mixprec/rules/layer.h"
#include "mixprec/tree.h"

namespace mixprec::rules {

// A device type's defaults.
struct DeviceFacts {
  friend bool operator==(DeviceFacts a, DeviceFacts b) {
    return a.dtype == b.dtype && a.table == b.table;
  }

  DType dtype = DType::kNone;
  DeviceType table = DeviceType::kOther;  // The built-in device whose op table it has, if any.
};

constexpr DeviceFacts BuiltInFacts(DeviceType device) {
  if (detail::Index(device) >= std::size(detail::kDeviceDefaults)) return {};
  return {detail::kDeviceDefaults[detail::Index(device)].dtype, device};
}

// `accepts` is what the node's backend accepts.
inline Resolution ResolveNode(const Tree& tree, Node node, PrecisionSet accepts) {
  const detail::Inherited found =
      detail::Inherit(node, accepts, [&](Node one) -> std::optional<Precision> {
        const Sourced<Precision>* setting = detail::FindOrNull(tree, one);
        if (setting == nullptr) return std::nullopt;
        return setting->value;
      });
  return {found.value, found.from, ValueOr(tree, found.from, Precision::kNone).source};
}

inline Resolution ResolveBuiltInNode(const Tree& tree, Node node) {
  return ResolveNode(tree, node, detail::RowOf(detail::kBackends, node.backend).accepts);
}

inline Sourced<bool> ResolveAllows(const Layer& layer, Accumulation flag) {
  if (Info(flag).id != flag) return {false};
  const auto stored = [&](Accumulation one) {
    return ValueOr(layer.allows, one, Info(one).allowed_by_default);
  };
  const Sourced<bool> own = stored(flag);
  const Sourced<bool> needed = stored(Info(flag).needs);
  return own.value && !needed.value ? needed : own;
}

// The device's own entry, or else the one for every device, or else null.
template <typename Value>
const Sourced<Value>* ForDevice(const SettingMap<DeviceType, Value>& map, DeviceType device) {
  const Sourced<Value>* own = detail::FindOrNull(map, device);
  return own != nullptr || device >= DeviceType::kOther ? own
                                                        : detail::FindOrNull(map, kEveryDevice);
}

inline Sourced<detail::Mode> ResolveMode(const Layer& layer, DeviceType device) {
  const Sourced<detail::Mode>* set = ForDevice(layer.mode, device);
  return set != nullptr ? *set : Sourced<detail::Mode>{detail::Mode::kOff};
}

inline Sourced<DType> ResolveDType(const Layer& layer, DeviceType device, DeviceFacts facts) {
  const Sourced<DType>* set = ForDevice(layer.dtype, device);
  return set != nullptr ? *set : Sourced<DType>{facts.dtype};
}

inline AutocastState ResolveState(const Layer& layer, DeviceType device, DeviceFacts facts) {
  return StateOf(device, ResolveMode(layer, device).value,
                 ResolveDType(layer, device, facts).value);
}

// The user's rule that covers an overload, if any. Does not allocate.
inline const Sourced<OpRule>* UserRule(const Layer& layer, DeviceType device,
                                       std::string_view overload_key) {
  const OpRules* ops = detail::FindOrNull(layer.rules, device);
  const Sourced<OpRule>* rule =
      ops != nullptr ? ops->Covering(layer.known_ops, overload_key) : nullptr;
  return rule != nullptr && rule->value != kBuiltInRule ? rule : nullptr;
}

// That, or else the rule of a declared op's class, or that in the table that the device uses.
inline Sourced<OpRule> ResolveRule(const Layer& layer, DeviceType device, DeviceFacts facts,
                                   std::string_view overload_key) {
  if (const Sourced<OpRule>* own = UserRule(layer, device, overload_key)) return *own;
  const DeviceType tables = ResolveState(layer, device, facts).tables;
  if (tables != device) return ResolveRule(layer, tables, BuiltInFacts(tables), overload_key);
  if (const auto* op = layer.known_ops.FindDeclared(overload_key))
    return {op->value.facts().Rule(), op->source};
  return {BuiltInRule(facts.table, overload_key)};
}

// A rule's key as reports show it, with ".*" after a family.
inline std::string AsListed(const std::string& key) {
  return detail::FamilyOf(key) == key ? key + std::string(detail::kAnyOverload) : key;
}

inline void AddUsersOps(const Layer& layer, DeviceType device, std::set<std::string>& ops) {
  if (const OpRules* own = detail::FindOrNull(layer.rules, device)) {
    for (const auto& entry : own->all()) ops.insert(AsListed(entry.first));
  }
}

// Every name with a built-in or a user's rule, or a declaration.
inline std::set<std::string> ListedOps(const Layer& layer, DeviceType device, DeviceFacts facts) {
  const DeviceType tables = ResolveState(layer, device, facts).tables;
  const std::vector<std::string> built_in =
      detail::BuiltInOps(tables != device ? tables : facts.table);
  std::set<std::string> ops(built_in.begin(), built_in.end());
  for (const DeviceType owner : {device, tables}) AddUsersOps(layer, owner, ops);
  for (const auto& entry : layer.known_ops.declared())
    ops.insert(detail::WithOverload(entry.first));
  return ops;
}

inline Sourced<Recipe> ResolveRecipe(const Layer& layer) {
  return layer.recipe.value_or(Sourced<Recipe>());
}

// The same on one device, where an op rule can mean a recipe.
inline Sourced<Recipe> ResolveRecipe(const Layer& layer, DeviceType device) {
  for (const char* op : detail::kLinearOps) {
    const Sourced<OpRule>* rule = UserRule(layer, device, op);
    if (rule != nullptr && !RecipeOfElement(rule->value.dtype).empty())
      return {RecipeOfElement(rule->value.dtype), rule->source};
  }
  return ResolveRecipe(layer);
}

// kNone leaves parameters and buffers as they are.
inline Sourced<DType> ResolveStorage(const Layer& layer) {
  return layer.storage.value_or(Sourced<DType>());
}

}  // namespace mixprec::rules

#endif  // MIXPREC_RULES_READING_H_
