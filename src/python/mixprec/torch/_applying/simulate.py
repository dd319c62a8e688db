"""Computing a model's linear layers on the CPU as a chip would."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from mixprec import _core
from mixprec.torch._applying.settings import Settings
from mixprec.torch._state import regions
from mixprec.torch._tensors import NARROW, dtype_named, is_weight, tensors_in

_STORED = (torch.float32, *NARROW)


@dataclasses.dataclass
class Simulated:
    """One module in a simulation, and what it has computed so far."""

    settings: Settings
    ran: dict[str, str] = dataclasses.field(default_factory=dict)
    """For each of a layer's products, its arithmetic, and why a recipe gave way to that."""
    left_out: set[str] = dataclasses.field(default_factory=set)

    def multiply(
        self, call: "_Call", product: str, a: torch.Tensor, b: torch.Tensor
    ) -> torch.Tensor:
        chip, shape = self.settings.resolved.chip, _core.ProductShape(*call.shape, product)
        assert chip is not None
        how = self.settings.plan.arithmetic(
            call.region, call.op, str(call.dtype), call.has_weight, shape
        )
        obstacle = how.obstacle(chip)
        self.ran[product] = f"{how.name} ({obstacle})" if obstacle else how.name
        result = torch.empty(a.shape[0], b.shape[1], dtype=torch.float32)
        left, right = (_dense(x.detach().float()).numpy() for x in (a, b))
        _core.multiply(
            left, right, how, _core.MatmulOptions(torch.get_num_threads()), result.numpy()
        )
        return result


@dataclasses.dataclass(frozen=True)
class _Call:
    layer: Simulated
    region: _core.Region
    op: str
    dtype: torch.dtype
    has_weight: bool
    shape: tuple[int, int, int]


def _dense(matrix: torch.Tensor) -> torch.Tensor:
    return matrix if min(matrix.shape) > 1 and matrix.T.is_contiguous() else matrix.contiguous()


class _Product(torch.autograd.Function):
    """x w + bias. A recipe scales its operands as they are given, with no cast to 16 bits first."""

    @staticmethod
    def forward(
        ctx: Any, call: _Call, x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor | None
    ) -> torch.Tensor:
        ctx.call = call
        ctx.save_for_backward(x, w)
        result = call.layer.multiply(call, "forward", x, w)
        return (result if bias is None else result + bias.to(call.dtype)).to(call.dtype)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        # Autograd sums the bias's gradient to its shape, and casts each to its input's dtype.
        call, (x, w), (_, for_x, for_w, for_bias) = (
            ctx.call,
            ctx.saved_tensors,
            ctx.needs_input_grad,
        )
        return (
            None,
            call.layer.multiply(call, "input_grad", grad, w.T).to(call.dtype) if for_x else None,
            call.layer.multiply(call, "weight_grad", grad.T, x).to(call.dtype).T if for_w else None,
            grad if for_bias else None,
        )


_Operands = tuple[torch.Tensor, torch.Tensor, torch.Tensor | None, bool]
"""x, w and the bias of x w + bias, and whether w is a weight."""


def _linear(input: Any, weight: Any, bias: Any = None) -> _Operands:
    return input, weight.t(), bias, True


def _addmm(input: Any, mat1: Any, mat2: Any, *, beta: float = 1, alpha: float = 1) -> _Operands:
    if (alpha, beta) != (1, 1):
        raise TypeError
    return mat1, mat2, input, True


def _matmul(input: Any, other: Any) -> _Operands:
    return input, other, None, is_weight(other)


_LAYERS: dict[str, Callable[..., _Operands]] = {
    "linear": _linear,
    "addmm": _addmm,
    "mm": _matmul,
    "matmul": _matmul,
}


def simulated(layer: Simulated, op: str, args: Any, kwargs: dict[str, Any]) -> torch.Tensor | None:
    """A product's result. None if it is no linear layer's, or if PyTorch should refuse it."""
    try:
        x, w, bias, has_weight = _LAYERS[op](*args, **kwargs)
    except (KeyError, TypeError, AttributeError):
        return None
    given = tensors_in((x, w, bias))
    if w.ndim != 2 or x.shape[-1:] != w.shape[:1] or not (x.numel() and w.numel()):
        return None
    if not all(one.is_cpu and one.dtype in _STORED and not one.is_sparse for one in given):
        return None
    region = regions.region_of(regions.dtype_if_on(regions.current("cpu")))
    dtypes = _casts(layer.settings, op, given, region)
    dtype = dtypes.pop()
    if dtypes or dtype not in _STORED:
        return None
    rows = x.reshape(-1, w.shape[0])
    shape = (rows.shape[0], w.shape[0], w.shape[1])
    call = _Call(layer, region, op, dtype, has_weight, shape)
    result: torch.Tensor = _Product.apply(call, rows, w, bias)
    return result.reshape(*x.shape[:-1], w.shape[1])


def _casts(
    settings: Settings, op: str, given: list[torch.Tensor], region: _core.Region
) -> set[Any]:
    """The dtypes that autocast gives the operands on the chip's device."""
    plan, rules = settings.plan, settings.ops
    if region.is_open and rules is not None and (label := rules.label(op)):
        rules.used.add(label)
    inputs = [_core.Input(str(one.dtype), plan.device) for one in given]
    return {dtype_named(name) for name in plan.decide(region, op, inputs).dtypes}
