"""Convolutions of any rank, as one product for each group of channels."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from mixprec.torch._products.multiplier import Multiplier


def convolution(
    times: Multiplier,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
) -> Tensor:
    def natively(x: Tensor, weight: Tensor) -> Tensor:
        options = stride, padding, dilation, transposed, output_padding, groups
        return torch.convolution(x, weight, None, *options)

    rank = weight.ndim - 2
    terms = x.size(1) // groups * weight.shape[2:].numel()
    result = times.whole(natively, x, weight, terms)
    if result is None:
        natively(x.to("meta"), weight.to("meta"))  # It checks the arguments.
        steps, before, gaps, extra = (
            one * (rank // len(one)) for one in (stride, padding, dilation, output_padding)
        )
        x, after = times.cast(x), before
        if transposed:
            x, steps = _spread(x, steps), [1] * rank
            weight = torch.unflatten(weight, 0, (groups, -1)).transpose(1, 2).flatten(0, 1)
            weight = weight.flip(list(range(2, weight.ndim)))
            before = [gaps[i] * (weight.size(2 + i) - 1) - before[i] for i in range(rank)]
            after = [before[i] + extra[i] for i in range(rank)]
        x = pad(x, [side[i] for i in reversed(range(rank)) for side in (before, after)])
        result = _by_patches(times, x, weight, steps, gaps, groups)
    return result if bias is None else result + times.cast(bias).view(-1, *[1] * rank)


def _spread(x: Tensor, steps: list[int]) -> Tensor:
    """With zeros between its elements."""
    sizes = [(size - 1) * step + 1 for size, step in zip(x.shape[2:], steps, strict=True)]
    spread = x.new_zeros(*x.shape[:2], *sizes)
    spread[tuple(slice(None, None, step) for step in (1, 1, *steps))] = x
    return spread


def _by_patches(
    times: Multiplier, x: Tensor, weight: Tensor, steps: list[int], gaps: list[int], groups: int
) -> Tensor:
    """The channels vary fastest along the inner dimension, as they do on tensor cores."""
    for i, (size, step, gap) in enumerate(zip(weight.shape[2:], steps, gaps, strict=True)):
        x = x.unfold(2 + i, (size - 1) * gap + 1, step)[..., ::gap]
    places = x.size(0), *x.shape[2 : weight.ndim]
    filters = torch.unflatten(weight.movedim(1, -1).flatten(1), 0, (groups, -1))
    patches = torch.unflatten(x, 1, (groups, -1)).movedim((1, 2), (0, -1))
    product = times(
        patches.reshape(groups, -1, filters.size(2)), filters.mT, has_weight=True, is_fused=True
    )
    return product.transpose(0, 1).reshape(*places, -1).movedim(-1, 1).contiguous()
