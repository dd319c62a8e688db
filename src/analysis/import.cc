#include "mixprec/analysis/import.h"

#include <algorithm>
#include <optional>
#include <set>

#include "absl/strings/str_replace.h"
#include "analysis/layer_recipes.h"
#include "analysis/published_formats.h"
#include "base/input.h"
#include "base/lookup.h"
#include "base/syntax.h"
#include "mixprec/names.h"

namespace mixprec {
namespace detail {
namespace {

constexpr std::size_t kMostConfigBytes = std::size_t{64} << 20;  // Some list every expert.
constexpr const char* kQuantizationKeys[] = {"quantization_config", "compression_config",
                                             "quantization"};
constexpr std::pair<const char*, Tool> kSkipKeys[] = {
    {"modules_to_not_convert", Tool::kTransformers},
    {"llm_int8_skip_modules", Tool::kTransformers},
    {"ignored_layers", Tool::kTransformers},
    {"skip_modules", Tool::kTransformers},
    {"ignore", Tool::kCompressedTensors},
    {"exclude_modules", Tool::kModelOpt},
    {"exclude", Tool::kModelOpt}};
constexpr const char* kFloat32Keys[] = {"_keep_in_fp32_modules", "_keep_in_fp32_modules_strict"};

// transformers 5 calls such a block mlp, and holds its experts in one module.
constexpr std::string_view kStoredBlock = "block_sparse_moe";
constexpr const char* kProjections[][3] = {{"gate_proj", "up_proj", "down_proj"},
                                           {"w1", "w3", "w2"}};

std::string AsLoaded(const std::string& name) {
  return absl::StrReplaceAll(name, {{ToAbsl(kStoredBlock), "mlp"}});
}

// The module that holds this part of a single expert, or else the name itself.
std::string FusedName(const std::string& name) {
  constexpr std::string_view kExperts = ".experts.";
  const std::size_t at = name.find(kExperts);
  const bool is_single =
      at != std::string::npos && name.find_first_of(kDigits, at) == at + kExperts.size();
  return is_single ? name.substr(0, at + kExperts.size() - 1) : name;
}

struct Entry {
  std::string text;
  const char* key;
  Tool tool;
  Recipe recipe{};
  bool may_miss = false;  // It is not the config's own, or another stands for its layers.
};

// A layer by its name in the checkpoint, and what the entries have said of it.
struct StoredLayer {
  std::string name;
  const std::string* module;  // As the caller names it.
  std::optional<Recipe> recipe{};
};

class Importer {
 public:
  explicit Importer(const ImportOptions& options) : options_(options) {}

  void Read(const Config& config) {
    for (const char* key : {"torch_dtype", "dtype"}) {
      if (ParseDType(TextOf(config, key)).value_or(DType::kNone) == DType::kFloat16)
        dtype_ = DType::kFloat16;
    }
    for (const char* key : kFloat32Keys) {
      if (config.contains(key)) ReadList(config[key], {"", key, Tool::kAnywhere}, wide_);
    }
    for (const char* key : kQuantizationKeys) {
      if (MemberOf(config, key).is_object()) ReadQuantization(config[key]);
    }
  }

  absl::StatusOr<ImportedRules> Finish() {
    if (!found_) {
      return Invalid(R"(there is no "{}" and no "{}"; expected a model's config.json)",
                     kQuantizationKeys[0], kFloat32Keys[0]);
    }
    if (has_formats_) MIXPREC_RETURN_IF_ERROR(result_.policy.SetDType(dtype_));
    if (!usual_.empty()) MIXPREC_RETURN_IF_ERROR(result_.policy.SetRecipe(usual_));
    has_stored_block_ = std::any_of(entries_.begin(), entries_.end(), [](const Entry& one) {
      return AsLoaded(one.text) != one.text;
    });
    MIXPREC_ASSIGN_OR_RETURN(rules, options_.names.empty() ? RulesByPatterns() : RulesByNames());
    for (ModuleRule& rule : rules) {
      // So that the file holds for the checkpoint's names and for the loaded model's.
      for (std::string& pattern : rule.patterns) {
        if (has_stored_block_)
          pattern =
              absl::StrReplaceAll(AsLoaded(pattern), {{"mlp", Format("{{mlp,{}}}", kStoredBlock)}});
      }
      MIXPREC_RETURN_IF_ERROR(AddModuleRule(result_.policy, rule));
    }
    ModuleRule wide{{}, DType::kFloat32};
    const NameIndex index(wide_.empty() ? std::vector<std::string>() : options_.names);
    for (const Entry& entry : wide_) AddWide(entry, index, wide.patterns);
    if (!wide.patterns.empty()) MIXPREC_RETURN_IF_ERROR(AddModuleRule(result_.policy, wide));
    result_.not_carried.insert(result_.not_carried.end(), of_formats_.begin(), of_formats_.end());
    return result_;
  }

