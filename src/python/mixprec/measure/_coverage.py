"""Which multiplications were computed as the plan says."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from mixprec._errors import few


class Computed(NamedTuple):
    """One kind of product in a module."""

    op: str
    product: str
    """It is "forward", "input_grad" or "weight_grad"."""
    arithmetic: str
    """Empty if the framework's own kernel ran in place of the chip's."""
    shortfall: str
    """Why that is not what the policy asks for, or empty."""
    has_weight: bool = False


Tally = collections.Counter[Computed]
"""Multiplications."""


class Shape(NamedTuple):
    """Of a forward product."""

    rows: int
    inner: int
    columns: int
    has_weight: bool
    node: str
    activations: int | None
    """The values of its input and its result that pass through memory, unless all do."""


@dataclasses.dataclass(frozen=True)
class Uncovered:
    """Products that were not computed as the policy says."""

    op: str
    reason: str
    share: float
    """Of all multiplications."""
    modules: list[str]


def coverage_of(tallies: Mapping[str, Tally]) -> tuple[float, list[Uncovered]]:
    """The share that follows the policy, and the rest with the largest first."""
    total = sum(tally.total() for tally in tallies.values()) or 1
    counts = collections.Counter[tuple[str, str]]()
    modules = collections.defaultdict[tuple[str, str], dict[str, None]](dict)
    for name, tally in tallies.items():
        for one, count in tally.items():
            if one.shortfall:
                counts[one.op, one.shortfall] += count
                modules[one.op, one.shortfall][name] = None
    rest = [Uncovered(*key, n / total, list(modules[key])) for key, n in counts.most_common()]
    return 1 - counts.total() / total, rest


def describe_coverage(share: float, rest: list[Uncovered]) -> list[str]:
    if not rest:
        return ["Every multiplication was computed as the policy says."]
    percent = f"{min(share, 0.999):.1%}"
    return [f"{percent} of the multiplications were computed as the policy says."] + [
        f"Not so {one.op} ({one.share:.1%}) in {few(one.modules, 3)}: {one.reason}." for one in rest
    ]


def arithmetics_of(tallies: Mapping[str, Tally]) -> list[str]:
    """Those that have at least a hundredth of the multiplications, with the commonest first."""
    counts = collections.Counter[str]()
    for tally in tallies.values():
        for one, count in tally.items():
            counts[one.arithmetic] += count
    return [name for name, n in counts.most_common() if name and 100 * n >= counts.total()]
