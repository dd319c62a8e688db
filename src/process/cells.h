// From a layer to the bytes that inline queries read.
#ifndef MIXPREC_SRC_PROCESS_CELLS_H_
#define MIXPREC_SRC_PROCESS_CELLS_H_

#include <cstddef>
#include <cstring>

#include "mixprec/detail/state.h"
#include "mixprec/precision.h"
#include "policy/settings.h"

namespace mixprec::detail {

static_assert(std::size(kPrecisions) <= kPrecisionSlots && std::size(kDTypes) <= kDTypeSlots &&
              std::size(kAccumulations) <= kAccumulationSlots);

template <typename Enum>
constexpr Byte ToByte(Enum value) {
  return static_cast<Byte>(value);
}

inline constexpr Cells kDefaultCells = [] {
  Cells cells{};
  for (auto& row : cells.fp32) {
    for (Byte& cell : row) cell = ToByte(Precision::kIeee);
  }
  for (const NodeDefault& row : kNodeDefaults) {
    cells.fp32[Index(row.node.backend)][Index(row.node.op)] = ToByte(row.value);
  }
  for (const AccumulationInfo& row : kAccumulations) {
    cells.allows[Index(row.id)] = row.allowed_by_default ? kAllowed : kForbidden;
  }
  for (Byte& mode : cells.regions.mode) mode = ToByte(Mode::kOff);
  for (const DeviceDefault& row : kDeviceDefaults) {
    cells.regions.dtype[Index(row.id)] = ToByte(row.dtype);
  }
  return cells;
}();

// GCC turns an assignment of the constant into a store for each byte, and takes seconds over them.
inline void SetDefaults(Cells& cells) {
  std::memcpy(static_cast<void*>(&cells), &kDefaultCells, sizeof(Cells));
}

// The cells that `layer` sets, before built-in or registered backends and the hardware have their
// say. If `whole`, the rest get their defaults; otherwise they are zero.
Cells CompileCells(const Vocabulary& names, const Layer& layer, bool whole);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_CELLS_H_
