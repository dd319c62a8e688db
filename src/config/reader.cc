#include "config/reader.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "mixprec/names.h"
#include "policy/legacy_views.h"
#include "text.h"
#include "vocabulary/op_names.h"

namespace mixprec::detail {
namespace {

void AddSections(const Cursor& object, std::size_t known, Sections& sections) {
  const std::vector<const char*> keys(kSectionKeys, kSectionKeys + known);
  for (const Cursor& member : object.Members()) {
    if (const auto index = member.Take(Find("key", member.key(), keys))) {
      sections.members[*index].push_back(member);
    }
  }
}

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

const char* Spell(bool value) { return BoolName(value); }
const char* Spell(Mode mode) { return BoolName(mode != Mode::kOff); }
template <typename Value>
const char* Spell(Value value) {
  return Name(value);
}

// Reads the sections of the top level, or of one hardware.
class LayerReader {
 public:
  // `beneath` is the tree under a hardware section, or null.
  LayerReader(const Vocabulary& vocabulary, const Source& source, Layer& layer, const Tree* beneath)
      : vocabulary_(vocabulary), source_(source), layer_(layer), beneath_(beneath) {}

  void Read(const Sections& sections) {
    for (const auto& [index, at] : FindFlags(sections[Section::kLegacy], LegacyKeys())) {
      ReadLegacyFlag(index, at);
    }
    for (const Cursor& section : sections[Section::kFp32]) ReadTree(section);
    for (const auto& [node, at] : parents_) NoteEarlierChildren(node, at);
    for (const auto& [index, at] :
         FindFlags(sections[Section::kAccumulation], NamesOf(kAccumulations))) {
      const AccumulationInfo& flag = kAccumulations[index];
      if (const auto allowed = at.Parse(ParseBool)) {
        Put(layer_.allows, flag.id, {*allowed, source_}, flag.name, at);
      }
    }
    for (const Cursor& section : sections[Section::kAutocast]) {
      for (const Cursor& at : section.Members()) {
        if (const auto device = at.Take(vocabulary_.ParseDevice(at.key()))) ReadDevice(*device, at);
      }
    }
  }

 private:
  template <typename Key, typename Value>
  void Put(SettingMap<Key, Value>& map, const Key& key, const Sourced<Value>& setting,
           std::string_view what, const Cursor& at) {
    const auto [it, is_new] = map.try_emplace(key, setting);
    if (!is_new && it->second.value != setting.value) {
      at.Note(Diagnostic::Kind::kOverride,
              fmt::format("{} = {} overrides {} from {}", what, Spell(setting.value),
                          Spell(it->second.value), Describe(it->second.source)));
    }
    it->second = setting;
  }

  // The flags that `sections` name, flat or nested, by their position in `names`.
  std::map<std::size_t, Cursor> FindFlags(const std::vector<Cursor>& sections,
                                          const std::vector<std::string>& names) {
    std::map<std::size_t, Cursor> found;
    for (const Cursor& section : sections) FindFlags(section, "", names, found);
    return found;
  }

  void FindFlags(const Cursor& object, const std::string& prefix,
                 const std::vector<std::string>& names, std::map<std::size_t, Cursor>& found) {
    for (const Cursor& at : object.WholeMembers()) {
      if (at.GaveUp()) return;
      const std::string name = FoldFlag(prefix + std::string(at.key()));
      const auto row = std::find_if(names.begin(), names.end(), [&](const std::string& known) {
        return StartsWith(FoldFlag(known) + ".", name + ".");
      });
      if (row != names.end() && FoldFlag(*row) == name) {
        if (claims_.Claim(name, at)) found.emplace(row - names.begin(), at);
      } else if (row != names.end() && (at.IsObject() || at.IsNull())) {
        FindFlags(at, name + ".", names, found);
      } else {
        at.Fail(Unknown("flag", name, names));
      }
    }
  }

