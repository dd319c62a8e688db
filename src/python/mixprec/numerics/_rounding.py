"""Between float32 and the narrow formats."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixprec import _core
from mixprec._core import Limits
from mixprec._errors import Error, boolean, dtype_name, text
from mixprec.numerics import _arrays


def limits(dtype: object) -> Limits:
    """The limits of a floating-point dtype."""
    return _core.limits(dtype_name(dtype))


@_arrays.in_default_float_mode
def round(
    x: ArrayLike, dtype: object, *, rounding: str = "even", saturate: bool = False
) -> NDArray[np.float32]:
    """What `x`, read as float32, becomes in a narrower dtype.

    `rounding` is "even", "away" or "zero". With `saturate`, too large a value becomes the largest.
    """
    values = _arrays.as_reals(x, np.float32)
    rounded = np.empty_like(values)
    _core.round(values, dtype_name(dtype), _options(rounding, saturate), rounded)
    return rounded


@_arrays.in_default_float_mode
def encode(
    x: ArrayLike, dtype: object, *, rounding: str = "even", saturate: bool = False
) -> NDArray[Any]:
    """The codes of round()'s values, as uint8 or, for a 16-bit dtype, as uint16."""
    values = _arrays.as_reals(x, np.float32)
    codes: NDArray[Any] = np.empty(values.shape, _code_type(dtype))
    _core.encode(values, dtype_name(dtype), _options(rounding, saturate), codes)
    return codes


def decode(codes: ArrayLike, dtype: object) -> NDArray[np.float32]:
    """The exact values of codes."""
    given, most = _arrays.as_array(codes), 2 ** limits(dtype).bits - 1
    if given.size and (given.dtype.kind not in "iu" or given.min() < 0 or given.max() > most):
        raise Error(f"the codes of {limits(dtype).name} are whole numbers from 0 to {most}")
    values = np.empty(given.shape, np.float32)
    _core.decode(np.asarray(given, _code_type(dtype), order="C"), dtype_name(dtype), values)
    return values


def _code_type(dtype: object) -> type:
    return np.uint8 if limits(dtype).bits <= 8 else np.uint16


def _options(rounding: str, saturate: bool) -> _core.RoundOptions:
    return _core.RoundOptions(text(rounding, "even"), boolean(saturate, "saturate"))
