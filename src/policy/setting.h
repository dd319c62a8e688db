// One stored value, and what every section does with a map of them.
#ifndef MIXPREC_SRC_POLICY_SETTING_H_
#define MIXPREC_SRC_POLICY_SETTING_H_

#include <cstdint>
#include <functional>
#include <map>

#include "absl/functional/function_ref.h"
#include "base/lookup.h"
#include "mixprec/source.h"

namespace mixprec::detail {

struct Origin : Source {
  bool from_environment = false;  // The next reading of the environment replaces it.
  bool from_region = false;       // Entering a module can replace it.
  int module_rule = -1;           // The position of the rule that gave it, if one did.
};

inline Origin OriginAt(CallSite site, Source::Kind kind = Source::Kind::kCall) {
  const char* file = site.file != nullptr ? site.file : "";
  return {{kind, site.line > 0 ? fmt::format("{}:{}", file, site.line) : file}};
}

template <typename Value>
struct Setting {
  Value value{};
  Origin source{};
};

template <typename Key, typename Value>
using SettingMap = std::map<Key, Setting<Value>, std::less<>>;

template <typename Key, typename Value>
Sourced<Value> ValueOr(const SettingMap<Key, Value>& map, Key key, Value otherwise) {
  const Setting<Value>* found = FindOrNull(map, key);
  if (found == nullptr) return {otherwise};
  return {found->value, found->source};
}

// How one layer of settings goes over another.
enum class Layering : std::uint8_t {
  kSameKeys,  // As a later file does.
  kSubtrees,  // As a scope does: a setting also hides all that lies beneath its key.
};

template <typename Map>
void LayOver(Map& under, const Map& over) {
  for (const auto& [key, setting] : over) under[key] = setting;
}

// May change a setting's origin, and returns whether the setting stays.
using Sieve = absl::FunctionRef<bool(Origin&)>;

template <typename Map>
void Sift(Map& map, Sieve keep) {
  for (auto it = map.begin(); it != map.end();) {
    it = keep(it->second.source) ? std::next(it) : map.erase(it);
  }
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SETTING_H_
