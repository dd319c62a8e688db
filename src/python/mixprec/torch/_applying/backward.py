"""Keeps a module's precision in its backward pass, which runs long after its forward."""

from typing import Any

import torch

from mixprec.torch._state import torch_flags
from mixprec.torch._tensors import tensors_in

_C: Any = torch._C


def mark() -> int:
    """The number of the next node that autograd makes on this thread."""
    number: int = _C._autograd._get_sequence_nr()
    return number


def protect(
    output: Any, first: int, device: str, flags: torch_flags.DeviceFlags | None, is_wide: bool
) -> None:
    """Gives the nodes made since `first` their flags and, in a float32 module, no autocast.

    Most backward passes need neither, so the nodes are found only once one is seen to.
    """
    last = mark()
    seen: set[int] = set()

    def on_gradient(gradient: torch.Tensor) -> None:
        switches = flags is not None and not flags.in_force()
        if not switches and not (is_wide and torch.is_autocast_enabled(device)):
            return
        before = torch_flags.snapshot()

        def enter(gradients: Any) -> None:
            if is_wide:
                torch.set_autocast_enabled(device, False)  # The engine restores it after the node.
            if switches and flags is not None:
                torch_flags.write(flags.flags)

        pending = [_C._current_autograd_node()]
        while pending:
            node = pending.pop()
            if (
                node is None
                or not first <= node._sequence_nr() < last
                or node._sequence_nr() in seen
            ):
                continue
            seen.add(node._sequence_nr())
            node.register_prehook(enter)
            if switches:
                node.register_hook(lambda *gradients: torch_flags.write(before))
            pending += [child for child, _ in node.next_functions]

    for tensor in tensors_in(output):
        if tensor.grad_fn is not None:
            tensor.register_hook(on_gradient)  # type: ignore[no-untyped-call]
