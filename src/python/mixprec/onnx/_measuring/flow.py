"""Sharing a result's error out among the roundings that it comes from, without gradients.

Each node's error has two parts: what its own roundings add, and what it makes of its inputs'
errors. Going backward, a node's share of the output's error is split in the same proportions. So a
rounding that later nodes amplify gets a large share, and one that they drown gets a small one.
"""

import dataclasses

from mixprec.measure._runner import Rounding


@dataclasses.dataclass(eq=False)
class Flow:
    """The error in the results of one call of a node. Its parts are squared norms."""

    rounding: Rounding | None
    own: float
    inherited: list[tuple["Flow", float]]
    effect: float = 0
    """Its share of the output's squared error."""
    decides_size: bool = False
    """It goes into a number that is rounded to give the size of a tensor."""


def trace_back(flows: list[Flow]) -> None:
    """They are in the order in which they were made. This adds to each rounding's effect."""
    for flow in reversed(flows):
        total = flow.own + sum(part for _, part in flow.inherited) or 1
        if flow.rounding is not None:
            flow.rounding.squared_effect += flow.effect * flow.own / total
        for source, part in flow.inherited:
            source.effect += flow.effect * part / total
            source.decides_size |= flow.decides_size
