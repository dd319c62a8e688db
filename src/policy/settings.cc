#include "policy/settings.h"

#include <set>

#include "text.h"
#include "vocabulary/op_names.h"

namespace mixprec::detail {
namespace {

template <typename Key, typename Value>
Sourced<Value> ValueOr(const SettingMap<Key, Value>& map, Key key, Value otherwise) {
  const Sourced<Value>* found = FindOrNull(map, key);
  return found != nullptr ? *found : Sourced<Value>{otherwise};
}

// Maps iterate parents first, so an entry never erases a more specific one from its own layer.
template <typename Map>
void CoverMap(Map& under, const Map& over) {
  for (const auto& [key, setting] : over) under[key] = setting;
}

void CoverMap(Tree& under, const Tree& over) {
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

void CoverMap(Rules& under, const Rules& over) {
  for (const auto& [key, setting] : over) {
    const std::string prefix = key + ".";
    for (auto it = under.lower_bound(prefix);
         FamilyOf(key) == key && it != under.end() && StartsWith(it->first, prefix);) {
      it = WritesOut(it->first) ? std::next(it) : under.erase(it);
    }
    under[key] = setting;
  }
}

// "host" also answers to the profile that it was detected as, beneath its own section.
std::vector<const Layer*> SectionsFor(const Settings& settings, std::string_view hardware) {
  std::vector<const Layer*> sections;
  const std::string_view detected = hardware == "host" ? HostProfileName() : "";
  for (const std::string_view name : {detected, hardware}) {
    if (const Layer* section = FindOrNull(settings.hardware, name)) sections.push_back(section);
  }
  return sections;
}

}  // namespace

Source SourceAt(CallSite site, Source::Kind kind) {
  const char* file = site.file != nullptr ? site.file : "";
  return {kind, site.line > 0 ? fmt::format("{}:{}", file, site.line) : file};
}

Resolution Resolve(const Vocabulary& vocabulary, const Tree& tree, Node node) {
  for (const Node holder : {node, Parent(node), Node{}}) {
    const Sourced<Precision>* setting = FindOrNull(tree, holder);
    if (setting == nullptr || setting->value == Precision::kNone) continue;
    const bool accepted = vocabulary.Accepts(node.backend, setting->value);
    return {accepted ? setting->value : Precision::kNone, holder, setting->source};
  }
  if (const Sourced<Precision>* own = FindOrNull(tree, node)) {
    return {Precision::kNone, node, own->source};
  }
  for (const NodeDefault& row : kNodeDefaults) {
    if (row.node == node) return {row.value, node, {}};
  }
  return {Precision::kNone, node, {}};
}

Sourced<bool> ResolveAllows(const Layer& layer, Accumulation flag) {
  const auto stored = [&](Accumulation one) {
    return ValueOr(layer.allows, one, Info(one).allowed_by_default);
  };
  const Sourced<bool> own = stored(flag);
  const Sourced<bool> needed = stored(Info(flag).needs);
  return own.value && !needed.value ? needed : own;
}

Sourced<Mode> ResolveMode(const Layer& layer, DeviceType device) {
  return ValueOr(layer.mode, device, Mode::kOff);
}

Sourced<DType> ResolveDType(const Vocabulary& vocabulary, const Layer& layer, DeviceType device) {
  return ValueOr(layer.dtype, device, vocabulary.Device(device).dtype);
}

const Sourced<OpRule>* UserRule(const Layer& layer, DeviceType device,
                                std::string_view overload_key) {
  const Rules* rules = FindOrNull(layer.rules, device);
  if (rules == nullptr) return nullptr;
  if (const Sourced<OpRule>* exact = FindOrNull(*rules, overload_key)) return exact;
  const Sourced<OpRule>* family = FindOrNull(*rules, FamilyOf(overload_key));
  return family != nullptr && !WritesOut(overload_key) ? family : nullptr;
}

Sourced<OpRule> ResolveRule(const Vocabulary& vocabulary, const Layer& layer, DeviceType device,
                            std::string_view overload_key) {
  if (const Sourced<OpRule>* rule = UserRule(layer, device, overload_key)) return *rule;
  return {BuiltInPolicy(vocabulary.Device(device).table, overload_key)};
}

std::vector<std::string> ListedOps(const Vocabulary& vocabulary, const Layer& layer,
                                   DeviceType device) {
  const DeviceType tables = StateOf(device, ResolveMode(layer, device).value, {}).tables;
  const std::vector<std::string> built_in = BuiltInOps(vocabulary.Device(tables).table);
  std::set<std::string> ops(built_in.begin(), built_in.end());
  for (const auto& [owner, rules] : layer.rules) {
    if (owner != device && owner != tables) continue;
    for (const auto& [key, rule] : rules) {
      ops.insert(FamilyOf(key) == key ? key + std::string(kAnyOverload) : key);
    }
  }
  return {ops.begin(), ops.end()};
}

void Cover(Layer& under, const Layer& over) {
  ZipMaps(under, over, [](auto& a, const auto& b) { CoverMap(a, b); });
}

void Cover(Settings& under, const Settings& over) {
  Cover(under.base, over.base);
  for (const auto& entry : over.hardware) under.hardware.try_emplace(entry.first);
  for (auto& [name, section] : under.hardware) {
    Cover(section, over.base);
    for (const Layer* above : SectionsFor(over, name)) Cover(section, *above);
  }
}

Layer LayerFor(const Settings& settings, std::string_view hardware) {
  Layer layer = settings.base;
  for (const Layer* section : SectionsFor(settings, hardware)) Cover(layer, *section);
  return layer;
}

bool HasSectionFor(const Settings& settings, std::string_view hardware) {
  return !SectionsFor(settings, hardware).empty();
}

}  // namespace mixprec::detail
