"""Dtypes, and casting the tensors in arguments and modules."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

NARROW = (torch.bfloat16, torch.float16)


def dtype_named(name: str) -> torch.dtype | None:
    """None for a format that PyTorch has no dtype for."""
    dtype = getattr(torch, name, None)
    return dtype if isinstance(dtype, torch.dtype) else None


def map_tensors(change: Callable[[torch.Tensor], torch.Tensor], value: Any) -> Any:
    """Goes into tuples, lists and dicts. One in which nothing changes stays the same object."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if not isinstance(value, (tuple, list, dict)):
        return value
    before = list(value.values()) if isinstance(value, dict) else value
    after = [map_tensors(change, item) for item in before]
    for old, new in zip(tensors_in(before), tensors_in(after), strict=True):
        if old is not new:
            break
    else:
        return value
    if type(value) is dict:
        return dict(zip(value, after, strict=True))
    if isinstance(value, dict):
        return type(value)(**dict(zip(value, after, strict=True)))
    return type(value)(*after) if hasattr(value, "_fields") else type(value)(after)


def tensors_in(value: Any) -> list[torch.Tensor]:
    """In the order in which map_tensors meets them."""
    if isinstance(value, torch.Tensor):
        return [value]
    if not isinstance(value, (tuple, list, dict)):
        return []
    items = value.values() if isinstance(value, dict) else value
    return [tensor for item in items for tensor in tensors_in(item)]


def floats_in(value: Any) -> list[torch.Tensor]:
    """The floating-point tensors of a module's result, which can also be a dataclass."""
    if isinstance(value, torch.Tensor):
        return [value] if value.is_floating_point() else []
    if isinstance(value, Mapping):
        value = list(value.values())
    elif dataclasses.is_dataclass(value):
        value = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return [x for item in value for x in floats_in(item)] if isinstance(value, tuple | list) else []


def is_ordinary(tensor: torch.Tensor) -> torch.Tensor:
    """Finite, and not the lowest float32, which masks use in place of minus infinity."""
    return tensor.float().abs() < 1e38


def is_weight(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, nn.Parameter) or isinstance(tensor._base, nn.Parameter)


def widen(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.dtype in NARROW else tensor


def narrow_storage(module: nn.Module) -> torch.dtype | None:
    """The dtype of a weight or buffer beneath `module` that is stored in 16 bits, if any is."""
    stored = (tensor.dtype for tensor in (*module.parameters(), *module.buffers()))
    return next((dtype for dtype in stored if dtype in NARROW), None)


def widened_copy(module: Any, statistics: list[tuple[torch.Tensor, torch.Tensor]]) -> Any:
    """A shallow copy of a module tree with float32 weights, through which gradients still flow.

    Running statistics are updated in the copy, so `statistics` gets each with its copy.
    """
    if module is None:
        return None
    copy = object.__new__(type(module))
    copy.__dict__.update(module.__dict__)
    copy.__dict__.update(
        _parameters=map_tensors(widen, dict(module._parameters)),
        _buffers=map_tensors(widen, dict(module._buffers)),
        _modules={name: widened_copy(child, statistics) for name, child in module._modules.items()},
    )
    for name, buffer in module._buffers.items():
        if module.training and name.startswith("running_") and copy._buffers[name] is not buffer:
            statistics.append((buffer, copy._buffers[name]))
    return copy
