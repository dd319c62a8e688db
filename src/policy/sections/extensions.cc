#include "policy/sections/extensions.h"

#include "policy/schema.h"

namespace mixprec::detail {
namespace extensions_section {
namespace {

std::string Compact(const nlohmann::json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true);
}

void Put(std::vector<std::string> path, const nlohmann::json& value, const Cursor& at,
         Reading& reading) {
  if (value.is_object() && !value.empty()) {
    path.emplace_back();
    for (const auto& member : value.items()) {
      path.back() = member.key();
      Put(path, member.value(), at, reading);
    }
    return;
  }
  MakeRoom(reading.layer.extensions, path);
  reading.Put(reading.layer.extensions, path, {Compact(value), reading.source},
              Escape(Join(path, ".")), at, [](const std::string& json) { return json; });
}

nlohmann::json Joined(const Layer& layer) {
  nlohmann::json all = nlohmann::json::object();
  for (const auto& [path, setting] : layer.extensions) {
    nlohmann::json* place = &all;
    for (const std::string& key : path) place = &(*place)[key];
    *place = nlohmann::json::parse(setting.value);
  }
  return all;
}

// A key can itself have dots, so each member is tried as the start of `key`.
const nlohmann::json* Find(const nlohmann::json& object, std::string_view key) {
  if (!object.is_object()) return nullptr;
  for (const auto& member : object.items()) {
    if (key == member.key()) return &member.value();
    std::string_view rest = key;
    if (!ConsumePrefix(rest, member.key() + ".")) continue;
    if (const nlohmann::json* inner = Find(member.value(), rest)) return inner;
  }
  return nullptr;
}

void Read(const std::vector<Cursor>& parts, Reading& reading) {
  for (const Cursor& at : parts) {
    const std::string key = "x" + std::string(Trim(at.key()).substr(1));
    if (Escape(key) != key) {
      at.Fail(Invalid("the key has a character that cannot be printed"));
    } else if (reading.claims.Claim(key, at)) {
      Put({key}, nlohmann::json::parse(at.Compact()), at, reading);
    }
  }
}

void Write(const Vocabulary& /*names*/, const Layer& layer, Json& out) {
  for (const auto& [key, setting] : WholeExtensions(layer)) out[key] = Json::parse(setting.value);
}

Json DescribeFormat(Schema& /*schema*/) {
  return {{"description", "Any value, for a runtime or a tool to read."}};
}

void List(const Listing& listing, std::vector<Answer>& answers) {
  for (const auto& [key, setting] : WholeExtensions(listing.layer))
    answers.push_back({Answer::Kind::kDetail, {key}, setting.value, setting.source});
}

std::uint64_t Hash(const Listing& listing) {
  std::uint64_t hash = 0;
  for (const auto& [key, setting] : WholeExtensions(listing.layer))
    hash += HashLine(key, setting.value);
  return hash;
}

}  // namespace
}  // namespace extensions_section

SettingMap<std::string, std::string> WholeExtensions(const Layer& layer) {
  SettingMap<std::string, std::string> whole;
  if (layer.extensions.empty()) return whole;
  for (const auto& [path, setting] : layer.extensions) whole[path[0]].source = setting.source;
  const nlohmann::json all = extensions_section::Joined(layer);
  for (auto& [key, setting] : whole) setting.value = extensions_section::Compact(all[key]);
  return whole;
}

std::optional<std::string> FindExtension(const Layer& layer, std::string_view key) {
  const nlohmann::json all = extensions_section::Joined(layer);
  const nlohmann::json* value = extensions_section::Find(all, key);
  if (value == nullptr) return std::nullopt;
  return value->is_string() ? value->get<std::string>() : extensions_section::Compact(*value);
}

const Section kExtensionsSection = {"x-",
                                    true,
                                    extensions_section::Read,
                                    extensions_section::Write,
                                    extensions_section::DescribeFormat,
                                    extensions_section::List,
                                    extensions_section::Hash};

}  // namespace mixprec::detail
