#include "process/cells.h"

#include <cstring>

namespace mixprec::detail {

Cells CompileCells(const Vocabulary& names, const Layer& layer, bool whole) {
  Cells cells{};
  if (whole) {
    SetDefaults(cells);
    for (const DeviceType device : names.Devices())
      cells.regions.dtype[Index(device)] = ToByte(names.Device(device).dtype);
    // An explicit `none` ends a node's built-in default.
    for (const auto& [node, setting] : layer.fp32) {
      cells.fp32[Index(node.backend)][Index(node.op)] = ToByte(Precision::kIeee);
    }
  }
  for (const auto& [node, setting] : layer.fp32) {
    if (setting.value == Precision::kNone) continue;
    auto& row = cells.fp32[Index(node.backend)];
    if (node == Node{}) {
      std::memset(cells.fp32, ToByte(setting.value), sizeof(cells.fp32));
    } else if (node.op == Op::kAll) {
      std::memset(row, ToByte(setting.value), sizeof(row));
    } else {
      row[Index(node.op)] = ToByte(setting.value);
    }
  }
  // What a declared backend accepts depends on the policy, so no table of the process has it.
  for (std::size_t b = std::size(kBackends); b < names.registry().backends.size(); ++b) {
    const PrecisionSet accepts = names.Accepted(static_cast<Backend>(b));
    for (Byte& cell : cells.fp32[b]) {
      if (cell != 0 && !accepts.Contains(static_cast<Precision>(cell)))
        cell = ToByte(Precision::kIeee);
    }
  }
  for (const auto& [flag, setting] : layer.allows) {
    cells.allows[Index(flag)] = setting.value ? kAllowed : kForbidden;
  }
  const auto fill = [](Byte(&row)[kMaxDeviceTypes], const auto& settings) {
    // Backwards, so that kEveryDevice comes first.
    for (auto it = settings.rbegin(); it != settings.rend(); ++it) {
      const bool is_every = it->first == kEveryDevice;
      std::memset(row + (is_every ? 0 : Index(it->first)), ToByte(it->second.value),
                  is_every ? Index(DeviceType::kOther) : 1);
    }
  };
  fill(cells.regions.mode, layer.mode);
  fill(cells.regions.dtype, layer.dtype);
  static_assert(std::size(kLinearOps) == kLinearOpSlots);
  if (whole || layer.recipe)
    std::memset(cells.scaled, ToByte(DType::kFloat32), sizeof(cells.scaled));
  for (const auto& [device, ops] : layer.rules) {
    for (std::size_t i = 0; i < kLinearOpSlots; ++i) {
      const Sourced<OpRule>* rule = ops.Covering(layer.known_ops, kLinearOps[i]);
      if (rule == nullptr) continue;
      cells.scaled[Index(device)][i] =
          ToByte(RecipeOfElement(rule->value.dtype).empty() ? DType::kFloat32 : rule->value.dtype);
    }
  }
  return cells;
}

}  // namespace mixprec::detail
