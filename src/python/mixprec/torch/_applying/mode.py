"""The torch function mode, which sees the ops of those modules that need more than autocast."""

import functools
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.compiler import is_dynamo_compiling
from torch.overrides import TorchFunctionMode

from mixprec.torch._applying import mending
from mixprec.torch._applying.ops import op_name, with_casts
from mixprec.torch._applying.settings import Settings
from mixprec.torch._products.table import ATTENTION_LAYER, PRODUCTS
from mixprec.torch._simulating.kernels import call_simulated, is_simulated
from mixprec.torch._simulating.layer import Simulated
from mixprec.torch._state import claims, torch_flags
from mixprec.torch._tensors import NARROW, is_weight, map_tensors, tensors_in, widened

_C: Any = torch._C
_OVERRIDES: Any = torch.overrides
_CHECKS = ("has_torch_function", "has_torch_function_unary", "has_torch_function_variadic")
NOT_COMPUTING = frozenset(
    [
        "__get__",
        "__set__",
        "__len__",
        "__bool__",
        "__repr__",
        "size",
        "stride",
        "dim",
        "numel",
        "item",
        "tolist",
        "numpy",
        "is_contiguous",
        "is_floating_point",
        "register_hook",
        "backward",
        "grad",
    ]
)
"""These read a tensor's properties, or start a backward pass."""
_READ_DTYPE = torch.Tensor.dtype.__get__  # type: ignore[attr-defined]


@functools.cache
def _body_of(func: types.FunctionType) -> types.FunctionType:
    """One of PyTorch's Python functions, without the first step that hands it to a mode."""
    names = {**func.__globals__, **dict.fromkeys(_CHECKS, lambda *_: False)}
    body = types.FunctionType(func.__code__, names, None, func.__defaults__, func.__closure__)
    body.__kwdefaults__ = func.__kwdefaults__
    return body


