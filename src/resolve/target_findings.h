// The findings that follow from a policy's settings and its target, whatever the model.
#ifndef MIXPREC_SRC_RESOLVE_TARGET_FINDINGS_H_
#define MIXPREC_SRC_RESOLVE_TARGET_FINDINGS_H_

#include <vector>

#include "mixprec/resolve.h"
#include "vocabulary/vocabulary.h"

namespace mixprec::detail {

// Whether the layer or one of its module rules has an autocast setting for this very device.
bool MentionsDevice(const Layer& policy, DeviceType device);

// Settings for other devices and backends, and those that need a region which nobody opens.
void FindIdleSettings(const Vocabulary& names, const ModelPlan& model,
                      std::vector<Finding>& findings);

// Op rules that mean a recipe.
void FindScaledRules(const ModelPlan& model, std::vector<Finding>& findings);

// What the chip cannot give.
void FindChipLimits(const Vocabulary& names, const ModelPlan& model, const Hardware& hardware,
                    bool tf32_veto, std::vector<Finding>& findings);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_RESOLVE_TARGET_FINDINGS_H_
