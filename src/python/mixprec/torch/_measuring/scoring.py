"""A probe that also finds what each product would lose on each rung of a ladder.

Once a product's gradient g is known, it is computed again as each rung has it. With d as the
difference from float32, the sum of (g x d) squared is its effect there.
"""

import collections
import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mixprec.measure._coverage import Shape
from mixprec.measure._runner import Measured, Measurements
from mixprec.torch._measuring.metrics import Seed
from mixprec.torch._measuring.preserving import Journal, drawing_from
from mixprec.torch._measuring.probe import Probe
from mixprec.torch._measuring.rounding import OpCall
from mixprec.torch._measuring.statistics import pieces, squares
from mixprec.torch._simulating.kernels import call_simulated
from mixprec.torch._simulating.layer import Simulated
from mixprec.torch._state import claims, regions, torch_flags
from mixprec.torch._tensors import NARROW, dtype_named, map_tensors, tensors_in

Layers = dict[str, Simulated]

_ROWS = 64
"""Of a linear layer's input, so many are enough. Those with large gradients are likelier to be."""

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
        seeds: Callable[[Any], list[tuple[Tensor, Seed]]] | None,
        journal: Journal,
        device: torch.device,
        found: Measurements,
    ) -> None:
        super().__init__(journal, device, found)
        self.rungs, self._seeds = rungs, seeds
        self._as_probed: dict[tuple[str, str], list[int]] = {}
        """For each module's product, the rungs that compute it as this run does."""

    def seeds(self, output: Any) -> list[tuple[Tensor, Seed]]:
        return super().seeds(output) if self._seeds is None else self._seeds(output)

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
        weights = [x in layer.simulation.weights for x in call.inputs]
        product = _Product(call.op, func, map_tensors(Tensor.detach, twins), weights, drawn)
        # A twin that has been measured has the real values by now.
        product.exact = exact.data if call.arithmetic is None and not call.has_mended else None
        others = [(self.rungs[rungs[0]][layer.name], rungs) for rungs in alike.values()]
        hook = functools.partial(_score, call.module, product, others)
        exact.requires_grad_().register_hook(hook)  # type: ignore[no-untyped-call]

    def trace_back(self, output: Any, loss: Any) -> None:
        super().trace_back(output, loss)
        for (name, op), rungs in self._as_probed.items():
            module = self.found.modules[name]
            if (rounding := module.ops.pop(op, None)) is not None:
                _add(module, rungs, rounding.squared_effect)


class _Product:
    """A call that can be made again."""

    def __init__(
        self, op: str, func: Any, twins: Any, weights: list[bool], drawn: Tensor | None
    ) -> None:
        self.op, self.func, self.weights, self.drawn = op, func, weights, drawn
        self.args, self.kwargs = list(twins[0]), {k: x for k, x in twins[1].items() if k != "out"}
        self.exact: Tensor | None = None

    def keep_some_rows(self, gradient: Tensor) -> Tensor:
        """By priority sampling. It gives their gradients, scaled so that sums of squares hold."""
        at = {"linear": 0, "addmm": 1}.get(self.op)
        is_plain = at is not None and not self.kwargs and self.args[1 + at].ndim == 2
        if at is None or not is_plain or gradient.shape[:-1].numel() <= 2 * _ROWS:
            return gradient
        if at == 1 and self.args[0].ndim > 1:
            return gradient
        rows, gradient = self.args[at].flatten(0, -2), gradient.flatten(0, -2)
        sizes = (gradient.norm(dim=1).double() * rows.norm(dim=1)).square().nan_to_num(0) + 1e-300
        luck = torch.rand(len(rows), generator=torch.Generator().manual_seed(len(rows)))
        priorities, chosen = (sizes / (1 - luck.to(sizes.device))).topk(_ROWS + 1)
        chosen = chosen[:-1]
        self.args[at] = rows[chosen]
        self.exact = None if self.exact is None else self.exact.flatten(0, -2)[chosen]
        stands_for = (priorities[-1] / sizes[chosen]).clamp(min=1)
        return gradient[chosen] * stands_for.sqrt().float()[:, None]

    def compute(self, layer: Simulated | None, device: torch.device) -> Tensor:
        """Without a layer, in float32."""
        with contextlib.ExitStack() as stack:
            if self.drawn is not None:
                stack.enter_context(drawing_from(self.drawn, device))
            if layer is None:
                result: Tensor = self.func(*self.args, **self.kwargs)
                return result
            dtype, weights = dtype_named(layer.settings.plan.region.dtype), layer.simulation.weights
            state = (True, dtype, False) if dtype in NARROW else regions.FLOAT32
            stack.enter_context(regions.entering(device.type, state))
            stack.enter_context(claims.Claim(layer.settings.wanted(torch_flags.FLOAT32_KINDS)))
            stack.callback(weights.clear)  # A copy for each rung would take too much memory.
            for twin, is_weight in zip(
                tensors_in((self.args, self.kwargs)), self.weights, strict=False
            ):
                if is_weight:
                    weights.add(twin)
            result = call_simulated(layer, self.op, self.func, *self.args, **self.kwargs)
            return result


def _score(
    module: Measured,
    product: _Product,
    others: list[tuple[Simulated, list[int]]],
    gradient: Tensor | None,
) -> None:
    if gradient is None:
        return
    gradient = product.keep_some_rows(gradient.nan_to_num(0, 0, 0))
    exact = product.compute(None, gradient.device) if product.exact is None else product.exact
    for layer, rungs in others:
        rough = product.compute(layer, gradient.device)
        steps = (
            (g * (a.float() - b)).where(g != 0, 0) for g, a, b in pieces(gradient, rough, exact)
        )
        _add(module, rungs, sum(map(squares, steps)))
    product.args, product.exact = [], None


def _add(module: Measured, rungs: list[int], effect: float) -> None:
    for rung in rungs:
        module.effects[rung] = module.effects.get(rung, 0) + effect
