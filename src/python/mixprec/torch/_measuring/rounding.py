"""One result of one op beside its float32 twin: its range, its error, and their effects."""

import dataclasses
import math

import torch
from torch import Tensor

from mixprec import _core
from mixprec.measure._runner import (
    FLOAT16_MAX,
    MASK,
    Excess,
    Measured,
    Rounding,
    is_near_limit,
    ratio,
)
from mixprec.torch._measuring import statistics
from mixprec.torch._measuring.shadows import Shadow
from mixprec.torch._measuring.statistics import is_finite, pieces, squares
from mixprec.torch._measuring.watch import CASTS
from mixprec.torch._products.table import PRODUCTS
from mixprec.torch._tensors import is_narrow, is_weight, name_of


@dataclasses.dataclass
class OpCall:
    name: str
    module: Measured
    op: str
    inputs: list[Tensor]
    sources: list[Shadow]
    arithmetic: _core.Arithmetic | None = None
    """Of a product that rounds."""
    has_mended: bool = False


def measure(call: OpCall, real: Tensor, value: Tensor, overflows: frozenset[str]) -> frozenset[str]:
    """Gives the twin the real values. The result is that twin's `overflows`."""
    exact, module = value.data, call.module
    largest = 0.0
    if is_narrow(real.dtype):
        values = module.ranges.setdefault(name_of(real.dtype), statistics.range_for(real.dtype))
        largest = statistics.add_to(values, exact)
    if overflows:
        if is_narrow(real.dtype) and (call.op in PRODUCTS or call.op in CASTS):
            module.receives_from |= overflows
        return overflows if _cut_to_fit(call, real, exact) else frozenset()
    if real.dtype is torch.float16 and largest > FLOAT16_MAX / _core.HEADROOM:
        _listen_for(module, "near_limit", call.op, value, is_near_limit(exact))
    if real.dtype is torch.float16 and call.op in PRODUCTS:
        _check_operands(call)
    if not is_finite(real):
        if (spoilt := exact.isfinite() & ~real.float().isfinite()).any():
            _listen_for(module, "overflow", call.op, value, spoilt)
            return frozenset([call.name] * _cut_to_fit(call, real, exact))
        note_infinity(call)
    difference, off, whole = torch.empty_like(real, dtype=torch.bfloat16), 0.0, 0.0
    for rough, fine, kept in pieces(real, exact, difference):
        rough, size = statistics.wide(rough), squares(fine)
        step = rough - fine
        if not size < MASK**2:
            step, size = step.where(fine.abs() < MASK, 0), statistics.squared_norm(fine)
        off, whole = off + squares(step), whole + size
        kept.copy_(step)
        fine.copy_(rough)
    if off > 0:
        rounding = module.ops.setdefault(call.op, Rounding())
        rounding.own_error = max(rounding.own_error, min(ratio(off, whole), 1))
        rounding.arithmetic = call.arithmetic
        _listen(rounding, value, difference)
    return frozenset()


def _cut_to_fit(call: OpCall, real: Tensor, exact: Tensor) -> bool:
    """Gives the real tensor the exact values, and says whether any were too large for it."""
    call.has_mended, limit = True, torch.finfo(real.dtype).max
    is_large = (exact.abs() > limit) & exact.isfinite()
    with torch.inference_mode(real.is_inference()):
        real.copy_(torch.where(is_large, exact.clamp(-limit, limit), exact))
    return bool(is_large.any())


def note_infinity(call: OpCall) -> None:
    """One that float32 gives too, such as the logarithm of a difference that became zero."""
    is_meant = "fill" in call.op or call.op in ("where", "pad", "__setitem__")
    floats = [x for x in call.inputs if x.is_floating_point()]
    if call.sources and not is_meant and all(map(is_finite, floats)):
        call.module.failing_op = call.op


def _check_operands(call: OpCall) -> None:
    """A product narrows its operands, even once the module that made them has been raised."""
    for operand in call.inputs[:3]:
        if operand.is_floating_point() and operand.numel() and not is_weight(operand):
            low, high = (float(x) for x in torch.aminmax(operand.detach()))
            if max(-low, high) > FLOAT16_MAX / _core.HEADROOM and is_near_limit(operand).any():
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
