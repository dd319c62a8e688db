#include "vocabulary/op_names.h"

#include <array>
#include <map>
#include <set>

#include "status_macros.h"
#include "text.h"
#include "vocabulary/op_tables.h"
#include "vocabulary/vocabulary.h"

namespace mixprec::detail {
namespace {

constexpr std::string_view kAtenPrefixes[] = {"torch.ops.", "aten::", "aten."};

struct OpIndex {
  std::map<std::string, std::array<CastPolicy, std::size(kDeviceDefaults)>, std::less<>> policies;
  std::map<std::string, std::string, std::less<>> spelling;  // Of folded families and overloads.
  std::set<std::string_view> families;
  std::set<std::string_view> lookalikes;
  std::set<std::string_view> other_out_overloads;
};

std::string WithOverload(std::string_view key) {
  return fmt::format("{}{}", key, FamilyOf(key) == key ? ".default" : "");
}

const OpIndex& TheOpIndex() {
  static const OpIndex* const kIndex = [] {
    auto* index = new OpIndex;
    for (const OpList& list : kOpLists) {
      for (const std::string_view op : Words(list.ops)) {
        const std::string key = WithOverload(op);
        index->spelling[Fold(key)] = key;
        index->spelling[Fold(FamilyOf(op))] = FamilyOf(op);
        index->families.insert(FamilyOf(op));
        for (const DeviceDefault& device : kDeviceDefaults) {
          if (list.devices.Contains(device.id))
            index->policies[key][Index(device.id)] = list.policy;
        }
      }
    }
    for (const std::string_view op : Words(kLookalikeOps)) index->lookalikes.insert(op);
    for (const std::string_view op : Words(kOtherOutOverloads))
      index->other_out_overloads.insert(op);
    return index;
  }();
  return *kIndex;
}

std::string Respell(std::string_view name) {
  const auto found = TheOpIndex().spelling.find(Fold(name));
  return found != TheOpIndex().spelling.end() ? found->second : std::string(name);
}

}  // namespace

std::string_view FamilyOf(std::string_view key) { return Cut(key, '.').first; }

absl::StatusOr<std::string> RuleKey(std::string_view text) {
  std::string_view name = Trim(text);
  for (const std::string_view prefix : kAtenPrefixes) {
    if (Fold(name.substr(0, prefix.size())) == prefix) name.remove_prefix(prefix.size());
  }
  MIXPREC_RETURN_IF_ERROR(CheckNameLength(name));
  const std::string_view family = FamilyOf(name);
  if (family.empty() || name.back() == '.' || Escape(name) != name ||
      name.find_first_of(" *") != std::string_view::npos) {
    return Invalid("bad op name {}; expected a name such as softmax, softmax.int or my::fused",
                   Quote(text));
  }
  return Respell(Respell(family) + std::string(name.substr(family.size())));
}

absl::StatusOr<std::string> OverloadKey(std::string_view text) {
  MIXPREC_ASSIGN_OR_RETURN(key, RuleKey(text));
  return WithOverload(key);
}

bool WritesOut(std::string_view overload_key) {
  std::string_view overload = Cut(overload_key, '.').second;
  if (overload == "grad_input" || overload == "output") return true;
  while (!overload.empty()) {
    const auto [word, rest] = Cut(overload, '_');
    if (word == "out") return true;
    overload = rest;
  }
  return TheOpIndex().other_out_overloads.count(overload_key) != 0;
}

CastPolicy BuiltInPolicy(DeviceType table, std::string_view overload_key) {
  const auto found = TheOpIndex().policies.find(overload_key);
  if (table == DeviceType::kOther || found == TheOpIndex().policies.end()) {
    return CastPolicy::kUnlisted;
  }
  return found->second[Index(table)];
}

std::vector<std::string> BuiltInOps(DeviceType table) {
  std::vector<std::string> ops;
  for (const auto& entry : TheOpIndex().policies) {
    if (BuiltInPolicy(table, entry.first) != CastPolicy::kUnlisted) ops.push_back(entry.first);
  }
  return ops;
}

std::string SuggestOp(std::string_view key) {
  const OpIndex& index = TheOpIndex();
  const auto [family, overload] = Cut(key, '.');
  if (index.families.count(family) == 0) {
    // A Python path, as in "torch.nn.functional.linear".
    const std::string_view last = key.substr(key.rfind('.') + 1);
    if (index.families.count(last) != 0) return std::string(last);
    if (index.lookalikes.count(family) != 0) return "";
    return NearMiss(Fold(family), index.families);
  }
  if (overload.empty() || index.policies.count(key) != 0 || WritesOut(key)) return "";
  const std::string prefix = fmt::format("{}.", family);
  std::vector<std::string_view> overloads = {"default"};
  for (auto it = index.policies.lower_bound(prefix);
       it != index.policies.end() && StartsWith(it->first, prefix); ++it) {
    overloads.push_back(Cut(it->first, '.').second);
  }
  const std::string near = NearMiss(overload, overloads);
  return near.empty() || near == overload ? "" : prefix + near;
}

}  // namespace mixprec::detail
