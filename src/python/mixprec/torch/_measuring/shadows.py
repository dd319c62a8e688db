"""Float32 twins of a run's tensors, in an autograd graph of their own.

A twin belongs to a tensor's memory, so views need no work, and it lasts no longer than that memory.
"""

import dataclasses
import weakref

import torch
from torch import Tensor

from mixprec.torch._tensors import is_narrow


@dataclasses.dataclass(frozen=True)
class Shadow:
    value: Tensor
    """It fills memory that is laid out as the real tensor's is."""
    dtype: torch.dtype
    """The real tensor's. A complex one counts as its parts'."""
    size: int
    """Of the real memory, in bytes."""
    is_original: bool = False
    """It has the values from before a weight was rounded."""
    overflows: frozenset[str] = frozenset()
    """The modules that made values in it which are too large. The real ones are cut to fit."""


def is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _widened(tensor: Tensor) -> Tensor:
    """The model's writes and its own gradients do not show in the result's autograd."""
    if is_narrow(tensor.dtype):
        return tensor.detach().float()
    return tensor.clone() if tensor.is_inference() else tensor.data


def _place(tensor: Tensor) -> tuple[torch.Size, tuple[int, ...], int]:
    return tensor.shape, tensor.stride(), int(tensor.storage_offset())


def _size(tensor: Tensor) -> int:
    """Of its memory, in elements."""
    return tensor.untyped_storage().nbytes() // tensor.itemsize


def _flat(tensor: Tensor) -> Tensor:
    """All of its memory, as real numbers."""
    flat = tensor.as_strided((_size(tensor),), (1,), 0)
    return torch.view_as_real(flat.resolve_conj()).flatten() if flat.is_complex() else flat


def _real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


class Shadows:
    def __init__(self) -> None:
        self._by_memory = weakref.WeakKeyDictionary[torch.UntypedStorage, Shadow]()

    def clear(self) -> None:
        self._by_memory.clear()

    def find(self, tensor: Tensor) -> Shadow | None:
        """None if nothing that was rounded has reached the tensor."""
        memory = tensor.untyped_storage()
        shadow = self._by_memory.get(memory)
        if shadow is None or not is_inexact(tensor) or tensor.is_conj():
            return None
        fits = shadow.dtype is tensor.dtype.to_real() and shadow.size == memory.nbytes()
        return shadow if fits else None

    def value(self, tensor: Tensor) -> Tensor:
        shadow = self.find(tensor)
        if shadow is None:
            return _widened(tensor)
        value, place = shadow.value, _place(_real(tensor))
        value = value if _place(value) == place else value.as_strided(*place)
        return torch.view_as_complex(value) if tensor.is_complex() else value

    def put(
        self,
        tensor: Tensor,
        value: Tensor,
        overflows: frozenset[str] = frozenset(),
        is_original: bool = False,
    ) -> None:
        before, tensor, value = self.find(tensor), _real(tensor), _real(value)
        is_all = tensor.numel() == _size(tensor) == _size(value)
        if not (is_all and _place(value) == _place(tensor)):
            rest = _widened(_flat(tensor)) if before is None else _flat(before.value)
            whole = rest.clone()
            whole.as_strided(*_place(tensor)).copy_(value)
            value = whole
        if before is not None and not is_all:
            overflows |= before.overflows
        memory = tensor.untyped_storage()
        self._by_memory[memory] = Shadow(
            value, tensor.dtype, memory.nbytes(), is_original, overflows
        )
