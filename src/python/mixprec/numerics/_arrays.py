"""From what users pass to the contiguous arrays that the native code takes."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixprec import _core
from mixprec._errors import Error, wrong_type

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def in_default_float_mode(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """NumPy's casts follow the thread's mode too, which a framework can change."""

    @functools.wraps(function)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        return cast(_Result, _core.in_default_float_mode(lambda: function(*args, **kwargs)))

    return run


def as_array(x: ArrayLike) -> NDArray[Any]:
    try:
        return np.asarray(x)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"expected an array that NumPy can read: {error}") from None


def as_reals(x: ArrayLike, dtype: type) -> NDArray[Any]:
    array = as_array(x)
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise wrong_type(x, f"an array of real numbers, not of {array.dtype}")
    with np.errstate(over="ignore", invalid="ignore"):
        return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def as_matrices(a: ArrayLike, b: ArrayLike, dtype: type) -> tuple[NDArray[Any], NDArray[Any]]:
    left, right = as_reals(a, dtype), as_reals(b, dtype)
    if left.ndim != 2 or right.ndim != 2:
        raise Error(f"expected two matrices, but the shapes are {left.shape} and {right.shape}")
    return left, right
