// Building and printing JSON for users.
#ifndef MIXPREC_SRC_BASE_JSON_OUTPUT_H_
#define MIXPREC_SRC_BASE_JSON_OUTPUT_H_

#include <string>
#include <utility>

#include "nlohmann/json.hpp"

namespace mixprec::detail {

using Json = nlohmann::ordered_json;

// Adds a key that is known to be new, without ordered_json's search of all the others.
inline Json& Append(Json& object, const std::string& key, Json value) {
  if (object.is_null()) object = Json::object();
  auto& members = object.get_ref<Json::object_t&>();
  members.emplace_back(key, std::move(value));
  return members.back().second;
}

// Indented and in ASCII, so that it is safe on any terminal.
inline std::string Dump(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_BASE_JSON_OUTPUT_H_
