"""Scopes and regions, as context managers and decorators."""

import functools
import inspect
import threading
import types
from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from typing import Any, TypeVar, cast

from mixprec import _core
from mixprec._errors import boolean, call_site, dtype_name, text, wrong_type
from mixprec._policies.policy import Policy, PolicyLike

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Scope:
    """Changes what this thread sees, inside a `with` block or a decorated function.

    One object can be entered many times and on many threads, and scopes can end in any order. While
    a task or a generator is suspended inside a `with` block, other code on the thread sees the
    scope too. A decorated coroutine or generator has it only while it runs.
    """

    __module__ = "mixprec"

    def __init__(self, open_one: Callable[[], _core.OpenScope]) -> None:
        self._open_one = open_one
        self._open: list[tuple[int, _core.OpenScope]] = []
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        opened = self._open_one()
        with self._lock:
            self._open.append((threading.get_ident(), opened))

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            # A generator can end on another thread than the one on which it began.
            own = [entry for entry in self._open if entry[0] == threading.get_ident()]
            entry = (own or self._open)[-1]
            self._open.remove(entry)
        entry[1].close()

    def __call__(self, function: _Function) -> _Function:
        """Runs `function` in this scope."""
        if not callable(function):
            raise wrong_type(function, "a function to decorate")

        def plain(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            return (yield from self._stepwise(function(*args, **kwargs)))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            return await self._stepwise(function(*args, **kwargs))

        async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            inner = function(*args, **kwargs)
            step = inner.asend(None)
            while True:
                try:
                    item = await self._stepwise(step)
                except StopAsyncIteration:
                    return
                try:
                    step = inner.asend((yield item))
                except BaseException as error:
                    step = inner.athrow(error)

        wrapper: Callable[..., Any] = plain
        if inspect.isgeneratorfunction(function):
            wrapper = generator
        elif inspect.iscoroutinefunction(function):
            wrapper = coroutine
        elif inspect.isasyncgenfunction(function):
            wrapper = async_generator
        return cast(_Function, functools.wraps(function)(wrapper))

    @types.coroutine
    def _stepwise(self, steps: Any) -> Any:
        """Drives a generator or a coroutine, and leaves the scope whenever that is suspended."""
        resume, value = steps.send, None
        while True:
            try:
                with self:
                    item = resume(value)
            except StopIteration as stop:
                return stop.value
            try:
                resume, value = steps.send, (yield item)
            except BaseException as error:
                resume, value = steps.throw, error


def override(settings: PolicyLike) -> Scope:
    """Lays settings over the thread's view. Each covers its whole subtree, and module rules too."""
    return Scope(functools.partial(_core.open_override, Policy(settings)._native, call_site()))


def scoped_policy(policy: PolicyLike) -> Scope:
    """Makes `policy` the thread's whole view, as a worker needs for a current_policy()."""
    return Scope(functools.partial(_core.open_policy, Policy(policy)._native))


def module(path: str) -> Scope:
    """Applies the rules that the thread's policy has for a module whenever this is entered."""
    handle = _core.ModuleHandle(text(path, "model.layers.0"))
    return Scope(functools.partial(_core.open_module, handle))


def modules(names: Iterable[str]) -> dict[str, Scope]:
    """module() for each of a model's modules. Under these, a range can count from the end."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise wrong_type(names, "a list of names such as ['lm_head']")
    paths = [text(name, "model.layers.0") for name in names]
    handles = zip(paths, _core.module_handles(paths), strict=True)
    return {path: Scope(functools.partial(_core.open_module, handle)) for path, handle in handles}


def autocast(device: str, dtype: object = None, enabled: bool = True) -> Scope:
    """A region of mixprec's autocast. Without a dtype it has the enclosing one, or the policy's."""
    name = None if dtype is None else dtype_name(dtype)
    arguments = text(device, "cuda"), name, boolean(enabled, "enabled")
    return Scope(functools.partial(_core.open_autocast, *arguments))


def no_autocast() -> Scope:
    """Turns mixprec's autocast off for every device."""
    return Scope(_core.open_no_autocast)


def xla_autocast(
    hardware: str, dtype: object = None, enabled: bool = True, *, cuda_runtime: bool = True
) -> Scope:
    """torch_xla's autocast region, whose meaning depends on the chip."""
    name = None if dtype is None else dtype_name(dtype)
    switches = boolean(enabled, "enabled"), boolean(cuda_runtime, "cuda_runtime")
    return Scope(
        functools.partial(_core.open_xla_autocast, text(hardware, "tpu_v4"), name, *switches)
    )
