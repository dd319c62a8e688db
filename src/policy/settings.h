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

#include "mixprec/modules.h"
#include "mixprec/policy.h"
#include "mixprec/rules/module_rules.h"
#include "vocabulary/vocabulary.h"

namespace mixprec::detail {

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
  Shared<Facts> facts{};  // Of the names that it declares, and of those that came with them.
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

using rules::Cover;
using rules::Sift;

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

// Passes every setting through `keep`. A hardware section that loses all of its settings goes too.
void Sift(Settings& settings, Sieve keep);

// Replaces the entries for kEveryDevice by one for each device type that has none, which is how a
// file's "autocast" says it.
void NameEachDevice(const Vocabulary& names, Layer& layer);

// The base under the sections that match `hardware`.
Layer LayerFor(const Settings& settings, std::string_view hardware);
// The same as a policy, which has no sections left.
Settings OnChip(const Settings& settings, std::string_view hardware);
bool HasSectionFor(const Settings& settings, std::string_view hardware);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SETTINGS_H_
