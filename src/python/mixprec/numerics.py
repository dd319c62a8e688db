"""Rounding and matrix products in narrow formats, on NumPy arrays.

An input can be anything that NumPy reads as real numbers, in any layout. It is never changed.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixprec import _arrays, _core
from mixprec._errors import Error, boolean, count, dtype_name, hardware_name, text, warn
from mixprec._hardware import hardware as profile_of
from mixprec._policy import Policy
from mixprec._quantize import Quantized as Quantized
from mixprec._quantize import quantize as quantize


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


class Tolerance(NamedTuple):
    """For each element of a product: its exact value, and how far a chip's may be from it."""

    exact: NDArray[np.float64]
    likely: NDArray[np.float64]
    """Holds for all but about one element in 10^8, if a sum's terms are independent and alike."""
    worst_case: NDArray[np.float64]


def limits(dtype: object) -> Limits:
    """The limits of a floating-point dtype."""
    return Limits(*_core.dtype_limits(dtype_name(dtype)))


def round(
    x: ArrayLike, dtype: object, *, rounding: str = "even", saturate: bool = False
) -> NDArray[np.float32]:
    """What `x`, read as float32, becomes in a narrower dtype.

    `rounding` is "even", "away" or "zero". With `saturate`, too large a value becomes the largest.
    """
    values = _arrays.as_reals(x, np.float32)
    rounded = np.empty_like(values)
    _core.round(values, dtype_name(dtype), rounded, *_rounding(rounding, saturate))
    return rounded


def encode(
    x: ArrayLike, dtype: object, *, rounding: str = "even", saturate: bool = False
) -> NDArray[Any]:
    """The codes of round()'s values, as uint8 or, for a 16-bit dtype, as uint16."""
    values = _arrays.as_reals(x, np.float32)
    codes: NDArray[Any] = np.empty(values.shape, _code_type(dtype))
    _core.encode(values, dtype_name(dtype), codes, *_rounding(rounding, saturate))
    return codes


def decode(codes: ArrayLike, dtype: object) -> NDArray[np.float32]:
    """The exact values of codes."""
    given, most = _arrays.as_array(codes), 2 ** limits(dtype).bits - 1
    if given.size and (given.dtype.kind not in "iu" or given.min() < 0 or given.max() > most):
        raise Error(f"the codes of {limits(dtype).name} are whole numbers from 0 to {most}")
    values = np.empty(given.shape, np.float32)
    _core.decode(np.asarray(given, _code_type(dtype), order="C"), dtype_name(dtype), values)
    return values


def mma(
    a: ArrayLike,
    b: ArrayLike,
    c: ArrayLike,
    *,
    hardware: str,
    operands: object,
    accumulator: object = "float32",
    instruction: str | None = None,
) -> NDArray[np.float32]:
    """d[i] = c[i] + a[i] . b[i], as the chip's instruction adds it, along the last axis.

    `instruction="mma.sync"` picks that path where a chip has two.
    """
    left, right, start = (_arrays.as_reals(x, np.float32) for x in (a, b, c))
    try:
        if left.shape[-1] != right.shape[-1]:
            raise ValueError
        shape = np.broadcast_shapes(left.shape[:-1], right.shape[:-1], start.shape)
    except (ValueError, IndexError):
        raise Error(
            f"the shapes are {left.shape}, {right.shape} and {start.shape}; "
            "expected (n, k), (n, k) and (n,)"
        ) from None
    d, k = np.empty(shape, np.float32), left.shape[-1]
    left, right = (np.broadcast_to(x, (*shape, k)).reshape(d.size, k).copy() for x in (left, right))
    how = _summation(text(hardware, "sm_90"), accumulator, False, instruction)
    _core.mma(left, right, np.broadcast_to(start, shape).flatten(), dtype_name(operands), how, d)
    return d


