"""Sharing a result's error out among the roundings that it comes from, without gradients.

A tensor's error has two parts: what its node's own roundings add, and what the node makes of its
inputs' errors. Going backward, the tensor's share of the output's error is split in the same
proportions. So a rounding that later nodes amplify gets a large share, and one that they drown gets
a small one.

The split is made for each cell of a coarse grid of rows and columns. Otherwise a few huge values,
which a norm later shrinks, would take the blame for a whole residual stream.
"""

import dataclasses
import math
from typing import Any, Literal, NamedTuple

import numpy as np

from mixprec.measure._runner import MASK, Rounding

_ROWS, _COLUMNS = 32, 256

Grid = Any
"""The sum of the squared errors in each cell."""
Match = Literal["cells", "rows", "nothing"]
"""What an input's error has in common with the error that it causes."""


def grid_of(got: Any, exact: Any) -> Grid:
    if got is exact:
        return np.zeros((1, 1))
    if isinstance(exact, list):
        return np.full((1, 1), sum(grid_of(*pair).sum() for pair in zip(got, exact, strict=True)))
    off = np.reshape(got - exact, (math.prod(exact.shape[:-1]), math.prod(exact.shape[-1:])))
    grid = _pooled(np.square(off))
    if not grid.sum() < MASK:
        grid = _pooled(np.square(np.where(np.abs(off) < MASK**0.5, off, 0), dtype=np.float64))
    return grid


def _pooled(squares: Any) -> Grid:
    for axis, most in enumerate((_ROWS, _COLUMNS)):
        size = squares.shape[axis]
        if size > most:
            squares = np.add.reduceat(squares, np.arange(most) * size // most, axis)
    return squares.astype(np.float64)


def _shares(part: Grid, whole: Grid) -> Grid:
    return part / np.where(whole > 0, whole, 1)


class Source(NamedTuple):
    flow: "Flow"
    part: Grid
    match: Match


@dataclasses.dataclass(eq=False)
class Flow:
    """The error in one result of one call of a node."""

    error: Grid
    rounding: Rounding | None
    own: Grid
    sources: list[Source]
    effect: Grid = 0
    """Its share of the output's squared error."""
    decides_size: bool = False
    """It goes into a number that is rounded to give the size of a tensor."""

    def blame(self, effect: Any, match: Match = "nothing") -> None:
        if match == "rows":
            rows = self.error.sum(1, keepdims=True)
            effect = _shares(self.error, rows) * np.sum(effect, 1, keepdims=True)
        elif match == "nothing":
            effect = _shares(self.error, self.error.sum()) * np.sum(effect)
        self.effect = self.effect + effect


def trace_back(flows: list[Flow]) -> None:
    """They are in the order in which they were made. This adds to each rounding's effect."""
    for flow in reversed(flows):
        total = flow.own + sum(one.part for one in flow.sources)
        if flow.rounding is not None:
            flow.rounding.squared_effect += float(np.sum(flow.effect * _shares(flow.own, total)))
        for source, part, match in flow.sources:
            source.blame(flow.effect * _shares(part, total), match)
            source.decides_size |= flow.decides_size
        flow.effect = float(np.sum(flow.effect))
