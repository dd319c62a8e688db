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
import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mixprec import _core
from mixprec._errors import Error
from mixprec.measure._runner import Excess, Measured, Measurements, Rounding
from mixprec.torch._applying.ops import is_composite, overloads_of
from mixprec.torch._measuring import statistics
from mixprec.torch._measuring.preserving import Journal
from mixprec.torch._measuring.shadows import Shadow, Shadows, is_inexact
from mixprec.torch._measuring.statistics import is_finite, pieces, squares
from mixprec.torch._measuring.watch import CASTS, Watch, with_wide_dtypes
from mixprec.torch._products.table import PRODUCTS
from mixprec.torch._state.full_precision import in_full_precision
from mixprec.torch._tensors import (
    floats_in,
    has_memory,
    is_narrow,
    is_weight,
    map_tensors,
    name_of,
    tensors_in,
)

_C: Any = torch._C
_FLOAT16 = torch.finfo(torch.float16).max
_CHOOSING = frozenset(
    [
        "topk",
        "argmax",
        "argmin",
        "argsort",
        "sort",
        "max",
        "min",
        "gt",
        "ge",
        "lt",
        "le",
        "round",
        "floor",
    ]
)
_WITH_STATISTICS = ("batch_norm", "instance_norm")
# A loss may be near zero, so its relative error must not rank the suspects. It still has a weight,
# so that an overflow which spoils only the loss has an effect.
_WEIGHT_OF_LOSS = 1e-3


