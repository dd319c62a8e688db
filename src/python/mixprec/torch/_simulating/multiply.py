"""Multiplying matrices as a module's plan says, in the forward pass and for the gradients."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mixprec import _core
from mixprec.measure._coverage import Computed, Shape
from mixprec.torch._applying.usage import by_token
from mixprec.torch._simulating.layer import Simulated
from mixprec.torch._simulating.operands import narrowed, on_torchs_threads
from mixprec.torch._state.full_precision import in_full_precision
from mixprec.torch._state.regions import region_of


class Call(NamedTuple):
    """The Multiplier for one call of an op. On meta tensors it only counts."""

    layer: Simulated
    region: torch.dtype | None
    op: str
    """The overload that autocast decides."""
    node: str
    casts: dict[torch.dtype, torch.dtype]
    dtype: torch.dtype
    """Of the operands and the result."""

    def __call__(
        self, a: Tensor, b: Tensor, *, has_weight: bool = False, is_fused: bool = False
    ) -> Tensor:
        weights = self.layer.simulation.weights
        if not is_fused and a in weights and b not in weights:
            return self(b.mT, a.mT).mT.contiguous()
        batch = a.shape[:-2] if b.ndim == 2 else torch._C._infer_size(a.shape[:-2], b.shape[:-2])
        shape = *batch, a.size(-2), b.size(-1)
        if a.size(-1) != b.size(-2) or not (a.numel() and b.numel()):
            return a.float() @ b.float()  # PyTorch's own error, or nothing to round.
        has_weight = has_weight or (not is_fused and b in weights)
        if b.ndim == 2:
            a = a.flatten(0, -2)
        else:
            a, b = (x.expand(*batch, -1, -1).flatten(0, -3) for x in (a, b))
        product = _Product(self, (a.size(-2), b.size(-2), b.size(-1)), has_weight, is_fused)
        rows, inner, columns = product.shape
        product.note_shape(a.shape[:-2].numel(), rows * min(inner, columns) if is_fused else None)
        if not (torch.is_grad_enabled() and (a.requires_grad or b.requires_grad)):
            return product.multiply("forward", a, b).view(shape)
        result: Tensor = _Multiply.apply(product, "forward", a, b)
        return result.view(shape)

    def cast(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.casts.get(tensor.dtype, tensor.dtype)).float()

    def whole(
        self, op: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor, terms: int
    ) -> Tensor | None:
        product = _Product(self, (0, terms, b.size(0)), has_weight=True, is_fused=False)
        how = product.arithmetic("forward")
        if self.adds_as_chip(how) and not a.is_meta:
            return None
        with in_full_precision("cpu"):
            result = op(*(_Narrow.apply(product, how, x) for x in (a, b)))
        product.count("forward", result.numel() * terms)
        product.shape = result.numel() // result.size(1), terms, result.size(1)
        product.note_shape(1, a.numel() + result.numel())
        if not result.requires_grad:
            return result
        needs = [name for name, x in (("input_grad", a), ("weight_grad", b)) if x.requires_grad]

        def on_gradient(gradient: Tensor | None) -> Tensor | None:
            for name in needs:
                product.count(name, size * terms)
            return None if gradient is None else _Narrow.apply(product, how, gradient)

        size = result.numel()
        result.register_hook(on_gradient)  # type: ignore[no-untyped-call]
        return result

    def adds_as_chip(self, how: _core.Arithmetic) -> bool:
        return self.layer.simulation.is_exact or how.sums_matter


@functools.lru_cache(maxsize=4096)
def _decide(
    token: int,
    region: torch.dtype | None,
    op: str,
    node: str,
    dtype: torch.dtype,
    has_weight: bool,
    shape: tuple[int, int, int],
    which: str,
) -> tuple[_core.Arithmetic, Computed]:
    settings, own = by_token(token), _core.ProductShape(*shape, which)
    how = settings.plan.arithmetic(region_of(region), op, str(dtype), has_weight, own, node)
    shortfall = how.obstacle(settings.resolved.chip)
    return how, Computed(op.partition(".")[0], which, how.name, shortfall, has_weight)


@dataclasses.dataclass(slots=True)
class _Product:
    """One product of matrices, or a batch of like ones, with those of its gradients."""

    call: Call
    shape: tuple[int, int, int]
    has_weight: bool
    is_fused: bool

    def arithmetic(self, which: str) -> _core.Arithmetic:
        return self._decided(which)[0]

    def count(self, which: str, multiplications: int) -> _core.Arithmetic:
        layer, (how, kind) = self.call.layer, self._decided(which)
        layer.tally[kind] += multiplications
        layer.latest = how if which == "forward" else layer.latest
        return how

    def note_shape(self, count: int, activations: int | None) -> None:
        if (shapes := self.call.layer.shapes) is not None:
            shapes[Shape(*self.shape, self.has_weight, self.call.node, activations)] += count

    def _decided(self, which: str) -> tuple[_core.Arithmetic, Computed]:
        layer, region, op, node, _, dtype = self.call
        return _decide(
            layer.settings.token, region, op, node, dtype, self.has_weight, self.shape, which
        )

    def multiply(self, which: str, a: Tensor, b: Tensor) -> Tensor:
        how, call = self.count(which, a.numel() * b.size(-1)), self.call
        if a.is_meta:
            return a.new_empty(*a.shape[:-1], b.size(-1), dtype=torch.float32)
        largest = call.layer.simulation.largest.get(call.layer.name)
        if largest is not None and which == "forward" and how.has_recipe:
            result = self._multiplied(which, how, *largest.imposed_on(a, b, how))
            return result[: a.size(0), : b.size(1)].contiguous()
        return self._multiplied(which, how, a, b)

    def _multiplied(self, which: str, how: _core.Arithmetic, a: Tensor, b: Tensor) -> Tensor:
        call = self.call
        if call.adds_as_chip(how):
            return _as_chip(how, a.detach().float(), b.detach().float())
        rounding = how.name, call.dtype, which, call.layer.simulation.chip
        with in_full_precision("cpu"):
            return narrowed(a, how) @ call.layer.simulation.weights.narrowed(b, how, rounding)

    def rounded(self, gradient: Tensor) -> Tensor:
        return gradient if self.is_fused else gradient.to(self.call.dtype)


def _as_chip(how: _core.Arithmetic, a: Tensor, b: Tensor) -> Tensor:
    result = a.new_empty(*a.shape[:-1], b.size(-1))
    options = on_torchs_threads()
    batches = [x if x.ndim == 3 else x[None] for x in (_dense(a), _dense(b), result)]
    for left, right, out in zip(*(x.numpy() for x in batches), strict=True):
        _core.multiply(left, right, how, options, out)
    return result


def _dense(matrices: Tensor) -> Tensor:
    is_by_columns = min(matrices.shape[-2:]) > 1 and matrices.mT.is_contiguous()
    return matrices if is_by_columns else matrices.contiguous()


class _Multiply(torch.autograd.Function):
    """A recipe scales its operands as they are given, with no cast to 16 bits first."""

    @staticmethod
    def forward(ctx: Any, product: _Product, which: str, a: Tensor, b: Tensor) -> Tensor:
        ctx.product = product
        ctx.save_for_backward(a, b)
        return product.multiply(which, a, b)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        product, (a, b), (for_a, for_b) = ctx.product, ctx.saved_tensors, ctx.needs_input_grad[2:]

        def times(which: str, left: Tensor, right: Tensor) -> Tensor:
            rounded: Tensor = product.rounded(_Multiply.apply(product, which, left, right))
            return rounded

        return (
            None,
            None,
            times("input_grad", grad, b.mT) if for_a else None,
            times("weight_grad", grad.mT, a).mT if for_b else None,
        )


class _Narrow(torch.autograd.Function):
    """An operand of a product that has no scales."""

    @staticmethod
    def forward(ctx: Any, product: _Product, how: _core.Arithmetic, operand: Tensor) -> Tensor:
        ctx.product = product
        return operand.float() if operand.is_meta else narrowed(operand, how)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, ctx.product.rounded(grad)
