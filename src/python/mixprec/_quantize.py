"""Scaling an array and narrowing it to fp8, fp6 or fp4."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixprec import _core
from mixprec._arrays import as_reals
from mixprec._errors import boolean, dtype_name, text


@dataclasses.dataclass(frozen=True, eq=False)
class Quantized:
    """An array as codes and scales. A value is its code x its group's scale x `tensor_scale`."""

    __module__ = "mixprec.numerics"

    codes: NDArray[np.uint8]
    """One for each value, in the array's shape."""
    scales: NDArray[Any]
    """One for each group: float32, or the uint8 codes of an MX or NVFP4 scale."""
    tensor_scale: float
    """NVFP4's second scale, and 1 otherwise."""
    element: str
    scaling: str

    def dequantize(self) -> NDArray[np.float32]:
        """The values that the codes stand for."""
        values = np.empty(self.codes.shape, np.float32)
        buffers = _buffers(self.codes, self.scales)
        _core.dequantize(values, self.element, self.scaling, *buffers, self.tensor_scale)
        return values


def quantize(
    x: ArrayLike, element: object, scaling: str, *, power_of_two: bool = False
) -> Quantized:
    """Scales groups along the last axis of `x`, and rounds them to the dtype `element`.

    `scaling` is "tensor", "row", "block128", "block128x128", "mx_floor", "mx_ceil", "mx_even",
    "mx_rceil" or "nvfp4". `power_of_two` rounds float32 scales up to powers of two.
    """
    values = as_reals(x, np.float32)
    names = dtype_name(element), text(scaling, "mx_rceil")
    rows, columns, is_float, by_row = _core.scale_grid(names[1], *_as_matrix(values.shape))
    codes = np.empty(values.shape, np.uint8)
    shape = (*values.shape[:-1], columns) if by_row else (rows, columns)
    scales = np.empty(shape, np.float32 if is_float else np.uint8)
    tensor_scale = _core.quantize(
        values, *names, *_buffers(codes, scales), boolean(power_of_two, "power_of_two")
    )
    return Quantized(codes, scales, tensor_scale, *names)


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
