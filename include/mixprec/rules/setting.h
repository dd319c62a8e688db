// What every part of a layer does with a map of settings.
#ifndef MIXPREC_RULES_SETTING_H_
#define MIXPREC_RULES_SETTING_H_

#include <cstdint>
#include <functional>
#include <map>

#include "mixprec/detail/table.h"
#include "mixprec/source.h"

namespace mixprec::rules {

template <typename Key, typename Value>
using SettingMap = std::map<Key, Sourced<Value>, std::less<>>;

template <typename Key, typename Value>
Sourced<Value> ValueOr(const SettingMap<Key, Value>& map, Key key, Value otherwise) {
  const Sourced<Value>* found = detail::FindOrNull(map, key);
  return found != nullptr ? *found : Sourced<Value>{otherwise};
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

// May change a setting's source, and returns whether the setting stays.
using Sieve = const std::function<bool(Source&)>&;

template <typename Map>
void SiftMap(Map& map, Sieve keep) {
  for (auto it = map.begin(); it != map.end();) {
    it = keep(it->second.source) ? std::next(it) : map.erase(it);
  }
}

}  // namespace mixprec::rules

#endif  // MIXPREC_RULES_SETTING_H_