 private:
  void ReadQuantization(const Config& settings) {
    found_ = true;
    const std::optional<PublishedFormats> formats = FormatsIn(settings, dtype_);
    const Tool tool = formats ? formats->tool : Tool::kTransformers;
    bool has_list = false;
    for (const auto& [key, own] : kSkipKeys) {
      has_list = has_list || !MemberOf(settings, key).is_null();
      ReadList(MemberOf(settings, key), {"", key, tool == Tool::kModelOpt ? tool : own}, entries_);
    }
    if (tool == Tool::kTransformers && (!has_list || TextOf(settings, "quant_method") == "awq")) {
      for (const std::string& name : options_.usual_skips)
        entries_.push_back({name, "", tool, Recipe(), true});
    }
    if (formats && !options_.skip_lists_only) {
      has_formats_ = true;
      usual_ = formats->usual;
      for (const auto& [text, recipe] : formats->targets) {
        // ModelOpt names all of a block's experts by their parent.
        const bool is_parent = tool == Tool::kModelOpt && StripSuffix(text, ".experts") != text;
        entries_.push_back({is_parent && !options_.names.empty() ? text + ".*" : text,
                            "the targets", tool, recipe});
      }
      of_formats_ = formats->not_carried;
    } else {
      of_formats_ = {Format(
          R"("quant_method" {}: only the skip lists are read, so choose a recipe for the other layers)",
          Quote(TextOf(settings, "quant_method")))};
    }
  }

  void ReadList(const Config& list, Entry entry, std::vector<Entry>& entries) {
    found_ = true;
    for (const Config& item : list) {  // A lone string counts as a list of one.
      entry.text = item.is_string() ? item.get<std::string>() : item.type_name();
      item.is_string() ? entries.push_back(entry) : Lose(entry, "it is not a name");
    }
  }

  void Lose(const Entry& entry, const char* why) {
    if (!entry.may_miss)
      result_.not_carried.push_back(Format("{} in {}: {}", Quote(entry.text), entry.key, why));
  }

  std::optional<std::string> PatternFor(const Entry& entry) {
    std::optional<std::string> pattern = PatternForEntry(entry.text);
    if (pattern && PatternMatches(*pattern, "").ok()) return pattern;
    Lose(entry, "no pattern means the same, so give the model's names");
    return std::nullopt;
  }

  // The last rule wins, and so the first entry comes last. Whole names, of which there can be
  // hundreds, are folded.
  absl::StatusOr<std::vector<ModuleRule>> RulesByPatterns() {
    std::vector<ModuleRule> rules;
    std::vector<StoredLayer> whole;
    const Recipe* latest = nullptr;
    std::size_t skips = 0;
    for (const Entry& entry : entries_) {
      if (!entry.recipe.empty() && entry.text.find_first_of(":*?[") == std::string::npos) {
        whole.push_back({entry.text, &entry.text, entry.recipe});
        continue;
      }
      const std::optional<std::string> pattern = PatternFor(entry);
      if (!pattern) continue;
      if (latest == nullptr || *latest != entry.recipe) {
        latest = &entry.recipe;
        skips += rules.empty() && latest->empty() ? 1 : 0;
        MIXPREC_RETURN_IF_ERROR(rules.emplace_back().settings.SetRecipe(entry.recipe));
      }
      std::vector<std::string>& patterns = rules.back().patterns;
      if (std::count(patterns.begin(), patterns.end(), *pattern) == 0) patterns.push_back(*pattern);
    }
    MIXPREC_ASSIGN_OR_RETURN(exact, RulesFor(ByModule(whole), usual_, {}));
    rules.insert(rules.begin() + static_cast<std::ptrdiff_t>(skips), exact.begin(), exact.end());
    std::reverse(rules.begin(), rules.end());
    return rules;
  }

