"""Keeps a module's precision in its backward pass, which runs long after its forward."""

import contextlib
import functools
import re
import weakref
from typing import Any, NamedTuple

import torch

from mixprec.torch._applying.settings import Settings
from mixprec.torch._state import claims, torch_flags
from mixprec.torch._tensors import floats_in

_C: Any = torch._C

# For each kind of product, what the names of its nodes have in them.
_NODES = {
    "conv": "conv",
    "rnn": "rnn|lstm|gru",
    "matmul": "mm|mv|dot|matmul|linear|attention",
}


class _Owner(NamedTuple):
    """The module that made a node. Of two, the inner one compares greater."""

    order: tuple[int, int]
    settings: Settings
    kinds: tuple[str, ...]


def mark() -> int:
    """The number of the next node that autograd makes on this thread."""
    number: int = _C._autograd._get_sequence_nr()
    return number


def protect(
    output: Any, first: int, settings: Settings, kinds: tuple[str, ...], is_wide: bool
) -> None:
    """Gives the nodes made since `first` their flags and, in a float32 module, no autocast.

    Most backward passes need neither, so the nodes are found only once one is seen to.
    """
    last, device = mark(), settings.runs_on
    if last == first:
        return
    owner = _Owner((first, -last), settings, kinds)
    seen: set[int] = set()

    def leave_autocast(gradients: Any) -> None:
        torch.set_autocast_enabled(device, False)  # The engine restores it after the node.

    def on_gradient(gradient: torch.Tensor) -> None:
        wanted = settings.wanted(torch_flags.FLOAT32_KINDS + kinds)
        switches = len(claims.switching) > 0 or not torch_flags.in_force(wanted)
        is_cast = is_wide and torch.is_autocast_enabled(device)
        pending = [_C._current_autograd_node()] if switches or is_cast else []
        while pending:
            node = pending.pop()
            number = -1 if node is None else node._sequence_nr()
            if not first <= number < last or number in seen:
                continue
            seen.add(number)
            if is_cast:
                node.register_prehook(leave_autocast)
            if switches:
                _give_flags(node, owner)
            pending += [child for child, _ in node.next_functions]

    for tensor in floats_in(output):
        if tensor.grad_fn is not None:
            tensor.register_hook(on_gradient)  # type: ignore[no-untyped-call]


@functools.cache
def _kind_of(name: str) -> str | None:
    return next((kind for kind, words in _NODES.items() if re.search(words, name, re.I)), None)


def _give_flags(node: Any, owner: _Owner) -> None:
    # A custom function's backward is unknown code, and might wait for another thread.
    is_custom = isinstance(node, torch.autograd.function.BackwardCFunction)
    kind = _kind_of(node.name())
    if kind is None and not is_custom:
        return
    notes = node.metadata
    if "mixprec" in notes:
        notes["mixprec"] = max(owner, notes["mixprec"], key=lambda one: one.order)
        return
    notes["mixprec"] = owner
    held = contextlib.ExitStack()

    def enter(gradients: Any) -> None:
        _, settings, kinds = notes["mixprec"]
        if not is_custom:
            kinds = (kind, "matmul", *(one for one in kinds if one == "sums"))
        held.enter_context(claims.Claim(settings.wanted(kinds), not is_custom, settings.resolved))

        # No hook runs after an error, but the engine then drops its callbacks.
        def at_end() -> None:
            held.close()

        weakref.finalize(at_end, held.close)
        torch.autograd.Variable._execution_engine.queue_callback(at_end)

    node.register_prehook(enter)
    node.register_hook(lambda *gradients: held.close())
