#include "policy/settings.h"

#include <utility>
#include <vector>

namespace mixprec::detail {
namespace {

// "host" also answers to the profile that it was detected as, beneath its own section.
std::vector<const Layer*> SectionsFor(const Settings& settings, std::string_view hardware) {
  std::vector<const Layer*> sections;
  const std::string_view detected = hardware == "host" ? HostProfileName() : "";
  for (const std::string_view name : {detected, hardware}) {
    if (const Layer* section = FindOrNull(settings.hardware, name)) sections.push_back(section);
  }
  return sections;
}

}  // namespace

Settings& PolicyAccess::Edit(Policy& policy) {
  Settings& settings = policy.settings_.Edit();
  settings.fingerprint.Forget();
  settings.legacy_values.Forget();
  return settings;
}

Policy PolicyAccess::Make(Settings settings) {
  Policy policy;
  Edit(policy) = std::move(settings);
  return policy;
}

void Cover(Settings& under, const Settings& over) {
  Cover(under.base, over.base);
  LayOver(under.declared, over.declared);
  AddMissing(under.facts, over.facts);
  for (const auto& entry : over.hardware) under.hardware.try_emplace(entry.first);
  for (auto& [name, section] : under.hardware) {
    // Only the base keeps the declared ops, but they bear on how a section's op rules layer.
    section.known_ops = under.base.known_ops;
    Cover(section, over.base);
    for (const Layer* above : SectionsFor(over, name)) Cover(section, *above);
    section.known_ops = {};
  }
}

void NameEachDevice(const Vocabulary& names, Layer& layer) {
  const auto name_each = [&](auto& map) {
    const auto every = map.extract(kEveryDevice);
    if (every.empty()) return;
    for (const DeviceType device : names.Devices()) map.try_emplace(device, every.mapped());
  };
  name_each(layer.mode);
  name_each(layer.dtype);
}

void Sift(Settings& settings, Sieve keep) {
  Sift(settings.base, keep);
  SiftMap(settings.declared, keep);
  if (!settings.base.known_ops.declared().empty()) SiftMap(settings.base.known_ops.Edit(), keep);
  for (auto it = settings.hardware.begin(); it != settings.hardware.end();) {
    bool had_any = false;
    const std::size_t kept = Sift(it->second, [&](Source& origin) {
      had_any = true;
      return keep(origin);
    });
    it = kept != 0 || !had_any ? std::next(it) : settings.hardware.erase(it);
  }
}

Layer LayerFor(const Settings& settings, std::string_view hardware) {
  Layer layer = settings.base;
  for (const Layer* section : SectionsFor(settings, hardware)) Cover(layer, *section);
  return layer;
}

Settings OnChip(const Settings& settings, std::string_view hardware) {
  return {LayerFor(settings, hardware), {}, settings.declared, settings.tf32_veto, settings.facts};
}

bool HasSectionFor(const Settings& settings, std::string_view hardware) {
  return !SectionsFor(settings, hardware).empty();
}

}  // namespace mixprec::detail
