#ifndef MIXPREC_BOUND_HARDWARE_H_
#define MIXPREC_BOUND_HARDWARE_H_

#include "mixprec/autocast.h"
#include "mixprec/query.h"
#include "mixprec/recipe_decision.h"

namespace mixprec {

namespace detail {

// All of the process policy that decides a recipe. It never changes, so one load gives it whole.
struct RecipeState {
  Word states[kMaxDeviceTypes];
  Byte scaled[kMaxDeviceTypes][kLinearOpSlots];
  Recipe recipe;
};

}  // namespace detail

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
    const std::size_t i = detail::Slot<kMaxDeviceTypes>(device);
    const detail::RecipeState& process = *__atomic_load_n(&reader_.view().recipe, __ATOMIC_ACQUIRE);
    const AutocastState state =
        detail::StateUnder(reader_, detail::innermost, device, process.states[i]);
    const DType region = state.enabled ? state.dtype : DType::kNone;
    const detail::Overlay* overlay = detail::CurrentOverlay(reader_);
    for (std::size_t op = 0; op < detail::kLinearOpSlots; ++op) {
      const detail::Byte scoped = overlay != nullptr ? overlay->cells.scaled[i][op] : 0;
      const auto element = static_cast<DType>(scoped != 0 ? scoped : process.scaled[i][op]);
      if (element > DType::kFloat32)
        return DecideRecipe(RecipeOfElement(element), region, *reader_.view().units, shape);
    }
    const bool is_scoped = overlay != nullptr && overlay->recipe != nullptr;
    return DecideRecipe(is_scoped ? *overlay->recipe : process.recipe, region,
                        *reader_.view().units, shape);
  }

 private:
  detail::BoundReader reader_;
};

}  // namespace mixprec

#endif  // MIXPREC_BOUND_HARDWARE_H_
