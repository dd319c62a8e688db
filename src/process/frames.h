// Each thread's stack of frames.
#ifndef MIXPREC_SRC_PROCESS_FRAMES_H_
#define MIXPREC_SRC_PROCESS_FRAMES_H_

#include "absl/status/status.h"
#include "mixprec/cast.h"
#include "mixprec/detail/state.h"

namespace mixprec::detail {

// Why Frame::Push failed.
absl::Status TooDeep();

// kNone leaves the dtype as it was.
inline void SetRegion(Frame& frame, DeviceType device, Mode mode, DType dtype) {
  const std::size_t i = Slot<kMaxDeviceTypes>(device);
  frame.regions.mode[i] = static_cast<Byte>(mode);
  if (dtype != DType::kNone) frame.regions.dtype[i] = static_cast<Byte>(dtype);
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_FRAMES_H_
