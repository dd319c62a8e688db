"""Dtypes, and finding and casting the tensors in arguments and results."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree

from mixprec.measure._runner import MASK

NARROW = (torch.bfloat16, torch.float16)
FLOATS = (*NARROW, torch.float32, torch.float64)


def dtype_named(name: str | None) -> torch.dtype | None:
    """None for a format that PyTorch has no dtype for."""
    dtype = getattr(torch, name or "", None)
    return dtype if isinstance(dtype, torch.dtype) else None


def is_narrow(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point and dtype.itemsize < 4


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def parts_of(value: Any) -> list[Any]:
    """What a tuple, list or dict holds. Of their subclasses, only those that pytree knows count.

    Libraries register other classes as trees too, but a cache must stay the same object.
    """
    if type(value) is tuple or type(value) is list:
        return list(value)
    if type(value) is dict:
        return list(value.values())
    if not isinstance(value, (tuple, list, dict)):
        return []
    parts = pytree.tree_leaves(value, lambda part: part is not value)
    return [part for part in parts if part is not value]


def with_parts(value: Any, parts: list[Any]) -> Any:
    """A container like `value`, from what parts_of gave."""
    if type(value) is tuple or type(value) is list:
        return type(value)(parts)
    if type(value) is dict:
        return dict(zip(value, parts, strict=True))
    return pytree.tree_unflatten(parts, pytree.tree_structure(value, lambda x: x is not value))


def tensors_in(value: Any) -> list[torch.Tensor]:
    """In the order in which map_tensors meets them."""
    if isinstance(value, torch.Tensor):
        return [value]
    found = []
    for part in parts_of(value):
        if isinstance(part, torch.Tensor):
            found.append(part)
        elif isinstance(part, (tuple, list, dict)):
            found += tensors_in(part)
    return found


def map_tensors(
    change: Callable[[torch.Tensor], torch.Tensor],
    value: Any,
    only: Callable[[torch.Tensor], bool] = lambda _: True,
) -> Any:
    """Changes the tensors that `only` passes. A container without any stays the same object."""
    if isinstance(value, torch.Tensor):
        return change(value) if only(value) else value
    if not isinstance(value, (tuple, list, dict)) or not any(only(x) for x in tensors_in(value)):
        return value
    return with_parts(value, [map_tensors(change, part, only) for part in parts_of(value)])


def tensors_anywhere(value: Any) -> list[torch.Tensor]:
    """Also those in any mapping or dataclass, as a batch or a module's result can be."""
    if isinstance(value, torch.Tensor):
        return [value]
    parts = parts_of(value)
    if not parts and isinstance(value, Mapping):
        parts = list(value.values())
    elif not parts and dataclasses.is_dataclass(value):
        parts = [getattr(value, one.name, None) for one in dataclasses.fields(value)]
    return [x for part in parts for x in tensors_anywhere(part)]


def floats_in(value: Any) -> list[torch.Tensor]:
    return [x for x in tensors_anywhere(value) if x.is_floating_point()]


def is_ordinary(tensor: torch.Tensor) -> torch.Tensor:
    """Finite, and not the lowest float32, which masks use in place of minus infinity."""
    return tensor.float().abs() < MASK


def is_weight(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, nn.Parameter) or isinstance(tensor._base, nn.Parameter)


def has_memory(tensor: torch.Tensor) -> bool:
    """Whether it is an ordinary array: no subclass, and not sparse, nested or under vmap."""
    return (
        type(tensor) in (torch.Tensor, nn.Parameter)
        and tensor.layout is torch.strided
        and not (tensor.is_nested or tensor.is_meta or tensor.is_quantized)
        and not torch._C._are_functorch_transforms_active()
    )


def widened(value: Any) -> Any:
    """With its 16-bit tensors in float32."""
    return map_tensors(lambda x: x.float(), value, lambda x: x.dtype in NARROW)