@dataclasses.dataclass
class _Call:
    name: str
    module: Measured
    op: str
    inputs: list[Tensor]
    sources: list[Shadow]
    arithmetic: _core.Arithmetic | None = None
    """Of a product that rounds."""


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
            drawn = self._random_state() if _may_draw(op) else None
            if written and is_plain:
                with self._apart():
                    twins = self._twins(op, args, kwargs, written)
        if not is_plain:
            return super().compute(op, func, args, kwargs, written)
        name = self.module
        call = _Call(name, self.found.modules[name], op, inputs, sources)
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
                    exact = _in_float32(op, func, *twins)
                except RuntimeError:
                    if failure is None:
                        raise
                    raise failure from None
                if failure is not None:
                    result = self._in_place_of(call, failure, exact, kwargs, written)
                    new = self._new_results(call, written or result, written)
                given = [] if written else tensors_in([*twins[0], *twins[1].values()])
                self._compare(call, tensors_in(written or result), tensors_in(exact), new, given)
        return result

    def _new_results(self, call: _Call, result: Any, written: list[Tensor]) -> list[int]:
        """The positions of those that need a twin."""
        given = {x.untyped_storage() for x in call.inputs} if not written else set()
        return [
            i
            for i, x in enumerate(tensors_in(result))
            if is_inexact(x) and has_memory(x) and x.numel() and x.untyped_storage() not in given
            if call.sources or call.arithmetic or is_narrow(x.dtype) or _rounds_inside(call)
        ]

    def _random_state(self) -> Tensor:
        if self.device.type == "cpu":
            return torch.default_generator.get_state()
        state: Tensor = torch.get_device_module(self.device).get_rng_state(self.device)
        return state

    def _set_random_state(self, state: Tensor) -> None:
        if self.device.type == "cpu":
            torch.default_generator.set_state(state)
        else:
            torch.get_device_module(self.device).set_rng_state(state, self.device)

    @contextlib.contextmanager
    def _apart(self, drawn: Tensor | None = None) -> Iterator[None]:
        """For the twins' ops. A checkpoint of the model's must not see what they save."""
        after = None if drawn is None else self._random_state()
        try:
            if drawn is not None:
                self._set_random_state(drawn)
            with (
                _C._InferenceMode(False),  # This turns gradients on too.
                in_full_precision(self.device.type),
                torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda x: x),
            ):
                yield
        finally:
            if after is not None:
                self._set_random_state(after)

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
        self, call: _Call, failure: Exception, exact: Any, kwargs: Any, written: list[Tensor]
    ) -> Any:
        """The result of an op that runs in float32, and raises an error as the policy has it."""
        dtypes = [kwargs.get("dtype") or torch.float32, *(x.dtype for x in call.inputs)]
        dtype = next(filter(is_narrow, dtypes), torch.float32)
        call.module.failing_op, self.has_mended = call.op, True
        if written:
            return written[0].data.copy_(tensors_in(exact)[0].detach()) is None or written[0]
        return map_tensors(
            lambda x: x.detach().to(dtype, copy=True), exact, Tensor.is_floating_point
        )

    def _compare(
        self,
        call: _Call,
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
                overflows = self._measure(call, real.data, value.requires_grad_(), overflows)
            elif not is_finite(real):
                self._note_infinity(call)
            self.shadows.put(real, value, overflows)

    def _measure(
        self, call: _Call, real: Tensor, value: Tensor, overflows: frozenset[str]
    ) -> frozenset[str]:
        """Gives the twin the real values. The result is that twin's `overflows`."""
        exact, module = value.data, call.module
        largest = 0.0
        if is_narrow(real.dtype):
            values = module.ranges.setdefault(name_of(real.dtype), statistics.range_for(real.dtype))
            largest = statistics.add_to(values, exact)
        if overflows:
            if is_narrow(real.dtype) and (call.op in PRODUCTS or call.op in CASTS):
                module.receives_from |= overflows
            return overflows if self._cut_to_fit(real, exact) else frozenset()
        if real.dtype is torch.float16 and largest > _FLOAT16 / _core.HEADROOM:
            _listen_for(module, "near_limit", call.op, value, _is_near_limit(exact))
        if real.dtype is torch.float16 and call.op in PRODUCTS:
            _check_operands(call)
        if not is_finite(real):
            if (spoilt := exact.isfinite() & ~real.float().isfinite()).any():
                _listen_for(module, "overflow", call.op, value, spoilt)
                return frozenset([call.name] * self._cut_to_fit(real, exact))
            self._note_infinity(call)
        difference, off, whole = torch.empty_like(real, dtype=torch.bfloat16), 0.0, 0.0
        for rough, fine, kept in pieces(real, exact, difference):
            rough, size = statistics.wide(rough), squares(fine)
            step = rough - fine
            if not size < 1e76:
                step, size = (
                    step.where(fine.abs() < 1e38, 0),
                    statistics.squared_error(fine, fine)[1],
                )
            off, whole = off + squares(step), whole + size
            kept.copy_(step)
            fine.copy_(rough)
        if off > 0:
            rounding = module.ops.setdefault(call.op, Rounding())
            rounding.own_error = max(rounding.own_error, min(statistics.ratio(off, whole), 1))
            rounding.arithmetic = call.arithmetic
            _listen(rounding, value, difference)
        return frozenset()

    def _cut_to_fit(self, real: Tensor, exact: Tensor) -> bool:
        """Gives the real tensor the exact values, and says whether any were too large for it."""
        self.has_mended, limit = True, torch.finfo(real.dtype).max
        is_large = (exact.abs() > limit) & exact.isfinite()
        with torch.inference_mode(real.is_inference()):
            real.copy_(torch.where(is_large, exact.clamp(-limit, limit), exact))
        return bool(is_large.any())

    def _note_infinity(self, call: _Call) -> None:
        """One that float32 gives too, such as the logarithm of a difference that became zero."""
        is_meant = "fill" in call.op or call.op in ("where", "pad", "__setitem__")
        floats = [x for x in call.inputs if x.is_floating_point()]
        if call.sources and not is_meant and all(map(is_finite, floats)):
            call.module.failing_op = call.op

    def trace_back(self, output: Any, loss: Any) -> None:
        """Adds each rounding's effect to what was found."""
        edges, gradients = [], []
        weighted = [(x, 1.0) for x in floats_in(output)]
        for tensor, weight in [*weighted, *((x, _WEIGHT_OF_LOSS) for x in floats_in(loss))]:
            value = self.shadows.value(tensor) if has_memory(tensor) else tensor.detach()
            if value.requires_grad:
                size = math.sqrt(statistics.squared_error(value.data, value.data)[1])
                edges.append(torch.autograd.graph.get_gradient_edge(value))
                gradients.append((value.shape, value.dtype, weight / (size or 1)))
            del value
        self.shadows.clear()
        seeds = [
            _random_signs(shape, self.device, seed).to(dtype).mul_(factor)
            for seed, (shape, dtype, factor) in enumerate(gradients)
        ]
        if edges:
            with in_full_precision(self.device.type):
                torch.autograd.backward(edges, seeds)


@functools.cache
def _only_views(op: str) -> bool:
    """Unlike reshape and its like, it never copies."""
    overloads = overloads_of(op)
    results = [x.alias_info for one in overloads for x in one._schema.returns]
    is_view = bool(results) and all(x is not None and not x.is_write for x in results)
    return is_view and not is_composite(op)


def _rounds_inside(call: _Call) -> bool:
    """An op that is made of others can have narrow steps before a wide result."""
    is_made = call.op not in CASTS and is_composite(call.op)
    return is_made and any(is_narrow(x.dtype) for x in call.inputs)


@functools.cache
def _may_draw(op: str) -> bool:
    overloads = overloads_of(op)
    return not overloads or any(torch.Tag.nondeterministic_seeded in x.tags for x in overloads)


def _random_signs(shape: torch.Size, device: torch.device, seed: int) -> Tensor:
    bits = np.frombuffer(np.random.default_rng(seed).bytes(shape.numel() // 8 + 1), np.uint8)
    signs = np.unpackbits(bits, count=shape.numel()).view(np.int8) * 2 - 1
    return torch.from_numpy(signs).view(shape).to(device)


def _in_float32(op: str, func: Any, args: Any, kwargs: Any) -> Any:
    if op in CASTS:
        return statistics.wide(args[0]) if not args[0].is_complex() else args[0]
    if (target := kwargs.get("out")) is not None and isinstance(target, Tensor):
        kwargs = {name: x for name, x in kwargs.items() if name != "out"}
    result = func(*args, **kwargs)
    return args[0] if result is None and args else result


def _is_near_limit(values: Tensor) -> Tensor:
    """The lowest float16, with a score added to it or not, is a mask."""
    return (values.abs() > _FLOAT16 / _core.HEADROOM) & (values > -0.98 * _FLOAT16)


def _check_operands(call: _Call) -> None:
    """A product narrows its wide operands too."""
    for operand in call.inputs[:3]:
        if operand.dtype is torch.float32 and operand.numel() and not is_weight(operand):
            low, high = (float(x) for x in torch.aminmax(operand.detach()))
            if max(-low, high) > _FLOAT16 / _core.HEADROOM and _is_near_limit(operand).any():
                call.module.excess("near_limit", Excess(1, call.op))
                statistics.add_to(call.module.ranges["float16"], operand.detach())


def _listen(rounding: Rounding, value: Tensor, difference: Tensor) -> None:
    def on_gradient(gradient: Tensor | None) -> Tensor | None:
        if gradient is None:
            return None
        effect = sum(squares(g * d) for g, d in pieces(gradient, difference))
        if math.isfinite(effect):
            rounding.squared_effect += effect
            return None
        return gradient.nan_to_num(0, 0, 0)

    value.register_hook(on_gradient)  # type: ignore[no-untyped-call]


def _listen_for(module: Measured, kind: str, op: str, value: Tensor, where: Tensor) -> None:
    large = value.data[where]
    if not large.numel():
        return
    module.excess(kind, Excess(0, op))

    def on_gradient(gradient: Tensor | None) -> None:
        if gradient is not None:
            effect = squares((gradient[where] * large).nan_to_num(0))
            module.excess(kind, Excess(math.sqrt(effect), op))

    value.register_hook(on_gradient)  # type: ignore[no-untyped-call]
