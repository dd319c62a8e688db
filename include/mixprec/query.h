// What kernels include. Each query sees the process policy under this thread's scopes. None locks,
// allocates or needs an init call, so all are safe on any thread, in static constructors and in
// static destructors.
#ifndef MIXPREC_QUERY_H_
#define MIXPREC_QUERY_H_

#include <cstddef>

#include "mixprec/accumulation.h"
#include "mixprec/detail/state.h"
#include "mixprec/precision.h"

namespace mixprec {
namespace detail {

template <typename Reader>
inline Precision ReadPrecision(Reader reader, Backend backend, Op op) noexcept {
  const std::size_t row = Index(backend);
  const std::size_t column = Index(op);
  if (row >= kMaxBackends || column >= kMaxOps) return Precision::kIeee;
  if (const Overlay* overlay = CurrentOverlay(reader)) {
    if (const Byte scoped = overlay->cells.fp32[row][column]) {
      return static_cast<Precision>(Load(reader.view().effective[row][column][scoped]));
    }
  }
  return static_cast<Precision>(Load(reader.view().fp32[row][column]));
}

template <typename Reader>
inline bool ReadAllows(Reader reader, Accumulation flag) noexcept {
  const Word process = Load(reader.view().allows);
  const Overlay* overlay = CurrentOverlay(reader);
  const auto stored = [&](Accumulation one) {
    const std::size_t i = Slot<kAccumulationSlots>(one);
    const Byte scoped = overlay != nullptr ? overlay->cells.allows[i] : 0;
    return scoped != 0 ? scoped == kAllowed : (process >> i & 1U) != 0;
  };
  return stored(flag) && stored(Info(flag).needs);
}

}  // namespace detail

// The arithmetic that a float32 op may use. Never kNone: with nothing set, the answer is kIeee.
[[nodiscard]] inline Precision Fp32Precision(Backend backend, Op op) noexcept {
  return detail::ReadPrecision(detail::PlainReader{}, backend, op);
}

[[nodiscard]] inline bool Allows(Accumulation flag) noexcept {
  return detail::ReadAllows(detail::PlainReader{}, flag);
}

}  // namespace mixprec

#endif  // MIXPREC_QUERY_H_
