"""Norms, ranges and metrics of arrays."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mixprec import _core
from mixprec._errors import Error
from mixprec.measure._runner import MASK, Range, ratio

Outputs = dict[str, Any]


def is_float(values: Any) -> bool:
    """A sequence counts if its tensors do."""
    if isinstance(values, list):
        return bool(values) and all(map(is_float, values))
    return isinstance(values, np.ndarray) and values.dtype.kind == "f"


def are_alike(got: Any, exact: Any) -> bool:
    if isinstance(exact, list):
        return len(got) == len(exact) and all(map(are_alike, got, exact))
    return bool(got.shape == exact.shape)


def squares(values: Any) -> float:
    """Their sum, without masks and infinities."""
    if isinstance(values, list):
        return sum(map(squares, values))
    flat = values.reshape(-1)
    total = float(np.einsum("i,i", flat, flat))  # BLAS's threads would compete with the runtime's.
    if 1e-25 < total < math.inf or (total == 0 and not flat.any()):
        return total
    return float(np.square(flat[np.abs(flat) < MASK], dtype=np.float64).sum())


def squared_distance(got: Any, exact: Any) -> float:
    if isinstance(exact, list):
        return sum(map(squared_distance, got, exact))
    return squares(np.asarray(got - exact))


def is_finite(values: Any) -> bool:
    return (
        all(map(is_finite, values)) if isinstance(values, list) else bool(np.isfinite(values).all())
    )


def relative_error(got: Any, exact: Any) -> float:
    if not are_alike(got, exact) or not is_finite(got):
        return math.inf
    return ratio(squared_distance(got, exact), squares(exact))


def output_error(got: Outputs, exact: Outputs) -> float:
    """The largest relative error of any floating-point output."""
    return max(relative_error(got[name], x) for name, x in exact.items() if is_float(x))


def logits_name(outputs: Outputs) -> str:
    names = [name for name, x in outputs.items() if is_float(x) and np.ndim(x) > 0]
    if not names:
        raise Error("metric='kl' needs logits, and the model gave none")
    return "logits" if "logits" in names else names[0]


def kl_divergence(got: Outputs, exact: Outputs, batch: Mapping[str, Any]) -> float:
    """The mean for a token, in nats. Padding does not count."""
    rough, fine = got[logits_name(exact)], exact[logits_name(exact)]
    if not are_alike(rough, fine) or not is_finite(rough):
        return math.inf
    mask = np.asarray(
        batch.get(
            "decoder_attention_mask" if "decoder_input_ids" in batch else "attention_mask", ()
        )
    )
    counts = (
        mask != 0
        if mask.shape == fine.shape[:-1] and mask.any()
        else np.ones(fine.shape[:-1], bool)
    )
    total = 0.0
    for place in np.argwhere(counts):
        ours, theirs = (_log_softmax(x[tuple(place)]) for x in (rough, fine))
        total += float(np.sum(np.exp(theirs) * (theirs - ours)))
    return max(total, 0) / int(counts.sum())


def _log_softmax(logits: Any) -> Any:
    shifted = logits.astype(np.float64) - logits.max()
    return shifted - np.log(np.exp(shifted).sum())


def largest_of(values: Any) -> float:
    """Of the magnitudes, apart from masks."""
    largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    return (
        largest
        if largest < MASK
        else float(np.abs(values).max(initial=0, where=np.abs(values) < MASK))
    )


def add_to(found: Range, values: Any) -> None:
    sizes, vanishing = np.abs(values), _core.limits(found.dtype).min_subnormal / 2
    if not 0 < sizes.min(initial=1) <= sizes.max(initial=1) < MASK:
        sizes = sizes[(sizes > 0) & (sizes < MASK)]
    found.count += sizes.size
    found.smallest = min(found.smallest, float(sizes.min(initial=math.inf)))
    found.largest = max(found.largest, float(sizes.max(initial=0)))
    found.too_small += (
        int(np.count_nonzero(sizes <= vanishing)) if found.smallest <= vanishing else 0
    )
    found.too_large += (
        int(np.count_nonzero(sizes > found.limit)) if found.largest > found.limit else 0
    )


def range_for(dtype: str) -> Range:
    return Range(dtype, _core.limits(dtype).max)
