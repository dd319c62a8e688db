// What each section of a policy knows how to do. To add one, give Layer a field, lay it in
// rules/layering.h, write a module in
// sections/ and list it here. Nothing else names a section.
#ifndef MIXPREC_SRC_POLICY_SECTION_H_
#define MIXPREC_SRC_POLICY_SECTION_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/cursor.h"
#include "mixprec/answers.h"
#include "nlohmann/json_fwd.hpp"
#include "policy/settings.h"

namespace mixprec::detail {

using Json = nlohmann::ordered_json;
class Schema;

// One document being read into one layer. Errors go to the cursors, and reading carries on.
struct Reading {
  // Stores a value, and notes the other one that it replaces. `spell` gives a value's text.
  template <typename Key, typename Value, typename Spell>
  void Put(SettingMap<Key, Value>& map, const Key& key, const Sourced<Value>& setting,
           std::string_view what, const Cursor& at, Spell spell) const {
    const auto [it, is_new] = map.try_emplace(key, setting);
    if (!is_new) Replace(it->second, setting, what, at, spell);
  }
  template <typename Value, typename Spell>
  void Put(std::optional<Sourced<Value>>& stored, const Value& value, std::string_view what,
           const Cursor& at, Spell spell) const {
    if (!stored.has_value()) stored = {value, source};
    Replace(*stored, {value, source}, what, at, spell);
  }

  template <typename Value, typename Spell>
  static void Replace(Sourced<Value>& stored, const Sourced<Value>& setting, std::string_view what,
                      const Cursor& at, Spell spell) {
    if (stored.value != setting.value && !stored.source.is_implied) {
      at.Note(Diagnostic::Kind::kOverride,
              Format("{} = {} overrides {} from {}", what, spell(setting.value),
                     spell(stored.value), Describe(stored.source)));
    }
    stored = setting;
  }

  const Vocabulary& names;
  const KnownOps& known_ops;
  const Source& source;
  Layer& layer;
  const Layer* beneath = nullptr;  // What lies under a hardware section.
  KeyClaims claims{};
  std::set<Node> nodes_written{};
};

// One layer being listed or hashed: as it stands, or as it comes out on `hardware`.
struct Listing {
  const Vocabulary& names;
  const Layer& layer;
  const Hardware* hardware = nullptr;
  bool tf32_veto = false;
  const Listing* beside = nullptr;  // Its keys are listed too.
};

struct Section {
  const char* key;
  bool in_module_rules;
  // With dotted keys, a document can give a section in several parts.
  void (*read)(const std::vector<Cursor>& parts, Reading& reading);
  // Leaves `out` null if nothing is set.
  void (*write)(const Vocabulary& names, const Layer& layer, Json& out);
  Json (*describe)(Schema& schema);
  void (*list)(const Listing& listing, std::vector<Answer>& answers);
  // The sum of HashLine over what can change a result. docs/concepts.md specifies the lines.
  std::uint64_t (*hash)(const Listing& listing);
};

extern const Section kDTypeSection;
extern const Section kStorageSection;
extern const Section kLegacySection;
extern const Section kFp32Section;
extern const Section kAccumulationSection;
extern const Section kAutocastSection;
extern const Section kRecipeSection;
extern const Section kModulesSection;
// Its key is only the start of the keys that it holds.
extern const Section kExtensionsSection;

// In the order in which a document's sections apply.
inline constexpr const Section* kSections[] = {
    &kDTypeSection,  &kStorageSection,      &kLegacySection,
    &kFp32Section,   &kAccumulationSection, &kAutocastSection,
    &kRecipeSection, &kModulesSection,      &kExtensionsSection};

// An object's members by key. With dotted keys, one can have several.
using Parts = std::map<std::string, std::vector<Cursor>, std::less<>>;

// Sorts the members of `object` into `parts`. It may have `other_keys` beside the sections'.
void AddParts(const Cursor& object, bool is_module_rule, const std::vector<const char*>& other_keys,
              Parts& parts);

// These go through every section.
void ReadLayer(Parts& parts, Reading reading);
void WriteLayer(const Vocabulary& names, const Layer& layer, Json& out);
// An object with the sections, and with `before` and `after` around them.
Json DescribeLayer(Schema& schema, bool is_module_rule, Json before, const Json& after);

// FNV-1a, then SplitMix64's finaliser, so that a sum of these is a good hash too.
constexpr std::uint64_t HashLine(std::string_view line) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const char c : line) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  hash = (hash ^ hash >> 30U) * 0xBF58476D1CE4E5B9;
  hash = (hash ^ hash >> 27U) * 0x94D049BB133111EB;
  return hash ^ hash >> 31U;
}

inline std::uint64_t HashLine(std::string_view key, std::string_view value) {
  return HashLine(Format("{}={}", key, value));
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SECTION_H_
