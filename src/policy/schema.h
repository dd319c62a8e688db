// The pieces from which sections describe themselves in JSON Schema. Null is valid for every key.
#ifndef MIXPREC_SRC_POLICY_SCHEMA_H_
#define MIXPREC_SRC_POLICY_SCHEMA_H_

#include <string>
#include <utility>
#include <vector>

#include "nlohmann/json.hpp"
#include "policy/section.h"

namespace mixprec::detail {

class Schema {
 public:
  explicit Schema(const Vocabulary& vocabulary) : names(vocabulary) {}

  static Json OneOf(const std::vector<std::string>& words) {
    Json values = words;
    values.push_back(nullptr);
    return {{"enum", values}};
  }
  static Json OfType(const char* type) { return {{"type", Json::array({type, "null"})}}; }
  static Json AnyOf(Json first, Json second) {
    return {{"anyOf", Json::array({std::move(first), std::move(second)})}};
  }
  static Json Array(Json item) { return With(OfType("array"), "items", std::move(item)); }
  // `others` describes the values of keys that `properties` lacks; false forbids such keys.
  static Json Object(Json properties, Json others = false) {
    Json object = OfType("object");
    if (!properties.is_null()) object["properties"] = std::move(properties);
    return With(std::move(object), "additionalProperties", std::move(others));
  }
  static Json With(Json schema, const char* key, Json value) {
    schema[key] = std::move(value);
    return schema;
  }
  static Json Described(const char* description, Json schema) {
    return With(std::move(schema), "description", description);
  }

  // Stores a schema that is used in several places, and gives a reference to it.
  Json Define(const std::string& name, Json schema) {
    definitions[name] = std::move(schema);
    return {{"$ref", "#/definitions/" + name}};
  }
  Json Boolean() {
    return Define("boolean",
                  {{"enum", Json::array({true, false, 1, 0, "true", "false", nullptr})}});
  }

  const Vocabulary& names;
  Json definitions;
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SCHEMA_H_
