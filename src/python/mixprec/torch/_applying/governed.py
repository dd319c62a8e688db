"""Running a module under its plan.

The module's class is swapped for a subclass whose `forward` has a real `with` block. Unlike hooks,
that compiles without graph breaks and leaks nothing after an exception.
"""

import functools
import types
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from mixprec.torch._applying import backward
from mixprec.torch._applying.ops import call_under
from mixprec.torch._applying.plan import Duties
from mixprec.torch._applying.settings import state_inside
from mixprec.torch._applying.simulate import call_simulated
from mixprec.torch._applying.usage import warn_if_flags_differ
from mixprec.torch._state import regions
from mixprec.torch._tensors import NARROW, map_tensors, widened, widened_copy

_Method = Callable[..., Any]

# Weak references, by id. A governed class keeps its duties alive.
_duties: dict[int, Callable[[], Any]] = {}


def _device_of(duties: Duties, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    if len(duties.settings) > 1:
        for value in (*args, *kwargs.values()):
            if isinstance(value, torch.Tensor):
                # Tokens may come from the host, to be moved by the model itself.
                return (
                    value.device.type
                    if value.is_floating_point() or not value.is_cpu
                    else duties.device
                )
    return duties.device


def _run(duties: Duties, method: _Method, module: nn.Module, args: Any, kwargs: Any) -> Any:
    device = _device_of(duties, args, kwargs)
    settings = duties.settings.get(device)
    if settings is None:
        return method(module, *args, **kwargs)
    outside = regions.current(device)
    inside = state_inside(settings.token, outside, duties.shares_weights)
    (was_on, _, _), (is_on, _, _) = outside, inside
    is_wide = settings.is_wide
    statistics: list[tuple[torch.Tensor, torch.Tensor]] = []
    if is_wide:
        args, kwargs = [widened(x) for x in args], {k: widened(x) for k, x in kwargs.items()}
    if is_wide or (duties.takes_float32 and args and args[0].dtype is torch.float32):
        weight = module._parameters.get("weight")
        if duties.has_narrow_weights or (weight is not None and weight.dtype in NARROW):
            module = widened_copy(module, statistics)

    def call() -> Any:
        if inside == outside:
            return method(module, *args, **kwargs)
        with regions.entering(device, inside):
            return method(module, *args, **kwargs)

    def call_with_rules() -> Any:
        return call_under(settings.ops, call) if settings.swaps_ops else call()

    def call_with_ops() -> Any:
        if duties.simulated is None:
            return call_with_rules()
        return call_simulated(duties.simulated, call_with_rules)

    if torch.compiler.is_compiling():
        if settings.flags is not None:
            warn_if_flags_differ(settings.token)
        output = call_with_ops()
    else:
        flags = None if settings.flags is None or settings.flags.in_force() else settings.flags
        leaves_autocast = is_wide and was_on
        first = backward.mark()
        if flags is None:
            output = call_with_ops()
        else:
            with flags.held():
                output = call_with_ops()
        if flags is not None or leaves_autocast:
            backward.protect(output, first, device, flags, is_wide)

    for stored, updated in statistics:
        stored.copy_(updated)
    if outside == regions.FLOAT32 and is_on:
        # The float32 module around this one has no autocast that would widen the result.
        return widened(output)
    narrow = duties.narrow_result
    if narrow is not None and is_wide and inside != regions.FLOAT32:
        return map_tensors(lambda x: x.to(narrow), output, lambda x: x.dtype is torch.float32)
    return output


def _under(duties: Duties, method: _Method) -> _Method:
    # The compiler cannot read objects from the closure of a widened copy's method, only numbers.
    key = id(duties)
    _duties[key] = weakref.ref(duties, lambda _: _duties.pop(key, None))

    def governed(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        return _run(_duties[key](), method, self, args, kwargs)

    return governed


def _instance_forward(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
    return module.__dict__["forward"](*args, **kwargs)


def _reduce(self: nn.Module, protocol: int) -> tuple[Any, ...]:
    return _blank, governance(self), self.__getstate__()  # type: ignore[no-untyped-call]


def _blank(base: type[nn.Module], duties: Duties, patched: bool) -> nn.Module:
    return object.__new__(governed_class(base, duties, patched))


def governed_class(base: type[nn.Module], duties: Duties, patched: bool) -> type[nn.Module]:
    """`patched` is for a module with a `forward` of its own, as accelerate's hooks give it."""
    forward = functools.wraps(base.forward)(
        _under(duties, _instance_forward if patched else base.forward)
    )
    members: dict[str, Any] = {
        # Other libraries look a model up by its class's name, and save that name.
        "__module__": base.__module__,
        "__qualname__": base.__qualname__,
        "__doc__": base.__doc__,
        "__reduce_ex__": _reduce,
        "_mixprec": (base, duties, patched),
        "forward": forward,
    }
    if patched:
        # A property beats the instance's attribute, which a function would not.
        members["forward"] = property(
            lambda self: types.MethodType(forward, self),
            lambda self, value: self.__dict__.update(forward=value),
        )
    generate = getattr(base, "generate", None)
    if callable(generate) and any(one.opens for one in duties.settings.values()):
        # It calls parts of the model, such as an encoder, without going through `forward`.
        members["generate"] = functools.wraps(generate)(_under(duties, generate))
    made: type[nn.Module] = type(base)(base.__name__, (base,), members)  # type: ignore[misc]
    return made


def governance(module: nn.Module) -> tuple[type[nn.Module], Duties, bool] | None:
    """The arguments of governed_class that made the module's class, if it did."""
    return getattr(type(module), "_mixprec", None)


def release(module: nn.Module) -> None:
    """Gives a governed module its own class back."""
    found = governance(module)
    if found is None:
        return
    base, _, _ = found
    derived: Any = type(module)
    if "_mixprec" in vars(derived):
        module.__class__ = base
    else:
        # Someone has derived a class from ours since, as FSDP and parametrizations do.
        bases = [base if "_mixprec" in vars(one) else one for one in derived.__bases__]
        module.__class__ = type(derived)(derived.__name__, tuple(bases), dict(vars(derived)))
