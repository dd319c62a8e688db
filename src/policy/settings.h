// What a Policy stores, and the rules for reading and layering it. All of this is pure.
#ifndef MIXPREC_SRC_POLICY_SETTINGS_H_
#define MIXPREC_SRC_POLICY_SETTINGS_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mixprec/policy.h"
#include "vocabulary/vocabulary.h"

namespace mixprec::detail {

template <typename Key, typename Value>
using SettingMap = std::map<Key, Sourced<Value>, std::less<>>;

using Tree = SettingMap<Node, Precision>;
using Rules = SettingMap<std::string, OpRule>;  // By RuleKey.

// Only what has been set.
struct Layer {
  Tree fp32;
  SettingMap<Accumulation, bool> allows;
  SettingMap<DeviceType, Mode> mode;
  SettingMap<DeviceType, DType> dtype;
  std::map<DeviceType, Rules> rules;
};

struct Settings {
  Layer base;
  std::map<std::string, Layer, std::less<>> hardware;
  // Whether NVIDIA_TF32_OVERRIDE is 0; unset until the environment is applied.
  std::optional<bool> tf32_veto;
};

struct PolicyAccess {
  static const Settings& Of(const Policy& policy);
  static Settings& Edit(Policy& policy);
  static Policy Make(Settings settings);
};

Source SourceAt(CallSite site, Source::Kind kind = Source::Kind::kCall);

template <typename Map, typename Key>
const typename Map::mapped_type* FindOrNull(const Map& map, const Key& key) {
  const auto found = map.find(key);
  return found != map.end() ? &found->second : nullptr;
}

// Calls `visit(a_map, b_map)` for each map of settings in `b`, with its twin in `a`.
template <typename LayerB, typename Visit>
void ZipMaps(Layer& a, LayerB& b, Visit visit) {
  visit(a.fp32, b.fp32);
  visit(a.allows, b.allows);
  visit(a.mode, b.mode);
  visit(a.dtype, b.dtype);
  for (auto& [device, rules] : b.rules) visit(a.rules[device], rules);
}

// Reading.

Resolution Resolve(const Vocabulary& vocabulary, const Tree& tree, Node node);
Sourced<bool> ResolveAllows(const Layer& layer, Accumulation flag);
Sourced<Mode> ResolveMode(const Layer& layer, DeviceType device);
Sourced<DType> ResolveDType(const Vocabulary& vocabulary, const Layer& layer, DeviceType device);

// The user's rule that covers an overload, if any. Does not allocate.
const Sourced<OpRule>* UserRule(const Layer& layer, DeviceType device,
                                std::string_view overload_key);
Sourced<OpRule> ResolveRule(const Vocabulary& vocabulary, const Layer& layer, DeviceType device,
                            std::string_view overload_key);
// As Policy::ListedOps.
std::vector<std::string> ListedOps(const Vocabulary& vocabulary, const Layer& layer,
                                   DeviceType device);
inline constexpr std::string_view kAnyOverload = ".*";

// Layering. A setting that covers another also hides everything beneath that one: a node's
// subtree, or an op's overloads. `none` covers nothing.

void Cover(Layer& under, const Layer& over);
// Afterwards `over` wins on every hardware, even against the sections of `under`.
void Cover(Settings& under, const Settings& over);

// The base under the sections that match `hardware`.
Layer LayerFor(const Settings& settings, std::string_view hardware);
bool HasSectionFor(const Settings& settings, std::string_view hardware);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SETTINGS_H_
