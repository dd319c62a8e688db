#include "policy/sections/autocast.h"

#include <map>
#include <set>

#include "hardware/xla_region.h"
#include "mixprec/names.h"
#include "mixprec/op_tables.h"
#include "policy/schema.h"
#include "vocabulary/op_names.h"

namespace mixprec::detail {
namespace autocast_section {
namespace {

enum class Key : std::uint8_t { kEnabled, kDType, kOps };
constexpr const char* kKeys[] = {"enabled", "dtype", "ops"};
const char* Spell(Key key) { return kKeys[Index(key)]; }

// The value of xla's `enabled` in a capture from an XlaAutocastRegion on a GPU.
constexpr const char* kCudaTables = "cuda_tables";

// Reading and writing.

void ReadEnabled(DeviceType device, const std::string& name, const Cursor& at, Reading& reading) {
  const auto mode = at.Parse([&](std::string_view text) -> absl::StatusOr<Mode> {
    if (device == DeviceType::kXla && Fold(text) == kCudaTables) return Mode::kOnCudaTables;
    MIXPREC_ASSIGN_OR_RETURN(enabled, ParseBool(text));
    return enabled ? Mode::kOn : Mode::kOff;
  });
  if (!mode.has_value()) return;
  reading.Put(reading.layer.mode, device, {*mode, reading.source}, name, at,
              [](Mode one) { return BoolName(one != Mode::kOff); });
}

void ReadDType(DeviceType device, const std::string& name, const Cursor& at, Reading& reading) {
  const auto dtype = at.Parse(ParseDType);
  if (!dtype.has_value() || !at.Check(reading.names.CheckRegionDType(device, *dtype))) return;
  reading.Put(reading.layer.dtype, device, {*dtype, reading.source}, name, at,
              [](DType one) { return Name(one); });
}

void ReadOp(DeviceType device, const std::string& prefix, const Cursor& at, Reading& reading) {
  const auto key = at.Take(RuleKey(at.key()));
  const auto rule = at.Parse(ParseOpRule);
  if (!key.has_value() || at.IsNull()) return;
  const std::string name = prefix + "." + *key;
  // Version 1 files may give an op as both torch.ops.my.op and my::op. The second counts.
  const bool yields =
      key->find("::") != std::string::npos && at.key().find("::") == std::string::npos;
  const std::string yielding = "torch.ops:" + name;
  if (!reading.claims.Claim(yields ? yielding : name, at)) return;
  if (reading.claims.Has(yields ? name : yielding)) {
    at.Note(Diagnostic::Kind::kWarning,
            fmt::format("{} is given twice; the rule spelt that way counts", Quote(*key)));
    if (yields) return;
  }
  const std::string doubt = at.Hears(Diagnostic::Kind::kWarning) ? DoubtAboutOp(*key) : "";
  if (!doubt.empty()) at.Note(Diagnostic::Kind::kWarning, doubt);
  if (!rule.has_value()) return;
  reading.Put(reading.layer.rules[device].Edit(*key), *key, {*rule, reading.source}, name, at,
              [](OpRule one) { return Name(one); });
}

void ReadDevice(DeviceType device, const Cursor& object, Reading& reading) {
  for (const Cursor& at : object.Members()) {
    const auto key = at.Take(ParseEnum<Key>("key", at.key(), kKeys));
    if (!key.has_value()) continue;
    const std::string name = fmt::format("{}.{}.{}", kAutocastSection.key,
                                         reading.names.Device(device).name, Spell(*key));
    if (*key == Key::kOps) {
      for (const Cursor& op : at.WholeMembers()) {
        if (!op.GaveUp()) ReadOp(device, name, op, reading);
      }
    } else if (reading.claims.Claim(name, at)) {
      (*key == Key::kEnabled ? ReadEnabled : ReadDType)(device, name, at, reading);
    }
  }
}

void Read(const std::vector<Cursor>& parts, Reading& reading) {
  for (const Cursor& part : parts) {
    for (const Cursor& at : part.Members()) {
      const auto device = at.Take(reading.names.ParseDevice(at.key()));
      if (device.has_value()) ReadDevice(*device, at, reading);
    }
  }
}

void Write(const Vocabulary& names, const Layer& layer, Json& out) {
  const auto field = [&](DeviceType device, Key key) -> Json& {
    return out[names.Device(device).name][Spell(key)];
  };
  for (const auto& [device, setting] : layer.mode) {
    field(device, Key::kEnabled) =
        setting.value == Mode::kOnCudaTables ? Json(kCudaTables) : Json(setting.value == Mode::kOn);
  }
  for (const auto& [device, setting] : layer.dtype)
    field(device, Key::kDType) = Name(setting.value);
  for (const auto& [device, rules] : layer.rules) {
    std::map<std::string, Json> sorted;
    rules.ForEach([&](const std::string& op, const auto& rule) { sorted[op] = Name(rule.value); });
    // From a range, since inserting by key searches the whole object each time.
    if (!sorted.empty()) field(device, Key::kOps) = Json::object_t(sorted.begin(), sorted.end());
  }
}

Json DescribeFormat(Schema& schema) {
  std::vector<std::string> rules = NamesOf(kCastPolicies);
  for (const std::string& dtype : RegionDTypeNames(DeviceType::kCuda)) rules.push_back(dtype);
  const Json ops = schema.Define(
      "ops", Schema::Described(
                 "A cast policy or a dtype for an op (softmax) or for one overload (softmax.int).",
                 Schema::Object({}, Schema::OneOf(rules))));
  const auto describe = [&](DeviceType device) {
    Json enabled = schema.Boolean();
    if (device == DeviceType::kXla) enabled = Schema::AnyOf(enabled, Schema::OneOf({kCudaTables}));
    return Schema::Object({{Spell(Key::kEnabled), enabled},
                           {Spell(Key::kDType), Schema::OneOf(RegionDTypeNames(device))},
                           {Spell(Key::kOps), ops}});
  };
  const Json usual = describe(DeviceType::kOther);
  const Json reference = schema.Define("device", usual);
  Json devices;
  for (const DeviceDefault& row : kDeviceDefaults) {
    devices[row.name] = describe(row.id) == usual ? reference : describe(row.id);
  }
  return Schema::Described(
      "For each device type: whether autocast is on outside regions, the default dtype, and op "
      "rules.",
      Schema::Object(devices, reference));
}

// Layering.

void LayDevices(Layer& under, const Layer& over, Layering how) {
  LayOver(under.mode, over.mode);
  LayOver(under.dtype, over.dtype);
  for (const auto& [device, rules] : over.rules) under.rules[device].Lay(rules, how);
}

void SiftDevices(Layer& layer, Sieve keep) {
  Sift(layer.mode, keep);
  Sift(layer.dtype, keep);
  for (auto it = layer.rules.begin(); it != layer.rules.end();) {
    it->second.Sift(keep);
    it = it->second.size() != 0 ? std::next(it) : layer.rules.erase(it);
  }
}

// Listing and hashing. An XLA region on a GPU takes cuda's dtype and rules wherever xla has none of
// its own. So each xla setting is a second answer too, even one that repeats xla's default.

constexpr const char* kAsCuda = "as_cuda";

bool MayActAsCuda(const Listing& listing, DeviceType device) {
  return device == DeviceType::kXla &&
         (listing.hardware == nullptr || XlaActsAsCuda(*listing.hardware));
}

const char* DTypeOnGpu(const Layer& layer) {
  const Setting<DType>* own = FindOrNull(layer.dtype, DeviceType::kXla);
  return own != nullptr ? Name(own->value) : kAsCuda;
}

const char* RuleOnGpu(const Layer& layer, std::string_view op) {
  const Setting<OpRule>* own = UserRule(layer, DeviceType::kXla, op);
  return own != nullptr ? Name(own->value) : kAsCuda;
}

std::string AsListed(const std::string& key) {
  return FamilyOf(key) == key ? key + std::string(kAnyOverload) : key;
}

void AddUsersOps(const Layer& layer, DeviceType device, std::set<std::string>& ops) {
  if (const OpRules* rules = FindOrNull(layer.rules, device)) {
    rules->ForEach(
        [&](const std::string& key, const auto& /*rule*/) { ops.insert(AsListed(key)); });
  }
}

void List(const Listing& listing, std::vector<Answer>& answers) {
  const Vocabulary& names = listing.names;
  const Layer& layer = listing.layer;
  const Listing& beside = listing.beside != nullptr ? *listing.beside : listing;
  for (const DeviceType device : names.Devices()) {
    const auto add = [&](std::vector<std::string> path, std::string value, Source source = {}) {
      path.insert(path.begin(), {kAutocastSection.key, names.Device(device).name});
      answers.push_back(
          {Answer::Kind::kDetail, std::move(path), std::move(value), std::move(source)});
    };
    const AutocastState state = ResolveState(names, layer, device);
    add({Spell(Key::kEnabled)}, BoolName(state.enabled), ResolveMode(layer, device).source);
    add({Spell(Key::kDType)}, Name(state.dtype), ResolveDType(names, layer, device).source);
    add({"tables"}, names.Device(state.tables).name);
    std::set<std::string> ops;
    for (const Listing* one : {&listing, &beside}) {
      for (std::string& op : ListedOps(one->names, one->layer, device)) ops.insert(std::move(op));
    }
    for (const std::string& op : ops) {
      const auto [rule, source] = ResolveRule(names, layer, device, op);
      add({Spell(Key::kOps), op}, Name(rule), source);
    }
    if (!MayActAsCuda(listing, device)) continue;
    add({"dtype_on_gpu"}, DTypeOnGpu(layer));
    ops.clear();
    for (const Listing* one : {&listing, &beside}) AddUsersOps(one->layer, device, ops);
    for (const std::string& op : ops) add({"ops_on_gpu", op}, RuleOnGpu(layer, op));
  }
}

// The names to which the rules of a bucket can give another answer than their family's.
std::set<std::string> NamesTouched(const OpRules::Bucket& bucket) {
  std::set<std::string> ops;
  for (const auto& [key, rule] : bucket.rules) {
    ops.insert(AsListed(key));
    for (const std::string_view overload : ListedOverloads(FamilyOf(key))) {
      ops.insert(fmt::format("{}.{}", FamilyOf(key), overload));
    }
  }
  return ops;
}

// A line for each name whose `answer` is not its family's, or its `built_in` one where the family
// has no rule that covers it.
template <typename AnswerOf, typename BuiltIn>
std::uint64_t HashBucket(const OpRules::Bucket& bucket, const std::string& prefix, AnswerOf answer,
                         BuiltIn built_in) {
  std::uint64_t hash = 0;
  for (const std::string& op : NamesTouched(bucket)) {
    const std::string any = AsListed(std::string(FamilyOf(op)));
    std::string_view inherited = answer(any);
    if (op == any || inherited == built_in(any) || WritesOut(op)) inherited = built_in(op);
    if (answer(op) != inherited) hash += HashLine(prefix + op, answer(op));
  }
  return hash;
}

// Adds the dtypes that the rules name to `dtypes`, as bits.
std::uint64_t HashRules(const Listing& listing, DeviceType device, const std::string& prefix,
                        std::uint64_t& dtypes) {
  const OpRules* rules = FindOrNull(listing.layer.rules, device);
  const auto built_in = [&](const std::string& op) {
    return Name(BuiltInRule(listing.names.Device(device).table, op));
  };
  const auto own = [&](const std::string& op) {
    const Setting<OpRule>* rule = UserRule(listing.layer, device, op);
    return rule != nullptr ? Name(rule->value) : built_in(op);
  };
  const auto on_gpu = [&](const std::string& op) { return RuleOnGpu(listing.layer, op); };
  const auto as_cuda = [](const std::string& /*op*/) { return kAsCuda; };
  std::uint64_t hash = 0;
  for (std::size_t i = 0; rules != nullptr && i < OpRules::kBuckets; ++i) {
    if (rules->bucket(i).id() == nullptr) continue;
    const OpRules::Bucket& bucket = *rules->bucket(i);
    hash += bucket.hash.Get([&] { return HashBucket(bucket, prefix + "ops.", own, built_in); });
    if (MayActAsCuda(listing, device)) {
      hash += bucket.hash_on_gpu.Get(
          [&] { return HashBucket(bucket, prefix + "ops_on_gpu.", on_gpu, as_cuda); });
    }
    dtypes |= bucket.FixedDTypes();
  }
  return hash;
}

std::uint64_t Hash(const Listing& listing) {
  const Vocabulary& names = listing.names;
  std::uint64_t hash = 0;
  std::uint64_t dtypes = 0;
  for (const DeviceType device : names.Devices()) {
    const DeviceRow row = names.Device(device);
    const std::string prefix = fmt::format("{}.{}.", kAutocastSection.key, row.name);
    const AutocastState state = ResolveState(names, listing.layer, device);
    if (state.enabled) hash += HashLine(prefix + "enabled", names.Device(state.tables).name);
    if (state.enabled || state.dtype != row.dtype) {
      hash += HashLine(prefix + "dtype", Name(state.dtype));
      dtypes |= std::uint64_t{1} << Index(state.dtype);
    }
    if (MayActAsCuda(listing, device) && listing.layer.dtype.count(device) != 0) {
      hash += HashLine(prefix + "dtype_on_gpu", Name(state.dtype));
    }
    hash += HashRules(listing, device, prefix, dtypes);
  }
  // A fallback is the caller's choice, so both the request and its stand-in count.
  for (const DTypeInfo& row : kDTypes) {
    if (listing.hardware == nullptr || (dtypes >> Index(row.id) & 1U) == 0) continue;
    const DType wider = listing.hardware->ChooseDType(row.id, IfNotNative::kWiden).value_or(row.id);
    if (wider != row.id) hash += HashLine(fmt::format("fallback.{}", row.name), Name(wider));
  }
  return hash;
}

}  // namespace
}  // namespace autocast_section

const Section kAutocastSection = {"autocast",
                                  autocast_section::Read,
                                  autocast_section::Write,
                                  autocast_section::DescribeFormat,
                                  autocast_section::LayDevices,
                                  autocast_section::SiftDevices,
                                  autocast_section::List,
                                  autocast_section::Hash};

Sourced<Mode> ResolveMode(const Layer& layer, DeviceType device) {
  return ValueOr(layer.mode, device, Mode::kOff);
}

Sourced<DType> ResolveDType(const Vocabulary& names, const Layer& layer, DeviceType device) {
  return ValueOr(layer.dtype, device, names.Device(device).dtype);
}

AutocastState ResolveState(const Vocabulary& names, const Layer& layer, DeviceType device) {
  return StateOf(device, ResolveMode(layer, device).value,
                 ResolveDType(names, layer, device).value);
}

const Setting<OpRule>* UserRule(const Layer& layer, DeviceType device,
                                std::string_view overload_key) {
  const OpRules* rules = FindOrNull(layer.rules, device);
  return rules != nullptr ? rules->Covering(overload_key) : nullptr;
}

Sourced<OpRule> ResolveRule(const Vocabulary& names, const Layer& layer, DeviceType device,
                            std::string_view overload_key) {
  const DeviceType tables = StateOf(device, ResolveMode(layer, device).value, {}).tables;
  const Setting<OpRule>* rule = UserRule(layer, device, overload_key);
  if (rule == nullptr && tables != device) rule = UserRule(layer, tables, overload_key);
  if (rule != nullptr) return {rule->value, rule->source};
  return {BuiltInRule(names.Device(tables).table, overload_key)};
}

std::vector<std::string> ListedOps(const Vocabulary& names, const Layer& layer, DeviceType device) {
  const DeviceType tables = ResolveState(names, layer, device).tables;
  const std::vector<std::string> built_in = BuiltInOps(names.Device(tables).table);
  std::set<std::string> ops(built_in.begin(), built_in.end());
  for (const DeviceType owner : std::set{device, tables})
    autocast_section::AddUsersOps(layer, owner, ops);
  return {ops.begin(), ops.end()};
}

}  // namespace mixprec::detail
