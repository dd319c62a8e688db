"""Fused attention. As in the chips' kernels, the scores and their softmax stay in float32."""

import torch
from torch import Tensor

from mixprec.torch._products.multiplier import Multiplier

_MOST_SCORES = 1 << 23


def attention(
    times: Multiplier,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    query, key, value = (times.cast(one) for one in (query, key, value))
    if enable_gqa:
        key, value = (x.repeat_interleave(query.size(-3) // x.size(-3), -3) for x in (key, value))
    scale = query.size(-1) ** -0.5 if scale is None else scale
    rows, columns = query.size(-2), key.size(-2)
    if is_causal:
        mask = torch.ones(rows, columns, dtype=torch.bool, device=query.device).tril()
    if mask is not None:
        mask = times.cast(mask) if mask.is_floating_point() else mask.float().log()
        mask = mask.expand(*mask.shape[:-2], rows, columns)

    def attend(part: slice) -> Tensor:
        scores = times(query[..., part, :], key.mT, is_fused=True) * scale
        scores = scores if mask is None else scores + mask[..., part, :]
        shares = torch.dropout(torch.ops.aten._safe_softmax(scores, -1), dropout, True)
        return times(shares, value, is_fused=True)

    # Dropout has to draw all of its mask at once to get the one that PyTorch gets.
    step = rows if dropout else max(_MOST_SCORES // (query.shape[:-2].numel() * columns), 1)
    return torch.cat([attend(slice(top, top + step)) for top in range(0, rows, step)], -2)
