#include "policy/document.h"

#include <cstdlib>
#include <utility>

#include "policy/schema.h"
#include "policy/sections/declare.h"

namespace mixprec::detail {
namespace {

constexpr int kFormatVersion = 1;
constexpr const char* kVersionKey = "version";
constexpr const char* kSchemaKey = "$schema";

absl::Status CheckVersion(std::string_view text) {
  const std::string number(Trim(text));
  char* end = nullptr;
  const auto version = std::strtoull(number.c_str(), &end, 10);
  const std::string_view rest = end;
  if (version < 1 || number[0] == '-' || !(rest.empty() || rest == ".0")) {
    return Invalid("found {}; expected {}", Quote(text), kFormatVersion);
  }
  if (version == kFormatVersion) return absl::OkStatus();
  return Invalid("version {} is newer than this mixprec, which reads version {}; upgrade it",
                 version, kFormatVersion);
}

}  // namespace

Parts SplitDocument(const Cursor& root) {
  if (root.IsNull()) root.Fail(Invalid("found null; expected an object"));
  KeyClaims claims;
  // The version first, since a newer format's keys are not errors worth listing.
  for (const Cursor& at : root.IsObject() ? root.Members() : std::vector<Cursor>()) {
    if (Fold(at.key()) != kVersionKey) continue;
    const std::optional<std::string> version = at.Text();
    if (version && claims.Claim(kVersionKey, at) && !at.Check(CheckVersion(*version))) return {};
  }
  Parts parts;
  AddParts(root, false, {kHardwareKey, kDeclareKey, kVersionKey, kSchemaKey}, parts);
  for (const Cursor& at : parts[kSchemaKey]) static_cast<void>(at.Text());
  return parts;
}

void ReadSettings(Parts& document, const Vocabulary& names, const Source& source,
                  Settings& settings) {
  ReadLayer(document, {names, settings.base.known_ops, source, settings.base});
  std::map<std::string, Parts> by_hardware;
  for (const Cursor& part : document[kHardwareKey]) {
    for (const Cursor& at : part.Members()) {
      if (at.GaveUp()) return;
      const auto chip = at.Take(names.FindHardware(at.key()));
      // An unknown hardware's section is still checked, under a name that is then discarded.
      const std::string name = chip ? (*chip)->name : at.path();
      if (!at.IsNull()) AddParts(at, false, {}, by_hardware[name]);
    }
  }
  for (auto& [name, parts] : by_hardware) {
    ReadLayer(parts,
              {names, settings.base.known_ops, source, settings.hardware[name], &settings.base});
  }
}

Json WriteDocument(const Vocabulary& names, const Settings& settings) {
  Json out = {{kVersionKey, kFormatVersion}};
  Json declarations;
  WriteDeclarations(names, settings, declarations);
  if (!declarations.is_null()) out[kDeclareKey] = std::move(declarations);
  WriteLayer(names, settings.base, out);
  for (const auto& [name, section] : settings.hardware) {
    WriteLayer(names, section, out[kHardwareKey][name] = Json::object());
  }
  return out;
}

Json DescribeDocument(const Vocabulary& names) {
  Schema schema(names);
  const Json section = schema.Define("section", DescribeLayer(schema, false, {}, Json::object()));
  Json chips;
  for (const Hardware& profile : names.Profiles()) chips[profile.name] = section;

  const Json whole = DescribeLayer(
      schema, false,
      {{kSchemaKey, Schema::OfType("string")},
       {kVersionKey, {{"enum", Json::array({kFormatVersion, nullptr})}}}},
      {{kHardwareKey, Schema::Described("Settings for one chip. They cover everything above.",
                                        Schema::Object(chips, section))},
       {kDeclareKey, DescribeDeclarations(schema)}});
  return {{"$schema", "http://json-schema.org/draft-07/schema#"},
          {"title", "mixprec policy"},
          {"description",
           "The usual spellings. mixprec check is the authority: it also takes other spellings, "
           "and knows which names are declared."},
          {"type", "object"},
          {"properties", whole["properties"]},
          {"patternProperties", whole["patternProperties"]},
          {"additionalProperties", false},
          {"definitions", schema.definitions}};
}

}  // namespace mixprec::detail
