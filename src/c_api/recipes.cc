// The C ABI's recipes.
#include "c_api/boundary.h"

namespace mixprec::c_api {
namespace {

template <typename Decide>
absl::Status GiveOperand(mixprec_device device, mixprec_role role, mixprec_shape shape,
                         mixprec_operand* operand, Decide decide) {
  MIXPREC_ASSIGN_OR_RETURN(known_device, ToDevice(device));
  MIXPREC_ASSIGN_OR_RETURN(known_role, ToEnum<Role>("role", role, std::size(kRoles)));
  const RecipeDecision decision =
      decide(known_device, ProductShape{shape.rows, shape.inner, shape.columns});
  *operand = {};
  operand->obstacle = static_cast<mixprec_obstacle>(decision.obstacle);
  operand->reason = Info(decision.obstacle).reason;
  operand->dtype = static_cast<mixprec_dtype>(decision.dtype);
  operand->element = static_cast<mixprec_dtype>(decision.Element(known_role));
  if (const ScalingInfo* scaling = decision.ScalingOf(known_role)) {
    operand->scaling = static_cast<mixprec_scaling>(scaling->id);
    operand->scale = static_cast<mixprec_dtype>(scaling->scale);
    operand->block_rows = scaling->block_rows;
    operand->block = scaling->block;
    operand->fast_accumulation = static_cast<int>(decision.recipe.fast_accumulation);
  }
  return absl::OkStatus();
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

mixprec_status mixprec_hardware_recipe(const mixprec_hardware* hardware, mixprec_device device,
                                       mixprec_role role, mixprec_shape shape,
                                       mixprec_operand* operand) {
  return Call({hardware, operand}, [&] {
    return GiveOperand(device, role, shape, operand, [&](DeviceType type, ProductShape sizes) {
      return hardware->bound.CurrentRecipe(type, sizes);
    });
  });
}

mixprec_status mixprec_hardware_policy_recipe(const mixprec_hardware* hardware,
                                              const mixprec_policy* policy, mixprec_device device,
                                              mixprec_role role, mixprec_shape shape,
                                              mixprec_operand* operand) {
  return Call({hardware, policy, operand}, [&] {
    return GiveOperand(device, role, shape, operand, [&](DeviceType type, ProductShape sizes) {
      return EffectiveRecipe(policy->value, hardware->profile, type, sizes);
    });
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace mixprec::c_api
