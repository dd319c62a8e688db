#include "policy/section.h"

#include <utility>

#include "policy/schema.h"

namespace mixprec::detail {

void AddParts(const Cursor& object, bool is_module_rule, const std::vector<const char*>& other_keys,
              Parts& parts) {
  std::vector<const char*> keys;
  for (const Section* section : kSections) {
    if (section != &kExtensionsSection && (!is_module_rule || section->in_module_rules))
      keys.push_back(section->key);
  }
  keys.insert(is_module_rule ? keys.begin() : keys.end(), other_keys.begin(), other_keys.end());
  for (const Cursor& whole : object.WholeMembers()) {
    const Cursor member = whole.AtFirstDot();
    if (StartsWith(Fold(whole.key()), kExtensionsSection.key)) {
      parts[kExtensionsSection.key].push_back(whole);
    } else if (const auto index = member.Take(Find("key", member.key(), keys))) {
      parts[keys[*index]].push_back(member);
    }
  }
}

void ReadLayer(Parts& parts, Reading reading) {
  for (const Section* section : kSections) section->read(parts[section->key], reading);
}

void WriteLayer(const Vocabulary& names, const Layer& layer, Json& out) {
  const Layer said = WithoutImplied(layer);
  for (const Section* section : kSections) {
    Json written;
    section->write(names, said, written);
    if (written.is_null()) continue;
    if (section != &kExtensionsSection) {
      out[section->key] = std::move(written);
    } else {
      out.update(written);
    }
  }
}

Json DescribeLayer(Schema& schema, bool is_module_rule, Json before, const Json& after) {
  for (const Section* section : kSections) {
    if (section != &kExtensionsSection && (!is_module_rule || section->in_module_rules))
      before[section->key] = schema.Define(section->key, section->describe(schema));
  }
  before.update(after);
  return Schema::With(
      Schema::Object(before), "patternProperties",
      {{Format("^{}", kExtensionsSection.key), kExtensionsSection.describe(schema)}});
}

}  // namespace mixprec::detail
