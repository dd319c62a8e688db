"""Each op's own error, on exact inputs.

The model runs under the policy, but every op hands on its float32 result, with a note of the dtype
that the policy would have given it. On the side, the op also runs as the policy has it. So an error
never reaches the next op, and a note lasts no longer than its tensor.
"""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

from mixprec import _core
from mixprec.torch._applying.mode import OpMode, Redispatching
from mixprec.torch._applying.ops import op_name
from mixprec.torch._measuring.statistics import Range, hooks_on
from mixprec.torch._measuring.trials import FULL_PRECISION, Trials, relative_error
from mixprec.torch._state import claims, regions, torch_flags
from mixprec.torch._tensors import NARROW, floats_in, is_ordinary, is_weight, map_tensors, widened

_C: Any = torch._C


@dataclasses.dataclass
class Probed:
    """What a module's own ops did. Those of its children do not count."""

    ranges: dict[torch.dtype, Range] = dataclasses.field(default_factory=dict)
    own_error: float = 0
    op: str | None = None
    """The one that overflows, or else the one with the largest error."""
    overflows: bool = False
    input_overflows: bool = False
    feeds_overflow: bool = False
    """Its narrow result is why another module's op runs narrow and overflows."""
    products: list[_core.UnitProduct] = dataclasses.field(default_factory=list)
    narrow_values: int = 0

    def see(self, exact: torch.Tensor, dtype: torch.dtype) -> None:
        self.ranges.setdefault(dtype, Range(dtype)).add(exact)


class _Note(NamedTuple):
    dtype: torch.dtype
    makers: frozenset[str]
    """The modules whose products made it narrow."""