def matmul(
    a: ArrayLike,
    b: ArrayLike,
    arithmetic: object,
    *,
    hardware: str | None = None,
    threads: int = 0,
    accumulator: object = "float32",
    fast_accumulation: bool = False,
    instruction: str | None = None,
    split: str = "xla",
    rounding: str | None = None,
) -> NDArray[np.float32]:
    """The product of two matrices under a float32 algorithm, a narrow dtype or a recipe.

    A recipe is a name, or the dict that a policy file would hold; `a` is its input and `b` its
    weight. On `hardware`, products are added as its tensor cores add them. Sums of fp8 products
    move to float32 after every 128, unless `fast_accumulation` is set. `threads=0` uses every core.
    `split` says how operands are cut for several passes: as "xla" or as "triton" does.
    """
    left, right = _arrays.as_matrices(a, b, np.float32)
    product = np.empty((left.shape[0], right.shape[1]), np.float32)
    how = _summation(hardware, accumulator, fast_accumulation, instruction)
    options = _options(split, rounding, threads)
    if isinstance(arithmetic, Mapping) or dtype_name(arithmetic).lower() in _core.recipe_names():
        if how[1] != "float32" or instruction or rounding:
            raise Error("a recipe takes no accumulator, instruction or rounding; it fixes them")
        recipe = dict(arithmetic) if isinstance(arithmetic, Mapping) else {"name": arithmetic}
        policy = Policy({"recipe": {"fast_accumulation": fast_accumulation} | recipe})
        _core.recipe_arithmetic(policy._native, how[0]).multiply(left, right, options[2], product)
    else:
        _core.matmul(left, right, dtype_name(arithmetic), how, options, product)
    _warn_if_no_model(hardware)
    return product


def describe(arithmetic: object, hardware: str, *, instruction: str | None = None) -> str:
    """Names the model that adds such products on a chip, and says whether recordings confirm it."""
    how = _summation(text(hardware, "sm_90"), "float32", False, instruction)
    return _core.describe_summation(dtype_name(arithmetic), how)


def error_bound(arithmetic: object, inner_dimension: int) -> float:
    """A worst-case t with |matmul(a, b) - a @ b| <= t * (|a| @ |b|), for float32 sums."""
    return _core.error_bound(dtype_name(arithmetic), count(inner_dimension, "inner_dimension"))


def tolerance(
    a: ArrayLike,
    b: ArrayLike,
    arithmetic: object,
    *,
    hardware: str | None = None,
    result: object = "float32",
    exact_operands: bool = False,
    accumulator: object = "float32",
    fast_accumulation: bool = False,
    instruction: str | None = None,
) -> Tolerance:
    """What a test can allow for a product that was computed on a chip and rounded to `result`.

    Set `exact_operands` if `a` and `b` were already in the narrow dtype. Nothing may overflow or
    underflow.
    """
    left, right = _arrays.as_matrices(a, b, np.float64)
    if left.shape[1] != right.shape[0]:
        raise Error(f"cannot multiply {left.shape} by {right.shape}: the inner dimensions differ")
    worst_case, relative, noise = _core.tolerance(
        dtype_name(arithmetic),
        left.shape[1],
        _summation(hardware, accumulator, fast_accumulation, instruction),
        dtype_name(result),
        boolean(exact_operands, "exact_operands"),
    )
    _warn_if_no_model(hardware)
    exact, worst = left @ right, worst_case * (abs(left) @ abs(right))
    likely = relative * abs(exact) + noise * np.sqrt(left**2 @ right**2)
    return Tolerance(exact, np.minimum(likely, worst), worst)


def accuracy(
    a: ArrayLike,
    b: ArrayLike,
    *,
    hardware: str | None = None,
    threads: int = 0,
    split: str = "xla",
    rounding: str | None = None,
) -> dict[str, Accuracy]:
    """The accuracy of each float32 algorithm and recipe, against the float64 product.

    A recipe that `hardware` cannot run is left out.
    """
    how = _summation(hardware, "float32", False, None)
    left, right = _arrays.as_matrices(a, b, np.float64)
    results = _core.accuracy(left, right, how, _options(split, rounding, threads))
    results += _core.recipe_accuracy(left, right, how[0], threads)
    _warn_if_no_model(hardware)
    return {name: Accuracy(*bits) for name, *bits in results}


def _warn_if_no_model(hardware: str | None) -> None:
    if hardware is not None and profile_of(hardware)["tensor_core"] == "none":
        warn(f"on {hardware!r}, products are added by {describe('bfloat16', hardware)}")


def _summation(
    hardware: str | None, accumulator: object, fast: bool, instruction: str | None
) -> tuple[str | None, str, bool, str]:
    name = "" if instruction is None else text(instruction, "mma.sync")
    return (
        hardware_name(hardware),
        dtype_name(accumulator),
        boolean(fast, "fast_accumulation"),
        name,
    )


def _code_type(dtype: object) -> type:
    return np.uint8 if limits(dtype).bits <= 8 else np.uint16


def _rounding(rounding: str, saturate: bool) -> tuple[str, bool]:
    return text(rounding, "even"), boolean(saturate, "saturate")


def _options(split: str, rounding: str | None, threads: int) -> tuple[str, str | None, int]:
    asked = None if rounding is None else text(rounding, "even")
    return text(split, "xla"), asked, count(threads, "threads")