  absl::StatusOr<std::vector<ModuleRule>> RulesByNames() {
    std::vector<StoredLayer> layers = StoredLayers();
    std::vector<std::string> names;
    names.reserve(layers.size());
    for (const StoredLayer& layer : layers) names.push_back(layer.name);
    const NameIndex index(std::exchange(names, {}));
    for (const Entry& entry : entries_) {
      std::optional<std::vector<std::size_t>> found = index.Find(entry.tool, entry.text);
      if (!found) {
        Lose(entry, "it cannot be read as a regular expression");
        continue;
      }
      const bool may_be_class =
          entry.tool == Tool::kCompressedTensors && entry.text.find('.') == std::string::npos;
      for (std::size_t i = 0; may_be_class && i < layers.size(); ++i) {
        if (IsA(*layers[i].module, entry.text)) found->push_back(i);
      }
      for (const std::size_t i : *found) layers[i].recipe = layers[i].recipe.value_or(entry.recipe);
      if (found->empty())
        Lose(entry, "it names no module, but perhaps a parameter, a class or a container");
    }
    // Without formats, any recipe that the user adds is the usual one.
    if (!has_formats_) usual_ = NamedRecipe(RecipeName::kFp8);
    for (StoredLayer& layer : layers) {
      const bool is_other = has_formats_ && options_.other_products.count(*layer.module) != 0;
      if (is_other && !layer.recipe) layer.recipe = Recipe();
    }
    const std::size_t lost = result_.not_carried.size();
    const LayerRecipes modules = ByModule(layers);
    for (const std::string& name : options_.names) {
      // Where experts agree, the first stands for all, which saves most of the folding's time.
      const std::string fused = FusedName(name);
      if (fused == name || StartsWith(name, fused + ".0") || result_.not_carried.size() != lost)
        names.push_back(Loaded(name));
    }
    return RulesFor(modules, usual_, names);
  }

  [[nodiscard]] std::string Loaded(const std::string& name) const {
    return has_stored_block_ ? AsLoaded(name) : name;
  }

  [[nodiscard]] bool IsA(const std::string& name, const std::string& kind) const {
    const auto found = options_.classes.find(name);
    return found != options_.classes.end() &&
           std::count(found->second.begin(), found->second.end(), kind) != 0;
  }

  // The modules that have no others beneath them. Fused experts stand for as many single ones as
  // the entries name.
  [[nodiscard]] std::vector<StoredLayer> StoredLayers() const {
    std::set<std::string_view> parents;
    for (const std::string_view name : options_.names) {
      if (!name.empty())
        parents.insert(
            name.substr(0, name.find('.') != std::string_view::npos ? name.rfind('.') : 0));
    }
    std::set<std::string> experts = {"0"};
    bool has_w1 = has_stored_block_;
    for (const Entry& entry : entries_) {
      const std::size_t start = FusedName(entry.text).size() + 1;
      if (start < entry.text.size())
        experts.insert(entry.text.substr(start, entry.text.find('.', start) - start));
      has_w1 = has_w1 || entry.text.find("w1") != std::string::npos;
    }
    std::vector<StoredLayer> layers;
    for (const std::string& name : options_.names) {
      const std::string stored =
          has_stored_block_ ? absl::StrReplaceAll(name, {{".mlp.", Format(".{}.", kStoredBlock)}})
                            : name;
      // An activation may lie beneath them.
      const bool is_fused =
          StripSuffix(name, ".experts") != name && parents.count(name + ".0") == 0;
      if (!is_fused && parents.count(name) == 0 &&
          name.find(".experts.act_fn") == std::string::npos)
        layers.push_back({stored, &name});
      for (const std::string& number : is_fused ? experts : std::set<std::string>()) {
        for (const char* part : kProjections[has_w1 ? 1 : 0])
          layers.push_back({Format("{}.{}.{}", stored, number, part), &name});
      }
    }
    return layers;
  }

