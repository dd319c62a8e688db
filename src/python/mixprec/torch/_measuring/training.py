"""A training step: its gradients, where they overflow, and the updates that would be lost."""

import bisect
import dataclasses
from typing import Any

import torch
from torch import Tensor, nn

from mixprec._errors import Error, wrong_type
from mixprec.measure._runner import Drift, Measurements, ratio
from mixprec.torch._applying import backward
from mixprec.torch._measuring import statistics
from mixprec.torch._measuring.watch import Watch
from mixprec.torch._tensors import has_memory, is_narrow

_Key = tuple[str, str]
"""The names of a module and of one of its tensors."""


@dataclasses.dataclass
class Step:
    """What a backward pass leaves."""

    loss: Tensor
    weights: dict[_Key, Tensor]
    gradients: dict[_Key, Tensor]
    changed: dict[_Key, Tensor]
    """Where each buffer's values have changed."""

    def is_finite(self) -> bool:
        return all(map(statistics.is_finite, self.gradients.values()))


def buffers_of(names: dict[nn.Module, str]) -> dict[_Key, Tensor]:
    return {
        (name, key): x.detach().clone()
        for module, name in names.items()
        for key, x in module.named_buffers(recurse=False)
        if x.is_floating_point() and has_memory(x)
    }


def take_step(
    loss: Any, scale: float, names: dict[nn.Module, str], before: dict[_Key, Tensor]
) -> Step:
    """Inside the run's watch, so that a checkpoint computes again as it did at first."""
    check_loss(loss)
    if not loss.requires_grad:
        raise Error("the loss depends on no parameter that takes a gradient")
    torch.clear_autocast_cache()  # As the end of a region would, were it not inside a session.
    torch.autograd.backward(loss.float() * scale)
    with torch._C.DisableTorchFunction():
        weights: dict[_Key, Tensor] = {
            (name, key): x
            for module, name in names.items()
            for key, x in module.named_parameters(recurse=False)
        }
        gradients = {k: statistics.dense(x.grad) for k, x in weights.items() if x.grad is not None}
        changed = {
            key: x != before[key]
            for key, x in buffers_of(names).items()
            if key in before and x.shape == before[key].shape
        }
        weights = {key: x.detach() for key, x in (weights | before).items()}
    return Step(loss.detach(), weights, gradients, changed)


def check_loss(loss: Any) -> None:
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        raise wrong_type(loss, "a tensor with one element from the loss")


def compare_gradients(got: Step, exact: Step, scale: float, found: Measurements) -> float:
    """Gives the relative error of all of them together."""
    off = whole = 0.0
    for key, fine in exact.gradients.items():
        rough = got.gradients[key].float() / scale if key in got.gradients else 0 * fine
        own_off, own_whole = statistics.squared_error(rough, fine)
        off, whole = off + own_off, whole + own_whole
        module = found.modules[key[0]]
        drift = module.weight_gradient or Drift(statistics.range_for(fine.dtype))
        statistics.add_to(drift.exact, fine)
        # A module's weight comes before its bias, whose exact gradient may be zero.
        if module.weight_gradient is None or fine.ndim > 1:
            drift.error = max(drift.error, ratio(own_off, own_whole))
        module.weight_gradient = drift
    return ratio(off, whole)


def count_lost_updates(got: Step, exact: Step, learning_rate: float, found: Measurements) -> None:
    """An optimizer such as Adam moves each weight by about the learning rate."""
    for key, stored in got.weights.items():
        if not is_narrow(stored.dtype):
            continue
        if key in exact.gradients:
            direction = exact.gradients[key].sign()
            meant = direction != 0
            done = (stored.float() - learning_rate * direction).to(stored.dtype) != stored
        elif key in exact.changed and key in got.changed:
            meant, done = exact.changed[key], got.changed[key]
        else:
            continue
        if count := int(meant.sum()):
            module = found.modules[key[0]]
            module.lost_updates = max(module.lost_updates or 0, int((meant & ~done).sum()) / count)


class GradientTrap:
    """Finds the modules whose backward passes make infinities, and hands zeros on instead."""

    def __init__(self, watch: Watch, causes: dict[str, None]) -> None:
        self.causes = causes
        self._starts, self._owners = [0], [""]

        def note_owner(*_: Any) -> None:
            self._starts.append(backward.mark())
            self._owners.append(watch.stack[-1] if watch.stack else "")

        watch.on_enter.append(note_owner)
        watch.on_leave.append(note_owner)

    def set(self, loss: Tensor) -> None:
        pending: list[Any] = [loss.grad_fn]
        seen = set()
        while pending:
            node = pending.pop()
            if node is not None and node not in seen and not hasattr(node, "variable"):
                seen.add(node)
                self._watch(node)
                pending += [child for child, _ in node.next_functions]

    def _watch(self, node: Any) -> None:
        owner = self._owners[bisect.bisect(self._starts, node._sequence_nr()) - 1]

        def after(made: tuple[Tensor | None, ...], given: Any) -> Any:
            if all(x is None or statistics.is_finite(statistics.dense(x.real)) for x in made):
                return None
            self.causes[owner] = None
            return tuple(x if x is None else x.nan_to_num(0, 0, 0) for x in made)

        node.register_hook(after)
