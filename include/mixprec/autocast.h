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
  std::uint64_t family_bit;  // Its bit in Overlay::ruled_families, and its counterparts'.
  const char* name;
};
MIXPREC_LOCAL inline const OpEntry& EntryOf(OpHandle op);

// A rule in one byte: a cast policy's number, or kDTypeRule plus a dtype's. kUsersRule marks one
// that is not built in.
MIXPREC_LOCAL inline constexpr Byte kDTypeRule = 64;
MIXPREC_LOCAL inline constexpr Byte kUsersRule = 128;
static_assert(kDTypeSlots <= kDTypeRule);
MIXPREC_LOCAL constexpr Byte Pack(OpRule rule, bool is_users) {
  const bool fixed = rule.policy == CastPolicy::kFixedDType;
  return static_cast<Byte>((fixed ? kDTypeRule + Index(rule.dtype) : Index(rule.policy)) +
                           (is_users ? kUsersRule : 0));
}
MIXPREC_LOCAL constexpr OpRule Unpack(Byte byte) {
  const unsigned number = byte % kUsersRule;
  if (MIXPREC_LIKELY(number <= Index(CastPolicy::kFp32)) || number < kDTypeRule)
    return static_cast<CastPolicy>(number);
  return static_cast<DType>(number - kDTypeRule);
}

// The packed rule that the scopes give `op`, or `otherwise`. It fills FullOverlay::recent_rules.
MIXPREC_API Byte ScopedRule(const Overlay& overlay, DeviceType device, const OpEntry& op,
                            Byte otherwise) noexcept;

// Never 0, and different in its low bits for an op on two devices.
MIXPREC_LOCAL constexpr Word RecentKey(std::size_t device, const OpEntry& op) {
  return static_cast<Word>(device * (kMaxOpHandles + 37) + op.index + 1);
}

// The packed rule under the scopes, given the process's.
MIXPREC_LOCAL inline Byte RuleUnder(const Overlay* overlay, std::size_t device, const OpEntry& op,
                                    Byte rule) noexcept {
  if (overlay == nullptr) return rule;
  const Word key = RecentKey(device, op);
  // Below 256 only if the entry is this op's. It is then the scopes' rule, or 0 if they have none.
  const Word recent =
      Load(static_cast<const FullOverlay*>(overlay)->recent_rules[key % kRecentRules]) ^ key << 8U;
  if (MIXPREC_LIKELY(recent >= kUsersRule && recent < 256)) return static_cast<Byte>(recent);
  if (overlay->other_rules != nullptr) rule = Load(overlay->other_rules[op.index][device]);
  if ((overlay->ruled_families & op.family_bit) == 0 || recent == 0) return rule;
  return ScopedRule(*overlay, static_cast<DeviceType>(device), op, rule);
}

// A device's state under this thread's regions and scopes, given the process's word for it.
template <typename Reader>
MIXPREC_LOCAL inline AutocastState StateUnder(Reader reader, const Frame* frame, DeviceType device,
                                              Word process) noexcept {
  const std::size_t i = Slot<kMaxDeviceTypes>(device);
  Byte mode = 0;
  Byte dtype = 0;
  if (MIXPREC_LIKELY(frame != nullptr)) {
    mode = frame->regions.mode[i];
    dtype = frame->regions.dtype[i];
    if (MIXPREC_LIKELY(mode >= Index(Mode::kOn) && dtype != 0)) {
      return StateOf(device, static_cast<Mode>(mode), static_cast<DType>(dtype));
    }
    if (const auto* overlay = static_cast<const FullOverlay*>(reader.OverlayOf(*frame))) {
      if (mode == 0) mode = overlay->cells.regions.mode[i];
      if (dtype == 0) dtype = overlay->cells.regions.dtype[i];
      if (dtype == 0 && overlay->default_dtypes != nullptr)
        dtype = Load(overlay->default_dtypes[i]);
    }
  }
  return StateOf(device, static_cast<Mode>(mode != 0 ? mode : static_cast<Byte>(process)),
                 static_cast<DType>(dtype != 0 ? dtype : static_cast<Byte>(process >> 8U)));
}

template <typename Reader>
MIXPREC_LOCAL inline AutocastState ReadAutocast(Reader reader, DeviceType device) noexcept {
  return StateUnder(reader, innermost, device,
                    Load(reader.packed().states[Slot<kMaxDeviceTypes>(device)]));
}

struct StateAndRule {
  AutocastState state;
  OpRule rule;  // kUnlisted while the state is disabled.
};

template <typename Reader>
MIXPREC_LOCAL inline StateAndRule ReadRule(Reader reader, DeviceType device,
                                           const OpEntry& op) noexcept {
  const std::size_t i = Slot<kMaxDeviceTypes>(device);
  const Word process = Load(reader.packed().decisions[i][op.index]);
  const Frame* frame = innermost;
  // These structs are not const, since GCC would then keep them in memory.
  AutocastState state = StateUnder(reader, frame, device, process);
  if (!MIXPREC_LIKELY(state.enabled)) return {state, {}};
  const Overlay* overlay = MIXPREC_LIKELY(frame != nullptr) ? reader.OverlayOf(*frame) : nullptr;
  Byte rule = RuleUnder(overlay, i, op, static_cast<Byte>(process >> 16U));
  // A device that borrows another's table still has its users' own rules.
  if (!MIXPREC_LIKELY(state.tables == device) && (rule & kUsersRule) == 0) {
    rule = RuleUnder(overlay, Index(state.tables), op, static_cast<Byte>(process >> 24U));
  }
  return {state, Unpack(rule)};
}

template <typename Reader>
MIXPREC_LOCAL inline Casts ReadCasts(Reader reader, DeviceType device, const OpEntry& op,
                                     Inputs inputs, bool has_dtype_arg) noexcept {
  StateAndRule found = ReadRule(reader, device, op);
  return Decide(found.state, found.rule, inputs, has_dtype_arg);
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

MIXPREC_LOCAL inline const detail::OpEntry& detail::EntryOf(OpHandle op) { return *op.entry_; }

[[nodiscard]] MIXPREC_LOCAL inline AutocastState CurrentAutocast(DeviceType device) noexcept {
  return detail::ReadAutocast(detail::PlainReader{}, device);
}

// The rule that Autocast would apply now: kUnlisted if the op has none or autocast is off. Ask
// this first to skip gathering inputs.
[[nodiscard]] MIXPREC_LOCAL inline OpRule CurrentRule(DeviceType device, OpHandle op) noexcept {
  return detail::ReadRule(detail::PlainReader{}, device, detail::EntryOf(op)).rule;
}

// Decides one call, from one process policy even while another thread replaces it.
// `has_dtype_arg` says that the caller passed the op's optional dtype.
MIXPREC_LOCAL inline Casts Autocast(DeviceType device, OpHandle op, Inputs inputs,
                                    bool has_dtype_arg = false) noexcept {
  return detail::ReadCasts(detail::PlainReader{}, device, detail::EntryOf(op), inputs,
                           has_dtype_arg);
}

// Turns autocast on or off for one device on this thread, until it is destroyed on this thread.
// Without a dtype it takes the enclosing region's, else the policy's. A dtype that the device does
// not support warns, disables the region, and is not passed on to the regions inside.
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