class _Probe(Redispatching):
    def __init__(self, device: str, found: dict[str, Probed]) -> None:
        super().__init__()
        self.device, self.found = device, found
        exact = torch_flags.DeviceFlags(FULL_PRECISION.resolve()[""].as_policy(), device)
        self.flags = exact.wanted(torch_flags.FLOAT32_KINDS)
        self.notes: Any = WeakIdKeyDictionary()
        self.stack: list[str] = []

    def __torch_function__(
        self,
        func: Callable[..., Any],
        classes: Any,
        args: Any = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        op, kwargs = op_name(func).partition(".")[0], kwargs or {}
        inputs = floats_in((args, kwargs))
        if self.goes_inside(func, classes):
            return self.call_inside(func, args, kwargs)
        if not (self.stack and inputs) or op in _INERT:
            result = func(*args, **kwargs)
            if op == "__get__" and floats_in(result) and args[0] in self.notes:
                self.notes[result] = self.notes[args[0]]
            return result
        writes = op.endswith("_") and not op.endswith("__") or op in _WRITERS or "out" in kwargs
        if writes and inputs[0].dtype in NARROW:
            return func(*args, **kwargs)

        fits, in_float32 = True, regions.current(self.device) == regions.FLOAT32

        def as_the_policy_has_it(x: torch.Tensor) -> torch.Tensor:
            nonlocal fits
            if in_float32 or x not in self.notes:
                return x.clone() if writes else x
            narrow = x.to(self.notes[x].dtype)
            fits = fits and not _overflowed(narrow, x)
            return narrow

        narrow_args, narrow_kwargs = map_tensors(as_the_policy_has_it, (args, kwargs))
        with torch.random.fork_rng([] if self.device == "cpu" else None):
            try:
                rough = floats_in(func(*narrow_args, **narrow_kwargs))
            except RuntimeError:
                rough = []  # The model saw float32 here, and so left out a cast that it makes.
        with _C.DisableTorchFunction():
            with torch.autocast(self.device, enabled=False), claims.Claim(self.flags):
                args, kwargs = widened((args, kwargs))
                args = [
                    torch.float32 if one is torch.float16 or one is torch.bfloat16 else one
                    for one in args
                ]
                if kwargs.get("dtype") in NARROW:
                    kwargs = {**kwargs, "dtype": torch.float32}
                result = widened(func(*args, **kwargs))
            results = floats_in(result)
            for i, got in enumerate(rough[: len(results)]):
                if results[i].dtype != torch.float32 or got.shape != results[i].shape:
                    continue
                if results[i] is inputs[0] and not writes and got.dtype != self.dtype_of(inputs[0]):
                    result = results[i] = result.view_as(result)  # A cast needs a note of its own.
                self._record(op, inputs, got, results[i], fits)
        return result

    def dtype_of(self, tensor: torch.Tensor) -> torch.dtype:
        dtype: torch.dtype = self.notes[tensor].dtype if tensor in self.notes else tensor.dtype
        return dtype

    def _record(
        self,
        op: str,
        inputs: list[torch.Tensor],
        got: torch.Tensor,
        exact: torch.Tensor,
        fits: bool,
    ) -> None:
        name = self.stack[-1]
        module, product = self.found[name], _product(op, inputs, exact)
        makers = frozenset({name} if product else ())
        if not product:
            makers = makers.union(*(self.notes[x].makers for x in inputs if x in self.notes))
        only_moves = (
            got.dtype == self.dtype_of(inputs[0]) and op[-1] != "_" and _shares(exact, inputs[0])
        )
        if got.dtype in NARROW:
            self.notes[exact] = _Note(got.dtype, makers)
        if only_moves or op.startswith(("empty", "new_empty")):
            return
        module.products += [product] if product else []
        if got.dtype in NARROW:
            module.narrow_values += exact.numel()
            module.see(exact, got.dtype)
        if not fits:
            module.input_overflows = True
        elif _overflowed(got, exact):
            module.op = module.op if module.overflows else op
            module.overflows = True
            for maker in makers:
                self.found[maker].feeds_overflow = True
        elif (error := min(relative_error(got, exact), 1)) > module.own_error:
            module.own_error, module.op = error, module.op if module.overflows else op


# These read a tensor's properties, or give no tensor.
_INERT = frozenset(
    [
        "__get__",
        "__set__",
        "__len__",
        "__bool__",
        "__repr__",
        "size",
        "dim",
        "numel",
        "item",
        "tolist",
        "numpy",
    ]
)
_WRITERS = frozenset(
    ["__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__idiv__"]
)


def _shares(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a is b or (a._base is not None and (a._base is b or a._base is b._base))


def _overflowed(got: torch.Tensor, exact: torch.Tensor) -> bool:
    return bool((is_ordinary(exact) & ~got.isfinite()).any())


def _product(op: str, inputs: list[torch.Tensor], result: torch.Tensor) -> _core.UnitProduct | None:
    if op in ("addmm", "baddbmm"):
        inputs = inputs[1:]
    if len(inputs) < 2 or not result.numel() or not result.ndim:
        return None
    columns, weighted = result.shape[-1], op in ("linear", "addmm")
    if op in ("linear", "addmm", "baddbmm", "mm", "bmm", "matmul", "_grouped_mm"):
        inner, weighted = (
            inputs[0].shape[-1],
            weighted or (is_weight(inputs[1]) and inputs[1].ndim == 2),
        )
    elif op.startswith("conv"):
        inner = inputs[1][0].numel()
    elif op == "scaled_dot_product_attention":
        inner = 2 * inputs[1].shape[-2]
    elif op == "einsum":  # Exact for two matrices, and an estimate for batches of them.
        inner = math.isqrt(inputs[0].numel() * inputs[1].numel() // result.numel())
    else:
        return None
    return _core.UnitProduct(
        _core.ProductShape(result.numel() // columns, inner, columns), weighted
    )


@contextlib.contextmanager
def probing(trials: Trials, found: dict[str, Probed]) -> Iterator[None]:
    """Adds what the runs inside the block show to `found`."""
    probe = _Probe(trials.device.type, found)

    def enter(name: str) -> None:
        found.setdefault(name, Probed())
        probe.stack.append(name)

    def leave(name: str, output: Any) -> None:
        probe.stack.pop()
        with _C.DisableTorchFunction():
            for x in floats_in(output) if not found[name].narrow_values else ():
                found[name].see(x, probe.dtype_of(x))

    # The policy's own mode must lie beneath the probe, so it is opened here and not by the model.
    with torch.no_grad(), hooks_on(trials.names, leave, enter), OpMode(None), probe:
        yield
