"""Products as a chip computes them, and their errors."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixprec import _core
from mixprec._core import Accuracy
from mixprec._errors import Error, boolean, count, dtype_name, text, warn
from mixprec._policies.policy import Policy
from mixprec._policies.process import current_policy
from mixprec.numerics import _arrays


class Tolerance(NamedTuple):
    """For each element of a product: its exact value, and how far a chip's may be from it."""

    exact: NDArray[np.float64]
    likely: NDArray[np.float64]
    """Holds for all but about one element in 10^8, if a sum's terms are independent and alike."""
    worst_case: NDArray[np.float64]


@_arrays.in_default_float_mode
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
    how = _summation(text(hardware, "sm_90"), accumulator, instruction=instruction)
    _core.mma(left, right, np.broadcast_to(start, shape).flatten(), dtype_name(operands), how, d)
    return d


@_arrays.in_default_float_mode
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
    how = _summation(hardware, accumulator, fast_accumulation, instruction, rounding)
    options = _options(split, rounding, threads)
    if isinstance(arithmetic, Mapping) or dtype_name(arithmetic).lower() in _core.recipe_names():
        if dtype_name(accumulator) != "float32" or instruction or rounding:
            raise Error("a recipe takes no accumulator, instruction or rounding; it fixes them")
        recipe = dict(arithmetic) if isinstance(arithmetic, Mapping) else {"name": arithmetic}
        sums = {"fast_accumulation": True} if fast_accumulation else {}
        scaled = _core.recipe_arithmetic(Policy({"recipe": sums | recipe})._native, _chip(hardware))
        _core.multiply(left, right, scaled, options, product)
    else:
        _core.matmul(left, right, dtype_name(arithmetic), how, options, product)
    _warn_if_no_model(hardware)
    return product


def describe(arithmetic: object, hardware: str, *, instruction: str | None = None) -> str:
    """Names the model that adds such products on a chip, and says whether recordings confirm it."""
    how = _summation(text(hardware, "sm_90"), instruction=instruction)
    return _core.describe_summation(dtype_name(arithmetic), how)


def error_bound(arithmetic: object, inner_dimension: int) -> float:
    """A worst-case t with |matmul(a, b) - a @ b| <= t * (|a| @ |b|), for float32 sums."""
    return _core.error_bound(dtype_name(arithmetic), count(inner_dimension, "inner_dimension"))


@_arrays.in_default_float_mode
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
    bound = _core.tolerance(
        dtype_name(arithmetic),
        left.shape[1],
        _summation(hardware, accumulator, fast_accumulation, instruction),
        dtype_name(result),
        boolean(exact_operands, "exact_operands"),
    )
    _warn_if_no_model(hardware)
    exact, worst = left @ right, bound.worst_case * (abs(left) @ abs(right))
    likely = bound.relative * abs(exact) + bound.noise * np.sqrt(left**2 @ right**2)
    return Tolerance(exact, np.minimum(likely, worst), worst)


@_arrays.in_default_float_mode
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
    how = _summation(hardware, rounding=rounding)
    left, right = _arrays.as_matrices(a, b, np.float64)
    results = _core.accuracy(left, right, _chip(hardware), how, _options(split, rounding, threads))
    _warn_if_no_model(hardware)
    return results


def _chip(hardware: str | None) -> _core.Hardware | None:
    return current_policy()._chip_or_none(hardware)


def _warn_if_no_model(hardware: str | None) -> None:
    if hardware is not None and not current_policy()._chip(hardware).has_tensor_core:
        warn(f"on {hardware!r}, products are added by {describe('bfloat16', hardware)}")


def _summation(
    hardware: str | None,
    accumulator: object = "float32",
    fast_accumulation: bool = False,
    instruction: str | None = None,
    rounding: str | None = None,
) -> _core.Summation:
    return _core.Summation(
        hardware=_chip(hardware),
        accumulator=dtype_name(accumulator),
        fast_accumulation=boolean(fast_accumulation, "fast_accumulation"),
        instruction="" if instruction is None else text(instruction, "mma.sync"),
        tf32_rounding=None if rounding is None else text(rounding, "even"),
    )


def _options(split: str, rounding: str | None, threads: int) -> _core.MatmulOptions:
    return _core.MatmulOptions(count(threads, "threads"), text(split, "xla"), rounding or "even")
