"""Rounding the operands of a product, and keeping the weights that have been rounded."""

import ctypes
import functools
import weakref
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mixprec import _core
from mixprec.torch._tensors import NARROW, dtype_named, is_weight


@functools.cache
def _options(threads: int) -> _core.MatmulOptions:
    pool = ctypes.CDLL(torch._C.__file__).torch_parallel_for
    return _core.MatmulOptions(threads, pool=ctypes.cast(pool, ctypes.c_void_p).value or 0)


def on_torchs_threads() -> _core.MatmulOptions:
    """They spin while they wait for work, so threads of our own would find no free core."""
    return _options(torch.get_num_threads())


def narrowed(tensor: Tensor, how: _core.Arithmetic, is_right: bool = False) -> Tensor:
    """The values that the chip multiplies, in float32. Each matrix has its own scales."""
    tensor = tensor.detach()
    if not how.has_recipe and (dtype := dtype_named(how.operands)) in NARROW:
        return tensor.to(dtype).float()
    if _changes_nothing(how):
        return tensor.float()
    lines = (tensor.mT if is_right else tensor).float().contiguous()
    result = torch.empty_like(lines)
    shape = (-1, *lines.shape[-2:]) if how.has_recipe else (1, -1)
    for given, out in zip(lines.view(shape).numpy(), result.view(shape).numpy(), strict=True):
        _core.narrow_operand(given, is_right, how, on_torchs_threads(), out)
    return result.mT if is_right else result


class Largest(NamedTuple):
    """The magnitudes from which a checkpoint's scales for a whole tensor follow."""

    input: float
    weight: float
    """Among the layers that a server fuses."""

    def imposed_on(self, a: Tensor, b: Tensor, how: _core.Arithmetic) -> tuple[Tensor, Tensor]:
        """Each may get one more line, which holds that magnitude. Larger inputs saturate."""
        left, right = how.formats.left, how.formats.right
        if left is not None and left.has_tensor_scale:
            a = a.detach().float().clamp(-self.input, self.input)
            a = torch.cat([a, torch.full_like(a[:1], self.input)])
        if right is not None and right.has_tensor_scale:
            b = b.detach().float().mT
            b = torch.cat([b, torch.full_like(b[:1], self.weight)]).mT
        return a, b


def _changes_nothing(how: _core.Arithmetic) -> bool:
    return how.name == "ieee"


class _Kept(NamedTuple):
    arithmetic: object
    checksum: bytes
    values: Tensor


def _checksum(weight: Tensor) -> bytes:
    """Each line's sum, and one whole line. A write through `.data` leaves no other trace."""
    bits = weight.detach().view(torch.int32 if weight.itemsize == 4 else torch.int16)
    bits = bits if bits.stride(-1) == 1 else bits.mT
    return b"".join(x.numpy().tobytes() for x in (bits.sum(-1, dtype=bits.dtype), bits[..., 0, :]))


class Weights:
    """The memory that holds a model's weights or copies of them, with the values last rounded."""

    def __init__(self) -> None:
        self._known = weakref.WeakKeyDictionary[torch.UntypedStorage, dict[object, _Kept | None]]()

    def __reduce__(self) -> tuple[Any, ...]:
        return Weights, ()

    def __contains__(self, tensor: Tensor) -> bool:
        return is_weight(tensor) or tensor.untyped_storage() in self._known

    def add(self, tensor: Tensor) -> dict[object, _Kept | None]:
        return self._known.setdefault(tensor.untyped_storage(), {})

    def clear(self) -> None:
        self._known.clear()

    def narrowed(self, weight: Tensor, how: _core.Arithmetic, arithmetic: object) -> Tensor:
        """As a right operand. `arithmetic` is equal for two that round alike."""
        if weight not in self or _changes_nothing(how):
            return narrowed(weight, how, True)
        views, view = self.add(weight), (weight.storage_offset(), weight.shape, weight.stride())
        if view not in views:  # Fresh memory costs more than rounding, so one use keeps nothing.
            views[view] = None
            return narrowed(weight, how, True)
        kept, checksum = views[view], _checksum(weight)
        if kept is None or kept[:2] != (arithmetic, checksum):
            kept = views[view] = _Kept(arithmetic, checksum, narrowed(weight, how, True))
        return kept.values
