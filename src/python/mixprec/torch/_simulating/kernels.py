"""Putting a chip's autocast and its products in place of the CPU's, for one op at a time.

The kernels are on the autocast key of a device that PyTorch itself has none for. So they lie above
autograd, and they also get the ops that PyTorch makes others of, such as an einsum's products.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mixprec import _core
from mixprec.measure._coverage import Computed
from mixprec.torch._applying.ops import decide, is_composite, overloads_of
from mixprec.torch._applying.usage import by_token
from mixprec.torch._products.table import PRODUCTS, Product
from mixprec.torch._simulating.layer import Simulated
from mixprec.torch._simulating.multiply import Call
from mixprec.torch._state import regions
from mixprec.torch._tensors import FLOATS, NARROW, has_memory, map_tensors, tensors_in, widened

_C: Any = torch._C
_KEY = _C.DispatchKey.AutocastHPU
_OURS, _CPUS = _C.DispatchKeySet(_KEY), _C.DispatchKeySet(_C.DispatchKey.AutocastCPU)
_BELOW = _C._dispatch_keyset_full_after(_KEY)

# A copy of a weight is a weight, and so are some of a stack of experts. Each needs this rank.
_COPIES = dict.fromkeys(
    ["to", "type_as", "double", "float", "half", "bfloat16", "clone", "contiguous", "reshape"], 2
)
_COPIES |= dict.fromkeys(["__getitem__", "index_select"], 3)


class _Here(threading.local):
    layer: Any = None
    region: torch.dtype | None = None
    cast_by: str | None = None
    """The op that autocast has decided. Nothing is cast again inside it."""


_here = _Here()


@functools.cache
def is_simulated(op: str, has_recipe: bool) -> bool:
    """False for an op that every chip runs as the CPU does, so that it can skip the kernels."""
    if op in _COPIES:
        return has_recipe
    overloads = overloads_of(op)
    if op in PRODUCTS or op.rstrip("_") in PRODUCTS or op in _listed_families() or not overloads:
        return True
    is_view = all(x.alias_info for one in overloads for x in one._schema.returns)
    return not is_view and is_composite(op)


@functools.cache
def _listed_families() -> set[str]:
    return {op.partition(".")[0] for op in _core.listed_ops()}


def call_simulated(
    layer: Simulated, op: str, call: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """`call` computes `op` in the module's own code."""
    if not _is_installed.is_set():
        _install()
    if op in PRODUCTS and PRODUCTS[op].node == "rnn":
        return _recurrent(layer, op, call, args, kwargs)
    outer = _here.layer, _here.region, _here.cast_by
    _here.layer, _here.cast_by = layer, None
    _here.region = regions.dtype_if_on(regions.current(layer.settings.runs_on))
    try:
        if op in _COPIES:
            return _copy(op, call, args, kwargs)
        # Another library's op has no kernel of ours, and a linear layer saves time by needing none.
        if op in PRODUCTS and ("::" in op or (op == "linear" and not kwargs)):
            return _product(PRODUCTS[op], op, call, args, kwargs)
        return _on_key(call, *args, **kwargs)
    finally:
        _here.layer, _here.region, _here.cast_by = outer