class Redispatching(TorchFunctionMode):
    """A mode that also sees the ops which PyTorch's own Python functions call."""

    inside: object = None

    def goes_inside(self, func: Callable[..., Any], classes: Any) -> bool:
        if torch.compiler.is_compiling() or not isinstance(func, types.FunctionType):
            return False
        # Tensor.unflatten and its like call a native method that reports itself as them.
        if func is self.inside or func.__name__ in ("backward", "grad"):
            return False
        return all(one is torch.Tensor or one is torch.nn.Parameter for one in classes)

    def call_inside(self, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        outer, self.inside = self.inside, func
        try:
            with self:
                return _body_of(func)(*args, **kwargs)
        finally:
            self.inside = outer


class Work(NamedTuple):
    """What the mode does for one module."""

    settings: Settings
    simulated: Simulated | None = None
    mends: bool = False
    is_wide: bool = False
    widens_weights: bool = False
    """A float32 module whose weights are stored in 16 bits."""
    claims_flags: bool = False
    sees_all: bool = False
    """It has op rules or such weights. Otherwise few ops need a second look."""


class OpMode(Redispatching):
    """A thread has at most one. A module swaps its work in, so an outer module's never shows."""

    def __init__(self, work: Work | None) -> None:
        super().__init__()
        self.work = work

    def __torch_function__(
        self,
        func: Callable[..., Any],
        classes: Any,
        args: Any = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        work, kwargs = self.work, kwargs or {}
        if work is None:
            return func(*args, **kwargs)
        if is_dynamo_compiling():
            return self._call(work, func, classes, args, kwargs)
        try:
            if work.sees_all or _is_watched(func, work.simulated and work.simulated.has_recipe):
                return self._call(work, func, classes, args, kwargs)
            return func(*args, **kwargs)
        except RuntimeError as error:
            op, device = op_name(func).partition(".")[0], work.settings.runs_on
            if not (work.mends and mending.is_about_dtypes(error, op, args, kwargs, device)):
                raise
        return self._call(work, func, classes, widened(args), widened(kwargs))

    def _call(
        self, work: Work, func: Callable[..., Any], classes: Any, args: Any, kwargs: Any
    ) -> Any:
        op, _, overload = op_name(func).partition(".")
        settings, call = work.settings, func
        if work.widens_weights:
            if op == "__get__" and func == _READ_DTYPE and _is_narrow_weight(args[0]):
                return torch.float32
            if mending.computes(op):
                args, kwargs = map_tensors(lambda x: x.float(), (args, kwargs), _is_narrow_weight)
        rules = settings.ops if work.sees_all else None
        layer = work.simulated
        layer = layer if layer is not None and _goes_to_chip(op, layer.has_recipe) else None
        on_chip = settings.resolved.chip is not None
        if rules is not None and op in rules.families and not (on_chip and op in PRODUCTS):
            call = functools.partial(_under_rule, settings, op, overload, call)
        elif (rules is not None or work.simulated is not None) and (
            (op not in PRODUCTS or op == ATTENTION_LAYER) and self.goes_inside(func, classes)
        ):
            return self.call_inside(func, args, kwargs)
        if op in PRODUCTS and work.claims_flags and not is_dynamo_compiling():
            call = functools.partial(_under_flags, settings, op, call)
        if layer is not None:
            call = functools.partial(call_simulated, layer, op, call)
        if not work.mends:
            return call(*args, **kwargs)
        chip = settings.plan if on_chip else None
        return mending.call_mended(op, call, args, kwargs, settings.runs_on, work.is_wide, chip)


@functools.lru_cache(maxsize=4096)
def _is_watched(func: Callable[..., Any], has_recipe: bool | None) -> bool:
    """`has_recipe` is None outside a simulation."""
    op = op_name(func).partition(".")[0]
    if op in mending.WATCHED or has_recipe is None:
        return op in mending.WATCHED
    return isinstance(func, types.FunctionType) or _goes_to_chip(op, has_recipe)


def _goes_to_chip(op: str, has_recipe: bool) -> bool:
    return op not in NOT_COMPUTING and is_simulated(op, has_recipe)


def _is_narrow_weight(tensor: torch.Tensor) -> bool:
    return tensor.dtype in NARROW and is_weight(tensor)


def _under_rule(
    settings: Settings, op: str, overload: str, call: Any, /, *args: Any, **kwargs: Any
) -> Any:
    assert settings.ops is not None
    cast = with_casts(settings.ops, op, overload, args, kwargs)
    if cast is None:
        return call(*args, **kwargs)
    with torch.autocast(settings.runs_on, enabled=False):
        return call(*cast[0], **cast[1])


def _under_flags(settings: Settings, op: str, call: Any, /, *args: Any, **kwargs: Any) -> Any:
    kinds: tuple[str, ...] = (PRODUCTS[op].node, "matmul")
    if torch.is_autocast_enabled(settings.runs_on) or tensors_in((args, kwargs))[0].dtype in NARROW:
        kinds += ("sums",)
    wanted = settings.wanted(kinds)
    if not claims.is_contested() and torch_flags.in_force(wanted):
        return call(*args, **kwargs)
    with claims.Claim(wanted, is_firm=True, model=settings.resolved):
        return call(*args, **kwargs)


def call_under(work: Work | None, call: Callable[[], Any]) -> Any:
    """With no work, the ops of `call` do not pay for an outer module's mode."""
    modes = _OVERRIDES._get_current_function_mode_stack() if _C._len_torch_function_stack() else []
    for mode in modes:
        if not isinstance(mode, OpMode):
            continue
        if work is None and mode is modes[-1] and not torch.compiler.is_compiling():
            try:
                _C._pop_torch_function_stack()
                return call()
            finally:
                _C._push_on_torch_function_stack(mode)
        outer = mode.work
        try:
            mode.work = work
            return call()
        finally:
            mode.work = outer
    if work is None:
        return call()
    with OpMode(work):
        return call()
