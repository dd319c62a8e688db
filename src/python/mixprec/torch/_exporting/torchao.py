"""A policy as torchao's configs."""

from typing import Any, NamedTuple

import torch
from torch import nn

from mixprec import _core
from mixprec._errors import Error, warn_of
from mixprec._libraries import library
from mixprec._policies.policy import Policy, PolicyLike
from mixprec.torch._applying.apply import unwrapped
from mixprec.torch._exporting.filters import ModuleFilter, recipe_filters
from mixprec.torch._exporting.layers import export_model
from mixprec.torch._tensors import dtype_named

# The names of torchao's casts, for the left and the right operand of each product.
_CASTS = [
    ("output", "input", "weight"),
    ("grad_input", "grad_output", "weight_for_grad_input"),
    ("grad_weight", "grad_output_for_grad_weight", "input_for_grad_weight"),
]


def torchao_config(model: nn.Module, policy: PolicyLike, *, emulate: bool = False) -> Any:
    """For `torchao.quantization.quantize_(model, config, filter_fn=None)`.

    A layer that torchao would pass over gives a warning. With `emulate`, MX recipes run on a CPU.
    """
    layout = export_model(unwrapped(model))
    plan = _core.plan_export(Policy(policy)._native, "torchao", layout)
    warn_of(plan.findings)
    names = {module: name for name, module in model.named_modules()}
    configs = {
        names[unwrapped(model).get_submodule(layer.name)]: _config_for(
            recipe.input, recipe.weight, emulate
        )
        for layer, recipe in zip(layout.layers, plan.recipes, strict=True)
        if recipe.weight is not None
    }
    return library("torchao.quantization").FqnToConfig(configs)


def _config_for(
    inputs: _core.OperandFormat | None, weight: _core.OperandFormat, emulate: bool
) -> Any:
    usual = library("torchao.quantization")
    if weight.has_scale_codes:
        return _block_scaled(weight, emulate, narrows_inputs=inputs is not None)

    def granularity(given: _core.OperandFormat) -> Any:
        if given.block[1]:
            return (
                usual.PerGroup(given.block[1])
                if given.is_integer
                else usual.PerBlock(list(given.block))
            )
        return usual.PerRow() if given.block[0] else usual.PerTensor()

    if weight.is_integer and inputs is not None:
        return usual.Int8DynamicActivationInt8WeightConfig(set_inductor_config=False)
    if weight.is_integer and weight.bits == 8:
        return usual.Int8WeightOnlyConfig(
            granularity=granularity(weight), set_inductor_config=False
        )
    if weight.is_integer:
        return usual.IntxWeightOnlyConfig(
            dtype_named(weight.element),
            granularity(weight) if weight.block[1] else usual.PerAxis(0),
        )
    if inputs is None:
        return usual.Float8WeightOnlyConfig(
            granularity=granularity(weight), set_inductor_config=False
        )
    return usual.Float8DynamicActivationFloat8WeightConfig(
        granularity=[granularity(inputs), granularity(weight)],
        mm_config=library("torchao.float8.inference").Float8MMConfig(use_fast_accum=False),
        set_inductor_config=False,
    )


def _block_scaled(weight: _core.OperandFormat, emulate: bool, *, narrows_inputs: bool) -> Any:
    formats = library("torchao.prototype.mx_formats.inference_workflow")
    if weight.has_tensor_scale:
        return (
            formats.NVFP4DynamicActivationNVFP4WeightConfig()
            if narrows_inputs
            else formats.NVFP4WeightOnlyConfig()
        )
    dtype = torch.float8_e4m3fn if weight.bits == 8 else torch.float4_e2m1fn_x2
    return formats.MXDynamicActivationMXWeightConfig(
        activation_dtype=dtype,
        weight_dtype=dtype,
        kernel_preference=formats.KernelPreference["EMULATED" if emulate else "AUTO"],
        scaling_mode=formats.ScaleCalculationMode[weight.rounding.upper()],
    )


class Float8Training(NamedTuple):
    """The keyword arguments of one call of `torchao.float8.convert_to_float8_training`."""

    config: Any
    module_filter_fn: ModuleFilter


def torchao_training_configs(
    model: nn.Module, policy: PolicyLike, hardware: str, *, emulate: bool = False
) -> list[Float8Training]:
    """One for each recipe of the policy's. A layer that gets none of them gives a warning.

    With `emulate`, torchao multiplies in software, as on a CPU.
    """
    policy = Policy(policy)
    modules = [_core.Module(name) for name, _ in model.named_modules()]
    plans = _core.resolve(policy._native, modules, hardware=policy._chip(hardware)).plans
    recipes = {plan.recipe: _core.recipe_of(plan) for plan in plans if plan.recipe != "none"}
    configs = {name: _training_config(recipe, emulate) for name, recipe in recipes.items()}
    filters = recipe_filters(policy, hardware, model=model)
    return [Float8Training(config, filters[name]) for name, config in configs.items()]


def _training_config(recipe: _core.Recipe, emulate: bool) -> Any:
    float8 = library("torchao.float8.config")
    formats = [x for one in recipe.products for x in (one.left, one.right) if x is not None]
    has_halves = any((one.left is None) != (one.right is None) for one in recipe.products)
    fits = all(
        x.element in ("float8_e4m3fn", "float8_e5m2")
        and x.block in ((0, 0), (1, 0))
        and x.scale == "float32"
        for x in formats
    )
    if has_halves or not fits or len({x.rounding for x in formats}) > 1:
        raise Error(
            f"torchao's float8 training has no recipe {recipe.name}; the nearest is torchao_rowwise"
        )

    def cast(name: str, given: _core.OperandFormat | None) -> Any:
        if given is None:  # torchao wants the dtype of the operand's other cast even so.
            dtype = getattr(
                fields.get(f"cast_config_{name.partition('_for_')[0]}"), "target_dtype", None
            )
            return float8.CastConfig(float8.ScalingType.DISABLED, target_dtype=dtype)
        return float8.CastConfig(
            scaling_granularity=float8.ScalingGranularity[
                "AXISWISE" if given.block[0] else "TENSORWISE"
            ],
            target_dtype=float8.e4m3_dtype
            if given.element == "float8_e4m3fn"
            else float8.e5m2_dtype,
        )

    fields = {
        "emulate": emulate,
        "round_scales_to_power_of_2": formats[0].rounding == "power_of_two",
    }
    for product, (name, left, right) in zip(recipe.products, _CASTS, strict=True):
        fields[f"gemm_config_{name}"] = float8.Float8GemmConfig(product.fast_accumulation)
        fields[f"cast_config_{left}"] = cast(left, product.left)
        fields[f"cast_config_{right}"] = cast(right, product.right)
    return float8.Float8LinearConfig(**fields)
