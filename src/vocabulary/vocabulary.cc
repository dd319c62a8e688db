#include "vocabulary/vocabulary.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/lookup.h"
#include "vocabulary/chip_names.h"

namespace mixprec::detail {
namespace {

constexpr EnumSet<Op> kStandardOps = {Op::kAll, Op::kMatmul, Op::kConv, Op::kRnn};

absl::Status CheckIdentifier(std::string_view what, std::string_view name) {
  MIXPREC_RETURN_IF_ERROR(CheckNameLength(name));
  if (name.empty() || name[0] < 'a' || name[0] > 'z' ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string_view::npos) {
    return Invalid("bad {} name {}; expected a lower-case letter, then letters, digits or _", what,
                   Quote(name));
  }
  if (name == "fp32_precision") return Invalid("the {} name {} is reserved", what, Quote(name));
  return absl::OkStatus();
}

absl::Status CheckRoom(std::string_view what, std::string_view name, std::size_t used,
                       std::size_t limit) {
  if (used < limit) return absl::OkStatus();
  return OverLimit("cannot add {} {}: the limit is {}, built-in ones included", what, Quote(name),
                   limit);
}

absl::Status Conflict(std::string_view what, std::string_view name, std::string_view facts) {
  return absl::AlreadyExistsError(
      fmt::format("{} {} is already defined, with {}", what, Quote(name), facts));
}

auto FactsOf(const Hardware& h) {
  return std::tie(h.kind, h.native, h.emulated, h.offered, h.tf32_speedup, h.bf16_speedup);
}

}  // namespace

std::vector<std::string> RegionDTypeNames(DeviceType device) {
  std::vector<std::string> names;
  for (const DTypeInfo& row : kDTypes) {
    if (RegionSupports(device, row.id)) names.emplace_back(row.name);
  }
  return names;
}

Vocabulary::Vocabulary() : ops(std::begin(kOpNames), std::end(kOpNames)) {
  for (const BackendInfo& row : kBackends) {
    const bool is_generic = row.id == Backend::kGeneric;
    backends.push_back({row.name, row.accepts, is_generic ? EnumSet<Op>{Op::kAll} : kStandardOps});
  }
  for (const DeviceDefault& row : kDeviceDefaults) devices.push_back({row.name, row.dtype, row.id});
}

Vocabulary Vocabulary::WithNamesOf(const Vocabulary& grown) const {
  Vocabulary both = *this;
  const auto append = [](auto& own, const auto& more) {
    for (std::size_t i = own.size(); i < more.size(); ++i) own.push_back(more[i]);
  };
  append(both.backends, grown.backends);
  append(both.ops, grown.ops);
  append(both.devices, grown.devices);
  append(both.hardware, grown.hardware);
  for (std::size_t i = 0; i < grown.backends.size(); ++i) {
    both.backends[i].ops = both.backends[i].ops | grown.backends[i].ops;
  }
  return both;
}

absl::StatusOr<Backend> Vocabulary::AddBackend(std::string_view name, PrecisionSet accepts) {
  MIXPREC_RETURN_IF_ERROR(CheckIdentifier("backend", name));
  accepts.Insert(Precision::kIeee);
  accepts.Erase(Precision::kNone);
  const absl::StatusOr<Backend> known = ParseBackend(name);
  if (known.ok() && !(redeclares && Index(*known) >= std::size(kBackends))) {
    const PrecisionSet accepted = backends[Index(*known)].accepts;
    if (*known != Backend::kGeneric && accepted == accepts) return *known;
    return Conflict("backend", name, fmt::format("{}", fmt::join(NamesIn(accepted), ", ")));
  }
  if ((accepts | kAlgorithms) != kAlgorithms) {
    return Invalid("backend {} can accept only: {}", name, fmt::join(NamesIn(kAlgorithms), ", "));
  }
  if (known.ok()) {
    backends[Index(*known)].accepts = accepts;
    return *known;
  }
  MIXPREC_RETURN_IF_ERROR(CheckRoom("backend", name, backends.size(), kMaxBackends));
  backends.push_back({std::string(name), accepts, kStandardOps});
  ++additions;
  return static_cast<Backend>(backends.size() - 1);
}

absl::StatusOr<Op> Vocabulary::AddOp(Backend backend, std::string_view name) {
  MIXPREC_RETURN_IF_ERROR(CheckIdentifier("op", name));
  MIXPREC_RETURN_IF_ERROR(Check(Node{backend}));
  if (backend == Backend::kGeneric) return Invalid("generic has no ops; name a backend");
  const auto index =
      static_cast<std::size_t>(std::find(ops.begin(), ops.end(), name) - ops.begin());
  MIXPREC_RETURN_IF_ERROR(CheckRoom("op", name, index, kMaxOps));
  if (index == ops.size()) ops.emplace_back(name);
  const auto op = static_cast<Op>(index);
  EnumSet<Op>& own = backends[Index(backend)].ops;
  if (!own.Contains(op)) ++additions;
  own.Insert(op);
  return op;
}

absl::StatusOr<DeviceType> Vocabulary::AddDevice(std::string_view name, DType dtype,
                                                 DeviceType ops_like) {
  MIXPREC_RETURN_IF_ERROR(CheckIdentifier("device type", name));
  if (ops_like != DeviceType::kOther) MIXPREC_RETURN_IF_ERROR(Check(ops_like));
  const DeviceType table = Device(ops_like).table;
  const absl::StatusOr<DeviceType> known = ParseDevice(name);
  if (known.ok() && !(redeclares && Index(*known) >= std::size(kDeviceDefaults))) {
    const DeviceRow row = Device(*known);
    if (row.dtype == dtype && row.table == table) return *known;
    return Conflict("device type", name,
                    fmt::format("{} and the op table of {}", mixprec::Name(row.dtype),
                                row.table == DeviceType::kOther ? "none" : Device(row.table).name));
  }
  MIXPREC_RETURN_IF_ERROR(CheckRegionDType(DeviceType::kOther, dtype));
  if (known.ok()) {
    devices[Index(*known)] = {std::string(name), dtype, table};
    return *known;
  }
  MIXPREC_RETURN_IF_ERROR(
      CheckRoom("device type", name, devices.size(), Index(DeviceType::kOther)));
  devices.push_back({std::string(name), dtype, table});
  ++additions;
  return static_cast<DeviceType>(devices.size() - 1);
}

absl::Status Vocabulary::AddHardware(const Chip& profile) {
  MIXPREC_RETURN_IF_ERROR(CheckIdentifier("hardware", profile.name));
  if (const auto known = HardwareNamed(profile.name); known && !hardware[*known]->yields) {
    if (redeclares && *known >= built_in_hardware) {
      hardware[*known] = std::make_shared<const Chip>(profile);
    }
    // Older declarations name no tensor core, so the first one stands.
    if (FactsOf(*hardware[*known]) == FactsOf(profile)) return absl::OkStatus();
    return Conflict("hardware", profile.name, "other facts");
  }
  MIXPREC_RETURN_IF_ERROR(
      CheckRoom("hardware", profile.name, hardware.size() - kLaterChips, kMaxHardware));
  hardware.push_back(std::make_shared<const Chip>(profile));
  ++additions;
  return absl::OkStatus();
}

absl::StatusOr<Backend> Vocabulary::ParseBackend(std::string_view text) const {
  for (const BackendInfo& row : kBackends) {
    if (Fold(text) == row.alias) return row.id;
  }
  return ParseEnum<Backend>("backend", text, backends);
}

absl::StatusOr<Node> Vocabulary::ParseNode(std::string_view text) const {
  const auto [backend_name, op_name] = Cut(text, '.');
  MIXPREC_ASSIGN_OR_RETURN(backend, ParseBackend(backend_name));
  if (backend_name.size() == text.size()) return Node{backend};
  const BackendRow& row = backends[Index(backend)];
  std::vector<std::string> valid;
  for (std::size_t i = 0; i < ops.size(); ++i) {
    if (!row.ops.Contains(static_cast<Op>(i))) continue;
    if (ops[i] == Fold(op_name)) return Node{backend, static_cast<Op>(i)};
    valid.push_back(ops[i]);
  }
  return Unknown(row.name + " op", op_name, valid);
}

absl::StatusOr<DeviceType> Vocabulary::ParseDevice(std::string_view text) const {
  if (const auto [type, index] = Cut(text, ':'); !index.empty() && Find("", type, devices).ok()) {
    return Invalid("found {}; settings are for a whole device type, so write {}", Quote(text),
                   Quote(type));
  }
  return ParseEnum<DeviceType>("device type", text, devices);
}

absl::StatusOr<std::size_t> Vocabulary::FindHardware(std::string_view text) const {
  if (const auto known = HardwareNamed(Fold(text))) return *known;
  std::vector<std::string> built_in;
  built_in.reserve(built_in_hardware);
  for (std::size_t i = 0; i < built_in_hardware; ++i) built_in.push_back(hardware[i]->name);
  if (const auto meant = HardwareNamed(ProfileMeantBy(text, built_in))) return *meant;
  return Unknown("hardware", text, NamesOf(Profiles()));
}

std::optional<std::size_t> Vocabulary::HardwareNamed(std::string_view name) const {
  for (std::size_t i = hardware.size(); i-- > 0;) {
    if (hardware[i]->name == name) return i;
  }
  return std::nullopt;
}

MatrixUnits Vocabulary::UnitsOf(const Hardware& profile) const {
  const std::optional<std::size_t> index = HardwareNamed(profile.name);
  return {profile.kind, index ? hardware[*index]->tensor_core : TensorCore::kNone, profile.native};
}

std::vector<Hardware> Vocabulary::Profiles() const {
  std::vector<Hardware> profiles;
  for (std::size_t i = 0; i < hardware.size(); ++i) {
    const Hardware& profile = *hardware[i];
    if (HardwareNamed(profile.name) == i) profiles.push_back(profile);
  }
  return profiles;
}

absl::Status Vocabulary::Check(Node node) const {
  if (Index(node.backend) >= backends.size()) {
    return Invalid("no backend has the number {}", Index(node.backend));
  }
  const BackendRow& row = backends[Index(node.backend)];
  if (row.ops.Contains(node.op)) return absl::OkStatus();
  return Invalid("{} has no op with the number {}", row.name, Index(node.op));
}

absl::Status Vocabulary::Check(DeviceType device) const {
  if (Index(device) < devices.size()) return absl::OkStatus();
  return Invalid("no device type has the number {}", Index(device));
}

absl::Status Vocabulary::CheckValue(Node node, Precision value) const {
  MIXPREC_RETURN_IF_ERROR(Check(node));
  if (value == Precision::kNone || Accepted(node.backend).Contains(value)) return absl::OkStatus();
  const BackendRow& row = backends[Index(node.backend)];
  return Invalid("{} does not accept {}; expected one of: none, {}", row.name,
                 Index(value) < std::size(kPrecisions) ? Quote(mixprec::Name(value))
                                                       : fmt::to_string(Index(value)),
                 fmt::join(NamesIn(row.accepts), ", "));
}

absl::Status Vocabulary::CheckRegionDType(DeviceType device, DType dtype) const {
  if (RegionSupports(device, dtype)) return absl::OkStatus();
  return Invalid("autocast on {} does not support {}; expected one of: {}", Device(device).name,
                 mixprec::Name(dtype), fmt::join(RegionDTypeNames(device), ", "));
}

PrecisionSet Vocabulary::Accepted(Backend backend) const {
  return Index(backend) < backends.size() ? backends[Index(backend)].accepts : PrecisionSet();
}

std::string Vocabulary::Name(Node node) const {
  if (Index(node.backend) >= backends.size() || Index(node.op) >= ops.size()) {
    return "an unregistered node";
  }
  const std::string& backend = backends[Index(node.backend)].name;
  return node.op == Op::kAll ? backend : backend + "." + ops[Index(node.op)];
}

DeviceRow Vocabulary::Device(DeviceType device) const {
  if (Index(device) < devices.size()) return devices[Index(device)];
  return {"another device", DType::kNone, DeviceType::kOther};
}

std::vector<Node> Vocabulary::Nodes() const {
  std::vector<Node> nodes;
  for (std::size_t b = 0; b < backends.size(); ++b) {
    for (std::size_t o = 0; o < ops.size(); ++o) {
      const Node node{static_cast<Backend>(b), static_cast<Op>(o)};
      if (backends[b].ops.Contains(node.op)) nodes.push_back(node);
    }
  }
  return nodes;
}

std::vector<DeviceType> Vocabulary::Devices() const {
  std::vector<DeviceType> ids(devices.size());
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<DeviceType>(i);
  return ids;
}

}  // namespace mixprec::detail
