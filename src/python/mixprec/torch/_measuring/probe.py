"""Each op's rounding, and its effect on the output.

The model runs as the policy has it. Beside each op that rounds, or that gets something rounded, the
same op runs in float32 on twins of its inputs. The difference d is its own error. The twin of its
result then takes the real values, so that no error counts twice. One backward pass through the
twins, from random signs, gives each result a gradient g, and the sum of (g x d) squared estimates
the squared error that the op adds to the output.

A value that overflows is cut to fit, and its twin stays exact. So the run goes on as if that module
had been mended, and later causes show too.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge

from mixprec._errors import Error
from mixprec.measure._runner import Measurements
from mixprec.torch._applying.ops import is_composite, overloads_of
from mixprec.torch._measuring import statistics
from mixprec.torch._measuring.metrics import Seed, relative_seed, relative_seeds
from mixprec.torch._measuring.preserving import Journal, drawing_from, random_state
from mixprec.torch._measuring.rounding import OpCall, measure, note_infinity
from mixprec.torch._measuring.shadows import Shadows, is_inexact
from mixprec.torch._measuring.statistics import is_finite
from mixprec.torch._measuring.watch import CASTS, Watch, with_wide_dtypes
from mixprec.torch._state.full_precision import in_full_precision
from mixprec.torch._tensors import (
    floats_in,
    has_memory,
    is_narrow,
    map_tensors,
    tensors_in,
)

_C: Any = torch._C
_CHOOSING = ("topk", "argmax", "argmin", "argsort", "sort", "max", "min", "gt", "lt", "round")
_WITH_STATISTICS = ("batch_norm", "instance_norm")
# A loss may be near zero, so its relative error must not rank the suspects. It still has a weight,
# so that an overflow which spoils only the loss has an effect.
_WEIGHT_OF_LOSS = 1e-3


class Probe(Watch):
    def __init__(self, journal: Journal, device: torch.device, found: Measurements) -> None:
        super().__init__(journal)
        self.device, self.found, self.shadows = device, found, Shadows()
        self.has_mended = False
        """Whether the run's values are no longer those of a plain one."""

    def start_from(self, rounded: Tensor, original: Tensor) -> None:
        self.shadows.put(rounded, original.to(rounded.device, torch.float32), is_original=True)

    def compute(self, op: str, func: Any, args: Any, kwargs: Any, written: list[Tensor]) -> Any:
        if _only_views(op) or "empty" in op:
            return func(*args, **kwargs)
        inputs, layer = tensors_in([*args, *kwargs.values()]), self.layer
        with _C.DisableTorchFunction():
            is_plain, twins = all(map(has_memory, inputs)), None
            sources = [x for x in map(self.shadows.find, inputs) if x] if is_plain else []
            drawn = random_state(self.device) if _may_draw(op) else None
            if written and is_plain:
                with self._apart():
                    twins = self._twins(op, args, kwargs, written)
        if not is_plain:
            return super().compute(op, func, args, kwargs, written)
        name = self.module
        call = OpCall(name, self.found.modules[name], op, inputs, sources)
        if layer is not None:
            layer.latest = None
        try:
            result, failure = super().compute(op, func, args, kwargs, written), None
        except (RuntimeError, Error) as error:
            result, failure = None, error
        if layer is not None and layer.latest is not None and layer.latest.name != "ieee":
            call.arithmetic = layer.latest
        with _C.DisableTorchFunction():
            call.module.chooses |= op in _CHOOSING and bool(sources)
            new = self._new_results(call, written or result, written)
            if failure is None and not new:
                return result
            with self._apart(drawn):
                twins = twins or self._twins(op, args, kwargs, [])
                try:
                    exact = _in_float32(call, func, *twins, result)
                except RuntimeError:
                    if failure is None:
                        raise
                    raise failure from None
                if failure is not None:
                    result = self._in_place_of(call, failure, exact, kwargs, written)
                    new = self._new_results(call, written or result, written)
                given = [] if written else tensors_in([*twins[0], *twins[1].values()])
                self._compare(call, tensors_in(written or result), tensors_in(exact), new, given)
                self.on_twin(call, func, twins, exact, drawn)
        self.has_mended |= call.has_mended
        return result

    def wants_twin(self) -> bool:
        """For the op that has just run, even if nothing was rounded."""
        return False

    def on_twin(
        self, call: OpCall, func: Any, twins: Any, exact: Any, drawn: Tensor | None
    ) -> None:
        """After an op's twin has run. `drawn` is the random state from before."""

    def seeds(self, output: Any, reference: Any) -> list[tuple[Tensor, Seed]]:
        """Where the backward pass starts."""
        return relative_seeds(floats_in(output), floats_in(reference))

    def _new_results(self, call: OpCall, result: Any, written: list[Tensor]) -> list[int]:
        """The positions of those that need a twin."""
        given = {x.untyped_storage() for x in call.inputs} if not written else set()
        return [
            i
            for i, x in enumerate(tensors_in(result))
            if is_inexact(x) and has_memory(x) and x.numel() and x.untyped_storage() not in given
            if call.sources
            or call.arithmetic
            or is_narrow(x.dtype)
            or _rounds_inside(call)
            or self.wants_twin()
        ]

    @contextlib.contextmanager
    def _apart(self, drawn: Tensor | None = None) -> Iterator[None]:
        """For the twins' ops. A checkpoint of the model's must not see what they save."""
        with (
            contextlib.nullcontext() if drawn is None else drawing_from(drawn, self.device),
            _C._InferenceMode(False),  # This turns gradients on too.
            in_full_precision(self.device.type),
            torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda x: x),
        ):
            yield

    def _twins(self, op: str, args: Any, kwargs: Any, written: list[Tensor]) -> tuple[Any, Any]:
        """What the op would write to is a copy."""

        def twin(tensor: Tensor) -> Tensor:
            value = self.shadows.value(tensor)
            if op in _WITH_STATISTICS and tensor.ndim == 1:
                return value.detach().clone()
            return value.clone() if any(tensor is x for x in written) else value

        return with_wide_dtypes(
            [map_tensors(twin, x) for x in args],
            {k: map_tensors(twin, x) for k, x in kwargs.items()},
        )

    def _in_place_of(
        self, call: OpCall, failure: Exception, exact: Any, kwargs: Any, written: list[Tensor]
    ) -> Any:
        """The result of an op that runs in float32, and raises an error as the policy has it."""
        dtypes = [kwargs.get("dtype") or torch.float32, *(x.dtype for x in call.inputs)]
        dtype = next(filter(is_narrow, dtypes), torch.float32)
        call.module.failing_op, call.has_mended = call.op, True
        if written:
            written[0].data.copy_(tensors_in(exact)[0].detach())
            return written[0]
        return map_tensors(
            lambda x: x.detach().to(dtype, copy=True), exact, Tensor.is_floating_point
        )

    def _compare(
        self,
        call: OpCall,
        reals: list[Tensor],
        exacts: list[Tensor],
        new: list[int],
        given: list[Tensor],
    ) -> None:
        """The results at the positions `new`. Nothing may be written to the `given` twins."""
        for i in new if len(reals) == len(exacts) else ():
            real, value = reals[i], exacts[i].to(reals[i].device)
            if real.shape != value.shape:
                continue
            overflows = frozenset[str]().union(*(one.overflows for one in call.sources))
            rounds = is_narrow(real.dtype) or call.arithmetic is not None or _rounds_inside(call)
            if real.is_complex():
                overflows = frozenset()
            elif rounds or overflows or any(one.is_original for one in call.sources):
                value = statistics.wide(value)
                if any(value.untyped_storage() is x.untyped_storage() for x in given):
                    value = value.clone()
                overflows = measure(call, real.data, value.requires_grad_(), overflows)
            elif not is_finite(real):
                note_infinity(call)
            self.shadows.put(real, value, overflows)

    def trace_back(self, output: Any, loss: Any, reference: Any = None) -> None:
        """Adds each rounding's effect to what was found."""
        of_loss: Seed = functools.partial(relative_seed, _WEIGHT_OF_LOSS, 0)
        starts = self.seeds(output, reference) + [(x, of_loss) for x in floats_in(loss)]
        starts = [(x, seed) for x, seed in starts if has_memory(x) and self.shadows.find(x)]
        twins = [(self.shadows.value(x), x, seed) for x, seed in starts]
        edges = [
            (get_gradient_edge(twin), x, seed) for twin, x, seed in twins if twin.requires_grad
        ]
        del twins  # The seeds need their memory.
        self.shadows.clear()
        if edges:
            with in_full_precision(self.device.type):
                seeds = [seed(x.detach()) for _, x, seed in edges]
                torch.autograd.backward([edge for edge, _, _ in edges], seeds)


