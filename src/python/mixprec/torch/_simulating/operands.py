"""Rounding the operands of a product, and keeping the weights that have been rounded."""

import weakref
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mixprec import _core
from mixprec.torch._tensors import NARROW, dtype_named, is_weight


def narrowed(tensor: Tensor, how: _core.Arithmetic, is_right: bool = False) -> Tensor:
    """The values that the chip multiplies, in float32. Each matrix of a batch has its own scales."""
    tensor = tensor.detach()
    if not how.has_recipe and (dtype := dtype_named(how.operands)) in NARROW:
        return tensor.to(dtype).float()
    if _changes_nothing(how):
        return tensor.float()
    lines = (tensor.mT if is_right else tensor).float().contiguous()
    result = torch.empty_like(lines)
    shape = (-1, *lines.shape[-2:]) if how.has_recipe else (1, -1)
    for given, out in zip(lines.view(shape).numpy(), result.view(shape).numpy(), strict=True):
        _core.narrow_operand(given, is_right, how, out)
    return result.mT if is_right else result


def _changes_nothing(how: _core.Arithmetic) -> bool:
    return how.name == "ieee"


class _Kept(NamedTuple):
    arithmetic: object
    checksum: bytes
    values: Tensor


def _checksum(weight: Tensor) -> bytes:
    """A write through `.data` leaves no other trace."""
    bits = weight.detach().view(torch.int32 if weight.itemsize == 4 else torch.int16).numpy()
    return b"".join(np.add.reduce(bits, axis, bits.dtype).tobytes() for axis in (-1, -2))


class Weights:
    """The memory that holds a model's weights or copies of them, with the values last rounded."""

    def __init__(self) -> None:
        self._known = weakref.WeakKeyDictionary[torch.UntypedStorage, dict[object, _Kept]]()

    def __reduce__(self) -> tuple[Any, ...]:
        return Weights, ()

    def __contains__(self, tensor: Tensor) -> bool:
        return is_weight(tensor) or tensor.untyped_storage() in self._known

    def add(self, tensor: Tensor) -> dict[object, _Kept]:
        return self._known.setdefault(tensor.untyped_storage(), {})

    def clear(self) -> None:
        self._known.clear()

    def narrowed(self, weight: Tensor, how: _core.Arithmetic, arithmetic: object) -> Tensor:
        """As a right operand. `arithmetic` is equal for two that round alike."""
        if weight not in self or _changes_nothing(how):
            return narrowed(weight, how, True)
        views, view = self.add(weight), (weight.storage_offset(), weight.shape, weight.stride())
        checksum = _checksum(weight)
        if view not in views or views[view][:2] != (arithmetic, checksum):
            views[view] = _Kept(arithmetic, checksum, narrowed(weight, how, True))
        return views[view].values
