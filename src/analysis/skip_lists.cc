#include "mixprec/analysis/skip_lists.h"

#include <algorithm>
#include <optional>

#include "base/input.h"
#include "base/lookup.h"
#include "base/regex.h"
#include "base/syntax.h"
#include "mixprec/modules.h"
#include "nlohmann/json.hpp"

namespace mixprec {
namespace {

using Config = nlohmann::json;

constexpr const char* kQuantizationKeys[] = {"quantization_config", "compression_config",
                                             "quantization"};
constexpr std::string_view kSkipKeys[] = {"modules_to_not_convert",
                                          "llm_int8_skip_modules",
                                          "ignore",
                                          "ignored_layers",
                                          "exclude_modules",
                                          "exclude",
                                          "skip_modules"};
constexpr const char* kFloat32Keys[] = {"_keep_in_fp32_modules", "_keep_in_fp32_modules_strict"};

// As Python's re.match reads it: tied to the start of the name, and to its end only by `$`.
std::optional<std::string> PatternForRegex(std::string_view regex) {
  detail::ConsumePrefix(regex, "^");
  const bool floats = detail::ConsumePrefix(regex, ".*");
  bool is_open = !detail::ConsumeSuffix(regex, "$");
  is_open = detail::ConsumeSuffix(regex, ".*") || is_open;
  const std::string body = absl::StrReplaceAll(
      detail::ToAbsl(regex), {{R"(\..*\.)", ".**."}, {".*.", ".**."}, {".*", "?"}});
  const std::string glob = detail::FromRegex(body);
  const bool is_list = body.find('|') != std::string::npos && body.find('(') == std::string::npos;
  if (glob.empty() || is_list || glob.find_first_of(R"([]+?\^$)") != std::string::npos)
    return std::nullopt;
  const bool starts_segment = body[0] == '.' || detail::StartsWith(body, R"(\.)") || glob[0] == '*';
  const char* start = starts_segment ? "" : "*";
  const bool ends_segment = !is_open || body.back() == '.' || glob.back() == '*';
  return (floats ? start : "^") + glob + (ends_segment ? "" : "*");
}

// In a shell's wildcards, which other entries may have, `*` also crosses dots.
std::optional<std::string> PatternForEntry(std::string_view entry) {
  if (detail::ConsumePrefix(entry, "re:")) return PatternForRegex(entry);
  std::vector<std::string> segments = detail::Words(detail::StripSuffix(entry, ".weight"), '.');
  std::replace(segments.begin(), segments.end(), std::string("*"), std::string("**"));
  return Format("{}", fmt::join(segments, "."));
}

class Importer {
 public:
  explicit Importer(const std::vector<std::string>& names) : names_(names) {}

  void Read(const Config& config) {
    for (const char* key : kFloat32Keys) {
      if (config.contains(key)) ReadList(key, config[key], wide_);
    }
    for (const char* key : kQuantizationKeys) {
      if (config.contains(key) && config[key].is_object()) ReadQuantization(config[key]);
    }
  }

  absl::StatusOr<ImportedRules> Finish() {
    if (!found_) {
      return detail::Invalid(R"(there is no "{}" and no "{}"; expected a model's config.json)",
                             kQuantizationKeys[0], kFloat32Keys[0]);
    }
    MIXPREC_RETURN_IF_ERROR(skipped_.settings.SetRecipe(Recipe()));
    for (const ModuleRule* rule : {&skipped_, &wide_}) {
      if (!rule->patterns.empty()) MIXPREC_RETURN_IF_ERROR(AddModuleRule(result_.policy, *rule));
    }
    return result_;
  }

 private:
  void ReadQuantization(const Config& settings) {
    found_ = true;
    std::vector<std::string> others;
    for (const auto& item : settings.items()) {
      if (std::count(std::begin(kSkipKeys), std::end(kSkipKeys), item.key()) != 0) {
        ReadList(item.key(), item.value(), skipped_);
      } else if (!item.value().is_null()) {
        others.push_back(detail::Quote(item.key()));
      }
    }
    if (others.empty()) return;
    result_.not_carried.push_back(
        Format("{}: only the skip lists are read, so choose a recipe for the other layers",
               fmt::join(others, ", ")));
  }

  void ReadList(std::string_view key, const Config& list, ModuleRule& rule) {
    found_ = true;
    for (const Config& entry : list) {  // A lone string counts as a list of one.
      const std::string why = entry.is_string() ? Add(entry, rule) : "it is not a name";
      if (why.empty()) continue;
      const std::string text = entry.is_string() ? entry.get<std::string>() : entry.type_name();
      result_.not_carried.push_back(Format("{} in {}: {}", detail::Quote(text), key, why));
    }
  }

  // Says why not, if the entry cannot be added.
  std::string Add(const std::string& entry, ModuleRule& rule) const {
    std::optional<std::string> pattern = PatternForEntry(entry);
    if (!pattern || !PatternMatches(*pattern, "").ok()) return "no pattern means the same";
    if (!names_.empty()) {
      // Transformers looks for its float32 entries anywhere in a name.
      const std::string part = "*" + *pattern + "*";
      if (&rule == &wide_ && Count(part) > Count(*pattern)) pattern = part;
      if (Count(*pattern) == 0) return "it names no module, but perhaps a parameter or a class";
    }
    if (std::count(rule.patterns.begin(), rule.patterns.end(), *pattern) == 0)
      rule.patterns.push_back(*pattern);
    return "";
  }

  [[nodiscard]] std::ptrdiff_t Count(const std::string& pattern) const {
    return std::count_if(names_.begin(), names_.end(), [&](const std::string& name) {
      return PatternMatches(pattern, name).value_or(false);
    });
  }

  const std::vector<std::string>& names_;
  ModuleRule skipped_;
  ModuleRule wide_{{}, DType::kFloat32};
  ImportedRules result_;
  bool found_ = false;
};

}  // namespace

absl::StatusOr<ImportedRules> ImportSkipLists(std::string_view config,
                                              const std::vector<std::string>& names) {
  MIXPREC_ASSIGN_OR_RETURN(text, detail::DecodeInput(config));
  // Python writes these where JSON has no number, and no skip list depends on one.
  absl::StrReplaceAll({{" Infinity", " 0"}, {" -Infinity", " 0"}, {" NaN", " 0"}}, &text);
  const auto shallow = [](int depth, auto /*event*/, auto& /*value*/) {
    return depth <= static_cast<int>(kMaxJsonDepth);
  };
  const Config document =
      Config::parse(text, shallow, /*allow_exceptions=*/false, /*ignore_comments=*/true);
  if (document.is_discarded()) MIXPREC_RETURN_IF_ERROR(detail::JsonSyntaxErrors(text));
  Importer importer(names);
  importer.Read(document);
  if (document.contains("text_config")) importer.Read(document["text_config"]);
  return importer.Finish();
}

absl::StatusOr<ImportedRules> ImportSkipListsFromFile(std::string_view path,
                                                      const std::vector<std::string>& names) {
  const absl::StatusOr<std::string> bytes = detail::ReadInput(path);
  absl::StatusOr<ImportedRules> rules =
      bytes.ok() ? ImportSkipLists(*bytes, names) : bytes.status();
  MIXPREC_RETURN_IF_ERROR(detail::Prefixed(detail::Escape(path), rules.status()));
  return rules;
}

}  // namespace mixprec
