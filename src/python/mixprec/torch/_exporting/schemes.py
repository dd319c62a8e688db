"""A recipe in the terms of compressed-tensors, which also finds the scales and packs the codes."""

import re
from typing import Any

import torch
from torch import Tensor, nn

from mixprec import _core
from mixprec._libraries import library
from mixprec.torch._simulating.operands import Largest

Tensors = dict[str, Tensor]


def _library(part: str = "") -> Any:
    return library(f"compressed_tensors{part}")


def _arguments(given: _core.OperandFormat, *, is_input: bool) -> Any:
    rows, group = given.block
    fields: dict[str, Any] = {
        "num_bits": given.bits,
        "type": "int" if given.is_integer else "float",
    }
    if given.has_scale_codes:
        dtype = torch.float8_e4m3fn if given.has_tensor_scale else torch.uint8
        strategy = "tensor_group" if given.has_tensor_scale else "group"
        fields |= {
            "strategy": strategy,
            "group_size": group,
            "scale_dtype": dtype,
            "zp_dtype": dtype,
        }
    elif rows > 1:
        fields |= {"strategy": "block", "block_structure": [rows, group]}
    elif group:
        fields |= {"strategy": "group", "group_size": group}
    else:
        fields["strategy"] = "tensor" if not rows else "token" if is_input else "channel"
    if is_input and given.has_tensor_scale:
        fields |= {"dynamic": "local" if group else False, "observer": "static_minmax"}
    elif is_input:
        fields["dynamic"] = True
    return _library(".quantization").QuantizationArgs(**fields)


class Scheme:
    """One recipe, and the layers that have it."""

    def __init__(self, recipe: _core.Recipe) -> None:
        assert recipe.weight is not None
        self.weight, self.input = recipe.weight, recipe.input
        self.native = _library(".quantization").QuantizationScheme(
            targets=[],
            weights=_arguments(self.weight, is_input=False),
            input_activations=self.input and _arguments(self.input, is_input=True),
        )
        self.native.format = (
            _library(".compressors.format").infer_module_format(nn.Linear, self.native).value
        )
        self.needs_batches = self.input is not None and self.input.has_tensor_scale

    def add_layer(self, *names: str) -> None:
        self.native.targets += dict.fromkeys(names)

    def add_experts(self, name: str) -> None:
        """transformers knows their scheme by an expression with that word in it."""
        self.native.targets.append(f"re:{re.escape(name)}\\.")

    def compressed(self, weight: Tensor, largest: Largest | None) -> Tensors:
        """What stands for a weight in the checkpoint, by the last parts of the names."""
        utils, args = _library(".quantization.utils"), self.native.weights
        state: Tensors = {"weight": weight}
        sizes = _largest_by_group(weight, self.weight)
        if self.weight.has_tensor_scale:
            assert largest is not None
            whole = weight.new_tensor([largest.weight])
            if self.weight.has_scale_codes:
                state["weight_global_scale"] = utils.generate_gparam(-whole, whole)
            else:
                sizes = whole
        shared = state.get("weight_global_scale")
        state["weight_scale"] = utils.calculate_qparams(-sizes, sizes, args, shared)[0]
        if self.needs_batches:
            assert largest is not None
            seen = weight.new_tensor([largest.input])
            if self.weight.has_scale_codes:
                state["input_global_scale"] = utils.generate_gparam(-seen, seen)
            else:
                state["input_scale"] = utils.calculate_qparams(
                    -seen, seen, self.native.input_activations
                )[0]
        packer = _library(".compressors").BaseCompressor.get_value_from_registry(self.native.format)
        packed: Tensors = packer.compress(state, self.native)
        return packed


def _largest_by_group(weight: Tensor, given: _core.OperandFormat) -> Tensor:
    height, length = (size or whole for size, whole in zip(given.block, weight.shape, strict=True))
    return weight.abs().reshape(len(weight) // height, height, -1, length).amax((1, 3))


def write_config(
    folder: Any, schemes: list[Scheme], ignored: list[str], *, has_plain_experts: bool
) -> None:
    """Adds `quantization_config` to the config.json that is there."""
    quantization = _library(".quantization")
    formats = {one.native.format for one in schemes}
    groups = {f"group_{i}": one.native for i, one in enumerate(schemes)}
    if has_plain_experts:
        # transformers unpacks experts by some group in any case, and only fp8's passes plain ones.
        groups["no_experts"] = quantization.preset_name_to_scheme("FP8_DYNAMIC", ["re:(?!)experts"])
        groups["no_experts"].format = "float-quantized"
    config = quantization.QuantizationConfig(
        config_groups=groups,
        format=formats.pop() if len(formats) == 1 else "mixed-precision",
        quantization_status="compressed",
        ignore=ignored,
    )
    _library().ModelCompressor(quantization_config=config).update_config(str(folder))
