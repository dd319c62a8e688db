#include "policy/sections/autocast.h"

#include <map>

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

constexpr const char* kBuiltIn = "builtin";

const char* SpellRule(OpRule rule) { return rule == kBuiltInRule ? kBuiltIn : Name(rule); }

std::vector<std::string> RuleNames() {
  std::vector<std::string> names = NamesOf(kCastPolicies);
  names.emplace_back(kBuiltIn);
  for (const std::string& dtype : RegionDTypeNames(DeviceType::kCuda)) names.push_back(dtype);
  return names;
}

absl::StatusOr<OpRule> ParseRule(std::string_view text) {
  if (Fold(text) == kBuiltIn) return kBuiltInRule;
  const absl::StatusOr<OpRule> rule = ParseOpRule(text);
  return rule.ok() ? rule : Unknown("cast policy or dtype", text, RuleNames());
}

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
  const auto rule = at.Parse(ParseRule);
  if (!key.has_value() || at.IsNull()) return;
  const std::string name = prefix + "." + *key;
  // Version 1 files may give an op as both torch.ops.my.op and my::op. The second counts.
  const bool yields =
      key->find("::") != std::string::npos && at.key().find("::") == std::string::npos;
  const std::string yielding = "torch.ops:" + name;
  if (!reading.claims.Claim(yields ? yielding : name, at)) return;
  if (reading.claims.Has(yields ? name : yielding)) {
    at.Note(Diagnostic::Kind::kWarning,
            Format("{} is given twice; the rule spelt that way counts", Quote(*key)));
    if (yields) return;
  }
  const std::string doubt =
      at.Hears(Diagnostic::Kind::kWarning) ? DoubtAboutOp(reading.known_ops, *key) : "";
  if (!doubt.empty()) at.Note(Diagnostic::Kind::kWarning, doubt);
  if (!rule.has_value()) return;
  if (IsScaledRule(reading.known_ops, *key, *rule))
    at.Note(Diagnostic::Kind::kWarning, ExplainScaledRule(*key, *rule));
  reading.Put(reading.layer.rules[device].Edit(), *key, {*rule, reading.source}, name, at,
              SpellRule);
}

void ReadDevice(DeviceType device, const Cursor& object, Reading& reading) {
  for (const Cursor& at : object.Members()) {
    const auto key = at.Take(ParseEnum<Key>("key", at.key(), kKeys));
    if (!key.has_value()) continue;
    const std::string name =
        Format("{}.{}.{}", kAutocastSection.key, reading.names.Name(device), Spell(*key));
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
    return out[names.Name(device)][Spell(key)];
  };
  for (const auto& [device, setting] : layer.mode) {
    if (device == kEveryDevice) continue;
    field(device, Key::kEnabled) =
        setting.value == Mode::kOnCudaTables ? Json(kCudaTables) : Json(setting.value == Mode::kOn);
  }
  for (const auto& [device, setting] : layer.dtype) {
    if (device != kEveryDevice) field(device, Key::kDType) = Name(setting.value);
  }
  for (const auto& [device, rules] : layer.rules) {
    std::map<std::string, Json> sorted;
    for (const auto& [op, rule] : rules.all()) sorted[op] = SpellRule(rule.value);
    // From a range, since inserting by key searches the whole object each time.
    if (!sorted.empty()) field(device, Key::kOps) = Json::object_t(sorted.begin(), sorted.end());
  }
}

Json DescribeFormat(Schema& schema) {
  const Json ops = schema.Define(
      "ops", Schema::Described(
                 "A cast policy or a dtype for an op (softmax) or for one overload (softmax.int).",
                 Schema::Object({}, Schema::OneOf(RuleNames()))));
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

}  // namespace
}  // namespace autocast_section

const Section kAutocastSection = {"autocast",
                                  true,
                                  autocast_section::Read,
                                  autocast_section::Write,
                                  autocast_section::DescribeFormat,
                                  ListAutocast,
                                  HashAutocast};

}  // namespace mixprec::detail
