"""Linear layers, batched products, distances and fused experts.

The parameters are named as in PyTorch's schemas, since its dispatcher passes some by keyword.
"""

import torch
from torch import Tensor

from mixprec.torch._products.multiplier import Multiplier


def matmul(times: Multiplier, a: Tensor, b: Tensor, *, has_weight: bool = False) -> Tensor:
    if b.ndim == 1:
        return matmul(times, a, b[:, None], has_weight=has_weight)[..., 0]
    if a.ndim == 1:
        return times(a[None], b, has_weight=has_weight)[..., 0, :]
    return times(a, b, has_weight=has_weight)


def linear(times: Multiplier, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = matmul(times, x, weight.t(), has_weight=True)
    return product if bias is None else product + times.cast(bias)


def _plus(times: Multiplier, start: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else torch.add(product, times.cast(start), alpha=beta)


def addmm(
    times: Multiplier, start: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    return _plus(times, start, times(a, b, has_weight=True), beta, alpha)


def add_product(
    times: Multiplier, start: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    return _plus(times, start, matmul(times, a, b), beta, alpha)


def addbmm(
    times: Multiplier, start: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    return _plus(times, start, times(a.transpose(0, 1).flatten(1), b.flatten(0, 1)), beta, alpha)


def bilinear(
    times: Multiplier, x: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Tensor:
    halfway = torch.unflatten(linear(times, y, weight.flatten(0, 1)), -1, weight.shape[:2])
    product = times(halfway, x[..., None])[..., 0]
    return product if bias is None else product + times.cast(bias)


def distances(times: Multiplier, x: Tensor, y: Tensor) -> Tensor:
    """cdist of more than 25 points: one product, which has the squared norms among its terms."""
    of_x, of_y = (one.square().sum(-1, keepdim=True) for one in (x, y))
    left = torch.cat([-2 * x, of_x, torch.ones_like(of_x)], -1)
    squares = times(left, torch.cat([y, torch.ones_like(of_y), of_y], -1).mT)
    is_zero = squares <= 0  # The root has no gradient there.
    return squares.masked_fill(is_zero, 1).sqrt().masked_fill(is_zero, 0)


def experts(
    times: Multiplier,
    a: Tensor,
    b: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """grouped_mm. `offs` has the end of each group, along the dimension that a matrix lacks."""
    if offs is None:
        return times(a, b)
    if a.ndim == 3:
        return experts(times, b.mT, a.mT, offs).mT
    ends = offs.tolist()
    if b.ndim == 2:
        pairs = zip(a.tensor_split(ends, 1), b.tensor_split(ends)[:-1], strict=False)
        return torch.stack([times(left, right) for left, right in pairs])
    *groups, unused = a.tensor_split(ends)
    products = [times(rows, weight) for rows, weight in zip(groups, b.unbind(), strict=True)]
    return torch.cat([*products, products[0].new_zeros(len(unused), b.shape[-1])])
