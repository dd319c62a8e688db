// The `declare` section: backends, device types and hardware that a file brings along.
#include <array>
#include <utility>

#include "absl/strings/numbers.h"
#include "config/reader.h"
#include "mixprec/limits.h"
#include "mixprec/names.h"
#include "text.h"

namespace mixprec::detail {
namespace {

// The members of an object with fixed keys, indexed by the enum of those keys.
template <typename Key, std::size_t N>
class Fields {
 public:
  Fields(const Cursor& object, const char* const (&keys)[N]) {
    KeyClaims claims;
    for (const Cursor& at : object.WholeMembers()) {
      const auto index = at.Take(Find("key", at.key(), keys));
      if (index.has_value() && claims.Claim(keys[*index], at)) fields_[*index] = at;
    }
  }

  [[nodiscard]] const std::optional<Cursor>& operator[](Key key) const {
    return fields_[Index(key)];
  }

  template <typename Parser>
  [[nodiscard]] auto Parse(Key key, Parser parser) const {
    return (*this)[key].has_value() ? (*this)[key]->Parse(parser) : std::nullopt;
  }

 private:
  std::array<std::optional<Cursor>, N> fields_;
};

using ProfileFields = Fields<ProfileKey, std::size(kProfileKeys)>;

PrecisionSet ReadPrecisions(const Cursor& array) {
  PrecisionSet set;
  for (const Cursor& item : array.Items()) {
    if (const auto value = item.Parse(ParsePrecision)) set.Insert(*value);
  }
  return set;
}

void DeclareBackend(const Cursor& at, Vocabulary& vocabulary) {
  const Fields<BackendKey, std::size(kBackendKeys)> fields(at, kBackendKeys);
  absl::StatusOr<Backend> found = vocabulary.ParseBackend(at.key());
  if (const auto& accepts = fields[BackendKey::kAccepts]) {
    found = vocabulary.AddBackend(Fold(at.key()), ReadPrecisions(*accepts));
  } else if (!found.ok()) {
    found = Invalid("a new backend needs \"accepts\", the list of its precisions");
  }
  const std::optional<Backend> backend = at.Take(found);
  if (!backend.has_value() || !fields[BackendKey::kOps].has_value()) return;
  for (const Cursor& item : fields[BackendKey::kOps]->Items()) {
    static_cast<void>(
        item.Parse([&](std::string_view op) { return vocabulary.AddOp(*backend, Fold(op)); }));
  }
}

void DeclareDevice(const Cursor& at, Vocabulary& vocabulary) {
  const Fields<DeviceKey, std::size(kDeviceKeys)> fields(at, kDeviceKeys);
  const auto dtype = fields.Parse(DeviceKey::kDType, ParseDType);
  const auto ops_like = fields.Parse(DeviceKey::kOpsLike, [](std::string_view text) {
    return Vocabulary::BuiltIn().ParseDevice(text);
  });
  if (dtype.has_value()) {
    at.Fail(vocabulary.AddDevice(Fold(at.key()), *dtype, ops_like.value_or(DeviceType::kOther))
                .status());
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

void ReadAlgorithms(const Cursor& object, const Vocabulary& vocabulary, Hardware& profile) {
  KeyClaims claims;
  std::map<Node, PrecisionSet> listed;
  for (const Cursor& at : object.WholeMembers()) {
    const auto node = at.Take(vocabulary.ParseNode(at.key()));
    if (node && claims.Claim(vocabulary.Name(*node), at)) listed[*node] = ReadPrecisions(at);
  }
  // A backend's list replaces the base's for all of its ops, and an empty one drops the backend.
  for (const auto& [node, algorithms] : listed) {
    for (const Node other : vocabulary.Nodes()) {
      if (other == node || Parent(other) == node) profile.offered.erase(other);
    }
    if (!algorithms.empty()) profile.offered[node] = algorithms;
  }
}

void DeclareProfile(const Cursor& at, const ProfileFields& fields, Vocabulary& vocabulary) {
  const auto base = fields.Parse(
      ProfileKey::kBase, [&](std::string_view text) { return vocabulary.FindHardware(text); });
  const auto kind = fields.Parse(ProfileKey::kKind, [](std::string_view text) {
    return ParseEnum<HardwareKind>("kind", text, kHardwareKinds);
  });
  if (!fields[ProfileKey::kBase].has_value() && !fields[ProfileKey::kKind].has_value()) {
    at.Fail(Invalid(R"(a profile needs "base", a known hardware to start from, or else "kind")"));
  }
  Hardware profile = base.has_value() ? *vocabulary.hardware[*base] : Hardware();
  profile.name = Fold(at.key());
  profile.kind = kind.value_or(profile.kind);
  if (const auto& dtypes = fields[ProfileKey::kDTypes]) ReadDTypes(*dtypes, profile);
  if (const auto& lists = fields[ProfileKey::kOffered]) ReadAlgorithms(*lists, vocabulary, profile);
  profile.tf32_speedup =
      fields.Parse(ProfileKey::kTf32Speedup, ParseSpeedup).value_or(profile.tf32_speedup);
  profile.bf16_speedup =
      fields.Parse(ProfileKey::kBf16Speedup, ParseSpeedup).value_or(profile.bf16_speedup);
  at.Fail(vocabulary.AddHardware(profile));
}

// Declares the profile `name` after its base, since key order never matters.
void DeclareInOrder(const std::string& name, std::map<std::string, Cursor>& pending,
                    Vocabulary& vocabulary) {
  const auto entry = pending.extract(name);
  if (entry.empty()) return;
  const ProfileFields fields(entry.mapped(), kProfileKeys);
  if (const auto& base = fields[ProfileKey::kBase]) {
    DeclareInOrder(Fold(base->Text().value_or("")), pending, vocabulary);
  }
  DeclareProfile(entry.mapped(), fields, vocabulary);
}

}  // namespace

void ReadDeclarations(const std::vector<Cursor>& sections, Vocabulary& vocabulary) {
  KeyClaims claims;
  std::map<std::string, Cursor> profiles;
  for (const Cursor& section : sections) {
    for (const Cursor& list : section.Members()) {
      const auto key = list.Take(ParseEnum<DeclareKey>("key", list.key(), kDeclareKeys));
      for (const Cursor& at : key.has_value() ? list.WholeMembers() : std::vector<Cursor>()) {
        if (at.GaveUp()) return;
        if (!claims.Claim(fmt::format("{}.{}", Index(*key), Fold(at.key())), at)) continue;
        if (*key == DeclareKey::kBackends) DeclareBackend(at, vocabulary);
        if (*key == DeclareKey::kDevices) DeclareDevice(at, vocabulary);
        if (*key == DeclareKey::kHardware) profiles.emplace(Fold(at.key()), at);
      }
    }
  }
  // This also bounds the recursion through bases.
  if (profiles.size() > kMaxHardware) {
    return sections[0].Fail(OverLimit("too many hardware profiles: the limit is {}", kMaxHardware));
  }
  while (!profiles.empty())
    DeclareInOrder(std::string(profiles.begin()->first), profiles, vocabulary);
}

}  // namespace mixprec::detail
