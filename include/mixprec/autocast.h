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
  std::size_t index;  // Its column in the tables of decisions.
  const char* name;
  Byte built_in[8];  // Its packed rule in each built-in device's table, and then in none.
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
  const unsigned number = byte % kUsersRule;
  if (MIXPREC_LIKELY(number <= Index(CastPolicy::kFp32)) || number < kDTypeRule)
    return static_cast<CastPolicy>(number);
  return static_cast<DType>(number - kDTypeRule);
}

// In Overlay::recent_rules, for an op about which the scopes say nothing.
inline constexpr Byte kNoScopedRule = kDTypeRule - 1;

// Looks up the scopes' rule for `op`, and gives its new entry of Overlay::recent_rules.
MIXPREC_API Word RememberRule(const Overlay& overlay, DeviceType device,
                              const OpEntry& op) noexcept;

// Never 0, and different in its low bits for an op on two devices.
constexpr Word RecentKey(std::size_t device, const OpEntry& op) {
  return static_cast<Word>(device * (kMaxOpHandles + 37) + op.index + 1);
}

// The packed rule under the scopes, given the process's.
inline Byte RuleUnder(const Overlay* overlay, std::size_t device, const OpEntry& op,
                      Byte rule) noexcept {
  if (overlay == nullptr || !overlay->decides_ops) return rule;
  const Word key = RecentKey(device, op);
  Word recent = Load(overlay->recent_rules[key % kRecentRules]);
  if (!MIXPREC_LIKELY(recent >> 8U == key))
    recent = RememberRule(*overlay, static_cast<DeviceType>(device), op);
  return static_cast<Byte>(recent) != kNoScopedRule ? static_cast<Byte>(recent) : rule;
}

// A device's state under this thread's regions and scopes, given the process's word for it.
template <typename Reader>
inline AutocastState StateUnder(Reader reader, const Frame* frame, DeviceType device,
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
    if (const Overlay* overlay = reader.OverlayOf(*frame)) {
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
inline AutocastState ReadAutocast(Reader reader, DeviceType device) noexcept {
  return StateUnder(reader, innermost, device,
                    Load(reader.view().states[Slot<kMaxDeviceTypes>(device)]));
}

struct StateAndRule {
  AutocastState state;
  OpRule rule;  // kUnlisted while the state is disabled.
};

template <typename Reader>
inline StateAndRule ReadRule(Reader reader, DeviceType device, const OpEntry& op) noexcept {
  const std::size_t i = Slot<kMaxDeviceTypes>(device);
  const Word process = Load(reader.view().decisions[i][op.index]);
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
inline Casts ReadCasts(Reader reader, DeviceType device, const OpEntry& op, Inputs inputs,
                       bool has_dtype_arg) noexcept {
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

inline const detail::OpEntry& detail::EntryOf(OpHandle op) { return *op.entry_; }

[[nodiscard]] inline AutocastState CurrentAutocast(DeviceType device) noexcept {
  return detail::ReadAutocast(detail::PlainReader{}, device);
}

// The rule that Autocast would apply now: kUnlisted if the op has none or autocast is off. Ask
// this first to skip gathering inputs.
[[nodiscard]] inline OpRule CurrentRule(DeviceType device, OpHandle op) noexcept {
  return detail::ReadRule(detail::PlainReader{}, device, detail::EntryOf(op)).rule;
}

// Decides one call, from one process policy even while another thread replaces it.
// `has_dtype_arg` says that the caller passed the op's optional dtype.
inline Casts Autocast(DeviceType device, OpHandle op, Inputs inputs,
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
