#include "policy/sections/declare.h"

#include <map>
#include <set>
#include <utility>

#include "absl/strings/numbers.h"
#include "mixprec/limits.h"
#include "mixprec/names.h"
#include "policy/schema.h"
#include "policy/sections/declare_ops.h"
#include "vocabulary/declaring.h"

namespace mixprec::detail {
namespace declare_section {
namespace {

// Each enum numbers the array after it.
enum class DeclareKey : std::uint8_t { kBackends, kDevices, kHardware, kOps, kIncidental };
constexpr const char* kDeclareKeys[] = {"backends", "devices", "hardware", "ops", "incidental"};

enum class BackendKey : std::uint8_t { kAccepts, kOps };
constexpr const char* kBackendKeys[] = {"accepts", "ops"};

enum class DeviceKey : std::uint8_t { kDType, kOpsLike };
constexpr const char* kDeviceKeys[] = {"dtype", "ops_like"};

enum class ProfileKey : std::uint8_t {
  kBase,
  kKind,
  kDTypes,
  kOffered,
  kTf32Speedup,
  kBf16Speedup,
  kTensorCore,
};
constexpr const char* kProfileKeys[] = {"base",         "kind",         "dtypes",     "algorithms",
                                        "tf32_speedup", "bf16_speedup", "tensor_core"};

const char* Key(DeclareKey key) { return kDeclareKeys[Index(key)]; }
const char* Key(BackendKey key) { return kBackendKeys[Index(key)]; }
const char* Key(DeviceKey key) { return kDeviceKeys[Index(key)]; }
const char* Key(ProfileKey key) { return kProfileKeys[Index(key)]; }

// As in "devices.npu".
std::string Qualified(DeclareKey list, std::string_view name) {
  return Format("{}.{}", Key(list), name);
}

using ProfileFields = Fields<ProfileKey, std::size(kProfileKeys)>;

PrecisionSet ReadPrecisions(const Cursor& array) {
  PrecisionSet set;
  for (const Cursor& item : array.Items()) {
    if (const auto value = item.Parse(ParsePrecision)) set.Insert(*value);
  }
  return set;
}

void DeclareBackend(const Cursor& at, Declarer& into) {
  const Fields<BackendKey, std::size(kBackendKeys)> fields(at, kBackendKeys);
  absl::StatusOr<Backend> found = into.names().ParseBackend(at.key());
  if (const auto& accepts = fields[BackendKey::kAccepts]) {
    found = into.AddBackend(Fold(at.key()), ReadPrecisions(*accepts));
  } else if (!found.ok()) {
    found = Invalid("a new backend needs \"accepts\", the list of its precisions");
  }
  const std::optional<Backend> backend = at.Take(found);
  if (!backend.has_value() || !fields[BackendKey::kOps].has_value()) return;
  for (const Cursor& item : fields[BackendKey::kOps]->Items()) {
    static_cast<void>(
        item.Parse([&](std::string_view op) { return into.AddOp(*backend, Fold(op)); }));
  }
}

void DeclareDevice(const Cursor& at, Declarer& into) {
  const Fields<DeviceKey, std::size(kDeviceKeys)> fields(at, kDeviceKeys);
  const auto dtype = fields.Parse(DeviceKey::kDType, ParseDType);
  const auto ops_like = fields.Parse(
      DeviceKey::kOpsLike, [](std::string_view text) { return BuiltInNames().ParseDevice(text); });
  if (dtype.has_value()) {
    at.Fail(into.AddDevice(Fold(at.key()), *dtype, ops_like.value_or(DeviceType::kOther)).status());
  } else if (!fields[DeviceKey::kDType].has_value()) {
    at.Fail(Invalid("a device type needs \"dtype\", the default of its regions"));
  }
}

absl::StatusOr<double> ParseSpeedup(std::string_view text) {
  double number = 0;
  if (absl::SimpleAtod(std::string(text), &number)) return number;
  return Invalid("found {}; expected a number", Quote(text));
}

void ReadDTypes(const Cursor& object, Hardware& profile) {
  KeyClaims claims;
  for (const Cursor& at : object.WholeMembers()) {
    if (at.GaveUp()) return;
    const auto dtype = at.Take(ParseDType(at.key()));
    const auto support = at.Parse(
        [](std::string_view text) { return ParseEnum<Support>("support", text, kSupports); });
    if (!dtype.has_value() || !support.has_value() || !claims.Claim(Name(*dtype), at)) continue;
    profile.native.Erase(*dtype);
    profile.emulated.Erase(*dtype);
    if (*support == Support::kNative) profile.native.Insert(*dtype);
    if (*support == Support::kEmulated) profile.emulated.Insert(*dtype);
  }
}

void ReadAlgorithms(const Cursor& object, const Vocabulary& names, Hardware& profile) {
  KeyClaims claims;
  std::map<Node, PrecisionSet> listed;
  for (const Cursor& at : object.WholeMembers()) {
    const auto node = at.Take(names.ParseNode(at.key()));
    if (node && claims.Claim(names.Name(*node), at)) listed[*node] = ReadPrecisions(at);
  }
  // A backend's list replaces the base's for all of its ops, and an empty one drops the backend.
  for (const auto& [node, algorithms] : listed) {
    for (const Node other : names.Nodes()) {
      if (other == node || Parent(other) == node) profile.offered.erase(other);
    }
    if (!algorithms.empty()) profile.offered[node] = algorithms;
  }
}

void DeclareProfile(const Cursor& at, const ProfileFields& fields, Declarer& into) {
  const Vocabulary names = into.names();
  const auto base = fields.Parse(ProfileKey::kBase,
                                 [&](std::string_view text) { return names.FindHardware(text); });
  const auto kind = fields.Parse(ProfileKey::kKind, [](std::string_view text) {
    return ParseEnum<HardwareKind>("kind", text, kHardwareKinds);
  });
  if (!fields[ProfileKey::kBase].has_value() && !fields[ProfileKey::kKind].has_value()) {
    at.Fail(Invalid(R"(a profile needs "base", a known hardware to start from, or else "kind")"));
  }
  const auto core = fields.Parse(ProfileKey::kTensorCore, [](std::string_view text) {
    return ParseEnum<TensorCore>("tensor core", text, kTensorCores);
  });
  Hardware profile = base.has_value() ? **base : Hardware();
  profile.name = Fold(at.key());
  profile.kind = kind.value_or(profile.kind);
  if (const auto& dtypes = fields[ProfileKey::kDTypes]) ReadDTypes(*dtypes, profile);
  if (const auto& lists = fields[ProfileKey::kOffered]) ReadAlgorithms(*lists, names, profile);
  profile.tf32_speedup =
      fields.Parse(ProfileKey::kTf32Speedup, ParseSpeedup).value_or(profile.tf32_speedup);
  profile.bf16_speedup =
      fields.Parse(ProfileKey::kBf16Speedup, ParseSpeedup).value_or(profile.bf16_speedup);
  // A profile that only repeats a known chip's other facts has that chip's tensor cores.
  if (const Hardware* known = names.HardwareNamed(profile.name);
      known != nullptr && !base.has_value()) {
    profile.tensor_core = known->tensor_core;
    if (!profile.HasFactsOf(*known)) profile.tensor_core = TensorCore::kNone;
  }
  profile.tensor_core = core.value_or(profile.tensor_core);
  at.Fail(into.AddHardware(profile));
}

// Declares the profile `name` after its base, since key order never matters.
void DeclareInOrder(const std::string& name, std::map<std::string, Cursor>& pending,
                    Declarer& into) {
  const auto entry = pending.extract(name);
  if (entry.empty()) return;
  const ProfileFields fields(entry.mapped(), kProfileKeys);
  if (const auto& base = fields[ProfileKey::kBase]) {
    DeclareInOrder(Fold(base->Text().value_or("")), pending, into);
  }
  DeclareProfile(entry.mapped(), fields, into);
}

Json ProfileJson(const Vocabulary& names, const Hardware& profile) {
  Json out = {{Key(ProfileKey::kKind), Name(profile.kind)}};
  for (const DTypeInfo& row : kDTypes) {
    const Support support = profile.SupportFor(row.id);
    if (support != Support::kUnsupported) out[Key(ProfileKey::kDTypes)][row.name] = Name(support);
  }
  for (const auto& [node, algorithms] : profile.offered) {
    out[Key(ProfileKey::kOffered)][names.Name(node)] = NamesIn(algorithms);
  }
  out[Key(ProfileKey::kTf32Speedup)] = profile.tf32_speedup;
  out[Key(ProfileKey::kBf16Speedup)] = profile.bf16_speedup;
  out[Key(ProfileKey::kTensorCore)] = Name(profile.tensor_core);
  return out;
}

// The facts of each name that is not built in, by list and by name.
Json AddedFacts(const Vocabulary& names) {
  Json out;
  for (const Facts* facts : {&names.registry().registered, &names.own()}) {
    for (const auto& [backend, accepts] : facts->backends)
      out[Key(DeclareKey::kBackends)][names.Name(Node{backend})][Key(BackendKey::kAccepts)] =
          NamesIn(accepts);
    for (const auto& [id, own] : facts->devices) {
      Json device = {{Key(DeviceKey::kDType), Name(own.dtype)}};
      if (own.table != DeviceType::kOther) device[Key(DeviceKey::kOpsLike)] = names.Name(own.table);
      out[Key(DeclareKey::kDevices)][names.Name(id)] = device;
    }
    for (const auto& [name, profile] : facts->chips)
      out[Key(DeclareKey::kHardware)][name] = ProfileJson(names, profile);
  }
  return out;
}

std::set<std::string> NamesOfConcern(const Vocabulary& names, const Settings& settings) {
  std::set<std::string> found;
  for (const auto& entry : settings.declared) found.insert(entry.first);
  ForEachLayer(settings, [&](const Layer& layer) {
    for (const auto& entry : layer.fp32) {
      found.insert(Qualified(DeclareKey::kBackends, names.Name(Node{entry.first.backend})));
    }
    for (const DeviceType id : names.Devices()) {
      if (layer.mode.count(id) + layer.dtype.count(id) + layer.rules.count(id) == 0) continue;
      found.insert(Qualified(DeclareKey::kDevices, names.Name(id)));
    }
  });
  for (const auto& entry : settings.hardware) {
    found.insert(Qualified(DeclareKey::kHardware, entry.first));
  }
  return found;
}

void ListFacts(const Json& facts, const std::vector<std::string>& path,
               std::vector<Answer>& answers) {
  if (!facts.is_object()) {
    std::vector<std::string> words;
    for (const Json& item : facts)
      words.push_back(item.is_string() ? item.get<std::string>() : item.dump());
    return answers.push_back({Answer::Kind::kDetail, path, Join(words, " ")});
  }
  for (const auto& member : facts.items()) {
    std::vector<std::string> longer = path;
    longer.push_back(member.key());
    ListFacts(member.value(), longer, answers);
  }
}

}  // namespace
}  // namespace declare_section

void ReadDeclarations(const std::vector<Cursor>& parts, const Source& source, Registry& registry,
                      Settings& settings) {
  using namespace declare_section;  // NOLINT(google-build-using-namespace)
  Declarer into{registry, settings.facts.Edit()};
  KeyClaims claims;
  SettingMap<std::string, bool> declared;
  std::map<std::string, Cursor> profiles;
  std::vector<Cursor> incidental;
  for (const Cursor& part : parts) {
    for (const Cursor& list : part.Members()) {
      const auto key = list.Take(ParseEnum<DeclareKey>("key", list.key(), kDeclareKeys));
      if (key == DeclareKey::kIncidental) incidental = list.Items();
      if (key == DeclareKey::kOps) ReadDeclaredOps(list, source, claims, settings.base.known_ops);
      if (!key.has_value() || key >= DeclareKey::kOps) continue;
      for (const Cursor& at : list.WholeMembers()) {
        if (at.GaveUp()) return;
        if (!claims.Claim(Qualified(*key, Fold(at.key())), at)) continue;
        declared[Qualified(*key, Fold(at.key()))] = {true, source};
        if (*key == DeclareKey::kBackends) DeclareBackend(at, into);
        if (*key == DeclareKey::kDevices) DeclareDevice(at, into);
        if (*key == DeclareKey::kHardware) profiles.emplace(Fold(at.key()), at);
      }
    }
  }
  // This also bounds the recursion through bases.
  if (profiles.size() > kMaxHardware) {
    return parts[0].Fail(OverLimit("too many hardware profiles: the limit is {}", kMaxHardware));
  }
  while (!profiles.empty()) DeclareInOrder(std::string(profiles.begin()->first), profiles, into);
  for (const Cursor& item : incidental) {
    const std::string name = Fold(item.Text().value_or(""));
    if (declared.erase(name) != 0) continue;
    item.Fail(Invalid(R"(this file does not declare {}; expected a name such as "devices.npu")",
                      Quote(name)));
  }
  LayOver(settings.declared, declared);
}

bool KnowsEveryName(const Vocabulary& names, const Settings& settings) {
  bool knows = true;
  ForEachLayer(settings, [&](const Layer& layer) {
    const auto check = [&](const auto& map) {
      for (const auto& entry : map)
        knows = knows && (entry.first == kEveryDevice || names.Has(entry.first));
    };
    check(layer.mode);
    check(layer.dtype);
    check(layer.rules);
    for (const auto& entry : layer.fp32) knows = knows && names.Has(entry.first);
  });
  for (const auto& entry : settings.hardware)
    knows = knows && names.HardwareNamed(entry.first) != nullptr;
  return knows;
}

Facts DeclaredFacts(const Vocabulary& names, const Settings& settings) {
  using namespace declare_section;  // NOLINT(google-build-using-namespace)
  Facts facts = *settings.facts;
  const auto keep_declared = [&](auto& map, DeclareKey list, auto name_of) {
    for (auto it = map.begin(); it != map.end();)
      it = settings.declared.count(Qualified(list, name_of(it->first))) != 0 ? std::next(it)
                                                                             : map.erase(it);
  };
  keep_declared(facts.backends, DeclareKey::kBackends,
                [&](Backend id) { return names.Name(Node{id}); });
  keep_declared(facts.devices, DeclareKey::kDevices, [&](DeviceType id) { return names.Name(id); });
  keep_declared(facts.chips, DeclareKey::kHardware, [](const std::string& name) { return name; });
  facts.ops.clear();
  return facts;
}

void WriteDeclarations(const Vocabulary& names, const Settings& settings, Json& out) {
  using namespace declare_section;  // NOLINT(google-build-using-namespace)
  const Json facts = AddedFacts(names);
  out = facts;
  if (Json ops = DeclaredOpsJson(settings.base.known_ops); !ops.is_null())
    out[Key(DeclareKey::kOps)] = std::move(ops);
  for (const Node node : names.Nodes()) {
    if (Index(node.op) < std::size(kOpNames)) continue;
    out[Key(DeclareKey::kBackends)][names.Name(Node{node.backend})][Key(BackendKey::kOps)]
        .push_back(names.registry().ops[Index(node.op)]);
  }
  // Marked, or else reading the file back would change the fingerprint.
  const std::set<std::string> concern = NamesOfConcern(names, settings);
  for (const auto& list : facts.items()) {
    for (const auto& entry : list.value().items()) {
      const std::string name = list.key() + "." + entry.key();
      if (concern.count(name) == 0) out[Key(DeclareKey::kIncidental)].push_back(name);
    }
  }
}

Json DescribeDeclarations(Schema& schema) {
  using namespace declare_section;  // NOLINT(google-build-using-namespace)
  const Json algorithms =
      schema.Define("algorithms", Schema::Array(Schema::OneOf(NamesIn(kAlgorithms))));
  const Json words = Schema::Array(Schema::OfType("string"));
  const Json speedup = Schema::With(Schema::OfType("number"), "minimum", 0);
  const auto by_name = [](const Json& facts) { return Schema::Object({}, Schema::Object(facts)); };
  const Json lists = {
      {Key(DeclareKey::kBackends),
       by_name({{Key(BackendKey::kAccepts), algorithms}, {Key(BackendKey::kOps), words}})},
      {Key(DeclareKey::kDevices),
       by_name({{Key(DeviceKey::kDType), Schema::OneOf(RegionDTypeNames(DeviceType::kOther))},
                {Key(DeviceKey::kOpsLike), Schema::OneOf(NamesOf(kDeviceDefaults))}})},
      {Key(DeclareKey::kHardware),
       by_name({{Key(ProfileKey::kBase), Schema::OfType("string")},
                {Key(ProfileKey::kKind), Schema::OneOf(NamesOf(kHardwareKinds))},
                {Key(ProfileKey::kDTypes), Schema::Object({}, Schema::OneOf(NamesOf(kSupports)))},
                {Key(ProfileKey::kOffered), Schema::Object({}, algorithms)},
                {Key(ProfileKey::kTf32Speedup), speedup},
                {Key(ProfileKey::kBf16Speedup), speedup},
                {Key(ProfileKey::kTensorCore), Schema::OneOf(NamesOf(kTensorCores))}})},
      {Key(DeclareKey::kOps), DescribeDeclaredOps()},
      {Key(DeclareKey::kIncidental), words}};
  return Schema::Described("Names that this file brings along.", Schema::Object(lists));
}

std::vector<Answer> ListDeclarations(const Vocabulary& names, const Settings& settings,
                                     const Hardware* hardware) {
  using namespace declare_section;  // NOLINT(google-build-using-namespace)
  std::vector<Answer> answers;
  if (const Json ops = DeclaredOpsJson(settings.base.known_ops); !ops.is_null())
    ListFacts(ops, {kDeclareKey, Key(DeclareKey::kOps)}, answers);
  const Json facts = AddedFacts(names);
  if (facts.is_null()) return answers;
  const std::set<std::string> concern = NamesOfConcern(names, settings);
  for (const auto& list : facts.items()) {
    for (const auto& entry : list.value().items()) {
      const bool matters =
          hardware == nullptr || list.key() == Key(DeclareKey::kDevices) ||
          (list.key() == Key(DeclareKey::kHardware) && entry.key() == hardware->name);
      if (!matters) continue;
      if (concern.count(list.key() + "." + entry.key()) == 0) continue;
      ListFacts(entry.value(), {kDeclareKey, list.key(), entry.key()}, answers);
    }
  }
  return answers;
}

}  // namespace mixprec::detail
