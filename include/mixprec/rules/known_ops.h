// The ops that have facts: those of the built-in dialects, and those that a policy declares.
#ifndef MIXPREC_RULES_KNOWN_OPS_H_
#define MIXPREC_RULES_KNOWN_OPS_H_

#include <optional>
#include <string>
#include <string_view>

#include "mixprec/detail/shared.h"
#include "mixprec/rules/op_keys.h"
#include "mixprec/rules/setting.h"

namespace mixprec::rules {

// Copies share their storage until one is changed. The `like` of the facts that it gives lasts
// until then too.
class KnownOps {
 public:
  // Facts that own their `like`.
  class Declared {
   public:
    Declared(const OpFacts& facts = {}) : facts_(facts), like_(facts.like) { facts_.like = {}; }

    [[nodiscard]] OpFacts facts() const {
      OpFacts whole = facts_;
      whole.like = like_;
      return whole;
    }

   private:
    OpFacts facts_;
    std::string like_;
  };
  using Map = SettingMap<std::string, Declared>;

  [[nodiscard]] const Map& declared() const { return *declared_; }
  Map& Edit() { return declared_.Edit(); }
  // Equal only for copies of one value.
  [[nodiscard]] const void* id() const { return declared_.id(); }

  // These ignore ".default" after a name, and do not allocate.
  [[nodiscard]] const Sourced<Declared>* FindDeclared(std::string_view op) const {
    if (id() == nullptr) return nullptr;
    return detail::FindOrNull(declared(), detail::StripSuffix(op, ".default"));
  }
  [[nodiscard]] std::optional<OpFacts> Find(std::string_view op) const {
    const Sourced<Declared>* own = FindDeclared(op);
    return own != nullptr ? own->value.facts() : FindDialectOp(op);
  }

  // Whether the family runs in the region's dtype on some device, without a user's rule.
  [[nodiscard]] bool IsProduct(std::string_view family) const {
    const std::optional<OpFacts> facts = Find(family);
    return facts ? facts->op_class == OpClass::kProduct : detail::IsAtenProduct(family);
  }

  // Calls `visit(name, facts)` for each op.
  template <typename Visit>
  void ForEach(Visit visit) const {
    ForEachDialectOp([&](std::string_view dialect, std::string_view name, const OpFacts& facts) {
      visit(detail::Concat(dialect, name), facts);
    });
    for (const auto& [name, op] : declared()) visit(name, op.value.facts());
  }

  void Lay(const KnownOps& over) {
    if (id() == nullptr) *this = over;
    if (over.id() != nullptr && over.id() != id()) LayOver(Edit(), over.declared());
  }

 private:
  detail::Shared<Map> declared_;
};

}  // namespace mixprec::rules

#endif  // MIXPREC_RULES_KNOWN_OPS_H_
