"""Computing a product again on each rung, once its gradient g is known.

With d as the difference from float32, the sum of (g x d) squared is its effect there. Rounding a
weight costs more than multiplying a few rows by it, so a linear layer keeps a sample of its rows
from all batches, and is replayed once.
"""

import contextlib
import dataclasses
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mixprec.measure._runner import Measured
from mixprec.torch._measuring.preserving import drawing_from
from mixprec.torch._measuring.statistics import pieces, squares
from mixprec.torch._simulating.kernels import call_simulated
from mixprec.torch._simulating.layer import Simulated
from mixprec.torch._state import claims, regions, torch_flags
from mixprec.torch._state.full_precision import in_full_precision
from mixprec.torch._tensors import NARROW, dtype_named, tensors_in

_ROWS = 128
_INPUT_AT = {"linear": 0, "addmm": 1}


@dataclasses.dataclass
class Replay:
    """One call of a product, on float32 twins."""

    module: Measured
    op: str
    func: Any
    args: list[Any]
    kwargs: dict[str, Any]
    are_weights: list[bool]
    """For each of its tensors."""
    drawn: Tensor | None
    """The random state from before the call."""
    layers: list[tuple[Simulated, list[int]]]
    """Each way to compute it, with the rungs that do so."""

    def score(self, gradient: Tensor) -> None:
        exact = self._compute(None, gradient.device)
        for layer, rungs in self.layers:
            parts = pieces(gradient, self._compute(layer, gradient.device), exact)
            steps = ((g * (rough.float() - fine)).where(g != 0, 0) for g, rough, fine in parts)
            self.module.add_effect(rungs, sum(map(squares, steps)))

    def _compute(self, layer: Simulated | None, device: torch.device) -> Any:
        """Without a layer, in float32."""
        with contextlib.ExitStack() as stack:
            if self.drawn is not None:
                stack.enter_context(drawing_from(self.drawn, device))
            if layer is None:
                with in_full_precision(device.type):
                    return self.func(*self.args, **self.kwargs)
            dtype, weights = dtype_named(layer.settings.plan.region.dtype), layer.simulation.weights
            state = (True, dtype, False) if dtype in NARROW else regions.FLOAT32
            stack.enter_context(regions.entering(device.type, state))
            stack.enter_context(claims.Claim(layer.settings.wanted(torch_flags.FLOAT32_KINDS)))
            stack.callback(weights.clear)  # A copy for each rung would take too much memory.
            tensors = tensors_in((self.args, self.kwargs))
            for twin, is_weight in zip(tensors, self.are_weights, strict=False):
                if is_weight:
                    weights.add(twin)
            return call_simulated(layer, self.op, self.func, *self.args, **self.kwargs)


class _Rows(NamedTuple):
    """A priority sample: those with the largest sizes, each divided by a uniform number."""

    inputs: Tensor
    gradients: Tensor
    sizes: Tensor
    priorities: Tensor

    def best(self, count: int) -> "_Rows":
        chosen = self.priorities.topk(min(count, len(self.priorities))).indices
        return _Rows(*(part[chosen] for part in self))


class Replays:
    def __init__(self) -> None:
        self._waiting: dict[object, tuple[Replay, _Rows]] = {}
        self._luck = torch.Generator().manual_seed(0)

    def add(self, replay: Replay, can_wait: bool, gradient: Tensor | None) -> None:
        """It can wait if its weight and its bias are parameters, which the next batch has too."""
        if gradient is None:
            return
        gradient, at = gradient.nan_to_num(0, 0, 0), _INPUT_AT.get(replay.op)
        if at is None or not can_wait or replay.kwargs or replay.args[at + 1].ndim != 2:
            replay.score(gradient)
            replay.args = []
            return
        inputs, gradient = (x.reshape(-1, x.size(-1)) for x in (replay.args[at], gradient))
        sizes = (gradient.norm(dim=1).double() * inputs.norm(dim=1)).square().nan_to_num(0) + 1e-300
        luck = 1 - torch.rand(len(inputs), generator=self._luck).to(sizes.device)
        rows, weight = _Rows(inputs, gradient, sizes, sizes / luck), replay.args[at + 1]
        key, replay.args[at] = (id(replay.module), weight.data_ptr(), weight.shape), None
        if key in self._waiting:
            rows = _Rows(*map(torch.cat, zip(self._waiting[key][1], rows, strict=True)))
        self._waiting[key] = replay, rows.best(_ROWS + 1)

    def finish(self) -> None:
        while self._waiting:
            replay, rows = self._waiting.popitem()[1]
            least = rows.priorities[_ROWS] if len(rows.sizes) > _ROWS else 0
            inputs, gradients, sizes, _ = rows.best(_ROWS)
            stands_for = (least / sizes).clamp(min=1)
            # A chip may take a recipe only for whole blocks of rows.
            padding = 0, 0, 0, -len(inputs) % 32
            replay.args[_INPUT_AT[replay.op]] = torch.nn.functional.pad(inputs, padding)
            replay.score(
                torch.nn.functional.pad(gradients * stands_for.sqrt().float()[:, None], padding)
            )
