"""What has really run, also when torch.compile traces it.

A compiled function has no side effects, but the tracer does call these functions, once. They take
only plain values, so objects go by their tokens.
"""

import itertools
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import torch

_Function = TypeVar("_Function", bound=Callable[..., Any])
_tokens = itertools.count(1)
_by_token: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def while_tracing(function: _Function) -> _Function:
    """As torch.compiler.assume_constant_result, which would import the whole compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


class Tracked:
    """Something whose uses are noted."""

    def __init__(self) -> None:
        self.token = next(_tokens)
        self.used: set[str] = set()
        _by_token[self.token] = self


def by_token(token: int) -> Any:
    return _by_token[token]


@while_tracing
def is_exporting() -> bool:
    """Older compilers take torch.compiler.is_exporting to be true whenever they trace it."""
    return torch.compiler.is_exporting()


def trace_only_inline(package: str) -> None:
    """Keeps the compiler from taking up the package's functions one by one after a graph break.

    They then run as they do without it, and the module's own code is still compiled.
    """
    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.DEFAULT)
    modules = [one for name, one in list(sys.modules.items()) if name.startswith(package)]
    members = [one for module in modules for one in vars(module).values()]
    members += [one for kind in members if isinstance(kind, type) for one in vars(kind).values()]
    functions = [one for one in members if isinstance(one, types.FunctionType)]
    pending = [one.__code__ for one in functions if one.__module__.startswith(package)]
    while pending:
        code = pending.pop()
        frames.set_code_exec_strategy(code, skip)
        pending += [one for one in code.co_consts if isinstance(one, types.CodeType)]