  void ReadLegacyFlag(std::size_t index, const Cursor& at) {
    const bool own = beneath_ == nullptr || layer_.fp32.count(kMkldnnMatmul) != 0;
    const auto write = at.Parse([&](std::string_view value) {
      if (index == std::size(kLegacyFlags)) return WriteFpmathMode(value, source_);
      return WriteFlag(own ? layer_.fp32 : *beneath_, kLegacyFlags[index].id, value, source_);
    });
    if (!write.has_value()) return;
    if (!write->warning.empty()) at.Note(Diagnostic::Kind::kWarning, write->warning);
    for (const auto& [node, setting] : write->nodes) {
      Put(layer_.fp32, node, setting, vocabulary_.Name(node), at);
    }
  }

  void ReadTree(const Cursor& section) {
    if (!section.IsObject()) return ReadNode({}, section);
    for (const Cursor& member : section.Members()) {
      const auto backend = member.Take(vocabulary_.ParseBackend(member.key()));
      if (!backend.has_value()) continue;
      if (!member.IsObject()) {
        ReadNode({*backend}, member);
        continue;
      }
      for (const Cursor& at : member.Members()) {
        const auto node =
            at.Take(vocabulary_.ParseNode(fmt::format("{}.{}", member.key(), at.key())));
        if (node.has_value()) ReadNode(*node, at);
      }
    }
  }

  void ReadNode(Node node, const Cursor& at) {
    const std::string name = vocabulary_.Name(node);
    const auto value = at.Parse([&](std::string_view text) -> absl::StatusOr<Precision> {
      if (absl::StatusOr<Precision> known = ParsePrecision(text); known.ok()) return known;
      const PrecisionSet accepts = vocabulary_.backends[Index(node.backend)].accepts;
      return Unknown("precision", text, NamesIn(accepts | PrecisionSet{Precision::kNone}));
    });
    if (claims_.Claim(name, at) && value && at.Check(vocabulary_.CheckValue(node, *value))) {
      Put(layer_.fp32, node, {*value, source_}, name, at);
      if (node.op == Op::kAll && *value != Precision::kNone) parents_.emplace_back(node, at);
    }
  }

  // A later `generic = ieee` does not undo an earlier layer's `cuda.matmul = tf32`.
  void NoteEarlierChildren(Node parent, const Cursor& at) const {
    const Precision value = layer_.fp32.at(parent).value;
    for (const auto& [node, child] : layer_.fp32) {
      const bool beneath = parent == Node{} || node.backend == parent.backend;
      if (!beneath || child.source.name == source_.name || child.value == value ||
          child.value == Precision::kNone) {
        continue;
      }
      at.Note(Diagnostic::Kind::kOverride,
              fmt::format("{} does not reach {}, where {} from {} overrides it", Name(value),
                          vocabulary_.Name(node), Name(child.value), Describe(child.source)));
    }
  }

  void ReadDevice(DeviceType device, const Cursor& object) {
    const std::string prefix = fmt::format("autocast.{}.", vocabulary_.Device(device).name);
    for (const Cursor& at : object.Members()) {
      const auto key = at.Take(ParseEnum<AutocastKey>("key", at.key(), kAutocastKeys));
      if (!key.has_value()) continue;
      const std::string name = prefix + kAutocastKeys[Index(*key)];
      if (*key == AutocastKey::kOps) {
        for (const Cursor& op : at.WholeMembers()) ReadOp(device, name, op);
      } else if (claims_.Claim(name, at)) {
        *key == AutocastKey::kEnabled ? ReadEnabled(device, name, at) : ReadDType(device, name, at);
      }
    }
  }

