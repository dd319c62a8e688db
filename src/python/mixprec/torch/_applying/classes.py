"""Governing a module: its class is swapped for a subclass whose methods run under the policy.

Unlike hooks, that compiles without graph breaks and leaks nothing after an exception. The subclass
does nothing for a module without a seat, so a method that someone has kept outlives the policy.
"""

import functools
import inspect
import types
import weakref
from collections.abc import Callable, Generator
from typing import Any

import torch
from torch import nn
from torch.nn.utils import parametrize

from mixprec.torch._applying import storage
from mixprec.torch._applying.calls import Method, here, run, run_resting
from mixprec.torch._applying.entering import IN_METHOD, IN_WRAPPER, INSIDE
from mixprec.torch._applying.seat import Seat, holding, seat_of
from mixprec.torch._applying.survey import survey, survey_one

# Every call of a module asks this, and naming a device takes several times as long.
_is_any_autocast_enabled: Any = torch._C._is_any_autocast_enabled

# These are known to leave the weights alone, so autocast may keep its casts of them throughout.
_CACHING = ("forward", "generate")


def _governed(method: Method, leads_to: int) -> Method:
    def governed(self: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        seat = getattr(self, "_mixprec", None)
        if seat is None:
            return method(self, *args, **kwargs)
        beyond = here.place - seat.rests_at
        if beyond == 1 or (beyond == 0 and (not seat.may_mix or _is_any_autocast_enabled())):
            return method(self, *args, **kwargs)
        return (run_resting if beyond == 0 else run)(seat, method, leads_to, self, args, kwargs)

    # The compiler limits the number of versions of one code object.
    governed.__code__ = governed.__code__.replace(co_name=getattr(method, "__name__", "forward"))
    return governed


def _governed_generator(method: Method) -> Method:
    """Its body runs a step at a time, and the caller's own code runs between the steps."""

    def governed(self: nn.Module, /, *args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        steps = method(self, *args, **kwargs)
        advance: Any = steps.send
        # The arguments are passed on only to show what the method works on.
        step = _governed(lambda *_, **__: advance(value), IN_METHOD)
        value = None
        while True:
            try:
                result = step(self, *args, **kwargs)
            except StopIteration as end:
                return end.value
            try:
                value, advance = (yield result), steps.send
            except BaseException as error:
                value, advance = error, steps.throw

    return governed


def _own_methods(base: type[nn.Module]) -> dict[str, Method]:
    """Its forward, and the methods that PyTorch does not define."""
    members = {name: x for kind in reversed(base.__mro__) for name, x in vars(kind).items()}
    entry = "forward" if base.forward is not nn.Module.forward else "__call__"
    return {
        name: member
        for name, member in members.items()
        if isinstance(member, types.FunctionType)
        and member is not getattr(nn.Module, name, None)
        and (
            name == entry
            or not (
                name.startswith("__")
                or hasattr(nn.Module, name)
                or (member.__module__ or "").startswith("torch.")
                or inspect.iscoroutinefunction(member)
            )
        )
    }


def _wrap(name: str, method: Method) -> Method:
    if inspect.isgeneratorfunction(method):
        return functools.wraps(method)(_governed_generator(method))
    return functools.wraps(method)(_governed(method, INSIDE if name in _CACHING else IN_METHOD))


def _wrap_own_forward(module: nn.Module, forward: Any) -> Any:
    """For a forward that is the module's attribute, as accelerate's is. It keeps its kind."""
    if _beneath(forward) is not forward or not callable(forward):
        return forward
    if isinstance(forward, types.MethodType) and forward.__self__ is module:
        function: Any = functools.wraps(forward.__func__)(_governed(forward.__func__, IN_WRAPPER))
        function._mixprec_wraps = function, forward.__func__
        return types.MethodType(function, module)
    wrapper = functools.partial(_call_own_forward, module, forward)
    return functools.update_wrapper(wrapper, forward, updated=())


def _call_own_forward(module: nn.Module, forward: Method, /, *args: Any, **kwargs: Any) -> Any:
    seat = seat_of(module)
    if seat is None:
        return forward(*args, **kwargs)
    return run(seat, lambda _, *a, **k: forward(*a, **k), IN_WRAPPER, module, args, kwargs)


def _beneath(forward: Any) -> Any:
    """What _wrap_own_forward was given, if it made this."""
    if isinstance(forward, functools.partial) and forward.func is _call_own_forward:
        return forward.args[1]
    # functools.wraps copies the attribute to other wrappers, so it names its own.
    wrapper, given = getattr(forward, "_mixprec_wraps", (None, forward))
    if isinstance(forward, types.MethodType) and forward.__func__ is wrapper:
        return types.MethodType(given, forward.__self__)
    return forward


def _members(base: Any) -> dict[str, Any]:
    """Those that keep the policy in place."""

    def __setattr__(self: nn.Module, name: str, value: Any) -> None:  # noqa: N807
        if name == "forward" and seat_of(self) is not None:
            value = _wrap_own_forward(self, value)
        base.__setattr__(self, name, value)
        if name == "__class__" and seat_of(self) is not None:
            survey(self)  # FSDP2 does this last.

    def _apply(self: nn.Module, fn: storage.Convert, *args: Any, **kwargs: Any) -> Any:
        seat = seat_of(self)
        if seat is not None and seat.held is not None:
            fn = seat.held.through_cast(self, fn)
        result = base._apply(self, fn, *args, **kwargs)
        survey_one(self)
        return result

    @functools.wraps(base.load_state_dict)
    def load_state_dict(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        # With assign=True, the tensors are new and have the dtypes of the state dict.
        with storage.again_after(holding(self.modules())):
            result = base.load_state_dict(self, *args, **kwargs)
        survey(self)
        return result

    def __reduce_ex__(self: Any, protocol: int) -> Any:  # noqa: N807
        if stock_class(self) is not base or base.__reduce__ is not object.__reduce__:
            return base.__reduce_ex__(self, protocol)
        return _blank if seat_of(self) else object.__new__, (base,), self.__getstate__()

    return {
        "__setattr__": __setattr__,
        "_apply": _apply,
        "load_state_dict": load_state_dict,
        "__reduce_ex__": __reduce_ex__,
    }


_classes: "weakref.WeakValueDictionary[object, type[nn.Module]]" = weakref.WeakValueDictionary()


def governed_class(base: type[nn.Module]) -> type[nn.Module]:
    methods = _own_methods(base)
    key = (base, *methods.values())
    made = _classes.get(key)
    if made is None:
        members = {name: _wrap(name, method) for name, method in methods.items()} | _members(base)
        # Other libraries look a model up by its class's name, and save that name.
        members |= {name: getattr(base, name) for name in ("__module__", "__qualname__", "__doc__")}
        made = type(base)(
            base.__name__, (base,), {**members, "_mixprec_base": base, "_mixprec": None}
        )  # type: ignore[misc]
        _classes[key] = made
    return made


def _blank(base: type[nn.Module]) -> nn.Module:
    return object.__new__(governed_class(base))


def stock_class(module: nn.Module) -> type[nn.Module]:
    kind: type[nn.Module] = vars(type(module)).get("_mixprec_base", type(module))
    return kind


def govern(module: nn.Module, seat: Seat, class_for: Callable[[Any], type[nn.Module]]) -> None:
    """`class_for` is governed_class, remembered."""
    kind = type(module)
    if "_mixprec_base" in vars(kind) or not hasattr(kind, "_mixprec_base"):
        if parametrize.is_parametrized(module):
            # PyTorch edits this class, and takes it off again, so ours goes beneath it.
            kind.__bases__ = (class_for(kind.__bases__[0]),)
        else:
            module.__class__ = class_for(stock_class(module))
    module.__dict__["_mixprec"] = seat
    if "forward" in module.__dict__:
        module.__dict__["forward"] = _wrap_own_forward(module, module.__dict__["forward"])


def release(module: nn.Module) -> None:
    """A class that someone has derived from ours since, as FSDP does, stays and does nothing."""
    module.__dict__.pop("_mixprec", None)
    if stock_class(module) is not type(module):
        module.__class__ = stock_class(module)
    if "forward" in module.__dict__:
        module.__dict__["forward"] = _beneath(module.__dict__["forward"])
