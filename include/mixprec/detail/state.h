// The tables that inline queries read. These layouts change with the release, as the soname does.
//
// A query looks at the thread's innermost Frame, then at that frame's Overlay, then at a View.
#ifndef MIXPREC_DETAIL_STATE_H_
#define MIXPREC_DETAIL_STATE_H_

#include <cstddef>
#include <cstdint>

#include "mixprec/detail/macros.h"
#include "mixprec/limits.h"

// Initial-exec TLS spares plugins a call per query. musl cannot dlopen a library that uses it.
#if defined(__GLIBC__) && !defined(MIXPREC_NO_INITIAL_EXEC_TLS)
#define MIXPREC_TLS_MODEL __attribute__((tls_model("initial-exec")))
#else
#define MIXPREC_TLS_MODEL
#endif

namespace mixprec {
struct MatrixUnits;
struct Recipe;
}  // namespace mixprec

namespace mixprec::detail {

using Byte = std::uint8_t;

// Room for enumerators to come.
inline constexpr std::size_t kPrecisionSlots = 16;
inline constexpr std::size_t kAccumulationSlots = 32;
inline constexpr std::size_t kDTypeSlots = 64;

inline constexpr std::size_t kLinearOpSlots = 4;

inline constexpr Byte kForbidden = 1;
inline constexpr Byte kAllowed = 2;

// In all of these, zero means "look further".
struct Regions {
  Byte mode[kMaxDeviceTypes];
  Byte dtype[kMaxDeviceTypes];
};
struct Cells {
  Byte fp32[kMaxBackends][kMaxOps];
  Byte allows[kAccumulationSlots];
  Regions regions;
  // For each op of a linear layer, the element of the recipe that its rule means, or float32 for
  // none.
  Byte scaled[kMaxDeviceTypes][kLinearOpSlots];
};

using EffectiveRow = Byte[kMaxOps][kPrecisionSlots];

// An answer that needs several cells is packed, so that one load gets all of it from one policy. A
// state is a Mode, then a dtype. A decision adds the device's rule, then the one that it would
// borrow.
using Word = std::uint32_t;

struct RecipeState;

// The process policy, resolved for one hardware or for none. Never freed, and rewritten in place.
struct View {
  Byte fp32[kMaxBackends][kMaxOps];
  Word allows;  // Bit N is the stored value of accumulation flag N.
  Word states[kMaxDeviceTypes];
  EffectiveRow* effective;           // [backend][op][a scope's value] -> the answer.
  Word (*decisions)[kMaxOpHandles];  // [device][op handle].

  // The rest is only for a hardware.
  std::size_t slot;           // Which of a frame's overlays belongs to this view.
  Byte widened[kDTypeSlots];  // [dtype] -> the narrowest native dtype that holds it.
  const MatrixUnits* units;
  const RecipeState* recipe;
};

inline constexpr std::size_t kRecentRules = 256;

// All of a thread's scopes, merged for one hardware.
struct Overlay {
  Cells cells;
  // Set if the scopes replace the process policy: the dtypes of devices registered since.
  const Byte* default_dtypes;
  const Recipe* recipe;  // Null unless they set one.
  bool decides_ops;
  // Lookups of the scopes' rules by name: an op's key, then its rule in the low byte.
  mutable Word recent_rules[kRecentRules];
};

struct ScopeState;

// One scope or region, linked into its thread's stack for as long as it lives.
class MIXPREC_API Frame {
 public:
  Frame() = default;
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame();

  // Becomes the innermost frame, as a copy of the one before. Warns and fails past the depth limit.
  bool Push() noexcept;

  const Overlay* plain = nullptr;            // overlays[0], one load nearer.
  const Overlay* const* overlays = nullptr;  // [View::slot]; null under regions alone.
  const ScopeState* scope = nullptr;
  Frame* outer = nullptr;
  std::size_t depth = 0;  // Zero while not on a stack.
  Regions regions{};      // Those entered since the innermost scope.
};

extern MIXPREC_API View process_view;
extern MIXPREC_API __thread Frame* innermost MIXPREC_TLS_MODEL;

// The builtin, because <atomic> would more than double the cost of including this header.
template <typename Cell>
inline Cell Load(const Cell& cell) noexcept {
  return __atomic_load_n(&cell, __ATOMIC_RELAXED);
}

// An index into a table of kSize, whose last row stands for every number that names nothing.
template <std::size_t kSize, typename Enum>
constexpr std::size_t Slot(Enum value) {
  return static_cast<std::size_t>(value) < kSize ? static_cast<std::size_t>(value) : kSize - 1;
}

// Where a query reads: the plain tables, or those of one hardware.
struct PlainReader {
  static const View& view() noexcept { return process_view; }
  static const Overlay* OverlayOf(const Frame& frame) noexcept { return frame.plain; }
};
struct BoundReader {
  [[nodiscard]] const View& view() const noexcept { return *bound; }
  [[nodiscard]] const Overlay* OverlayOf(const Frame& frame) const noexcept {
    return frame.overlays != nullptr ? frame.overlays[bound->slot] : nullptr;
  }
  const View* bound;
};

template <typename Reader>
inline const Overlay* CurrentOverlay(Reader reader) noexcept {
  const Frame* frame = innermost;
  return MIXPREC_LIKELY(frame == nullptr) ? nullptr : reader.OverlayOf(*frame);
}

}  // namespace mixprec::detail

#endif  // MIXPREC_DETAIL_STATE_H_
