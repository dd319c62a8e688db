"""A probe that also finds what each product would lose on each rung of a ladder.

Once a product's gradient is known, it is replayed as each rung has it.
"""

import collections
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mixprec.measure._coverage import Shape
from mixprec.measure._runner import Measurements
from mixprec.torch._measuring.metrics import Seed
from mixprec.torch._measuring.preserving import Journal
from mixprec.torch._measuring.probe import Probe
from mixprec.torch._measuring.replays import Replay, Replays
from mixprec.torch._measuring.rounding import OpCall
from mixprec.torch._simulating.layer import Simulated
from mixprec.torch._tensors import is_weight, map_tensors

Layers = dict[str, Simulated]

_FLOAT32 = ("float32", "ieee", "none")


def _arithmetic(layer: Simulated, shape: Shape) -> tuple[str, str, str]:
    """Equal for two layers that compute such a product alike."""
    plan = layer.settings.plan
    algorithm = plan.conv if shape.node == "conv" else plan.matmul
    recipe = plan.recipe if shape.has_weight else "none"
    return plan.region.dtype or "float32", algorithm, recipe


class Scorer(Probe):
    def __init__(
        self,
        rungs: list[Layers],
        replays: Replays,
        seeds: Callable[[Any], list[tuple[Tensor, Seed]]] | None,
        journal: Journal,
        device: torch.device,
        found: Measurements,
    ) -> None:
        super().__init__(journal, device, found)
        self.rungs, self.replays, self._seeds = rungs, replays, seeds
        self._as_probed: dict[tuple[str, str], list[int]] = {}
        """For each module's product, the rungs that compute it as this run does."""

    def seeds(self, output: Any, reference: Any) -> list[tuple[Tensor, Seed]]:
        return super().seeds(output, reference) if self._seeds is None else self._seeds(output)

    def compute(self, op: str, func: Any, args: Any, kwargs: Any, written: list[Tensor]) -> Any:
        layer = self.layer
        if layer is None:
            return super().compute(op, func, args, kwargs, written)
        shapes = layer.shapes = collections.Counter[Shape]()
        try:
            return super().compute(op, func, args, kwargs, written)
        finally:
            layer.shapes = None
            if shapes:
                self.found.modules[layer.name].shapes += shapes

    def wants_twin(self) -> bool:
        return self.layer is not None and bool(self.layer.shapes)

    def on_twin(
        self, call: OpCall, func: Any, twins: Any, exact: Any, drawn: Tensor | None
    ) -> None:
        layer = self.layer
        if layer is None or not layer.shapes or not isinstance(exact, Tensor):
            return
        shape = max(layer.shapes, key=lambda one: one.has_weight)
        alike = collections.defaultdict(list)
        for rung, layers in enumerate(self.rungs):
            alike[_arithmetic(layers[layer.name], shape)].append(rung)
        is_fixed = len(alike) == 1
        self._as_probed[layer.name, call.op] = alike.pop(_arithmetic(layer, shape), [])
        alike.pop(_FLOAT32, None)
        if is_fixed or not alike:
            return
        args, kwargs = map_tensors(Tensor.detach, twins)
        replay = Replay(
            call.module,
            call.op,
            func,
            args,
            {name: x for name, x in kwargs.items() if name != "out"},
            [x in layer.simulation.weights for x in call.inputs],
            drawn,
            [(self.rungs[rungs[0]][layer.name], rungs) for rungs in alike.values()],
        )
        can_wait = all(map(is_weight, call.inputs[1:] if call.op == "linear" else call.inputs[::2]))
        hook = functools.partial(self.replays.add, replay, can_wait)
        exact.requires_grad_().register_hook(hook)  # type: ignore[no-untyped-call]

    def trace_back(self, output: Any, loss: Any, reference: Any = None) -> None:
        super().trace_back(output, loss, reference)
        for (name, op), rungs in self._as_probed.items():
            module = self.found.modules[name]
            if (rounding := module.ops.pop(op, None)) is not None:
                module.add_effect(rungs, rounding.squared_effect)
