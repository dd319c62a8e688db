"""Scaling an array and narrowing it to fp8, fp6, fp4, int8 or int4."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixprec import _core
from mixprec._errors import boolean, count, dtype_name, text, wrong_type
from mixprec.numerics._arrays import as_reals, in_default_float_mode


@dataclasses.dataclass(frozen=True, eq=False)
class Quantized:
    """An array as codes and scales. A value is its code x its group's scale x `tensor_scale`."""

    __module__ = "mixprec.numerics"

    codes: NDArray[np.uint8]
    """One for each value, in the array's shape. Those of integers are the bytes of an int8."""
    scales: NDArray[Any]
    """One for each group: float32, or the uint8 codes of an MX or NVFP4 scale."""
    tensor_scale: float
    """NVFP4's second scale, and 1 otherwise."""
    element: str
    scaling: str
    block: tuple[int, int] | None = None
    """If it is not the scaling's own."""
    scale: str | None = None
    """The same for the dtype of its scales."""

    @in_default_float_mode
    def dequantize(self) -> NDArray[np.float32]:
        """The values that the codes stand for."""
        values = np.empty(self.codes.shape, np.float32)
        stored = _core.OperandFormat(self.element, self.scaling, False, self.block, self.scale)
        _core.dequantize(values, stored, *_buffers(self.codes, self.scales), self.tensor_scale)
        return values


@in_default_float_mode
def quantize(
    x: ArrayLike,
    element: object,
    scaling: str,
    *,
    power_of_two: bool = False,
    block: tuple[int, int] | None = None,
    scale: object = None,
) -> Quantized:
    """Scales groups along the last axis of `x`, and rounds them to the dtype `element`.

    `scaling` is "tensor", "row", "block128", "block128x128", "mx_floor", "mx_ceil", "mx_even",
    "mx_rceil" or "nvfp4". `power_of_two` rounds float32 scales up to powers of two. `block` gives
    other rows and columns under one scale, where 0 stands for all. With a 16-bit `scale`, the
    values, the scales and their quotients are rounded to that dtype, as in a model stored in it.
    """
    values = as_reals(x, np.float32)
    names = dtype_name(element), text(scaling, "mx_rceil")
    if block is not None:
        if not isinstance(block, tuple | list) or len(block) != 2:
            raise wrong_type(block, "a block such as (16, 16)")
        block = count(block[0], "a block's size"), count(block[1], "a block's size")
    dtype = None if scale is None else dtype_name(scale)
    stored = _core.OperandFormat(*names, boolean(power_of_two, "power_of_two"), block, dtype)
    grid = _core.grid_of(stored, *_as_matrix(values.shape))
    codes = np.empty(values.shape, np.uint8)
    rows = values.shape[:-1] if stored.block[0] == 1 else (grid.rows,)
    scales = np.empty((*rows, grid.columns), np.uint8 if stored.has_scale_codes else np.float32)
    tensor_scale = _core.quantize(values, stored, *_buffers(codes, scales))
    return Quantized(codes, scales, tensor_scale, *names, block, dtype)


def _as_matrix(shape: tuple[int, ...]) -> tuple[int, int]:
    return math.prod(shape[:-1]), shape[-1] if shape else 1


def _buffers(
    codes: NDArray[Any], scales: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The codes as a matrix, the float32 scales and the codes of scales."""
    matrix = codes.reshape(_as_matrix(codes.shape))
    if scales.dtype == np.uint8:
        return matrix, np.empty(0, np.float32), scales
    return matrix, scales, np.empty(0, np.uint8)
