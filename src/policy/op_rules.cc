#include "policy/op_rules.h"

#include "mixprec/dialects.h"
#include "vocabulary/op_names.h"

namespace mixprec::detail {

std::uint64_t OpRules::Bucket::FixedDTypes() const {
  return fixed_dtypes.Get([&] {
    std::uint64_t bits = 0;
    for (const auto& [key, rule] : rules) {
      if (rule.value.dtype != DType::kNone) bits |= std::uint64_t{1} << Index(rule.value.dtype);
    }
    return bits;
  });
}

std::size_t OpRules::BucketOf(std::string_view key) {
  return std::hash<std::string_view>{}(FamilyOf(key)) % kBuckets;
}

const Setting<OpRule>* OpRules::Find(std::string_view key) const {
  const Shared<Bucket>& own = bucket(BucketOf(key));
  return own.id() != nullptr ? FindOrNull(own->rules, key) : nullptr;
}

const Setting<OpRule>* OpRules::Covering(std::string_view overload_key) const {
  return Covering(overload_key, FindDialectOp(overload_key).counterparts);
}

const Setting<OpRule>* OpRules::Covering(std::string_view overload_key,
                                         std::string_view counterparts) const {
  if (const Setting<OpRule>* exact = Find(overload_key)) return exact;
  const Setting<OpRule>* rule = Find(FamilyOf(overload_key));
  if (rule != nullptr) return WritesOut(overload_key) ? nullptr : rule;
  while (!counterparts.empty() && (rule == nullptr || rule->value == kBuiltInRule)) {
    const Setting<OpRule>* next = Find(TakeUntil(counterparts, ','));
    // `unlisted` is about ATen's table. For most ops it says nothing, and no fingerprint shows it.
    if (next != nullptr && next->value != CastPolicy::kUnlisted) rule = next;
  }
  return rule;
}

std::size_t OpRules::size() const {
  std::size_t count = 0;
  for (const Shared<Bucket>& one : *buckets_) count += one->rules.size();
  return count;
}

void OpRules::Lay(const OpRules& over, Layering how) {
  if (buckets_.id() == nullptr) buckets_ = over.buckets_;
  if (SharesAllWith(over) || over.buckets_.id() == nullptr) return;
  for (std::size_t i = 0; i < kBuckets; ++i) {
    if (over.bucket(i).id() == nullptr || over.bucket(i).id() == bucket(i).id()) continue;
    if (bucket(i).id() == nullptr) {
      buckets_.Edit()[i] = over.bucket(i);
      continue;
    }
    auto& under = Edit(i);
    // A family sorts before its overloads, so it never erases one from its own layer.
    for (const auto& [key, setting] : over.bucket(i)->rules) {
      const bool hides_overloads = how == Layering::kSubtrees && FamilyOf(key) == key;
      for (auto it = under.lower_bound(key + ".");
           hides_overloads && it != under.end() && FamilyOf(it->first) == key;) {
        it = WritesOut(it->first) ? std::next(it) : under.erase(it);
      }
      under[key] = setting;
    }
  }
  if (how != Layering::kSubtrees) return;
  // An inner rule for a counterpart also hides whatever else reached a dialect's op.
  for (const auto& [key, counterparts] : DialectKeys()) {
    const Setting<OpRule>* inner = over.Covering(key, counterparts);
    if (inner != nullptr && Covering(key, counterparts)->value != inner->value) {
      Edit(key).erase(key);
      Edit(key)[std::string(FamilyOf(key))] = *inner;
    }
  }
}

void OpRules::Sift(Sieve keep) {
  for (std::size_t i = 0; i < kBuckets; ++i) {
    if (bucket(i).id() != nullptr) detail::Sift(Edit(i), keep);
  }
}

SettingMap<std::string, OpRule>& OpRules::Edit(std::size_t index) {
  Bucket& own = buckets_.Edit()[index].Edit();
  for (Memo* memo : {&own.hash, &own.hash_on_gpu, &own.fixed_dtypes}) memo->Forget();
  return own.rules;
}

}  // namespace mixprec::detail
