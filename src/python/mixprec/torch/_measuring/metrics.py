"""The built-in metrics, each with a gradient that gives a rounding's effect on it."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mixprec._errors import Error
from mixprec.measure._tune import Metric
from mixprec.torch._measuring import statistics
from mixprec.torch._tensors import floats_in

Seed = Callable[[Tensor], Tensor]
"""From an output to a random g, so that a small change d of it adds (g . d) squared on average."""

_ROWS = 8  # Of logits at a time, for the cache.
_SKETCH = 4096


def _signs(like: Tensor, seed: int) -> Tensor:
    bits = np.frombuffer(np.random.default_rng(seed).bytes(like.numel() // 8 + 1), np.uint8)
    signs = np.unpackbits(bits, count=like.numel()).view(np.int8) * 2 - 1
    dtype = torch.float64 if like.dtype is torch.float64 else torch.float32
    return torch.from_numpy(signs).view(like.shape).to(like.device, dtype)


def relative_seed(weight: float, seed: int, output: Tensor) -> Tensor:
    size = math.sqrt(statistics.squared_norm(output))
    return _signs(output, seed).mul_(weight / (size or 1))


def relative_seeds(outputs: list[Tensor], exact: list[Tensor]) -> list[tuple[Tensor, Seed]]:
    """The error is the worst output's. If the exact ones are known, the others count for less."""
    weights = [1.0] * len(outputs)
    if len(exact) == len(outputs):
        errors = [
            min(statistics.relative_error(*pair), 1) for pair in zip(outputs, exact, strict=True)
        ]
        weights = [max((error / (max(errors) or 1)) ** 4, 1e-3) for error in errors]
    return [(x, functools.partial(relative_seed, weights[i], i)) for i, x in enumerate(outputs)]


def logits_in(output: Any) -> Tensor:
    tensors = floats_in(getattr(output, "logits", output))
    logits = next((x for x in tensors if x.ndim > 0), None)
    if logits is None:
        raise Error(
            f"metric='kl' needs logits, and the model gave a {type(output).__name__} with none"
        )
    return logits


def _tokens(logits: Tensor, batch: Any) -> Tensor:
    """The weight of each distribution in the mean. Padding has none."""
    mask = None
    if isinstance(batch, Mapping):
        mask = batch.get(
            "decoder_attention_mask" if "decoder_input_ids" in batch else "attention_mask"
        )
    if not isinstance(mask, Tensor) or mask.shape != logits.shape[:-1] or not mask.any():
        mask = torch.ones(logits.shape[:-1])
    return (mask.bool() / mask.bool().sum()).to(logits.device)


def kl_divergence(output: Any, reference: Any, batch: Any) -> float:
    """Of a token's distribution from the reference's, in nats."""
    got, exact = logits_in(output).detach(), logits_in(reference).detach()
    if got.shape != exact.shape:
        return math.inf
    total, weights = 0.0, _tokens(exact, batch).flatten()
    rows = (torch.split(x.reshape(len(weights), -1), _ROWS) for x in (got, exact))
    for rough, fine, weight in zip(*rows, torch.split(weights, _ROWS), strict=True):
        rough, fine = (statistics.wide(x).log_softmax(-1) for x in (rough, fine))
        # Each term is positive this way, so nothing cancels and float32 is enough.
        step, shares = rough - fine, fine.exp()
        terms = torch.where(
            (step < 1) & (shares > 0),
            shares * (step.expm1() - step),
            rough.exp() - (shares * (1 + step)).where(shares > 0, 0),
        )
        total += float(terms.sum(-1).float() @ weight)
    return total


def error_by(metric: Metric, output: Any, reference: Any, batch: Any) -> float:
    if callable(metric):
        return float(metric(output, reference))
    if metric == "kl":
        return kl_divergence(output, reference, batch)
    return statistics.output_error(output, reference)


def kl_seed(batch: Any, logits: Tensor) -> Tensor:
    """Its covariance is that of the log-likelihood's gradient, for labels that the model draws."""
    seed, weights = _signs(logits, 0), (_tokens(logits, batch).reshape(-1, 1) / 2).sqrt()
    rows = (torch.split(x.reshape(len(weights), -1), _ROWS) for x in (logits, seed, weights))
    for given, signs, weight in zip(*rows, strict=True):
        shares = statistics.wide(given).softmax(-1)
        signs.mul_(shares.sqrt())
        signs.addcmul_(shares, signs.sum(-1, keepdim=True), value=-1).mul_(weight)
    return seed


def sketch(gradients: list[Tensor]) -> Tensor:
    """Far fewer values, whose norm and whose differences are about those of all the given ones."""
    parts = []
    for i, gradient in enumerate(gradients):
        mixed = _signs(gradient, i).mul_(gradient).flatten().float()
        if len(mixed) > _SKETCH:
            mixed = torch.nn.functional.pad(mixed, (0, -len(mixed) % _SKETCH))
            mixed = mixed.view(-1, _SKETCH).sum(0)
        parts.append(mixed.cpu())
    return torch.cat(parts)
