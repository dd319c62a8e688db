#include "io/setting_keys.h"

#include <utility>
#include <vector>

#include "policy/document.h"
#include "policy/flag_keys.h"
#include "policy/sections/legacy.h"

namespace mixprec::detail {
namespace {

absl::StatusOr<std::string> PathInLayer(const Vocabulary& names, std::string_view key) {
  const std::string name = FoldFlag(key);
  if (StartsWith(name, kExtensionsSection.key)) return std::string(key);
  const std::string tree = kFp32Section.key;
  if (std::string_view node = name;
      ConsumeSuffix(node, "." + tree) && !StartsWith(node, "autocast.")) {
    return Format("{}.{}", tree, node);
  }
  std::vector<std::string> valid;
  for (const auto& [section, flags] :
       {std::pair(kLegacySection.key, LegacyKeys()),
        std::pair(kAccumulationSection.key, NamesOf(kAccumulations))}) {
    for (const std::string& flag : flags) {
      if (name == FoldFlag(flag)) return Format("{}.{}", section, flag);
      valid.push_back(flag);
    }
  }
  for (const Section* section : kSections) {
    // Custom ops keep their letter case.
    if (Cut(name, '.').first == section->key) return Fold(key) == name ? std::string(key) : name;
  }
  for (const Node node : names.Nodes()) {
    const std::string path = names.Name(node);
    if (name == path) return Format("{}.{}", tree, path);
    valid.push_back(node == Node{} ? tree : Format("{}.{}", path, tree));
  }
  valid.insert(valid.end(), {kDTypeSection.key, kStorageSection.key, "autocast.DEVICE.enabled",
                             "autocast.DEVICE.dtype", "autocast.DEVICE.ops.OP", kRecipeSection.key,
                             "hardware.NAME.KEY"});
  return Unknown("key", name, valid);
}

}  // namespace

absl::StatusOr<std::string> KeyPathOf(const Vocabulary& names, std::string_view key) {
  const auto [head, rest] = Cut(key, '.');
  if (Fold(head) != kHardwareKey) return PathInLayer(names, key);
  const auto [hardware, inner] = Cut(rest, '.');
  absl::StatusOr<std::string> path = PathInLayer(names, inner);
  return path.ok() ? Format("{}.{}.{}", head, hardware, *path) : path;
}

}  // namespace mixprec::detail
