"""Rounding and matrix products in narrow formats, on NumPy arrays.

An input can be anything that NumPy reads as real numbers, in any layout. It is never changed.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixprec import _core
from mixprec._errors import Error, boolean, count, dtype_name, text, wrong_type


class Limits(NamedTuple):
    """A floating-point format's size and range."""

    name: str
    bits: int
    exponent_bits: int
    mantissa_bits: int
    max: float
    min_normal: float
    min_subnormal: float
    epsilon: float


class Accuracy(NamedTuple):
    """-log2 of a product's relative error: in the Frobenius norm, and at its largest."""

    rms_bits: float
    worst_bits: float


def limits(dtype: object) -> Limits:
    """The limits of a floating-point dtype."""
    return Limits(*_core.dtype_limits(dtype_name(dtype)))


def round(
    x: ArrayLike, dtype: object, *, rounding: str = "even", saturate: bool = False
) -> NDArray[np.float32]:
    """What `x`, read as float32, becomes in a narrower dtype.

    `rounding` is "even", "away" or "zero". With `saturate`, too large a value becomes the largest.
    """
    values = _reals(x, np.float32)
    rounded = np.empty_like(values)
    _core.round(values, dtype_name(dtype), rounded, *_rounding(rounding, saturate))
    return rounded


def encode(
    x: ArrayLike, dtype: object, *, rounding: str = "even", saturate: bool = False
) -> NDArray[Any]:
    """The codes of round()'s values, as uint8 or, for a 16-bit dtype, as uint16."""
    values = _reals(x, np.float32)
    codes = np.empty(values.shape, _code_type(dtype))
    _core.encode(values, dtype_name(dtype), codes, *_rounding(rounding, saturate))
    return codes


def decode(codes: ArrayLike, dtype: object) -> NDArray[np.float32]:
    """The exact values of codes."""
    given, most = _array(codes), 2 ** limits(dtype).bits - 1
    if given.size and (given.dtype.kind not in "iu" or given.min() < 0 or given.max() > most):
        raise Error(f"the codes of {limits(dtype).name} are whole numbers from 0 to {most}")
    values = np.empty(given.shape, np.float32)
    _core.decode(np.asarray(given, _code_type(dtype), order="C"), dtype_name(dtype), values)
    return values


def matmul(
    a: ArrayLike,
    b: ArrayLike,
    arithmetic: object,
    *,
    threads: int = 0,
    split: str = "xla",
    rounding: str = "even",
) -> NDArray[np.float32]:
    """The product of two matrices under a float32 algorithm, or with operands in a narrow dtype.

    `threads=0` uses every core. `split` says how operands are cut for several passes: as "xla" or
    as "triton" does.
    """
    left, right = _matrices(a, b, np.float32)
    product = np.empty((left.shape[0], right.shape[1]), np.float32)
    _core.matmul(left, right, dtype_name(arithmetic), product, *_options(split, rounding, threads))
    return product


def error_bound(arithmetic: object, inner_dimension: int) -> float:
    """A worst-case t with |matmul(a, b) - a @ b| <= t * (|a| @ |b|) in every element."""
    return _core.error_bound(dtype_name(arithmetic), count(inner_dimension, "inner_dimension"))


def accuracy(
    a: ArrayLike, b: ArrayLike, *, threads: int = 0, split: str = "xla", rounding: str = "even"
) -> dict[str, Accuracy]:
    """Each float32 algorithm's accuracy on two matrices, against their float64 product."""
    results = _core.accuracy(*_matrices(a, b, np.float64), *_options(split, rounding, threads))
    return {name: Accuracy(*bits) for name, *bits in results}


def _array(x: ArrayLike) -> NDArray[Any]:
    try:
        return np.asarray(x)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"expected an array that NumPy can read: {error}") from None


def _reals(x: ArrayLike, dtype: type) -> NDArray[Any]:
    array = _array(x)
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise wrong_type(x, f"an array of real numbers, not of {array.dtype}")
    with np.errstate(over="ignore", invalid="ignore"):
        return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def _matrices(a: ArrayLike, b: ArrayLike, dtype: type) -> tuple[NDArray[Any], NDArray[Any]]:
    left, right = _reals(a, dtype), _reals(b, dtype)
    if left.ndim != 2 or right.ndim != 2:
        raise Error(f"expected two matrices, but the shapes are {left.shape} and {right.shape}")
    return left, right


def _code_type(dtype: object) -> type:
    return np.uint8 if limits(dtype).bits <= 8 else np.uint16


def _rounding(rounding: str, saturate: bool) -> tuple[str, bool]:
    return text(rounding, "even"), boolean(saturate, "saturate")


def _options(split: str, rounding: str, threads: int) -> tuple[str, str, int]:
    return text(split, "xla"), text(rounding, "even"), count(threads, "threads")
