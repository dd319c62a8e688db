// The C ABI's recipes.
#include "c_api/boundary.h"

namespace mixprec::c_api {
namespace {

template <typename Decide>
absl::Status GiveOperand(mixprec_device device, mixprec_product product, mixprec_role role,
                         mixprec_shape shape, mixprec_operand* operand, Decide decide) {
  MIXPREC_ASSIGN_OR_RETURN(known_device, ToDevice(device));
  MIXPREC_ASSIGN_OR_RETURN(known_role, ToEnum<Role>("role", role, std::size(kRoles)));
  MIXPREC_ASSIGN_OR_RETURN(which,
                           ToEnum<LinearProduct>("product", product, std::size(kLinearProducts)));
  return Give(
      OperandInC(decide(known_device, ProductShape{shape.rows, shape.inner, shape.columns, which}),
                 known_role),
      operand);
}

mixprec_product FirstProductWith(mixprec_role role) {
  return role == MIXPREC_ROLE_GRAD ? MIXPREC_PRODUCT_INPUT_GRAD : MIXPREC_PRODUCT_FORWARD;
}

}  // namespace

mixprec_operand OperandInC(const RecipeDecision& decision, Role role) {
  mixprec_operand operand{};
  operand.obstacle = static_cast<mixprec_obstacle>(decision.obstacle);
  operand.reason = Info(decision.obstacle).reason;
  operand.torch_refusal = Describe(decision.torch_refusal);
  operand.dtype = static_cast<mixprec_dtype>(decision.dtype);
  operand.element = static_cast<mixprec_dtype>(decision.Element(role));
  const ScaledFormat format = decision.Format(role);
  if (format.empty()) return operand;
  if (const ScalingInfo* kernel = KernelFor(format))
    operand.scaling = static_cast<mixprec_scaling>(kernel->id);
  operand.scale = static_cast<mixprec_dtype>(format.scale);
  operand.rounding = static_cast<mixprec_scale_rounding>(format.rounding);
  operand.block_rows = format.block_rows;
  operand.block = format.block;
  operand.fast_accumulation = static_cast<int>(decision.recipe[decision.product].fast_accumulation);
  return operand;
}

#pragma GCC visibility push(default)
extern "C" {

mixprec_status mixprec_hardware_recipe(const mixprec_hardware* hardware, mixprec_device device,
                                       mixprec_role role, mixprec_shape shape,
                                       mixprec_operand* operand) {
  return mixprec_hardware_product_recipe(hardware, device, FirstProductWith(role), role, shape,
                                         operand);
}

mixprec_status mixprec_hardware_product_recipe(const mixprec_hardware* hardware,
                                               mixprec_device device, mixprec_product product,
                                               mixprec_role role, mixprec_shape shape,
                                               mixprec_operand* operand) {
  return Call({hardware, operand}, [&] {
    return GiveOperand(device, product, role, shape, operand,
                       [&](DeviceType type, ProductShape sizes) {
                         return hardware->bound.CurrentRecipe(type, sizes);
                       });
  });
}

mixprec_status mixprec_hardware_policy_recipe(const mixprec_hardware* hardware,
                                              const mixprec_policy* policy, mixprec_device device,
                                              mixprec_role role, mixprec_shape shape,
                                              mixprec_operand* operand) {
  return Call({hardware, policy, operand}, [&] {
    return GiveOperand(device, FirstProductWith(role), role, shape, operand,
                       [&](DeviceType type, ProductShape sizes) {
                         return EffectiveRecipe(policy->value, hardware->profile, type, sizes);
                       });
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace mixprec::c_api
