"""Dtypes, and casting the tensors in arguments and modules."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree

NARROW = (torch.bfloat16, torch.float16)


def dtype_named(name: str | None) -> torch.dtype | None:
    """None for a format that PyTorch has no dtype for."""
    dtype = getattr(torch, name or "", None)
    return dtype if isinstance(dtype, torch.dtype) else None


def _is_leaf(value: Any) -> bool:
    """Libraries register other classes as trees too, but a cache must stay the same object."""
    return not isinstance(value, (tuple, list, dict))


def tensors_in(value: Any) -> list[torch.Tensor]:
    """In the order in which map_tensors meets them."""
    return [x for x in pytree.tree_leaves(value, _is_leaf) if isinstance(x, torch.Tensor)]


def map_tensors(
    change: Callable[[torch.Tensor], torch.Tensor],
    value: Any,
    only: Callable[[torch.Tensor], bool] = lambda _: True,
) -> Any:
    """Changes the tensors that `only` passes. A container without any stays the same object."""

    def is_leaf(node: Any) -> bool:
        return _is_leaf(node) or not any(only(x) for x in tensors_in(node))

    def changed(leaf: Any) -> Any:
        return change(leaf) if isinstance(leaf, torch.Tensor) and only(leaf) else leaf

    return changed(value) if is_leaf(value) else pytree.tree_map(changed, value, is_leaf=is_leaf)


def floats_in(value: Any) -> list[torch.Tensor]:
    """The floating-point tensors of a module's result, which can be any mapping or dataclass."""
    found = []
    for leaf in pytree.tree_leaves(value, _is_leaf):
        if isinstance(leaf, torch.Tensor):
            found += [leaf] if leaf.is_floating_point() else []
        elif isinstance(leaf, Mapping):
            found += floats_in([*leaf.values()])
        elif dataclasses.is_dataclass(leaf):
            found += floats_in([getattr(leaf, one.name, None) for one in dataclasses.fields(leaf)])
    return found


def is_ordinary(tensor: torch.Tensor) -> torch.Tensor:
    """Finite, and not the lowest float32, which masks use in place of minus infinity."""
    return tensor.float().abs() < 1e38


def is_weight(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, nn.Parameter) or isinstance(tensor._base, nn.Parameter)


def widened(value: Any) -> Any:
    """With its 16-bit tensors in float32."""
    return map_tensors(lambda x: x.float(), value, lambda x: x.dtype in NARROW)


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
        _parameters=widened(dict(module._parameters)),
        _buffers=widened(dict(module._buffers)),
        _modules={name: widened_copy(child, statistics) for name, child in module._modules.items()},
    )
    for name, buffer in module._buffers.items():
        if module.training and name.startswith("running_") and copy._buffers[name] is not buffer:
            statistics.append((buffer, copy._buffers[name]))
    return copy
