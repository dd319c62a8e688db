// What dispatchers include: autocast regions and decisions for the calling thread. Nothing here
// locks or allocates, except to deliver a warning.
#ifndef MIXPREC_AUTOCAST_H_
#define MIXPREC_AUTOCAST_H_

#include <cstddef>
#include <cstdint>

#include "mixprec/cast.h"
#include "mixprec/detail/export.h"
#include "mixprec/detail/state.h"

namespace mixprec {
namespace detail {

struct OpEntry {
  std::size_t index;         // Its row in the rule tables.
  std::uint64_t family_bit;  // Its bit in Overlay::ruled_families.
  const char* name;
};

// A rule in one byte: a cast policy's number, or kFirstDTypeRule plus a dtype's.
inline constexpr Byte kFirstDTypeRule = 128;
constexpr Byte Pack(OpRule rule) {
  return static_cast<Byte>(rule.policy == CastPolicy::kFixedDType
                               ? kFirstDTypeRule + Index(rule.dtype)
                               : Index(rule.policy));
}
constexpr OpRule Unpack(Byte byte) {
  if (byte < kFirstDTypeRule) return static_cast<CastPolicy>(byte);
  return static_cast<DType>(byte - kFirstDTypeRule);
}

// The packed rule that the scopes give `op`, or `otherwise`.
MIXPREC_API Byte ScopedRule(const Overlay& overlay, DeviceType device, const OpEntry& op,
                            Byte otherwise) noexcept;

template <typename Reader>
inline AutocastState ReadAutocast(Reader reader, DeviceType device) noexcept {
  const std::size_t i = Wrap<kMaxDeviceTypes>(device);
  const Frame* frame = innermost;
  Byte mode = frame != nullptr ? frame->regions.mode[i] : 0;
  Byte dtype = frame != nullptr ? frame->regions.dtype[i] : 0;
  if (mode == 0) {
    mode = ReadCell(reader, [i](const Cells& c) -> const Byte& { return c.regions.mode[i]; });
  }
  if (dtype == 0) {
    dtype = ReadCell(reader, [i](const Cells& c) -> const Byte& { return c.regions.dtype[i]; });
  }
  return StateOf(device, static_cast<Mode>(mode), static_cast<DType>(dtype));
}

template <typename Reader>
inline OpRule ReadRule(Reader reader, AutocastState state, const OpEntry& op) noexcept {
  if (!state.enabled) return {};
  const Overlay* overlay = CurrentOverlay(reader);
  const bool replaced = overlay != nullptr && overlay->other_rules != nullptr;
  const RuleRow* rules = replaced ? overlay->other_rules : reader.view().rules;
  Byte rule = Load(rules[op.index][Wrap<kMaxDeviceTypes>(state.tables)]);
  if (overlay != nullptr && (overlay->ruled_families & op.family_bit) != 0) {
    rule = ScopedRule(*overlay, state.tables, op, rule);
  }
  return Unpack(rule);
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

  [[nodiscard]] const detail::OpEntry& detail_entry() const { return *entry_; }

 private:
  const detail::OpEntry* entry_;
};

[[nodiscard]] inline AutocastState CurrentAutocast(DeviceType device) noexcept {
  return detail::ReadAutocast(detail::PlainReader{}, device);
}

// The rule that Autocast would apply now: kUnlisted if the op has none or autocast is off. Ask
// this first to skip gathering inputs.
[[nodiscard]] inline OpRule CurrentRule(DeviceType device, OpHandle op) noexcept {
  return detail::ReadRule(detail::PlainReader{}, CurrentAutocast(device), op.detail_entry());
}

// Decides one call. `has_dtype_arg` says that the caller passed the op's optional dtype.
inline Casts Autocast(DeviceType device, OpHandle op, Inputs inputs,
                      bool has_dtype_arg = false) noexcept {
  const AutocastState state = CurrentAutocast(device);
  return detail::Decide(state, detail::ReadRule(detail::PlainReader{}, state, op.detail_entry()),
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
