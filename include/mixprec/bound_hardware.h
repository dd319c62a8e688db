#ifndef MIXPREC_BOUND_HARDWARE_H_
#define MIXPREC_BOUND_HARDWARE_H_

#include "mixprec/autocast.h"
#include "mixprec/query.h"
#include "mixprec/recipe_decision.h"

namespace mixprec {

// The queries of query.h and autocast.h for one chip, at the same cost: the policy's section for
// that hardware applies, and answers are what will run there. Get one from BindHardware. It is a
// pointer to tables that follow the process policy and are never freed.
class BoundHardware {
 public:
  explicit constexpr BoundHardware(const detail::View& view) : reader_{&view} {}

  // Always an algorithm, never an XLA level. kIeee for a backend that the chip does not serve.
  [[nodiscard]] Precision Fp32Precision(Backend backend, Op op) const noexcept {
    return detail::ReadPrecision(reader_, backend, op);
  }

  [[nodiscard]] bool Allows(Accumulation flag) const noexcept {
    return detail::ReadAllows(reader_, flag);
  }

  [[nodiscard]] AutocastState CurrentAutocast(DeviceType device) const noexcept {
    return detail::ReadAutocast(reader_, device);
  }

  [[nodiscard]] OpRule CurrentRule(DeviceType device, OpHandle op) const noexcept {
    return detail::ReadRule(reader_, device, detail::EntryOf(op)).rule;
  }

  Casts Autocast(DeviceType device, OpHandle op, Inputs inputs, IfNotNative if_not_native,
                 bool has_dtype_arg = false) const noexcept {
    Casts casts = detail::ReadCasts(reader_, device, detail::EntryOf(op), inputs, has_dtype_arg);
    const auto native =
        static_cast<DType>(reader_.view().widened[detail::Slot<detail::kDTypeSlots>(casts.dtype)]);
    if (native != casts.dtype && if_not_native != IfNotNative::kKeep) {
      casts.dtype = if_not_native == IfNotNative::kWiden ? native : DType::kNone;
      casts.refused = casts.dtype == DType::kNone;
    }
    return casts;
  }

  // What becomes of the recipe in one product of a linear layer.
  [[nodiscard]] RecipeDecision CurrentRecipe(DeviceType device,
                                             ProductShape shape = {}) const noexcept {
    const std::uint64_t process =
        detail::Load(reader_.view().recipes[detail::Slot<kMaxDeviceTypes>(device)]);
    const AutocastState state =
        detail::StateUnder(reader_, detail::innermost, device, static_cast<detail::Word>(process));
    const detail::Overlay* overlay = detail::CurrentOverlay(reader_);
    const detail::Word recipe = overlay != nullptr && overlay->recipe != 0
                                    ? overlay->recipe
                                    : static_cast<detail::Word>(process >> 32U);
    return DecideRecipe(detail::UnpackRecipe(recipe), state.enabled ? state.dtype : DType::kNone,
                        *reader_.view().units, shape);
  }

 private:
  detail::BoundReader reader_;
};

}  // namespace mixprec

#endif  // MIXPREC_BOUND_HARDWARE_H_
