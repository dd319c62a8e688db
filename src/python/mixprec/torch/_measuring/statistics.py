"""Norms, ranges and samples of tensors. Large ones are taken a piece at a time."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from mixprec._errors import Error
from mixprec.measure._runner import MASK, NOT_FINITE, Range, ratio
from mixprec.torch._tensors import floats_in, is_ordinary, name_of

_PIECE = 1 << 18
_SAMPLE = 1024


def pieces(*tensors: Tensor) -> Iterable[tuple[Tensor, ...]]:
    """Views of the same places in tensors of one shape."""
    shape = tensors[0].shape
    wanted = shape.numel() // _PIECE
    if wanted < 2 or not tensors[0].is_cpu:
        return [tensors]
    axis = next((i for i, size in enumerate(shape) if size >= wanted), shape.index(max(shape)))
    return zip(*(x.chunk(wanted, axis) for x in tensors), strict=True)


def wide(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype is torch.float64 else tensor.float()


def squares(values: Tensor) -> float:
    """Their sum. float32 serves unless it overflows or underflows."""
    flat = wide(values).reshape(-1)
    total = float(torch.dot(flat, flat))
    if 1e-25 < total < math.inf or (total == 0 and not flat.any()):
        return total
    flat = flat.cpu().double()
    return float(torch.dot(flat, flat))


def is_finite(values: Tensor) -> bool:
    if values.itemsize == 1 or not values.numel():
        return bool(values.float().isfinite().all())
    return all(math.isfinite(x) for x in torch.aminmax(values.detach()))


def range_for(dtype: torch.dtype) -> Range:
    return Range(name_of(dtype), torch.finfo(dtype).max)


def add_to(found: Range, exact: Tensor) -> float:
    """Gives the largest magnitude, apart from masks."""
    limits, most = torch.finfo(getattr(torch, found.dtype)), 0.0
    vanishing = limits.smallest_normal * limits.eps / 2
    for (piece,) in pieces(exact) if exact.numel() else ():
        sizes, count = wide(piece).abs(), piece.numel()
        smallest, largest = (float(x) for x in torch.aminmax(sizes))
        if not largest < MASK:
            sizes = sizes.where(is_ordinary(sizes), 0)
            smallest, largest = 0, float(sizes.max())
        if smallest == 0:
            count = int(sizes.count_nonzero())
            smallest = float(torch.threshold(sizes, 0, math.inf).min())
        if smallest <= vanishing:
            found.too_small += count - int(torch.threshold(sizes, vanishing, 0).count_nonzero())
        if largest > limits.max:
            found.too_large += int((sizes > limits.max).sum())
        found.count += count
        found.smallest, most = min(found.smallest, smallest), max(most, largest)
    found.largest = max(found.largest, most)
    return most


@functools.lru_cache(maxsize=64)
def _places(size: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return torch.arange(min(size, _SAMPLE), device=device) * 2654435761 % max(size, 1)


def sample(tensor: Tensor) -> Tensor:
    """A copy of some elements. Tensors of one size give those at the same places."""
    tensor = tensor.float() if tensor.itemsize == 1 else tensor
    return tensor.take(_places(tensor.numel(), tensor.device))


def dense(tensor: Tensor) -> Tensor:
    """Its values in an ordinary tensor, without a graph."""
    tensor = tensor.detach()
    if tensor.is_nested:
        return torch.cat([part.flatten() for part in tensor.unbind()])
    return tensor if tensor.layout is torch.strided else tensor.to_dense()


def squared_norm(values: Tensor) -> float:
    """Of those that are ordinary."""
    size = sum(squares(piece) for (piece,) in pieces(values))
    return size if size < MASK**2 else squares(wide(values).where(is_ordinary(values), 0))


def squared_error(got: Tensor, exact: Tensor) -> tuple[float, float]:
    """The squared norms of the difference and of the exact values, where those are ordinary."""
    off = whole = 0.0
    for rough, fine in pieces(got, exact.to(got.device)):
        fine = wide(fine)
        difference, size = wide(rough) - fine, squares(fine)
        if not size < MASK**2:
            difference = difference.where(is_ordinary(fine), 0)
            size = squares(fine.where(is_ordinary(fine), 0))
        off, whole = off + squares(difference), whole + size
    return off, whole


def relative_error(got: Tensor, exact: Tensor) -> float:
    """In the Frobenius norm."""
    got, exact = dense(got), dense(exact)
    return ratio(*squared_error(got, exact)) if got.shape == exact.shape else math.inf


def output_error(output: Any, reference: Any) -> float:
    """The largest relative error of any floating-point output."""
    got, exact = floats_in(output), floats_in(reference)
    return max(map(relative_error, got, exact)) if len(got) == len(exact) else math.inf


def check_reference(output: Any) -> None:
    tensors = floats_in(output)
    if not tensors:
        raise Error(f"the model's result, a {type(output).__name__}, has no floating-point tensor")
    if not all(is_finite(dense(x)) for x in tensors):
        raise Error(NOT_FINITE)
