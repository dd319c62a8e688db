#include "process/frames.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "mixprec/autocast.h"
#include "process/registry.h"
#include "process/warn.h"

namespace mixprec {
namespace detail {

__thread Frame* innermost MIXPREC_TLS_MODEL = nullptr;

absl::Status TooDeep() {
  return OverLimit("a scope or region was not entered: the limit is {} deep", kMaxScopeDepth);
}

namespace {

// Out of line, to keep strings and their unwinding off the fast paths.
[[gnu::cold, gnu::noinline]] void WarnTooDeep() noexcept { Warn(MessageOf(TooDeep())); }

[[gnu::cold, gnu::noinline]] void WarnUnsupported(DeviceType device, DType dtype) noexcept {
  Warn(MessageOf(RegisteredNames().CheckRegionDType(device, dtype)) + "; the region is disabled");
}

// The inner frames copied this one's pointers, so they cannot outlive it.
[[gnu::cold, gnu::noinline]] void LeaveOutOfOrder(const Frame& frame) noexcept {
  const Frame* found = innermost;
  while (found != nullptr && found != &frame) found = found->outer;
  if (found == nullptr) {
    // The owner still points here, and would crash or misread at its next query.
    static_cast<void>(std::fputs(
        "mixprec: error: a scope was destroyed on another thread than the one that entered it\n",
        stderr));
    std::abort();
  }
  for (; innermost != &frame; innermost = innermost->outer) innermost->depth = 0;
  innermost = frame.outer;
  Warn("a scope was left before the scopes inside it, which have ended with it");
}

}  // namespace

bool Frame::Push() noexcept {
  outer = innermost;
  if (outer != nullptr) {
    if (outer->depth >= kMaxScopeDepth) {
      WarnTooDeep();
      return false;
    }
    plain = outer->plain;
    overlays = outer->overlays;
    scope = outer->scope;
    regions = outer->regions;
    depth = outer->depth;
  }
  ++depth;
  innermost = this;
  return true;
}

Frame::~Frame() {
  if (innermost == this) {
    innermost = outer;
  } else if (depth != 0) {
    LeaveOutOfOrder(*this);
  }
}

}  // namespace detail

using detail::Mode;

AutocastRegion::AutocastRegion(DeviceType device, DType dtype, bool enabled) noexcept {
  const DType resolved = dtype != DType::kNone ? dtype : CurrentAutocast(device).dtype;
  const bool supported = detail::RegionSupports(device, resolved);
  if (enabled && !supported) detail::WarnUnsupported(device, resolved);
  if (!frame_.Push()) return;
  detail::SetRegion(frame_, device, enabled && supported ? Mode::kOn : Mode::kOff,
                    supported ? dtype : DType::kNone);
}

NoAutocastRegion::NoAutocastRegion() noexcept {
  if (!frame_.Push()) return;
  std::fill(std::begin(frame_.regions.mode), std::end(frame_.regions.mode),
            static_cast<detail::Byte>(Mode::kOff));
}

}  // namespace mixprec