  void ReadEnabled(DeviceType device, const std::string& name, const Cursor& at) {
    const auto mode = at.Parse([&](std::string_view text) -> absl::StatusOr<Mode> {
      if (device == DeviceType::kXla && Fold(text) == kCudaTablesValue) return Mode::kOnCudaTables;
      const absl::StatusOr<bool> enabled = ParseBool(text);
      if (!enabled.ok()) return enabled.status();
      return *enabled ? Mode::kOn : Mode::kOff;
    });
    if (mode.has_value()) Put(layer_.mode, device, {*mode, source_}, name, at);
  }

  void ReadDType(DeviceType device, const std::string& name, const Cursor& at) {
    const auto dtype = at.Parse(ParseDType);
    if (dtype.has_value() && at.Check(vocabulary_.CheckRegionDType(device, *dtype))) {
      Put(layer_.dtype, device, {*dtype, source_}, name, at);
    }
  }

  void ReadOp(DeviceType device, const std::string& prefix, const Cursor& at) {
    if (at.GaveUp()) return;
    const auto key = at.Take(RuleKey(at.key()));
    const auto rule = at.Parse(ParseOpRule);
    if (!key.has_value()) return;
    const std::string name = prefix + "." + *key;
    if (!claims_.Claim(name, at)) return;
    if (const std::string near = SuggestOp(*key); !near.empty()) {
      at.Note(Diagnostic::Kind::kWarning,
              fmt::format("no table lists the op {}; did you mean \"{}\"?", Quote(*key), near));
    }
    if (rule.has_value()) Put(layer_.rules[device], *key, {*rule, source_}, name, at);
  }

  const Vocabulary& vocabulary_;
  const Source& source_;
  Layer& layer_;
  const Tree* beneath_;
  KeyClaims claims_;
  std::vector<std::pair<Node, Cursor>> parents_;  // Those that this document gives a value.
};

}  // namespace

std::vector<std::string> LegacyKeys() {
  std::vector<std::string> keys = NamesOf(kLegacyFlags);
  keys.emplace_back(kFpmathModeFlag);
  return keys;
}

std::string FoldFlag(std::string_view name) {
  const std::string folded = Fold(name);
  std::string_view rest = folded;
  if (!ConsumePrefix(rest, "torch.backends.")) ConsumePrefix(rest, "torch.");
  if (Cut(rest, '.').first == "onednn") return "mkldnn" + std::string(rest.substr(6));
  return std::string(rest);
}

Sections SplitDocument(const Cursor& root) {
  if (root.IsNull()) root.Fail(Invalid("found null; expected an object"));
  KeyClaims claims;
  // The version first, since a newer format's keys are not errors worth listing.
  for (const Cursor& at : root.IsObject() ? root.Members() : std::vector<Cursor>()) {
    if (Fold(at.key()) != kSectionKeys[Index(Section::kVersion)]) continue;
    const std::optional<std::string> version = at.Text();
    if (version && claims.Claim("version", at) && !at.Check(CheckVersion(*version))) return {};
  }
  Sections sections;
  AddSections(root, std::size(kSectionKeys), sections);
  for (const Cursor& at : sections[Section::kSchema]) static_cast<void>(at.Text());
  return sections;
}

void ReadSettings(const Sections& document, const Vocabulary& vocabulary, const Source& source,
                  Settings& settings) {
  LayerReader(vocabulary, source, settings.base, nullptr).Read(document);
  std::map<std::string, Sections> by_hardware;
  for (const Cursor& section : document[Section::kHardware]) {
    for (const Cursor& at : section.Members()) {
      if (at.GaveUp()) return;
      const auto index = at.Take(vocabulary.FindHardware(at.key()));
      // An unknown hardware's section is still checked, under a name that is then discarded.
      const std::string name = index ? vocabulary.hardware[*index]->name : at.path();
      if (!at.IsNull()) AddSections(at, kLayerSections, by_hardware[name]);
    }
  }
  for (const auto& [name, sections] : by_hardware) {
    LayerReader(vocabulary, source, settings.hardware[name], &settings.base.fp32).Read(sections);
  }
}

}  // namespace mixprec::detail
