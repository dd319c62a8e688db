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

from mixprec.torch import _backward, _region
from mixprec.torch._ops import call_under
from mixprec.torch._plan import Plan, Step
from mixprec.torch._simulate import call_simulated
from mixprec.torch._tensors import NARROW, map_tensors, widen, widened_copy
from mixprec.torch._usage import note, warn_if_flags_differ

_Method = Callable[..., Any]

# Weak references, by id. A governed class keeps its plan alive.
_plans: dict[int, Callable[[], Any]] = {}


def _device_of(plan: Plan, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    if len(plan.steps) > 1:
        for value in (*args, *kwargs.values()):
            if isinstance(value, torch.Tensor):
                # Tokens may come from the host, to be moved by the model itself.
                return (
                    value.device.type
                    if value.is_floating_point() or not value.is_cpu
                    else plan.device
                )
    return plan.device


def _inside(plan: Plan, step: Step, outside: _region.State) -> _region.State:
    """The autocast state inside the module."""
    was_on, was, cache = outside
    in_float32 = outside == _region.FLOAT32
    on = was_on or in_float32
    dtype = step.dtype or (was if on else step.default if step.opens or step.enabled else None)
    on = on or step.opens if step.enabled is None else step.enabled
    if on and dtype is torch.float32 and (step.dtype is not None or not was_on):
        return _region.FLOAT32
    if on and dtype is not None:
        return True, dtype, cache and not (plan.shares_weights and dtype is not was)
    if dtype is None or dtype is torch.float32:
        return (False, step.default or was, True) if in_float32 else (False, was, cache)
    return False, dtype, cache


def _run(plan: Plan, method: _Method, module: nn.Module, args: Any, kwargs: Any) -> Any:
    device = _device_of(plan, args, kwargs)
    step = plan.steps.get(device)
    if step is None:
        return method(module, *args, **kwargs)
    note(step.token)
    outside = _region.current(device)
    inside = _inside(plan, step, outside)
    is_wide = step.dtype is torch.float32
    statistics: list[tuple[torch.Tensor, torch.Tensor]] = []
    if is_wide:
        args, kwargs = map_tensors(widen, args), map_tensors(widen, kwargs)
    if is_wide or (plan.takes_float32 and args and args[0].dtype is torch.float32):
        weight = module._parameters.get("weight")
        if plan.has_narrow_weights or (weight is not None and weight.dtype in NARROW):
            module = widened_copy(module, statistics)

    def call() -> Any:
        if inside == outside:
            return method(module, *args, **kwargs)
        with _region.entering(device, inside):
            return method(module, *args, **kwargs)

    def call_with_rules() -> Any:
        return call_under(step.ops, call) if step.swaps_ops else call()

    def call_with_ops() -> Any:
        if plan.simulated is None:
            return call_with_rules()
        return call_simulated(plan.simulated, call_with_rules)

    if torch.compiler.is_compiling():
        if step.flags is not None:
            warn_if_flags_differ(step.token)
        output = call_with_ops()
    else:
        flags = None if step.flags is None or step.flags.in_force() else step.flags
        leaves_autocast = is_wide and outside[0]
        first = _backward.mark()
        if flags is None:
            output = call_with_ops()
        else:
            with flags.held():
                output = call_with_ops()
        if flags is not None or leaves_autocast:
            _backward.protect(output, first, device, flags, is_wide)

    for stored, updated in statistics:
        stored.copy_(updated)
    if outside == _region.FLOAT32 and inside[0]:
        # The float32 module around this one has no autocast that would widen the result.
        return map_tensors(widen, output)
    narrow = plan.narrow_result
    if narrow is not None and is_wide and inside != _region.FLOAT32:
        return map_tensors(lambda x: x.to(narrow) if x.dtype is torch.float32 else x, output)
    return output


def _under(plan: Plan, method: _Method) -> _Method:
    # The compiler cannot read objects from the closure of a widened copy's method, only numbers.
    key = id(plan)
    _plans[key] = weakref.ref(plan, lambda _: _plans.pop(key, None))

    def governed(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        return _run(_plans[key](), method, self, args, kwargs)

    return governed


def _instance_forward(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
    return module.__dict__["forward"](*args, **kwargs)


def _reduce(self: nn.Module, protocol: int) -> tuple[Any, ...]:
    return _blank, governance(self), self.__getstate__()  # type: ignore[no-untyped-call]


def _blank(base: type[nn.Module], plan: Plan, patched: bool) -> nn.Module:
    return object.__new__(governed_class(base, plan, patched))


def governed_class(base: type[nn.Module], plan: Plan, patched: bool) -> type[nn.Module]:
    """`patched` is for a module with a `forward` of its own, as accelerate's hooks give it."""
    forward = functools.wraps(base.forward)(
        _under(plan, _instance_forward if patched else base.forward)
    )
    members: dict[str, Any] = {
        # Other libraries look a model up by its class's name, and save that name.
        "__module__": base.__module__,
        "__qualname__": base.__qualname__,
        "__doc__": base.__doc__,
        "__reduce_ex__": _reduce,
        "_mixprec": (base, plan, patched),
        "forward": forward,
    }
    if patched:
        # A property beats the instance's attribute, which a function would not.
        members["forward"] = property(
            lambda self: types.MethodType(forward, self),
            lambda self, value: self.__dict__.update(forward=value),
        )
    generate = getattr(base, "generate", None)
    if callable(generate) and any(step.opens for step in plan.steps.values()):
        # It calls parts of the model, such as an encoder, without going through `forward`.
        members["generate"] = functools.wraps(generate)(_under(plan, generate))
    made: type[nn.Module] = type(base)(base.__name__, (base,), members)  # type: ignore[misc]
    return made


def governance(module: nn.Module) -> tuple[type[nn.Module], Plan, bool] | None:
    """The arguments of governed_class that made the module's class, if it did."""
    return getattr(type(module), "_mixprec", None)


def release(module: nn.Module) -> None:
    """Gives a governed module its own class back."""
    found = governance(module)
    if found is None:
        return
    derived: Any = type(module)
    if "_mixprec" in vars(derived):
        module.__class__ = found[0]
    else:
        # Someone has derived a class from ours since, as FSDP and parametrizations do.
        bases = [found[0] if "_mixprec" in vars(base) else base for base in derived.__bases__]
        module.__class__ = type(derived)(derived.__name__, tuple(bases), dict(vars(derived)))
