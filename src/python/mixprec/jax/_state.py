"""Letting a traced function change its arguments, as it can when it is called directly."""

import functools
import importlib
import sys
import types
from collections.abc import Callable
from typing import Any

import jax

_Partial: Any = jax.tree_util.Partial
Transform = Callable[[Callable[..., Any]], Callable[..., Any]]


def call_with_state(transform: Transform, function: Any, args: Any, kwargs: Any) -> Any:
    """Calls `transform(function)`, which works on copies, and takes their changes back."""

    def giving_state(function: Any, args: Any, kwargs: Any) -> Any:
        return function(*args, **kwargs), (args, kwargs)

    if "flax.nnx" in sys.modules:
        result, after = _call_with_nnx(transform, giving_state, (_opened(function), args, kwargs))
    else:
        result, after = transform(functools.partial(giving_state, function))(args, kwargs)
    _take_back((args, kwargs), after)
    return result


def _is_nnx(value: object) -> bool:
    nnx = sys.modules.get("flax.nnx")
    return nnx is not None and isinstance(value, nnx.Pytree | nnx.Variable)


def _opened(function: Any) -> Any:
    """A method or a partial function as a pytree, if it holds state."""
    if isinstance(function, types.MethodType) and _is_nnx(function.__self__):
        return _Partial(function.__func__, function.__self__)
    if isinstance(function, functools.partial) and any(
        map(_is_nnx, (function.func, *function.args, *function.keywords.values()))
    ):
        return _Partial(
            lambda f, *args, **kwargs: f(*args, **kwargs),
            function.func,
            *function.args,
            **function.keywords,
        )
    return function


def _call_with_nnx(transform: Transform, function: Any, args: Any) -> Any:
    """By nnx's own means. An object of an outer trace cannot change, and it passes as it is."""
    lifting = importlib.import_module("flax.nnx.transforms.general")

    def is_outer(value: object) -> bool:
        try:
            lifting.extract.check_consistent_aliasing(value, None)
        except ValueError:
            return True
        return False

    def hidden(tree: Any) -> Any:
        return jax.tree.map(
            lambda x: _Outer(x) if _is_nnx(x) and is_outer(x) else x, tree, is_leaf=_is_nnx
        )

    def shown(tree: Any) -> Any:
        return jax.tree.map(
            lambda x: x.value if isinstance(x, _Outer) else x, tree, is_leaf=_is_nnx
        )

    merged = lifting.merge_inputs(lambda *given: hidden(function(*shown(given))))
    return shown(lifting.split_inputs(transform(merged))(*hidden(args)))


class _Outer:
    """A leaf to JAX and to nnx."""

    def __init__(self, value: object) -> None:
        self.value = value


def _take_back(given: Any, after: Any) -> bool:
    """Makes `given` like `after`, and says whether it could do so in place."""
    old: Any
    old, new = (jax.tree.flatten(x, is_leaf=_is_nnx) for x in (given, after))
    if old[1] == new[1] and all(x is y for x, y in zip(old[0], new[0], strict=True)):
        return True
    if type(given) is not type(after) or jax.tree_util.treedef_is_leaf(old[1]) and old[0]:
        return False
    if isinstance(given, tuple):
        return len(given) == len(after) and all([*map(_take_back, given, after)])
    if isinstance(given, list):
        kept = [x if _take_back(x, y) else y for x, y in zip(given, after, strict=False)]
        given[:] = kept + after[len(kept) :]
        return True
    parts = given if isinstance(given, dict) else getattr(given, "__dict__", None)
    if parts is None or getattr(getattr(given, "__dataclass_params__", None), "frozen", False):
        return False
    changed = after if isinstance(after, dict) else vars(after)
    for key in parts.keys() - changed.keys():
        del parts[key]
    parts.update(
        {k: x for k, x in changed.items() if k not in parts or not _take_back(parts[k], x)}
    )
    return True
