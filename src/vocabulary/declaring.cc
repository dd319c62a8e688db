#include "vocabulary/declaring.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "vocabulary/op_names.h"

namespace mixprec::detail {
namespace {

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

// The name's number, which is new unless some policy has had the name before.
template <typename Id>
absl::StatusOr<Id> NumberFor(std::string_view what, std::string_view name,
                             std::vector<std::string>& names, std::size_t limit) {
  const auto number =
      static_cast<std::size_t>(std::find(names.begin(), names.end(), name) - names.begin());
  if (number >= limit) {
    return OverLimit("cannot add {} {}: the limit is {}, built-in ones included", what, Quote(name),
                     limit);
  }
  if (number == names.size()) names.emplace_back(name);
  return static_cast<Id>(number);
}

absl::Status Conflict(std::string_view what, std::string_view name, std::string_view facts) {
  return absl::AlreadyExistsError(
      Format("{} {} is already defined, with {}", what, Quote(name), facts));
}

absl::Status CheckProfile(const Vocabulary& vocabulary, const Hardware& profile) {
  if (Index(profile.tensor_core) >= std::size(kTensorCores)) return Invalid("unknown tensor core");
  if (Index(profile.kind) >= std::size(kHardwareKinds)) return Invalid("unknown kind of hardware");
  if (!profile.native.Contains(DType::kFloat32)) return Invalid("float32 must be native");
  if ((profile.native | profile.emulated | kFloats) != kFloats) {
    return Invalid("a profile lists floating-point dtypes only");
  }
  for (const double speedup : {profile.tf32_speedup, profile.bf16_speedup}) {
    if (!std::isfinite(speedup) || speedup < 0) {
      return Invalid("bad speedup {}; expected a positive number, or 0 for unknown", speedup);
    }
  }
  for (const auto& [node, offered] : profile.offered) {
    MIXPREC_RETURN_IF_ERROR(vocabulary.Check(node));
    const std::string name = vocabulary.Name(node);
    if (node == Node{} || !profile.Serves(node.backend)) {
      return Invalid("{} has algorithms, so a backend above it must have some too", name);
    }
    if ((offered | kAlgorithms) != kAlgorithms || profile.Algorithms(node).empty()) {
      return Invalid("{} needs an algorithm with native operands, and only these: {}", name,
                     fmt::join(NamesIn(kAlgorithms), ", "));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Backend> Declarer::AddBackend(std::string_view name, PrecisionSet accepts) {
  MIXPREC_RETURN_IF_ERROR(CheckIdentifier("backend", name));
  accepts.Insert(Precision::kIeee);
  accepts.Erase(Precision::kNone);
  if (const absl::StatusOr<Backend> known = names().ParseBackend(name); known.ok()) {
    const PrecisionSet accepted = names().Accepted(*known);
    if (*known != Backend::kGeneric && accepted == accepts) return *known;
    return Conflict("backend", name, Format("{}", fmt::join(NamesIn(accepted), ", ")));
  }
  if ((accepts | kAlgorithms) != kAlgorithms) {
    return Invalid("backend {} can accept only: {}", name, fmt::join(NamesIn(kAlgorithms), ", "));
  }
  MIXPREC_ASSIGN_OR_RETURN(backend,
                           NumberFor<Backend>("backend", name, registry.backends, kMaxBackends));
  registry.ops_of.resize(registry.backends.size(), {Op::kAll, Op::kMatmul, Op::kConv, Op::kRnn});
  facts.backends[backend] = accepts;
  return backend;
}

absl::StatusOr<Op> Declarer::AddOp(Backend backend, std::string_view name) {
  MIXPREC_RETURN_IF_ERROR(CheckIdentifier("op", name));
  MIXPREC_RETURN_IF_ERROR(names().Check(Node{backend}));
  if (backend == Backend::kGeneric) return Invalid("generic has no ops; name a backend");
  MIXPREC_ASSIGN_OR_RETURN(op, NumberFor<Op>("op", name, registry.ops, kMaxOps));
  registry.ops_of[Index(backend)].Insert(op);
  if (!names().Has(Node{backend, op})) facts.ops.insert({backend, op});
  return op;
}

absl::StatusOr<DeviceType> Declarer::AddDevice(std::string_view name, DType dtype,
                                               DeviceType ops_like) {
  MIXPREC_RETURN_IF_ERROR(CheckIdentifier("device type", name));
  if (ops_like != DeviceType::kOther) MIXPREC_RETURN_IF_ERROR(names().Check(ops_like));
  const DeviceFacts given{dtype, names().Device(ops_like).table};
  if (const absl::StatusOr<DeviceType> known = names().ParseDevice(name); known.ok()) {
    const DeviceFacts has = names().Device(*known);
    if (has == given) return *known;
    return Conflict("device type", name,
                    Format("{} and the op table of {}", mixprec::Name(has.dtype),
                           has.table == DeviceType::kOther ? "none" : names().Name(has.table)));
  }
  MIXPREC_RETURN_IF_ERROR(names().CheckRegionDType(DeviceType::kOther, dtype));
  MIXPREC_ASSIGN_OR_RETURN(device, NumberFor<DeviceType>("device type", name, registry.devices,
                                                         Index(DeviceType::kOther)));
  facts.devices[device] = given;
  return device;
}

absl::Status Declarer::AddHardware(Hardware profile) {
  MIXPREC_RETURN_IF_ERROR(Prefixed(Escape(profile.name), CheckProfile(names(), profile)));
  MIXPREC_RETURN_IF_ERROR(CheckIdentifier("hardware", profile.name));
  if (const Hardware* known = FindOrNull(facts.chips, profile.name)) {
    return known->HasFactsOf(profile) ? absl::OkStatus()
                                      : Conflict("hardware", profile.name, "other facts");
  }
  if (facts.chips.size() == kMaxHardware)
    return OverLimit("cannot add hardware {}: the limit is {}", Quote(profile.name), kMaxHardware);
  profile.reported_names = profile.products = {};
  facts.chips[profile.name] = profile;
  return absl::OkStatus();
}

absl::StatusOr<std::string> LikeKey(std::string_view text) {
  MIXPREC_ASSIGN_OR_RETURN(key, RuleKey(text));
  if (FamilyOf(key) == key && key.find(',') == std::string::npos) return std::move(key);
  return Invalid("found {}; expected the name of one op, without an overload", Quote(text));
}

absl::StatusOr<std::string> DeclaredOpKey(std::string_view text) {
  MIXPREC_ASSIGN_OR_RETURN(key, LikeKey(text));
  const std::size_t prefix = DialectOf(key).size();
  if (prefix > 2 && prefix < key.size()) return std::move(key);
  return Invalid("cannot declare {}; an op needs its runtime's prefix, as in my::fused",
                 Quote(text));
}

absl::Status CheckResultDType(DType dtype) {
  if (RegionSupports(DeviceType::kOther, dtype)) return absl::OkStatus();
  return Invalid("an op's result cannot be {}; expected one of: {}", Name(dtype),
                 fmt::join(RegionDTypeNames(DeviceType::kOther), ", "));
}

absl::Status DeclareOp(KnownOps& known, std::string_view name, OpFacts facts,
                       const Source& source) {
  MIXPREC_ASSIGN_OR_RETURN(key, DeclaredOpKey(name));
  if (Index(facts.op_class) >= std::size(kOpClasses)) return Invalid("unknown class of op");
  if (Index(facts.range) >= std::size(kRangeEffects)) return Invalid("unknown effect on the range");
  if (facts.result != DType::kNone) MIXPREC_RETURN_IF_ERROR(CheckResultDType(facts.result));
  std::vector<std::string> others;
  for (const std::string& text : Words(facts.like, ',')) {
    MIXPREC_ASSIGN_OR_RETURN(other, LikeKey(text));
    others.push_back(std::move(other));
  }
  const std::string like = Join(others, ",");
  facts.like = like;
  if (const std::optional<OpFacts> has = known.Find(key)) {
    if (!(*has == facts)) return Conflict("op", key, "other facts");
    // What the environment declared goes when that is read again.
    const auto* own = known.FindDeclared(key);
    if (own == nullptr || !own->source.from_environment) return absl::OkStatus();
  }
  known.Edit()[key] = {facts, source};
  return absl::OkStatus();
}

}  // namespace mixprec::detail
