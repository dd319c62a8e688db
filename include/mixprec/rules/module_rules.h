// What a layer's module rules come to for one module.
#ifndef MIXPREC_RULES_MODULE_RULES_H_
#define MIXPREC_RULES_MODULE_RULES_H_

#include <string>
#include <utility>
#include <vector>

#include "mixprec/rules/layering.h"
#include "mixprec/rules/reading.h"

namespace mixprec::rules {

// A rule's settings, with those that its dtype stands for. Each gets `source`.
inline Layer Expand(const StoredModuleRule& rule, const Source& source) {
  Layer layer = rule.dtype == DType::kFloat32 ? FullPrecision({}) : Layer();
  if (rule.dtype != DType::kNone) layer.dtype[kEveryDevice] = {rule.dtype};
  Lay(layer, rule.settings, Layering::kSameKeys);
  Sift(layer, [&](Source& own) {
    const bool is_implied = own.is_implied;
    own = source;
    own.is_implied = is_implied;
    return true;
  });
  return layer;
}

// What the rules of `layer` lay over its other settings, given ModuleList::Match's result.
inline Layer ModuleLayer(const Layer& layer, const std::vector<ModuleMatch>& matches) {
  Layer own;
  // What a rule's dtype can end.
  Layer beneath;
  own.known_ops = beneath.known_ops = layer.known_ops;
  beneath.rules = layer.rules;
  beneath.recipe = layer.recipe;
  const auto lay = [&](const Layer& over) {
    Cover(own, over);
    Cover(beneath, over);
  };
  const StoredModuleRule* previous = nullptr;
  for (const ModuleMatch match : matches) {
    const StoredModuleRule& rule = *layer.modules->rules()[match.rule];
    if (std::exchange(previous, &rule) == &rule) continue;
    Source source = rule.source;
    source.name += ", module rule " + std::to_string(match.rule) + " (" +
                   rule.patterns[match.pattern].text() + ")";
    Layer endings;
    for (const auto& [device, ops] : beneath.rules) {
      if (rule.dtype != DType::kNone && ops.FixedDTypes() != 0)
        endings.rules[device] = ops.EndingFixedDTypes(source);
    }
    source.module_rule = static_cast<int>(match.rule);
    if (rule.dtype != DType::kNone && !ResolveRecipe(beneath).value.empty())
      endings.recipe = {Recipe(), source};
    lay(endings);
    lay(Expand(rule, source));
  }
  return own;
}

}  // namespace mixprec::rules

#endif  // MIXPREC_RULES_MODULE_RULES_H_
