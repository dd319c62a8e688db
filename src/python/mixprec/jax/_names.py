"""The paths of the modules of flax and equinox, as scopes in a jaxpr's name stacks.

nnx and equinox keep no names, and have no hooks. So while a function is traced, Python's profiler
tells us of each call of a module's method, and the path is found among its parents' attributes.
"""

import contextlib
import itertools
import re
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

import jax
from jax._src import core

from mixprec import _core
from mixprec._errors import printable

_CORE: Any = core
_LIBRARIES = ("flax.linen", "flax.nnx", "equinox")
_MARK = "module:"
_MOST_NUMBERS = 5
# It is part of the key of JAX's caches, which must not give one module another's scopes.
_cache_key = jax.make_user_context()  # type: ignore[no-untyped-call, unused-ignore]
_keys = itertools.count()


def module_of(scopes: tuple[str, ...]) -> _core.Module:
    """From the scopes of an equation's name stack."""
    names = ["/".join(x for x in scopes if not x.startswith(_MARK))]
    if marks := [x.removeprefix(_MARK) for x in scopes if x.startswith(_MARK)]:
        names = [*_spellings(marks[-1]), *filter(None, names)]
    return _core.Module(printable(names[0]), other_names=[*map(printable, names[1:])])


def _spellings(path: str) -> list[str]:
    """linen writes layers[0] as layers_0, but a module may also really have such a name."""
    parts = re.split(r"_(?=\d+(?:[._]|$))", path, maxsplit=_MOST_NUMBERS) if "/" in path else [path]
    return [
        "".join(itertools.chain(*zip(parts, (*joints, ""), strict=True)))
        for joints in itertools.product("_.", repeat=len(parts) - 1)
    ]


@contextlib.contextmanager
def naming_modules() -> Iterator[None]:
    bases = [sys.modules[name].Module for name in _LIBRARIES if name in sys.modules]
    before = sys.getprofile()
    with contextlib.ExitStack() as keys:
        if bases:
            sys.setprofile(_Namer(tuple(bases), keys).on_event)
        try:
            yield
        finally:
            sys.setprofile(before)


class _Call(NamedTuple):
    frame: FrameType
    path: str
    trace: Any
    scope: contextlib.ExitStack


class _Namer:
    def __init__(self, bases: tuple[type, ...], keys: contextlib.ExitStack) -> None:
        self.bases, self.keys = bases, keys
        self.not_own = {name for base in bases for name in dir(base)} - {"__call__"}
        self.known: dict[int, tuple[Any, str]] = {}
        self.calls: list[_Call] = []
        self.start = sys._getframe(3)
        keys.enter_context(_cache_key(next(_keys)))

    def on_event(self, frame: FrameType, event: str, _: object) -> None:
        if event == "return" and self.calls and self.calls[-1].frame is frame:
            self.calls.pop().scope.close()
        elif event == "call" and frame.f_code.co_varnames[:1] == ("self",):
            name = frame.f_code.co_name
            is_public = name == "__call__" or not (name[0] in "_<" or name in self.not_own)
            if is_public and self._is_module(module := frame.f_locals.get("self")):
                self._enter(module, frame)

    def _enter(self, module: Any, frame: FrameType) -> None:
        trace = _CORE.get_opaque_trace_state()
        if not self.calls or trace != self.calls[-1].trace:  # A transform may cache this call.
            self.keys.enter_context(_cache_key(next(_keys)))
        call = _Call(frame, self._path_of(module, frame), trace, contextlib.ExitStack())
        call.scope.enter_context(jax.named_scope(_MARK + call.path))
        self.calls.append(call)

    def _is_module(self, value: object) -> bool:
        """equinox's own wrappers, such as those of its transforms, do not count."""
        return isinstance(value, self.bases) and not type(value).__module__.startswith("equinox._")

    def _modules_in(self, value: Any, path: str, seen: set[int]) -> Iterator[tuple[Any, str]]:
        if not isinstance(value, (dict, list, tuple, *self.bases)) or id(value) in seen:
            return
        seen.add(id(value))
        is_wrapper = isinstance(value, self.bases) and not self._is_module(value)
        if self._is_module(value):
            yield value, path
        parts: Any = vars(value) if isinstance(value, self.bases) else value
        for key, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
            yield from self._modules_in(part, path if is_wrapper else f"{path}.{key}", seen)

    def _path_of(self, module: Any, frame: FrameType) -> str:
        if hasattr(module, "_parent_ref"):  # linen knows.
            return "/" + ".".join(module.scope.path if module.scope else ())
        if id(module) not in self.known:
            root, path = self._copied(module, frame) if self.calls else self._root(module, frame)
            for part, name in self._modules_in(root, path, set()):
                self.known.setdefault(id(part), (part, name))
        return self.known[id(module)][1]

    def _visible(self, frame: FrameType, last: FrameType) -> Iterator[list[Any]]:
        """The modules that each of the callers has at hand, from the innermost one."""
        while frame is not last and frame.f_back is not None:
            frame = frame.f_back
            values = [*frame.f_locals.values(), *map(frame.f_globals.get, frame.f_code.co_names)]
            values += [x for value in values if type(value) is tuple for x in value]
            wrappers = [x for x in values if isinstance(x, self.bases) and not self._is_module(x)]
            values += [
                x
                for one in wrappers
                for x, _ in itertools.islice(self._modules_in(one, "", set()), 1)
            ]
            yield [x for x in values if self._is_module(x)]

    def _root(self, module: Any, frame: FrameType) -> tuple[Any, str]:
        """The outermost module at hand that has it, since a function can call a part of a model."""
        holders = {id(x): x for level in self._visible(frame, self.start) for x in level}
        depths = [
            (path.count("."), holder)
            for holder in (module, *holders.values())
            for part, path in self._modules_in(holder, "", set())
            if part is module
        ]
        return max(depths, key=lambda pair: pair[0])[1], ""

    def _copied(self, module: Any, frame: FrameType) -> tuple[Any, str]:
        """A transform has made it, and some caller still has the original."""
        parent = self.calls[-1]
        beneath = [x for x, path in self.known.values() if path.startswith(parent.path + ".")]
        for level in (*self._visible(frame, parent.frame), beneath):
            paths = {
                self.known[id(x)][1]
                for x in level
                if type(x) is type(module) and id(x) in self.known
            }
            if len(paths) == 1:
                return module, paths.pop()
        return module, parent.path
