// The autocast section's answers, as a list and as a hash.
#include <set>
#include <utility>

#include "hardware/xla_region.h"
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

}  // namespace

std::vector<std::string> ListedOps(const Vocabulary& names, const Layer& layer, DeviceType device) {
  const DeviceType tables = ResolveState(names, layer, device).tables;
  const std::vector<std::string> built_in = BuiltInOps(names.Device(tables).table);
  std::set<std::string> ops(built_in.begin(), built_in.end());
  for (const DeviceType owner : std::set{device, tables}) AddUsersOps(layer, owner, ops);
  return {ops.begin(), ops.end()};
}

void ListAutocast(const Listing& listing, std::vector<Answer>& answers) {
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
    add({"enabled"}, BoolName(state.enabled), ResolveMode(layer, device).source);
    add({"dtype"}, Name(state.dtype), ResolveDType(names, layer, device).source);
    add({"tables"}, names.Device(state.tables).name);
    std::set<std::string> ops;
    for (const Listing* one : {&listing, &beside}) {
      for (std::string& op : ListedOps(one->names, one->layer, device)) ops.insert(std::move(op));
    }
    for (const std::string& op : ops) {
      const auto [rule, source] = ResolveRule(names, layer, device, op);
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

}  // namespace mixprec::detail
