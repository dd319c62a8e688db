// What dispatchers include: autocast regions and decisions for the calling thread. Nothing here
// locks or allocates, except to deliver a warning.
#ifndef MIXPREC_AUTOCAST_H_
#define MIXPREC_AUTOCAST_H_

#include <cstddef>
#include <cstdint>

#include "mixprec/cast.h"
#include "mixprec/detail/macros.h"
#include "mixprec/detail/state.h"

namespace mixprec {
class OpHandle;
namespace detail {

struct OpEntry {
  std::size_t index;         // Its row in the rule tables.
  std::uint64_t family_bit;  // Its bit in Overlay::ruled_families.
  const char* name;
};
inline const OpEntry& EntryOf(OpHandle op);

// A rule in one byte: a cast policy's number, or kDTypeRule plus a dtype's. kUsersRule marks one
// that is not built in.
inline constexpr Byte kDTypeRule = 64;
inline constexpr Byte kUsersRule = 128;
static_assert(kDTypeSlots <= kDTypeRule);
constexpr Byte Pack(OpRule rule, bool is_users) {
  const bool fixed = rule.policy == CastPolicy::kFixedDType;
  return static_cast<Byte>((fixed ? kDTypeRule + Index(rule.dtype) : Index(rule.policy)) +
                           (is_users ? kUsersRule : 0));
}
constexpr OpRule Unpack(Byte byte) {
  const int number = byte % kDTypeRule;
  if (MIXPREC_LIKELY((byte & kDTypeRule) == 0)) return static_cast<CastPolicy>(number);
  return static_cast<DType>(number);
}

// The packed rule that the scopes give `op`, or `otherwise`.
MIXPREC_API Byte ScopedRule(const Overlay& overlay, DeviceType device, const OpEntry& op,
                            Byte otherwise) noexcept;

template <typename Reader>
inline AutocastState ReadAutocast(Reader reader, DeviceType device) noexcept {
  const std::size_t i = Wrap<kMaxDeviceTypes>(device);
  Byte mode = 0;
  Byte dtype = 0;
  if (const Frame* frame = innermost; MIXPREC_LIKELY(frame != nullptr)) {
    mode = frame->regions.mode[i];
    dtype = frame->regions.dtype[i];
  }
  if (!MIXPREC_LIKELY(mode != 0)) {
    mode = ReadCell(reader, [i](const Cells& c) -> const Byte& { return c.regions.mode[i]; });
  }
  if (dtype == 0) {
    dtype = ReadCell(reader, [i](const Cells& c) -> const Byte& { return c.regions.dtype[i]; });
  }
  return StateOf(device, static_cast<Mode>(mode), static_cast<DType>(dtype));
}

template <typename Reader>
inline Byte ReadPackedRule(Reader reader, DeviceType device, const OpEntry& op) noexcept {
  const Frame* frame = innermost;
  const Overlay* overlay = MIXPREC_LIKELY(frame != nullptr) ? reader.OverlayOf(*frame) : nullptr;
  const std::size_t column = Wrap<kMaxDeviceTypes>(device);
  const RuleRow* rules = reader.view().rules;
  if (MIXPREC_LIKELY(overlay == nullptr)) return Load(rules[op.index][column]);
  if (overlay->other_rules != nullptr) rules = overlay->other_rules;
  const Byte rule = Load(rules[op.index][column]);
  if ((overlay->ruled_families & op.family_bit) == 0) return rule;
  return ScopedRule(*overlay, device, op, rule);
}

template <typename Reader>
inline OpRule ReadRule(Reader reader, DeviceType device, AutocastState state,
                       const OpEntry& op) noexcept {
  if (!state.enabled) return {};
  const Byte own = ReadPackedRule(reader, device, op);
  // A device that borrows another's table still has its users' own rules.
  if (MIXPREC_LIKELY(state.tables == device) || (own & kUsersRule) != 0) return Unpack(own);
  return Unpack(ReadPackedRule(reader, state.tables, op));
}

}  // namespace detail

// One overload of an op, from GetOpHandle. Valid for the life of the process, under any policy.
class OpHandle {
 public:
  explicit constexpr OpHandle(const detail::OpEntry& entry) : entry_(&entry) {}

  // With its overload and without `aten::`, as in "mm.default".
  [[nodiscard]] const char* name() const { return entry_->name; }

  friend bool operator==(OpHandle a, OpHandle b) { return a.entry_ == b.entry_; }
  friend bool operator!=(OpHandle a, OpHandle b) { return !(a == b); }

 private:
  friend const detail::OpEntry& detail::EntryOf(OpHandle op);
  const detail::OpEntry* entry_;
};

inline const detail::OpEntry& detail::EntryOf(OpHandle op) { return *op.entry_; }

[[nodiscard]] inline AutocastState CurrentAutocast(DeviceType device) noexcept {
  return detail::ReadAutocast(detail::PlainReader{}, device);
}

// The rule that Autocast would apply now: kUnlisted if the op has none or autocast is off. Ask
// this first to skip gathering inputs.
[[nodiscard]] inline OpRule CurrentRule(DeviceType device, OpHandle op) noexcept {
  return detail::ReadRule(detail::PlainReader{}, device, CurrentAutocast(device),
                          detail::EntryOf(op));
}

// Decides one call. `has_dtype_arg` says that the caller passed the op's optional dtype.
inline Casts Autocast(DeviceType device, OpHandle op, Inputs inputs,
                      bool has_dtype_arg = false) noexcept {
  const AutocastState state = CurrentAutocast(device);
  return detail::Decide(state,
                        detail::ReadRule(detail::PlainReader{}, device, state, detail::EntryOf(op)),
                        inputs, has_dtype_arg);
}

// Turns autocast on or off for one device on this thread, until it is destroyed on this thread.
// Without a dtype it takes the enclosing region's, else the policy's. A dtype that the device does
// not support warns and disables the region.
class MIXPREC_API AutocastRegion {
 public:
  [[nodiscard]] explicit AutocastRegion(DeviceType device, DType dtype = DType::kNone,
                                        bool enabled = true) noexcept;

 private:
  detail::Frame frame_;
};

// Turns autocast off for every device on this thread. Regions inside it can turn it on again.
class MIXPREC_API NoAutocastRegion {
 public:
  [[nodiscard]] NoAutocastRegion() noexcept;

 private:
  detail::Frame frame_;
};

}  // namespace mixprec

#endif  // MIXPREC_AUTOCAST_H_