def _on_key(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    included, excluded = _C._dispatch_tls_local_include_set(), _C._dispatch_tls_local_exclude_set()
    if _here.layer.simulation.chip is not None:
        excluded |= _CPUS
    with _C._ForceDispatchKeyGuard(included | _OURS, excluded - _OURS):
        return call(*args, **kwargs)


def _recurrent(layer: Simulated, op: str, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    weights = next(x for x in args[2:] if isinstance(x, list) and x and x[0].ndim == 2)
    count = args[0].shape[:-1].numel() * sum(x.numel() for x in weights if x.ndim == 2)
    _leave_out(layer, op, "recurrent layers are not simulated", count)
    return call(*args, **kwargs)


def _leave_out(layer: Simulated, op: str, reason: str, multiplications: int) -> None:
    shortfall = reason if layer.simulation.chip not in (None, "host") else ""
    layer.tally[Computed(op, "forward", "", shortfall)] += multiplications


def _casts(op: str, floats: list[Tensor], has_dtype_arg: bool = False) -> list[torch.dtype]:
    """Widening the inputs stands for a dtype argument, since it gives the same result."""
    settings, region = _here.layer.settings, _here.region
    if region is None or _here.cast_by is not None:
        return [x.dtype for x in floats]
    inputs = tuple((x.dtype, "cpu" if x.is_cpu else x.device.type) for x in floats)
    return _decide_once(settings.token, op, region, inputs, has_dtype_arg)


@functools.lru_cache(maxsize=4096)
def _decide_once(
    token: int, op: str, region: torch.dtype, inputs: Any, has_dtype_arg: bool
) -> list[torch.dtype]:
    settings = by_token(token)
    if settings.ops is not None and (label := settings.ops.label(op)):
        settings.ops.used.add(label)
    dtypes, dtype_arg = decide(settings.plan, settings.runs_on, op, region, inputs, has_dtype_arg)
    return [dtype_arg or dtype for dtype in dtypes]


def _floats(args: Any, kwargs: Any) -> list[Tensor]:
    return [x for x in tensors_in([*args, *kwargs.values()]) if x.dtype in FLOATS]


def _autocast(op: str, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    layer, outer = _here.layer, _here.cast_by
    if layer.simulation.chip is None:
        return call(*args, **kwargs)
    floats = _floats(args, kwargs)
    may_cast = _here.region is not None and not layer.simulation.casts_only_products
    if may_cast and outer is None and layer.settings.plan.casts(op):
        has_dtype_arg = any(isinstance(x, torch.dtype) for x in (*args, *kwargs.values()))
        dtypes = iter(_casts(op, floats, has_dtype_arg))
        args, kwargs = map_tensors(
            lambda x: _copy("to", Tensor.to, (x, next(dtypes)), {}),
            (args, kwargs),
            lambda x: x.dtype in FLOATS,
        )
        _here.cast_by = op
    try:
        return call(*args, **kwargs)
    except RuntimeError as error:
        # The chip has 16-bit kernels that the CPU lacks.
        if "not implemented for" not in str(error) or floats[0].dtype not in NARROW:
            raise
        return _rounded_once(floats[0].dtype, call, args, kwargs)
    finally:
        _here.cast_by = outer


def _rounded_once(dtype: torch.dtype, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    result = call(*widened(args), **widened(kwargs))
    return map_tensors(lambda x: x.to(dtype), result, Tensor.is_floating_point)


def _log_softmax(op: str, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Unlike a GPU's, the CPU's 16-bit kernel rounds its sum, so a small loss becomes zero."""
    if _here.layer.settings.plan.device == _here.layer.settings.runs_on:
        return call(*args, **kwargs)
    return _rounded_once(args[0].dtype, call, args, kwargs)


def _product(product: Product, op: str, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """It also takes the overloads that write their result, which autocast leaves alone."""
    layer, family = _here.layer, op.partition(".")[0]
    given = {name: x for name, x in kwargs.items() if name != "out"}
    target = args[0] if family.endswith("_") else kwargs.get("out")
    floats = _floats(args, given)
    dtypes = _casts(op, floats)
    assert product.lowering is not None
    with _C._ExcludeDispatchKeyGuard(_OURS):
        # Only attention's mask can have a dtype of its own.
        is_usual = len({*dtypes[:3]}) == 1 and dtypes[0] is not torch.float64
        if not is_usual or not all(x.numel() for x in floats[:2]):
            return _autocast(op, call, args, kwargs)
        if not all(map(has_memory, floats)):
            result = _autocast(op, call, args, kwargs)
            reason = "sparse, nested, batched and subclassed tensors are not simulated"
            _leave_out(layer, family, reason, result.numel() * floats[0].size(-1))
            return result
        casts = dict(zip((x.dtype for x in floats), dtypes, strict=True))
        times = Call(layer, _here.region, _here.cast_by or op, product.node, casts, dtypes[0])
        if layer.simulation.chip is None:
            result = call(*args, **kwargs)
            args, given = map_tensors(_shape_only, (args, given), lambda x: x.dtype in FLOATS)
            product.lowering(times, *args, **given)
            return result
        with _C._DisableAutocast():
            result = product.lowering(times, *args, **given).to(dtypes[0])
    if target is None:
        return result
    return (target if target.shape == result.shape else target.resize_as_(result)).copy_(result)


def _shape_only(tensor: Tensor) -> Tensor:
    shape, weights = torch.empty_like(tensor, device="meta"), _here.layer.simulation.weights
    if tensor in weights:
        weights.add(shape)
    return shape


def _copy(op: str, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    result, weights = call(*args, **kwargs), _here.layer.simulation.weights
    if (
        _here.layer.has_recipe
        and args
        and has_memory(args[0])
        and args[0].ndim >= _COPIES[op.partition(".")[0]]
        and args[0] in weights
    ):
        weights.add(result)
    return result


_installing, _is_installed = threading.Lock(), threading.Event()
_libraries: list[Any] = []


def _install() -> None:
    with _installing:
        if _is_installed.is_set():
            return
        handlers: dict[str, Any] = dict.fromkeys(_core.listed_ops(), _autocast)
        handlers["_log_softmax.default"] = _log_softmax
        handlers["clone.default"] = _copy  # An einsum copies its operands.
        for family, product in PRODUCTS.items():
            overloads = f"{family}.default", f"{family}.out", f"{family}_.default"
            if product.lowering is not None:
                handlers |= dict.fromkeys(overloads, functools.partial(_product, product))
        make: Any = torch.library.Library
        _libraries.extend([make("_", "IMPL"), make("aten", "IMPL")])
        _libraries[0].fallback(torch.library.fallthrough_kernel, _KEY.name)
        for op, handler in handlers.items():
            family, _, name = op.partition(".")
            overload = getattr(getattr(torch.ops.aten, family, None), name, None)
            if overload is not None:
                kernel = functools.partial(_kernel, handler, op, overload)
                _libraries[1].impl(overload, kernel, _KEY.name, with_keyset=True)
        _is_installed.set()


def _kernel(handler: Any, op: str, overload: Any, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
    with _C.DisableTorchFunction():
        return handler(op, functools.partial(overload.redispatch, keys & _BELOW), args, kwargs)
