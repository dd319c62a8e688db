// What a Policy stores, and how layers of it combine.
#ifndef MIXPREC_SRC_POLICY_SETTINGS_H_
#define MIXPREC_SRC_POLICY_SETTINGS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/memo.h"
#include "mixprec/modules.h"
#include "mixprec/policy.h"
#include "policy/op_rules.h"
#include "policy/pattern.h"
#include "policy/setting.h"
#include "vocabulary/vocabulary.h"

namespace mixprec::detail {

using Tree = SettingMap<Node, Precision>;

class ModuleList;

// What has been set for all hardware, or for one. Each field belongs to a module in sections/.
struct Layer {
  Tree fp32;
  SettingMap<Accumulation, bool> allows;
  SettingMap<DeviceType, Mode> mode;
  SettingMap<DeviceType, DType> dtype;
  std::map<DeviceType, OpRules> rules;
  std::optional<Setting<Recipe>> recipe;
  Shared<ModuleList> modules;
};

struct StoredModuleRule {
  std::vector<Pattern> patterns;
  DType dtype = DType::kNone;
  Layer settings{};
  Origin source{};
};

// Rules by module, in order. An index of their patterns keeps matching fast among thousands.
class ModuleList {
 public:
  [[nodiscard]] const std::vector<std::shared_ptr<const StoredModuleRule>>& rules() const {
    return rules_;
  }
  // In the order of the rules and their patterns.
  [[nodiscard]] std::vector<ModuleMatch> Match(std::string_view dotted_path) const;

  void Add(std::shared_ptr<const StoredModuleRule> rule);

  Memo hash;

 private:
  std::vector<std::shared_ptr<const StoredModuleRule>> rules_;
  // Each pattern is under one of its literal runs, or under "" if it has none.
  std::map<std::string, std::vector<ModuleMatch>, std::less<>> by_run_;
};

// Whether NVIDIA_TF32_OVERRIDE was 0 when the environment was read.
struct Tf32Veto {
  bool holds = false;
  std::uint64_t reading = 0;  // Later readings have higher numbers; 0 is none.
};

// Copying takes about the same time however many op rules there are.
struct Settings {
  Layer base;
  std::map<std::string, Layer, std::less<>> hardware{};
  SettingMap<std::string, bool> declared{};  // By keys such as "devices.npu".
  Tf32Veto tf32_veto{};
  // Null unless the policy is isolated, and so keeps what it declares out of the registry.
  std::shared_ptr<const Vocabulary> own_names{};

  Memo fingerprint{};
  Memo legacy_values{};
};

struct PolicyAccess {
  static const Settings& Of(const Policy& policy) { return *policy.settings_; }
  static const void* IdOf(const Policy& policy) { return policy.settings_.id(); }
  // Finish with the result before `policy` is read or copied.
  static Settings& Edit(Policy& policy);
  static Policy Make(Settings settings);
};

void Lay(Layer& under, const Layer& over, Layering how);
inline void Cover(Layer& under, const Layer& over) { Lay(under, over, Layering::kSubtrees); }
// Afterwards `over` wins on every hardware, even against the sections of `under`.
void Cover(Settings& under, const Settings& over);

// Those of module rules too.
template <typename Visit>
void ForEachLayer(const Settings& settings, Visit visit) {
  const auto with_rules = [&](const Layer& layer) {
    visit(layer);
    for (const auto& rule : layer.modules->rules()) visit(rule->settings);
  };
  with_rules(settings.base);
  for (const auto& entry : settings.hardware) with_rules(entry.second);
}

// Passes every setting through `keep`, and gives the number that stay.
std::size_t Sift(Layer& layer, Sieve keep);
// The same for a policy. A hardware section that loses all of its settings goes too.
void Sift(Settings& settings, Sieve keep);

// The base under the sections that match `hardware`.
Layer LayerFor(const Settings& settings, std::string_view hardware);
// The same as a policy, which has no sections left.
Settings OnChip(const Settings& settings, std::string_view hardware);
bool HasSectionFor(const Settings& settings, std::string_view hardware);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SETTINGS_H_
