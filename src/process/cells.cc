#include "process/cells.h"

#include <cstring>

namespace mixprec::detail {

Cells CompileCells(const Vocabulary& names, const Layer& layer, bool whole) {
  Cells cells{};
  if (whole) {
    SetDefaults(cells);
    for (std::size_t i = 0; i < names.devices.size(); ++i) {
      cells.regions.dtype[i] = ToByte(names.devices[i].dtype);
    }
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
  for (const auto& [flag, setting] : layer.allows) {
    cells.allows[Index(flag)] = setting.value ? kAllowed : kForbidden;
  }
  for (const auto& [device, setting] : layer.mode) {
    cells.regions.mode[Index(device)] = ToByte(setting.value);
  }
  for (const auto& [device, setting] : layer.dtype) {
    cells.regions.dtype[Index(device)] = ToByte(setting.value);
  }
  return cells;
}

}  // namespace mixprec::detail
