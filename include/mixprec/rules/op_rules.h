// The op rules that users have given one device.
#ifndef MIXPREC_RULES_OP_RULES_H_
#define MIXPREC_RULES_OP_RULES_H_

#include <iterator>
#include <string>
#include <string_view>

#include "mixprec/detail/shared.h"
#include "mixprec/rules/known_ops.h"
#include "mixprec/rules/recipe_spelling.h"
#include "mixprec/rules/setting.h"

namespace mixprec::rules {

// Stored like a rule, this takes back the users' rules beneath it. A file spells it "builtin".
inline constexpr OpRule kBuiltInRule = CastPolicy::kFixedDType;

// Whether a rule gives a product a dtype of 8 bits or fewer. No value fits that without a
// scale, so the rule means the region's dtype and, for a linear layer, RecipeOfElement.
inline bool IsScaledRule(const KnownOps& known, std::string_view key, OpRule rule) {
  return rule.dtype != DType::kNone && Info(rule.dtype).bits <= 8 &&
         known.IsProduct(detail::FamilyOf(key));
}

// The rule that decides an op's casts.
inline OpRule AsCast(const KnownOps& known, std::string_view key, OpRule rule) {
  return IsScaledRule(known, key, rule) ? CastPolicy::kLowerPrecisionFp : rule;
}

inline std::string ExplainScaledRule(std::string_view key, OpRule rule) {
  const std::string family(detail::FamilyOf(key));
  const std::string start =
      "a plain cast to " + std::string(Name(rule.dtype)) + " would break " + family + ", so ";
  const Recipe recipe = RecipeOfElement(rule.dtype);
  for (const char* op : detail::kLinearOps) {
    if (!recipe.empty() && (key == op || key == detail::FamilyOf(op)))
      return start + "this means the scaled recipe " + Describe(recipe) +
             " for the device's linear layers";
  }
  return start + "it runs in the region's dtype; a \"recipe\" scales linear layers";
}

// Rules by the keys of op_keys.h. Copies share them until one is changed.
class OpRules {
 public:
  using Map = SettingMap<std::string, OpRule>;

  [[nodiscard]] const Map& all() const { return stored_->rules; }
  // Equal only for copies of one value.
  [[nodiscard]] const void* id() const { return stored_.id(); }
  // For whoever hashes these rules.
  [[nodiscard]] const detail::Memo& hash() const { return stored_->hash; }

  Map& Edit() {
    Stored& own = stored_.Edit();
    own.hash.Forget();
    own.fixed_dtypes.Forget();
    return own.rules;
  }

  // The dtypes that its rules fix, as bits.
  [[nodiscard]] std::uint64_t FixedDTypes() const {
    return stored_->fixed_dtypes.Get([&] {
      std::uint64_t bits = 0;
      for (const auto& [key, rule] : all()) {
        if (rule.value.dtype != DType::kNone)
          bits |= std::uint64_t{1} << detail::Index(rule.value.dtype);
      }
      return bits;
    });
  }

  // The rule for an overload itself, or else for its family, or else for an op that it is like.
  // Does not allocate.
  [[nodiscard]] const Sourced<OpRule>* Covering(const KnownOps& known,
                                                std::string_view overload_key) const {
    return Covering(overload_key, known.Find(overload_key).value_or(OpFacts()).like);
  }

  void Lay(const KnownOps& known, const OpRules& over, Layering how) {
    if (all().empty()) *this = over;
    if (id() == over.id()) return;
    Map& under = Edit();
    // A family sorts before its overloads, so it never erases one from its own layer.
    for (const auto& [key, setting] : over.all()) {
      const bool hides_overloads = how == Layering::kSubtrees && detail::FamilyOf(key) == key;
      for (auto it = under.lower_bound(key + ".");
           hides_overloads && it != under.end() && detail::FamilyOf(it->first) == key;) {
        it = detail::WritesOut(it->first) ? std::next(it) : under.erase(it);
      }
      under[key] = setting;
    }
    if (how != Layering::kSubtrees) return;
    // An inner rule that reaches an op through its `like` also hides whatever else reached it.
    known.ForEach([&](const std::string& family, const OpFacts& op) {
      if (op.like.empty()) return;
      const std::string key = detail::WithOverload(family);
      const Sourced<OpRule>* inner = over.Covering(key, op.like);
      if (inner == nullptr || Covering(key, op.like)->value == inner->value) return;
      under.erase(key);
      under[family] = *inner;
    });
  }

  // A recipe that covers these takes the place of those that meant one.
  void EndScaledRules(const KnownOps& known) {
    if (FixedDTypes() == 0) return;
    for (auto& [key, rule] : Edit()) rule.value = AsCast(known, key, rule.value);
  }

  // The rules that, laid over these, undo those that name a dtype.
  [[nodiscard]] OpRules EndingFixedDTypes(const Source& source) const {
    OpRules endings;
    if (FixedDTypes() == 0) return endings;
    for (const auto& [key, rule] : all()) {
      const Sourced<OpRule>* family = Find(detail::FamilyOf(key));
      const bool family_covers = family != nullptr && !detail::WritesOut(key);
      const bool family_ends = family_covers && family->value.dtype != DType::kNone;
      if (rule.value.dtype != DType::kNone) {
        endings.Edit()[key] =
            family_covers && !family_ends ? *family : Sourced<OpRule>{kBuiltInRule, source};
      } else if (family_ends) {
        endings.Edit()[key] = rule;  // Its family's ending would hide it otherwise.
      }
    }
    return endings;
  }

 private:
  struct Stored {
    Map rules;
    detail::Memo fixed_dtypes{};
    detail::Memo hash{};
  };

  [[nodiscard]] const Sourced<OpRule>* Find(std::string_view key) const {
    return detail::FindOrNull(all(), key);
  }

  [[nodiscard]] const Sourced<OpRule>* Covering(std::string_view overload_key,
                                                std::string_view like) const {
    if (const Sourced<OpRule>* exact = Find(overload_key)) return exact;
    const Sourced<OpRule>* rule = Find(detail::FamilyOf(overload_key));
    if (rule != nullptr) return detail::WritesOut(overload_key) ? nullptr : rule;
    while (!like.empty() && (rule == nullptr || rule->value == kBuiltInRule)) {
      const Sourced<OpRule>* next = Find(detail::TakeUntil(like, ','));
      // `unlisted` is about ATen's table. For most ops it says nothing, and no fingerprint shows
      // it.
      if (next != nullptr && next->value != CastPolicy::kUnlisted) rule = next;
    }
    return rule;
  }

  detail::Shared<Stored> stored_;
};

}  // namespace mixprec::rules

#endif  // MIXPREC_RULES_OP_RULES_H_
