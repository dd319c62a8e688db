// The autocast section's answers, as a list and as a hash.
#include <set>
#include <utility>

#include "mixprec/chips/xla_region.h"
#include "mixprec/op_tables.h"
#include "policy/sections/autocast.h"
#include "vocabulary/op_names.h"

namespace mixprec::detail {
namespace {

// An XLA region on a GPU takes cuda's dtype and rules wherever xla has none of
// its own. So each xla setting is a second answer too, even one that repeats xla's default.

constexpr const char* kAsCuda = "as_cuda";

bool MayActAsCuda(const Listing& listing, DeviceType device) {
  return device == DeviceType::kXla &&
         (listing.hardware == nullptr || XlaActsAsCuda(*listing.hardware));
}

const char* DTypeOnGpu(const Layer& layer) {
  const Sourced<DType>* own = ForDevice(layer.dtype, DeviceType::kXla);
  return own != nullptr ? Name(own->value) : kAsCuda;
}

const char* RuleOnGpu(const Layer& layer, std::string_view op) {
  const Sourced<OpRule>* own = UserRule(layer, DeviceType::kXla, op);
  return own != nullptr ? Name(own->value) : kAsCuda;
}

// The names to which rules can give another answer than their family's.
std::set<std::string> NamesTouched(const OpRules& given) {
  std::set<std::string> ops;
  for (const auto& [key, rule] : given.all()) {
    ops.insert(AsListed(key));
    for (const std::string_view overload : ListedOverloads(FamilyOf(key))) {
      ops.insert(Format("{}.{}", FamilyOf(key), overload));
    }
  }
  return ops;
}

// A line for each name whose `answer` is not its family's, or its `built_in` one where the family
// has no rule that covers it.
template <typename AnswerOf, typename BuiltIn>
std::uint64_t HashTouched(const OpRules& given, const std::string& prefix, AnswerOf answer,
                          BuiltIn built_in) {
  std::uint64_t hash = 0;
  for (const std::string& op : NamesTouched(given)) {
    const std::string any = AsListed(std::string(FamilyOf(op)));
    std::string_view inherited = answer(any);
    if (op == any || inherited == built_in(any) || WritesOut(op)) inherited = built_in(op);
    if (answer(op) != inherited) hash += HashLine(prefix + op, answer(op));
  }
  return hash;
}

// The lines of a device's rules. They take long to make, so those of a built-in device are kept.
std::uint64_t HashOps(const Listing& listing, DeviceType device, const std::string& prefix) {
  const OpRules* ops = FindOrNull(listing.layer.rules, device);
  if (ops == nullptr) return 0;
  const auto built_in = [&](const std::string& op) {
    return Name(BuiltInRule(listing.names.Device(device).table, op));
  };
  const auto own = [&](const std::string& op) {
    const Sourced<OpRule>* rule = UserRule(listing.layer, device, op);
    return rule != nullptr ? Name(rule->value) : built_in(op);
  };
  const auto on_gpu = [&](const std::string& op) { return RuleOnGpu(listing.layer, op); };
  const auto as_cuda = [](const std::string& /*op*/) { return kAsCuda; };
  const auto hash = [&] { return HashTouched(*ops, prefix + "ops.", own, built_in); };
  // These two rules look like none to the lines above, but they set a known op's facts aside.
  std::uint64_t set_aside = 0;
  for (const auto& [key, rule] : ops->all()) {
    const bool is_unlisted = rule.value == CastPolicy::kUnlisted;
    if ((is_unlisted || rule.value == kBuiltInRule) && listing.layer.known_ops.Find(key))
      set_aside += HashLine(Concat(prefix, "ops.", key), is_unlisted ? "unlisted" : "builtin");
  }
  return set_aside + (BuiltInFacts(device).table == device ? ops->hash().Get(hash) : hash()) +
         (MayActAsCuda(listing, device) ? HashTouched(*ops, prefix + "ops_on_gpu.", on_gpu, as_cuda)
                                        : 0);
}

}  // namespace

void ListAutocast(const Listing& listing, std::vector<Answer>& answers) {
  const Vocabulary& names = listing.names;
  const Layer& layer = listing.layer;
  const Listing& beside = listing.beside != nullptr ? *listing.beside : listing;
  for (const DeviceType device : names.Devices()) {
    const DeviceFacts facts = names.Device(device);
    const auto add = [&](std::vector<std::string> path, std::string value, Source source = {}) {
      path.insert(path.begin(), {kAutocastSection.key, names.Name(device)});
      answers.push_back(
          {Answer::Kind::kDetail, std::move(path), std::move(value), std::move(source)});
    };
    const AutocastState state = ResolveState(layer, device, facts);
    Source of_mode = ResolveMode(layer, device).source;
    Source of_dtype = ResolveDType(layer, device, facts).source;
    of_mode.is_implied = layer.mode.count(device) == 0;
    of_dtype.is_implied = layer.dtype.count(device) == 0;
    add({"enabled"}, BoolName(state.enabled), of_mode);
    add({"dtype"}, Name(state.dtype), of_dtype);
    add({"tables"}, names.Name(state.tables));
    std::set<std::string> ops;
    for (const Listing* one : {&listing, &beside}) {
      ops.merge(ListedOps(one->layer, device, one->names.Device(device)));
    }
    for (const std::string& op : ops) {
      const auto [rule, source] = ResolveRule(layer, device, facts, op);
      add({"ops", op}, Name(rule), source);
    }
    if (!MayActAsCuda(listing, device)) continue;
    add({"dtype_on_gpu"}, DTypeOnGpu(layer));
    ops.clear();
    for (const Listing* one : {&listing, &beside}) AddUsersOps(one->layer, device, ops);
    for (const std::string& op : ops) add({"ops_on_gpu", op}, RuleOnGpu(layer, op));
  }
}

std::uint64_t HashAutocast(const Listing& listing) {
  const Vocabulary& names = listing.names;
  std::uint64_t hash = 0;
  std::uint64_t dtypes = 0;
  const DType model_dtype = ModelDType(listing.layer).value;
  const bool has_model_dtype = model_dtype != DType::kNone;
  for (const DeviceType device : names.Devices()) {
    const DeviceFacts facts = names.Device(device);
    const std::string prefix = Format("{}.{}.", kAutocastSection.key, names.Name(device));
    const AutocastState state = ResolveState(listing.layer, device, facts);
    // Under a top-level dtype, only what differs from it counts, so that no plugin's device does.
    const bool is_usual = state.enabled == has_model_dtype && state.tables == device;
    if (!is_usual)
      hash += HashLine(prefix + "enabled", state.enabled ? names.Name(state.tables) : "false");
    if (has_model_dtype ? state.dtype != model_dtype : state.enabled || state.dtype != facts.dtype)
      hash += HashLine(prefix + "dtype", Name(state.dtype));
    if (state.enabled || state.dtype != facts.dtype)
      dtypes |= std::uint64_t{1} << Index(state.dtype);
    if (MayActAsCuda(listing, device) && !has_model_dtype && listing.layer.dtype.count(device) != 0)
      hash += HashLine(prefix + "dtype_on_gpu", Name(state.dtype));
    hash += HashOps(listing, device, prefix);
    if (const OpRules* ops = FindOrNull(listing.layer.rules, device)) dtypes |= ops->FixedDTypes();
  }
  // A fallback is the caller's choice, so both the request and its stand-in count.
  for (const DTypeInfo& row : kDTypes) {
    if (listing.hardware == nullptr || (dtypes >> Index(row.id) & 1U) == 0) continue;
    const DType wider = listing.hardware->ChooseDType(row.id, IfNotNative::kWiden).value_or(row.id);
    if (wider != row.id) hash += HashLine(Format("fallback.{}", row.name), Name(wider));
  }
  return hash;
}

}  // namespace mixprec::detail
