"""Running an op that refuses the mix of dtypes which a policy has brought together.

A result keeps its dtype until it meets such an op, since narrowing it sooner could overflow. Calls
that PyTorch accepts are left alone. Outside a region, a torch function mode brings the calls here.
That would slow a whole model down, so in a region only these ops get a kernel on autocast's key.
"""

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch

from mixprec import _core
from mixprec.torch._applying.ops import overloads_of
from mixprec.torch._applying.usage import while_tracing
from mixprec.torch._products.table import PRODUCTS
from mixprec.torch._tensors import FLOATS, NARROW, is_weight, map_tensors, tensors_in

_C: Any = torch._C

_WITH_STATISTICS = ("batch_norm", "instance_norm")
_NORMS = ("layer_norm", "group_norm", *_WITH_STATISTICS)
_OTHERS = [
    "index_add",
    "index_copy",
    "index_put",
    "index_reduce",
    "scatter",
    "scatter_add",
    "scatter_reduce",
    "masked_scatter",
    "put",
    "lerp",
    "prelu",
    "grid_sample",
    "grid_sampler",
    "cross",
    "linalg_cross",
]
# Autocast refuses a 16-bit dtype other than its own in these.
_JOINS = ("cat", "stack")
# These are made of products that autocast casts.
_COMPOSITE = ("einsum", "tensordot")

_STRICT = frozenset([*PRODUCTS, *_NORMS, *_OTHERS])
_WRITERS = frozenset(["__setitem__", *(op + "_" for op in _STRICT)])
WATCHED = frozenset([*_STRICT, *_WRITERS, *_JOINS])


def _common_dtype(op: str, floats: list[torch.Tensor], is_wide: bool) -> torch.dtype | None:
    """None if PyTorch takes the operands as they are."""
    if op == "scaled_dot_product_attention":
        floats = floats[:3] + [mask for mask in floats[3:] if mask.dtype in NARROW]
    dtypes = [x.dtype for x in floats]
    if all(dtype is dtypes[0] for dtype in dtypes) or not any(one in NARROW for one in dtypes):
        return None
    if op in _WRITERS:
        return dtypes[0]
    has_wide_weights = all(dtype is torch.float32 for dtype in dtypes[1:])
    if op in _NORMS and has_wide_weights and (floats[0].is_cpu or op in _WITH_STATISTICS):
        return None
    weights = [x.dtype for x in floats if is_weight(x)] if op in PRODUCTS and not is_wide else []
    if weights and all(dtype is weights[0] for dtype in weights):
        return weights[0]  # A layer runs as it is stored.
    return torch.float64 if torch.float64 in dtypes else torch.float32


def _call_strict(op: str, call: Callable[..., Any], args: Any, kwargs: Any, is_wide: bool) -> Any:
    floats = [x for x in tensors_in((args, kwargs)) if x.dtype in FLOATS]
    dtype = _common_dtype(op, floats, is_wide)
    if dtype is None:
        return call(*args, **kwargs)
    args, kwargs = map_tensors(
        lambda x: x.to(dtype), (args, kwargs), lambda x: x.dtype in FLOATS and x.dtype is not dtype
    )
    result = call(*args, **kwargs)
    if op in _WITH_STATISTICS:
        used = [x for x in tensors_in((args, kwargs)) if x.dtype in FLOATS]
        for given, cast in zip(floats[1:], used[1:], strict=True):
            if given is not cast and not given.requires_grad and not is_weight(given):
                given.copy_(cast)
    return result


def call_mended(
    op: str,
    call: Callable[..., Any],
    args: Any,
    kwargs: Any,
    device: str,
    is_wide: bool,
    chip: _core.ModulePlan | None,
) -> Any:
    """`call` computes `op`, on `chip` if one is simulated. A float32 module narrows no operand."""
    is_on = torch.is_autocast_enabled(device)
    if op in _STRICT or op in _WRITERS:
        is_cast = is_on and (_autocast_casts(op, device) if chip is None else _chip_casts(op, chip))
        if not is_cast:
            return _call_strict(op, call, args, kwargs, is_wide)
    if is_on and op in _JOINS:
        if all(x.dtype is not _other_narrow(device) for x in tensors_in((args, kwargs))):
            return call(*args, **kwargs)
        with torch.autocast(device, enabled=False):
            return call(*args, **kwargs)
    return call(*args, **kwargs)


def is_about_dtypes(error: RuntimeError, op: str, args: Any, kwargs: Any, device: str) -> bool:
    """Whether to make the call again in float32. A rare op that no table has shows itself so."""
    dtypes = {x.dtype for x in tensors_in((args, kwargs)) if x.dtype in FLOATS}
    is_foreign = torch.is_autocast_enabled(device) and _other_narrow(device) in dtypes
    is_repeatable = type(error) is RuntimeError and computes(op) and "out" not in kwargs
    return (len(dtypes) > 1 or is_foreign) and is_repeatable


def _other_narrow(device: str) -> torch.dtype:
    return torch.float16 if torch.get_autocast_dtype(device) is torch.bfloat16 else torch.bfloat16


@functools.cache
def _computes(op: str) -> bool:
    results = [result for one in overloads_of(op) for result in one._schema.returns]
    return any("Tensor" in str(x.type) for x in results) and not any(x.alias_info for x in results)


@while_tracing
def computes(op: str) -> bool:
    """Whether the op gives a new tensor, so that it can be given copies of its operands."""
    return _computes(op)


def _autocast_key(device: str) -> Any:
    keys = _C.DispatchKey.__members__
    return next((keys[name] for name in keys if name.lower() == f"autocast{device}"), None)


@functools.cache
def _stock_autocast_casts(op: str, device: str) -> bool:
    key, overloads = _autocast_key(device), overloads_of(op)
    if op in _COMPOSITE or (op in PRODUCTS and not overloads):
        return True
    return key is not None and any(
        _C._dispatch_has_kernel_for_dispatch_key(one.name(), key) for one in overloads
    )


@while_tracing
def _autocast_casts(op: str, device: str) -> bool:
    return _stock_autocast_casts(op, device)


def _chip_casts(op: str, plan: _core.ModulePlan) -> bool:
    return op in _COMPOSITE or any(plan.casts(f"{op}.{x._overloadname}") for x in overloads_of(op))


users: "weakref.WeakSet[object]" = weakref.WeakSet()
"""The models that need the kernels. Removing a kernel is not safe while other threads run, so
without any user each passes its call on as it is."""

_library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
_installed: set[tuple[str, bool]] = set()
_installing = threading.Lock()


def _kernel(op: str, overload: Any, key: Any) -> Callable[..., Any]:
    below = _C._dispatch_keyset_full_after(key)

    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        call = functools.partial(overload.redispatch, keys & below)
        return _call_strict(op, call, args, kwargs, False) if users else call(*args, **kwargs)

    return kernel


def mend_in_regions(model: object, device: str, has_narrow_weights: bool) -> None:
    """Norms are called often, and need a kernel only beside 16-bit weights."""
    users.add(model)
    for for_norms in (False, True) if has_narrow_weights else (False,):
        if (device, for_norms) in _installed:
            continue
        with _installing:
            key = _autocast_key(device)
            if key is not None and (device, for_norms) not in _installed:
                for op in _NORMS if for_norms else (_STRICT | _WRITERS) - {*_NORMS}:
                    for one in () if _stock_autocast_casts(op, device) else overloads_of(op):
                        _library.impl(one, _kernel(op, one, key), key.name, with_keyset=True)  # type: ignore[no-untyped-call]
            _installed.add((device, for_norms))