@functools.cache
def _only_views(op: str) -> bool:
    """Unlike reshape and its like, it never copies."""
    overloads = overloads_of(op)
    results = [x.alias_info for one in overloads for x in one._schema.returns]
    is_view = bool(results) and all(x is not None and not x.is_write for x in results)
    return is_view and not is_composite(op)


def _rounds_inside(call: OpCall) -> bool:
    """An op that is made of others can have narrow steps before a wide result."""
    is_made = call.op not in CASTS and is_composite(call.op)
    return is_made and any(is_narrow(x.dtype) for x in call.inputs)


@functools.cache
def _may_draw(op: str) -> bool:
    overloads = overloads_of(op)
    return not overloads or any(torch.Tag.nondeterministic_seeded in x.tags for x in overloads)


class _Linear(torch.autograd.Function):
    """The twin of a linear layer that has run in float32 already."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, result: Tensor) -> Tensor:
        ctx.weight = weight
        return result.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return grad @ ctx.weight, None, None


def _in_float32(call: OpCall, func: Any, args: Any, kwargs: Any, real: Any) -> Any:
    if call.op in CASTS:
        return statistics.wide(args[0]) if not args[0].is_complex() else args[0]
    if call.op == "linear" and real is not None and real.dtype is torch.float32 and not kwargs:
        is_same = call.arithmetic is None and not any(
            x.is_original or x.overflows for x in call.sources
        )
        if is_same and args[1].ndim == 2 and not any(x.requires_grad for x in tensors_in(args[1:])):
            return _Linear.apply(args[0], args[1], real.detach())
    result = func(*args, **{name: x for name, x in kwargs.items() if name != "out"})
    return args[0] if result is None and args else result
