#include "policy/section.h"

#include <utility>

#include "nlohmann/json.hpp"

namespace mixprec::detail {

void AddParts(const Cursor& object, bool is_module_rule, const std::vector<const char*>& other_keys,
              Parts& parts) {
  std::vector<const char*> keys;
  for (const Section* section : kSections) {
    if (!is_module_rule || section->in_module_rules) keys.push_back(section->key);
  }
  keys.insert(is_module_rule ? keys.begin() : keys.end(), other_keys.begin(), other_keys.end());
  for (const Cursor& member : object.Members()) {
    if (const auto index = member.Take(Find("key", member.key(), keys)))
      parts[keys[*index]].push_back(member);
  }
}

void ReadLayer(Parts& parts, Reading reading) {
  for (const Section* section : kSections) section->read(parts[section->key], reading);
}

void WriteLayer(const Vocabulary& names, const Layer& layer, Json& out) {
  for (const Section* section : kSections) {
    Json written;
    section->write(names, layer, written);
    if (!written.is_null()) out[section->key] = std::move(written);
  }
}

}  // namespace mixprec::detail
