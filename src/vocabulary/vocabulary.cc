#include "vocabulary/vocabulary.h"

#include <utility>

#include "mixprec/chips/built_in.h"
#include "mixprec/names.h"
#include "mixprec/profile.h"

namespace mixprec::detail {
namespace {

template <typename Map, typename Key>
const typename Map::mapped_type* FirstOf(const Map& own, const Map& registered, const Key& key) {
  const auto* found = FindOrNull(own, key);
  return found != nullptr ? found : FindOrNull(registered, key);
}

// The one of `ids` whose name is `text`.
template <typename Id>
absl::StatusOr<Id> ParseAmong(std::string_view what, std::string_view text,
                              const std::vector<Id>& ids, const std::vector<std::string>& names) {
  std::vector<std::string> valid;
  valid.reserve(ids.size());
  for (const Id id : ids) valid.push_back(names[Index(id)]);
  MIXPREC_ASSIGN_OR_RETURN(position, Find(what, text, valid));
  return ids[position];
}

// The numbers below `count` that pass `test`.
template <typename Id, typename Test>
std::vector<Id> IdsWhere(std::size_t count, Test test) {
  std::vector<Id> ids;
  for (std::size_t i = 0; i < count; ++i) {
    if (test(static_cast<Id>(i))) ids.push_back(static_cast<Id>(i));
  }
  return ids;
}

}  // namespace

void AddMissing(Shared<Facts>& facts, const Shared<Facts>& more) {
  if (facts.id() == nullptr) facts = more;
  if (more.id() == nullptr || more.id() == facts.id()) return;
  Facts& own = facts.Edit();
  own.backends.insert(more->backends.begin(), more->backends.end());
  own.ops.insert(more->ops.begin(), more->ops.end());
  own.devices.insert(more->devices.begin(), more->devices.end());
  own.chips.insert(more->chips.begin(), more->chips.end());
}

Registry::Registry()
    : backends(NamesOf(kBackends)),
      ops(NamesOf(kOpNames)),
      devices(NamesOf(kDeviceDefaults)),
      ops_of(backends.size(), {Op::kAll, Op::kMatmul, Op::kConv, Op::kRnn}) {
  ops_of[Index(Backend::kGeneric)] = {Op::kAll};
}

std::size_t Registry::size() const {
  return OfEveryNumber(*this).ops.size() + devices.size() + registered.backends.size() +
         registered.ops.size() + registered.devices.size() + registered.chips.size();
}

Vocabulary BuiltInNames() {
  static const Registry* const kBuiltIn = new Registry;
  return Vocabulary(*kBuiltIn);
}

Facts OfEveryNumber(const Registry& registry) {
  Facts facts;
  for (std::size_t b = 0; b < registry.backends.size(); ++b) {
    const auto backend = static_cast<Backend>(b);
    facts.backends[backend] = kAlgorithms;
    for (const Op op : IdsWhere<Op>(registry.ops.size(),
                                    [&](Op one) { return registry.ops_of[b].Contains(one); }))
      facts.ops.insert({backend, op});
  }
  for (std::size_t d = 0; d < registry.devices.size(); ++d)
    facts.devices[static_cast<DeviceType>(d)] = {DType::kFloat32};
  return facts;
}

std::vector<std::string> RegionDTypeNames(DeviceType device) {
  std::vector<std::string> names;
  for (const DTypeInfo& row : kDTypes) {
    if (RegionSupports(device, row.id)) names.emplace_back(row.name);
  }
  return names;
}

absl::Status CheckModelDType(DType dtype) {
  if (RegionSupports(DeviceType::kOther, dtype)) return absl::OkStatus();
  return Invalid(
      "a model's or a module's dtype cannot be {}; expected one of: {}{}", mixprec::Name(dtype),
      fmt::join(RegionDTypeNames(DeviceType::kOther), ", "),
      IsFloat(dtype) && Info(dtype).bits <= 8 ? R"(; for narrower formats, use a "recipe")" : "");
}

absl::StatusOr<DType> ParseModelDType(std::string_view text) {
  absl::StatusOr<DType> dtype = ParseDType(text);
  if (!dtype.ok()) return Unknown("dtype", text, RegionDTypeNames(DeviceType::kOther));
  MIXPREC_RETURN_IF_ERROR(CheckModelDType(*dtype));
  return dtype;
}

absl::StatusOr<Backend> Vocabulary::ParseBackend(std::string_view text) const {
  for (const BackendInfo& row : kBackends) {
    if (Fold(text) == row.alias) return row.id;
  }
  const auto is_known = [&](Backend one) { return Has(Node{one}); };
  return ParseAmong("backend", text, IdsWhere<Backend>(registry_->backends.size(), is_known),
                    registry_->backends);
}

absl::StatusOr<Node> Vocabulary::ParseNode(std::string_view text) const {
  const auto [backend_name, op_name] = Cut(text, '.');
  MIXPREC_ASSIGN_OR_RETURN(backend, ParseBackend(backend_name));
  if (backend_name.size() == text.size()) return Node{backend};
  const auto ops = IdsWhere<Op>(registry_->ops.size(), [&](Op one) {
    return Has(Node{backend, one});
  });
  MIXPREC_ASSIGN_OR_RETURN(op,
                           ParseAmong(Name(Node{backend}) + " op", op_name, ops, registry_->ops));
  return Node{backend, op};
}

absl::StatusOr<DeviceType> Vocabulary::ParseDevice(std::string_view text) const {
  if (const auto [type, index] = Cut(text, ':'); !index.empty() && ParseDevice(type).ok()) {
    return Invalid("found {}; settings are for a whole device type, so write {}", Quote(text),
                   Quote(type));
  }
  return ParseAmong("device type", text, Devices(), registry_->devices);
}

absl::StatusOr<const Hardware*> Vocabulary::FindHardware(std::string_view text) const {
  if (const Hardware* known = HardwareNamed(Fold(text))) return known;
  if (const Hardware* meant = HardwareNamed(ProfileMeantBy(text, BuiltInChips()))) return meant;
  return Unknown("hardware", text, NamesOf(Profiles()));
}

const Hardware* Vocabulary::HardwareNamed(std::string_view name) const {
  const Hardware* added = FirstOf(own_->chips, registry_->registered.chips, name);
  return added != nullptr ? added : FindOrNull(BuiltInChips(), name);
}

std::vector<Hardware> Vocabulary::Profiles() const {
  std::vector<Hardware> profiles = chips::BuiltInChips();
  profiles.push_back(BuiltInChips().at("host"));
  for (Hardware& profile : profiles) profile = *HardwareNamed(profile.name);
  Chips added = own_->chips;
  added.insert(registry_->registered.chips.begin(), registry_->registered.chips.end());
  for (const auto& [name, chip] : added) {
    if (BuiltInChips().count(name) == 0) profiles.push_back(chip);
  }
  return profiles;
}

absl::Status Vocabulary::Check(Node node) const {
  if (Has(node)) return absl::OkStatus();
  if (Index(node.backend) >= registry_->backends.size())
    return Invalid("no backend has the number {}", Index(node.backend));
  if (!registry_->ops_of[Index(node.backend)].Contains(node.op))
    return Invalid("{} has no op with the number {}", Name(Node{node.backend}), Index(node.op));
  return Invalid("{} is neither registered nor declared by this policy", Name(node));
}

absl::Status Vocabulary::Check(DeviceType device) const {
  if (Has(device)) return absl::OkStatus();
  if (Index(device) >= registry_->devices.size())
    return Invalid("no device type has the number {}", Index(device));
  return Invalid("{} is neither registered nor declared by this policy", Name(device));
}

absl::Status Vocabulary::CheckValue(Node node, Precision value) const {
  MIXPREC_RETURN_IF_ERROR(Check(node));
  if (value == Precision::kNone || Accepted(node.backend).Contains(value)) return absl::OkStatus();
  return Invalid("{} does not accept {}; expected one of: none, {}", Name(Node{node.backend}),
                 Index(value) < std::size(kPrecisions) ? Quote(mixprec::Name(value))
                                                       : fmt::to_string(Index(value)),
                 fmt::join(NamesIn(Accepted(node.backend)), ", "));
}

absl::Status Vocabulary::CheckRegionDType(DeviceType device, DType dtype) const {
  if (RegionSupports(device, dtype)) return absl::OkStatus();
  return Invalid("autocast on {} does not support {}; expected one of: {}", Name(device),
                 mixprec::Name(dtype), fmt::join(RegionDTypeNames(device), ", "));
}

bool Vocabulary::Has(Node node) const {
  if (Index(node.op) >= std::size(kOpNames))
    return own_->ops.count(node) + registry_->registered.ops.count(node) != 0;
  return node.backend == Backend::kGeneric ? node.op == Op::kAll : !Accepted(node.backend).empty();
}

PrecisionSet Vocabulary::Accepted(Backend backend) const {
  if (Index(backend) < std::size(kBackends)) return kBackends[Index(backend)].accepts;
  const PrecisionSet* accepts = FirstOf(own_->backends, registry_->registered.backends, backend);
  return accepts != nullptr ? *accepts : PrecisionSet();
}

DeviceFacts Vocabulary::Device(DeviceType device) const {
  const DeviceFacts* added = FirstOf(own_->devices, registry_->registered.devices, device);
  return added != nullptr ? *added : BuiltInFacts(device);
}

std::string Vocabulary::Name(Node node) const {
  if (Index(node.backend) >= registry_->backends.size() || !Numbers(node.op))
    return "an unregistered node";
  const std::string& backend = registry_->backends[Index(node.backend)];
  return node.op == Op::kAll ? backend : backend + "." + registry_->ops[Index(node.op)];
}

std::string Vocabulary::Name(DeviceType device) const {
  return Index(device) < registry_->devices.size() ? registry_->devices[Index(device)]
                                                   : "another device";
}

std::vector<Node> Vocabulary::Nodes() const {
  std::vector<Node> nodes;
  for (std::size_t b = 0; b < registry_->backends.size(); ++b) {
    for (std::size_t o = 0; o < registry_->ops.size(); ++o) {
      const Node node{static_cast<Backend>(b), static_cast<Op>(o)};
      if (Has(node)) nodes.push_back(node);
    }
  }
  return nodes;
}

std::vector<DeviceType> Vocabulary::Devices() const {
  return IdsWhere<DeviceType>(registry_->devices.size(), [&](DeviceType one) { return Has(one); });
}

const Chips& BuiltInChips() {
  static const Chips* const kChips = [] {
    auto* all = new Chips;
    for (const Hardware& chip : chips::BuiltInChips()) (*all)[chip.name] = chip;
    Hardware& host = (*all)["host"] = all->at(HostProfileName());
    host.name = "host";
    return all;
  }();
  return *kChips;
}

}  // namespace mixprec::detail
