#include "policy/sections/modules.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/regex.h"
#include "mixprec/names.h"
#include "policy/schema.h"
#include "policy/sections/autocast.h"
namespace mixprec::detail {
namespace modules_section {
namespace {

constexpr const char* kMatch = "match";
constexpr const char* kDType = "dtype";

void ReadPatterns(const Cursor& at, std::vector<Pattern>& patterns) {
  for (const Cursor& item : at.IsArray() ? at.Items() : std::vector{at}) {
    if (auto pattern = item.Parse(ParsePattern)) patterns.push_back(*std::move(pattern));
  }
}

void ReadRule(const Cursor& object, Reading& reading) {
  const std::size_t errors = object.errors();
  Parts parts;
  AddParts(object, true, {kMatch, kDType}, parts);
  StoredModuleRule rule{{}, DType::kNone, {}, reading.source};
  KeyClaims claims;
  for (const Cursor& at : parts[kMatch]) {
    if (claims.Claim(kMatch, at)) ReadPatterns(at, rule.patterns);
  }
  for (const Cursor& at : parts[kDType]) {
    if (claims.Claim(kDType, at)) rule.dtype = at.Parse(ParseModelDType).value_or(DType::kNone);
  }
  parts.erase(kDType);  // It is not the top-level key of that name.
  ReadLayer(parts, {reading.names, reading.known_ops, reading.source, rule.settings});
  if (object.errors() == errors)
    object.Fail(AddModuleRule(reading.names, std::move(rule), reading.layer));
}

void Read(const std::vector<Cursor>& parts, Reading& reading) {
  for (const Cursor& part : parts) {
    if (!reading.claims.Claim(kModulesSection.key, part)) continue;
    if (!part.IsArray()) {
      part.Fail(Invalid(
          R"(expected a list of rules, such as [{{"match": "lm_head", "dtype": "float32"}}])"));
      continue;
    }
    for (const Cursor& item : part.Items()) {
      if (!item.GaveUp() && !item.IsNull()) ReadRule(item, reading);
    }
  }
}

Json SettingsJson(const Vocabulary& names, const StoredModuleRule& rule) {
  Json out = Json::object();
  if (rule.dtype != DType::kNone) out[kDType] = Name(rule.dtype);
  WriteLayer(names, rule.settings, out);
  return out;
}

void Write(const Vocabulary& names, const Layer& layer, Json& out) {
  for (const auto& rule : layer.modules->rules()) {
    Json patterns;
    for (const Pattern& pattern : rule->patterns) patterns.push_back(pattern.text());
    Json written = {{kMatch, patterns.size() == 1 ? patterns[0] : patterns}};
    written.update(SettingsJson(names, *rule));
    out.push_back(std::move(written));
  }
}

Json DescribeFormat(Schema& schema) {
  const Json pattern = {{"type", "string"}, {"minLength", 1}};
  const Json rule = DescribeLayer(schema, true,
                                  {{kMatch, Schema::AnyOf(pattern, Schema::Array(pattern))},
                                   {kDType, Schema::OneOf(RegionDTypeNames(DeviceType::kOther))}},
                                  Json::object());
  return Schema::Described(
      "Settings for the modules that a pattern matches, and all beneath them. The later rule wins.",
      Schema::Array(Schema::With(rule, "required", Json::array({kMatch}))));
}

void AddKeys(const std::string& key, const Json& value, std::vector<std::string>& words) {
  if (StartsWith(key, kExtensionsSection.key))
    return words.push_back(key + "=" + value.dump(-1, ' ', /*ensure_ascii=*/true));
  if (!value.is_object()) {
    return words.push_back(key + "=" +
                           (value.is_string() ? value.get<std::string>() : value.dump()));
  }
  for (const auto& member : value.items())
    AddKeys((key.empty() ? "" : key + ".") + member.key(), member.value(), words);
}

// As in "lm_head mlp.gate: dtype=float32", and the same however the rule was spelt.
std::string Summary(const Vocabulary& names, const StoredModuleRule& rule) {
  std::set<std::string_view> patterns;
  for (const Pattern& pattern : rule.patterns) patterns.insert(pattern.canonical());
  std::vector<std::string> settings;
  AddKeys("", SettingsJson(names, rule), settings);
  std::sort(settings.begin(), settings.end());
  return Format("{}: {}", fmt::join(patterns, " | "), fmt::join(settings, " "));
}

void List(const Listing& listing, std::vector<Answer>& answers) {
  std::size_t index = 0;
  for (const auto& rule : listing.layer.modules->rules()) {
    answers.push_back({Answer::Kind::kDetail,
                       {kModulesSection.key, fmt::to_string(index++)},
                       Summary(listing.names, *rule),
                       rule->source});
  }
}

std::uint64_t Hash(const Listing& listing) {
  return listing.layer.modules->hash.Get([&] {
    std::vector<Answer> answers;
    List(listing, answers);
    std::uint64_t hash = 0;
    for (const Answer& answer : answers) hash += HashLine(answer.Key(), answer.value);
    return hash;
  });
}

}  // namespace
}  // namespace modules_section

const Section kModulesSection = {"modules",
                                 false,
                                 modules_section::Read,
                                 modules_section::Write,
                                 modules_section::DescribeFormat,
                                 modules_section::List,
                                 modules_section::Hash};

absl::StatusOr<Pattern> ParsePattern(std::string_view text) {
  text = Trim(text);
  const bool is_printable = Escape(text) == text;
  if (IsRegex(text)) {
    const std::string glob = FromRegex(text);
    return Invalid(
        "{} is a regular expression, which a pattern is not; {}", Quote(text),
        is_printable && Pattern(glob).problem().empty()
            ? "write " + Quote(glob)
            : "write whole names, with * within a segment, ** for several, {a,b} and {0..3}");
  }
  Pattern pattern(text);
  if (is_printable && pattern.problem().empty()) return pattern;
  return Invalid("bad pattern {}: {}", Quote(text),
                 is_printable ? pattern.problem() : "it has a character that cannot be printed");
}

absl::Status AddModuleRule(const Vocabulary& names, StoredModuleRule rule, Layer& layer) {
  if (rule.patterns.empty())
    return Invalid(R"(a rule needs "match", a pattern such as "lm_head" or a list of them)");
  if (!rule.settings.modules->rules().empty())
    return Invalid("a module rule cannot have module rules of its own");
  if (rule.dtype != DType::kNone) MIXPREC_RETURN_IF_ERROR(CheckModelDType(rule.dtype));
  // A rule holds plain values, which no longer behave as the legacy flag that wrote them.
  Sift(rule.settings, [](Source& origin) {
    origin.flag.clear();
    origin.is_implied = false;
    return true;
  });
  NameEachDevice(names, rule.settings);
  Layer effect;
  Cover(effect, Expand(rule, {}));
  if (Sift(effect, [](const Source& /*origin*/) { return true; }) == 0) {
    return Invalid(R"(this rule sets nothing; add a setting such as "dtype": "float32")");
  }
  layer.known_ops.Lay(std::exchange(rule.settings.known_ops, {}));
  layer.modules.Edit().Add(std::make_shared<StoredModuleRule>(std::move(rule)));
  return absl::OkStatus();
}

Settings ForModule(const Vocabulary& names, const Settings& settings,
                   std::string_view dotted_path) {
  Settings result = settings;
  const auto apply = [&](Layer& layer, std::string_view hardware) {
    const Layer whole = LayerFor(settings, hardware);
    Cover(layer, ModuleLayer(whole, whole.modules->Match(dotted_path)));
    if (layer.mode.count(kEveryDevice) == 0) NameEachDevice(names, layer);
    layer.modules = {};
  };
  apply(result.base, "");
  for (auto& [name, section] : result.hardware) {
    apply(section, name);
    section.known_ops = {};
  }
  return result;
}

Settings ForEveryModule(const Vocabulary& names, const Settings& settings, const Source& source) {
  const auto as_rule = [&](Layer layer) {
    layer.modules = {};
    Layer holder;
    // This fails, and adds nothing, only where there are no settings.
    AddModuleRule(names, {{Pattern("**")}, DType::kNone, std::move(layer), source}, holder)
        .IgnoreError();
    return holder;
  };
  Settings rules{as_rule(settings.base)};
  for (const auto& [name, section] : settings.hardware) rules.hardware[name] = as_rule(section);
  return rules;
}

}  // namespace mixprec::detail