  // A block's experts get one rule if they agree, so that it holds for fused ones too.
  LayerRecipes ByModule(const std::vector<StoredLayer>& layers) {
    std::map<std::string, std::pair<Recipe, bool>> blocks;
    for (const StoredLayer& layer : layers) {
      const Recipe recipe = layer.recipe.value_or(usual_);
      auto& [first, differs] =
          blocks.try_emplace(FusedName(*layer.module), recipe, false).first->second;
      differs = differs || first != recipe;
    }
    std::map<std::string, Recipe> modules;
    for (const StoredLayer& layer : layers) {
      const std::string fused = FusedName(*layer.module);
      modules.try_emplace(Loaded(blocks[fused].second ? *layer.module : fused),
                          layer.recipe.value_or(usual_));
    }
    for (const auto& [name, block] : blocks) {
      if (block.second)
        result_.not_carried.push_back(Format(
            "the experts of {} differ, which a model that fuses them cannot follow", Quote(name)));
    }
    return {modules.begin(), modules.end()};
  }

  void AddWide(const Entry& entry, const NameIndex& index, std::vector<std::string>& patterns) {
    std::optional<std::string> pattern = PatternFor(entry);
    if (!pattern) return;
    if (!options_.names.empty()) {
      const std::vector<std::size_t> found =
          index.Find(entry.tool, entry.text).value_or(std::vector<std::size_t>());
      const rules::Pattern whole(*pattern);
      for (const std::size_t i : found) {
        if (!whole.Matches(rules::DottedPath(options_.names[i])))
          pattern = "*" + whole.text() + "*";
      }
      if (found.empty())
        return Lose(entry, "it names no module, but perhaps a parameter or a class");
    }
    if (std::count(patterns.begin(), patterns.end(), *pattern) == 0) patterns.push_back(*pattern);
  }

  const ImportOptions& options_;
  DType dtype_ = DType::kBFloat16;
  Recipe usual_{};
  std::vector<Entry> entries_;  // The first that matches a layer decides.
  std::vector<Entry> wide_;
  std::vector<std::string> of_formats_;
  ImportedRules result_;
  bool found_ = false;
  bool has_formats_ = false;
  bool has_stored_block_ = false;
};

}  // namespace
}  // namespace detail

absl::StatusOr<ImportedRules> ImportConfig(std::string_view config, const ImportOptions& options) {
  using detail::Config;
  MIXPREC_ASSIGN_OR_RETURN(text, detail::DecodeInput(config, detail::kMostConfigBytes));
  // Python writes these where JSON has no number, and no format depends on one.
  absl::StrReplaceAll({{" Infinity", " 0"}, {" -Infinity", " 0"}, {" NaN", " 0"}}, &text);
  const auto shallow = [](int depth, auto /*event*/, auto& /*value*/) {
    return depth <= static_cast<int>(kMaxJsonDepth);
  };
  const Config document =
      Config::parse(text, shallow, /*allow_exceptions=*/false, /*ignore_comments=*/true);
  if (document.is_discarded()) MIXPREC_RETURN_IF_ERROR(detail::JsonSyntaxErrors(text));
  detail::Importer importer(options);
  importer.Read(document);
  importer.Read(detail::MemberOf(document, "text_config"));
  return importer.Finish();
}

absl::StatusOr<ImportedRules> ImportConfigFile(std::string_view path,
                                               const ImportOptions& options) {
  const absl::StatusOr<std::string> bytes = detail::ReadInput(path, detail::kMostConfigBytes);
  absl::StatusOr<ImportedRules> rules = bytes.ok() ? ImportConfig(*bytes, options) : bytes.status();
  MIXPREC_RETURN_IF_ERROR(detail::Prefixed(detail::Escape(path), rules.status()));
  return rules;
}

}  // namespace mixprec
