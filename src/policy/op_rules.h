// One device's op rules.
#ifndef MIXPREC_SRC_POLICY_OP_RULES_H_
#define MIXPREC_SRC_POLICY_OP_RULES_H_

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "base/memo.h"
#include "mixprec/cast.h"
#include "mixprec/detail/shared.h"
#include "policy/setting.h"

namespace mixprec::detail {

// Stored like a rule, this takes back the users' rules beneath it. A file spells it "builtin".
inline constexpr OpRule kBuiltInRule = CastPolicy::kFixedDType;

// Rules by RuleKey, in buckets by family. Copies share each bucket until it changes, so copying,
// layering and comparing two sets cost only as much as they differ.
class OpRules {
 public:
  static constexpr std::size_t kBuckets = 256;
  struct Bucket {
    // The dtypes that its rules fix, as bits.
    [[nodiscard]] std::uint64_t FixedDTypes() const;

    SettingMap<std::string, OpRule> rules;
    Memo fixed_dtypes{};
    Memo hash{};  // These two are the autocast section's.
    Memo hash_on_gpu{};
  };

  static std::size_t BucketOf(std::string_view key);
  [[nodiscard]] const Shared<Bucket>& bucket(std::size_t index) const { return (*buckets_)[index]; }
  [[nodiscard]] bool SharesAllWith(const OpRules& other) const {
    return buckets_.id() == other.buckets_.id();
  }

  // The rule for an overload itself, or else for its family, or else for one of a dialect's op's
  // counterparts. Does not allocate.
  [[nodiscard]] const Setting<OpRule>* Covering(std::string_view overload_key) const;
  [[nodiscard]] const Setting<OpRule>* Covering(std::string_view overload_key,
                                                std::string_view counterparts) const;
  [[nodiscard]] std::size_t size() const;

  // Calls `visit(key, setting)` for each rule, in no particular order.
  template <typename Visit>
  void ForEach(Visit visit) const {
    for (const Shared<Bucket>& one : *buckets_) {
      for (const auto& [key, setting] : one->rules) visit(key, setting);
    }
  }

  // The map that holds `key`, to be changed at once.
  SettingMap<std::string, OpRule>& Edit(std::string_view key) { return Edit(BucketOf(key)); }
  void Lay(const OpRules& over, Layering how);
  void Sift(Sieve keep);

 private:
  [[nodiscard]] const Setting<OpRule>* Find(std::string_view key) const;
  SettingMap<std::string, OpRule>& Edit(std::size_t index);

  Shared<std::array<Shared<Bucket>, kBuckets>> buckets_;
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_OP_RULES_H_
