#include "policy/sections/declare.h"

#include <map>
#include <set>
#include <utility>

#include "absl/strings/numbers.h"
#include "hardware/profiles.h"
#include "mixprec/limits.h"
#include "mixprec/names.h"
#include "policy/schema.h"

namespace mixprec::detail {
namespace declare_section {
namespace {

// Each enum numbers the array after it.
enum class DeclareKey : std::uint8_t { kBackends, kDevices, kHardware, kIncidental };
constexpr const char* kDeclareKeys[] = {"backends", "devices", "hardware", "incidental"};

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
  return fmt::format("{}.{}", Key(list), name);
}

using ProfileFields = Fields<ProfileKey, std::size(kProfileKeys)>;

PrecisionSet ReadPrecisions(const Cursor& array) {
  PrecisionSet set;
  for (const Cursor& item : array.Items()) {
    if (const auto value = item.Parse(ParsePrecision)) set.Insert(*value);
  }
  return set;
}

void DeclareBackend(const Cursor& at, Vocabulary& names) {
  const Fields<BackendKey, std::size(kBackendKeys)> fields(at, kBackendKeys);
  absl::StatusOr<Backend> found = names.ParseBackend(at.key());
  if (const auto& accepts = fields[BackendKey::kAccepts]) {
    found = names.AddBackend(Fold(at.key()), ReadPrecisions(*accepts));
  } else if (!found.ok()) {
    found = Invalid("a new backend needs \"accepts\", the list of its precisions");
  }
  const std::optional<Backend> backend = at.Take(found);
  if (!backend.has_value() || !fields[BackendKey::kOps].has_value()) return;
  for (const Cursor& item : fields[BackendKey::kOps]->Items()) {
    static_cast<void>(
        item.Parse([&](std::string_view op) { return names.AddOp(*backend, Fold(op)); }));
  }
}

void DeclareDevice(const Cursor& at, Vocabulary& names) {
  const Fields<DeviceKey, std::size(kDeviceKeys)> fields(at, kDeviceKeys);
  const auto dtype = fields.Parse(DeviceKey::kDType, ParseDType);
  const auto ops_like = fields.Parse(
      DeviceKey::kOpsLike, [](std::string_view text) { return BuiltInNames().ParseDevice(text); });
  if (dtype.has_value()) {
    at.Fail(
        names.AddDevice(Fold(at.key()), *dtype, ops_like.value_or(DeviceType::kOther)).status());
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

void DeclareProfile(const Cursor& at, const ProfileFields& fields, Vocabulary& names) {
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
  Chip profile = base.has_value() ? *names.hardware[*base] : Chip();
  profile.yields = false;
  profile.tensor_core = core.value_or(profile.tensor_core);
  profile.name = Fold(at.key());
  profile.kind = kind.value_or(profile.kind);
  if (const auto& dtypes = fields[ProfileKey::kDTypes]) ReadDTypes(*dtypes, profile);
  if (const auto& lists = fields[ProfileKey::kOffered]) ReadAlgorithms(*lists, names, profile);
  profile.tf32_speedup =
      fields.Parse(ProfileKey::kTf32Speedup, ParseSpeedup).value_or(profile.tf32_speedup);
  profile.bf16_speedup =
      fields.Parse(ProfileKey::kBf16Speedup, ParseSpeedup).value_or(profile.bf16_speedup);
  if (!at.Check(AddProfile(names, profile)) || !core.has_value()) return;
  const TensorCore kept = names.hardware[*names.FindHardware(profile.name)]->tensor_core;
  if (kept != *core) at.Fail(Invalid("it is already defined, with the tensor core {}", Name(kept)));
}

// Declares the profile `name` after its base, since key order never matters.
void DeclareInOrder(const std::string& name, std::map<std::string, Cursor>& pending,
                    Vocabulary& names) {
  const auto entry = pending.extract(name);
  if (entry.empty()) return;
  const ProfileFields fields(entry.mapped(), kProfileKeys);
  if (const auto& base = fields[ProfileKey::kBase]) {
    DeclareInOrder(Fold(base->Text().value_or("")), pending, names);
  }
  DeclareProfile(entry.mapped(), fields, names);
}

Json ProfileJson(const Vocabulary& names, const Chip& profile) {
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
  for (std::size_t i = std::size(kBackends); i < names.backends.size(); ++i) {
    const BackendRow& row = names.backends[i];
    out[Key(DeclareKey::kBackends)][row.name][Key(BackendKey::kAccepts)] = NamesIn(row.accepts);
  }
  for (std::size_t i = std::size(kDeviceDefaults); i < names.devices.size(); ++i) {
    const DeviceRow& row = names.devices[i];
    Json& device = out[Key(DeclareKey::kDevices)][row.name];
    device[Key(DeviceKey::kDType)] = Name(row.dtype);
    if (row.table != DeviceType::kOther) {
      device[Key(DeviceKey::kOpsLike)] = names.Device(row.table).name;
    }
  }
  for (std::size_t i = names.built_in_hardware; i < names.hardware.size(); ++i) {
    const Chip& profile = *names.hardware[i];
    out[Key(DeclareKey::kHardware)][profile.name] = ProfileJson(names, profile);
  }
  return out;
}

std::set<std::string> NamesOfConcern(const Vocabulary& names, const Settings& settings) {
  std::set<std::string> found;
  for (const auto& entry : settings.declared) found.insert(entry.first);
  ForEachLayer(settings, [&](const Layer& layer) {
    for (const auto& entry : layer.fp32) {
      found.insert(Qualified(DeclareKey::kBackends, names.Name({entry.first.backend})));
    }
    for (const DeviceType id : names.Devices()) {
      if (layer.mode.count(id) + layer.dtype.count(id) + layer.rules.count(id) == 0) continue;
      found.insert(Qualified(DeclareKey::kDevices, names.Device(id).name));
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
    std::string value = facts.is_string() ? facts.get<std::string>() : facts.dump();
    if (facts.is_array())
      value = fmt::format("{}", fmt::join(facts.get<std::vector<std::string>>(), " "));
    return answers.push_back({Answer::Kind::kDetail, path, value});
  }
  for (const auto& member : facts.items()) {
    std::vector<std::string> longer = path;
    longer.push_back(member.key());
    ListFacts(member.value(), longer, answers);
  }
}

}  // namespace
}  // namespace declare_section

void ReadDeclarations(const std::vector<Cursor>& parts, const Origin& source, Vocabulary& names,
                      Settings& settings) {
  using namespace declare_section;  // NOLINT(google-build-using-namespace)
  KeyClaims claims;
  SettingMap<std::string, bool> declared;
  std::map<std::string, Cursor> profiles;
  std::vector<Cursor> incidental;
  for (const Cursor& part : parts) {
    for (const Cursor& list : part.Members()) {
      const auto key = list.Take(ParseEnum<DeclareKey>("key", list.key(), kDeclareKeys));
      if (key == DeclareKey::kIncidental) incidental = list.Items();
      if (!key.has_value() || key == DeclareKey::kIncidental) continue;
      for (const Cursor& at : list.WholeMembers()) {
        if (at.GaveUp()) return;
        if (!claims.Claim(Qualified(*key, Fold(at.key())), at)) continue;
        declared[Qualified(*key, Fold(at.key()))] = {true, source};
        if (*key == DeclareKey::kBackends) DeclareBackend(at, names);
        if (*key == DeclareKey::kDevices) DeclareDevice(at, names);
        if (*key == DeclareKey::kHardware) profiles.emplace(Fold(at.key()), at);
      }
    }
  }
  // This also bounds the recursion through bases.
  if (profiles.size() > kMaxHardware) {
    return parts[0].Fail(OverLimit("too many hardware profiles: the limit is {}", kMaxHardware));
  }
  while (!profiles.empty()) DeclareInOrder(std::string(profiles.begin()->first), profiles, names);
  for (const Cursor& item : incidental) {
    const std::string name = Fold(item.Text().value_or(""));
    if (declared.erase(name) != 0) continue;
    item.Fail(Invalid(R"(this file does not declare {}; expected a name such as "devices.npu")",
                      Quote(name)));
  }
  LayOver(settings.declared, declared);
}

void WriteDeclarations(const Vocabulary& names, const Settings& settings, Json& out) {
  using namespace declare_section;  // NOLINT(google-build-using-namespace)
  const Json facts = AddedFacts(names);
  out = facts;
  for (const Node node : names.Nodes()) {
    if (Index(node.op) < std::size(kOpNames)) continue;
    out[Key(DeclareKey::kBackends)][names.Name({node.backend})][Key(BackendKey::kOps)].push_back(
        names.ops[Index(node.op)]);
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
      {Key(DeclareKey::kIncidental), words}};
  return Schema::Described("Names that this file brings along.", Schema::Object(lists));
}

std::vector<Answer> ListDeclarations(const Vocabulary& names, const Settings& settings,
                                     const Hardware* hardware) {
  using namespace declare_section;  // NOLINT(google-build-using-namespace)
  const Json facts = AddedFacts(names);
  if (facts.is_null()) return {};
  const std::set<std::string> concern = NamesOfConcern(names, settings);
  std::vector<Answer> answers;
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
