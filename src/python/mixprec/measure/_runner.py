"""What a framework has to measure for an audit and for a search."""

import collections
import contextlib
import dataclasses
import math
from collections.abc import Callable
from typing import Any, Protocol

from mixprec import _core
from mixprec._policies.policy import Policy
from mixprec.measure._coverage import Shape, Tally

FLOAT16_MAX = _core.limits("float16").max
LOSS = "(loss)"
"""The user's loss function counts as a module of this name, which no rule can reach."""
NOT_FINITE = "the model's result is not finite even at full precision, so no policy can mend it"
MASK = 1e38
"""A magnitude from this up stands for an infinity, and counts in no norm or range."""


def ratio(off: float, whole: float) -> float:
    """A relative error, from the squared norms of a difference and of the exact values."""
    return 0 if off == 0 else math.sqrt(off / whole) if whole and off < math.inf else math.inf


def is_near_limit(values: Any) -> Any:
    """Which of an array's lack headroom in float16. Its lowest, with a score or not, is a mask."""
    return (abs(values) > FLOAT16_MAX / _core.HEADROOM) & (values > -0.98 * FLOAT16_MAX)


@dataclasses.dataclass
class Range:
    """The magnitudes of nonzero exact values, beside the dtype that would hold them."""

    dtype: str
    limit: float
    smallest: float = math.inf
    largest: float = 0
    count: int = 0
    too_large: int = 0
    too_small: int = 0

    def share(self, count: int) -> float:
        return count / max(self.count, 1)


WIDE = Range("float32", 3.4028234663852886e38)


@dataclasses.dataclass
class Rounding:
    """What the calls of one op in one module lose."""

    own_error: float = 0
    squared_effect: float = 0
    """On the output, relative to its norm, and summed over the batches."""
    arithmetic: _core.Arithmetic | None = None


@dataclasses.dataclass(frozen=True, order=True)
class Excess:
    """Values that are too large, or nearly so."""

    effect: float
    """That of doubling them."""
    op: str


@dataclasses.dataclass
class Drift:
    """How far some tensors of the real run are from the exact ones."""

    exact: Range
    error: float = 0


@dataclasses.dataclass
class Measured:
    """One module. The ops of its children do not count."""

    products: Tally = dataclasses.field(default_factory=collections.Counter)
    ops: dict[str, Rounding] = dataclasses.field(default_factory=dict)
    ranges: dict[str, Range] = dataclasses.field(default_factory=dict)
    """Of its ops' narrow results, by dtype."""
    overflow: Excess | None = None
    near_limit: Excess | None = None
    failing_op: str | None = None
    """It raises an error, or gives an infinity for finite inputs."""
    receives_from: set[str] = dataclasses.field(default_factory=set)
    """The modules whose overflowing values it narrows."""
    chooses: bool = False
    """It turns rounded values into a choice, as a top-k does."""
    decides_size: bool = False
    """Its products' results are rounded to give the size of a tensor."""
    result: Drift | None = None
    gradient: Drift | None = None
    weight_gradient: Drift | None = None
    gradient_overflows: bool = False
    lost_updates: float | None = None
    # These are only for a search.
    shapes: collections.Counter[Shape] = dataclasses.field(default_factory=collections.Counter)
    weights: int = 0
    effects: dict[int, float] = dataclasses.field(default_factory=dict)
    """Of its products, on each rung. They are summed over the batches, and are not among `ops`."""

    @property
    def values(self) -> Range:
        """In its narrowest dtype."""
        ranges = [*self.ranges.values()] or [self.result.exact if self.result else WIDE]
        return min(ranges, key=lambda one: one.limit)

    def add_effect(self, rungs: list[int], effect: float) -> None:
        self.effects |= {rung: self.effects.get(rung, 0) + effect for rung in rungs}

    def excess(self, kind: str, found: Excess) -> None:
        """Keeps the worse one as its "overflow" or its "near_limit"."""
        setattr(self, kind, max(getattr(self, kind) or found, found))


@dataclasses.dataclass(frozen=True)
class Errors:
    """Of a run, each relative to a run at full precision."""

    output: float
    """The largest of any floating-point output. It is infinite if the loss is."""
    loss: float | None = None
    weight_gradients: float | None = None
    failure: str | None = None
    """The error that the run raised."""


@dataclasses.dataclass
class Measurements:
    """Of all batches so far."""

    modules: dict[str, Measured] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(Measured)
    )
    order: dict[str, None] = dataclasses.field(default_factory=dict)
    """The modules' names, in the order in which they finish."""

    def in_order(self) -> dict[str, Measured]:
        return {name: self.modules[name] for name in {**self.order, **self.modules}}

    def loss_scale(self) -> float | None:
        """None unless some gradient is in float16."""
        sizes = [
            max(drift.exact.largest for drift in (one.gradient, one.weight_gradient) if drift)
            for one in self.modules.values()
            if one.gradient is not None and one.gradient.exact.dtype == "float16"
        ]
        return _core.suggest_loss_scale(max(sizes)) if sizes else None


def observations_of(modules: dict[str, Measured], batches: int) -> list[_core.Observation]:
    positions = {name: i for i, name in enumerate(modules)}
    return [
        _core.Observation(
            squared_effect=sum(op.squared_effect for op in one.ops.values()) / batches,
            underflow=one.values.share(one.values.too_small),
            overflow=None if one.overflow is None else one.overflow.effect,
            near_limit=None if one.near_limit is None else one.near_limit.effect,
            fails=one.failing_op is not None,
            not_finite=one.result is not None and one.result.error == math.inf,
            receives_from=sorted(positions[x] for x in one.receives_from if x in positions),
            gradient_overflows=one.gradient_overflows,
            lost_updates=one.lost_updates or 0,
            decides_size=one.decides_size,
        )
        for one in modules.values()
    ]


class Runner(Protocol):
    """Runs one model. It keeps nothing of a batch once it has been given the next."""

    subject: str
    place: str
    """The model's name, and the chip or the device."""
    aliases: dict[str, list[str]]
    """All the names of each module."""

    def measure(self, batch: Any, policy: Policy, into: Measurements) -> Errors:
        """Each op's overflows are mended as they happen, so that every cause shows in one run."""

    def check(self, batch: Any, policy: Policy, loss_scale: float) -> Errors:
        """A plain run."""

    def notes(self, measured: Measurements) -> list[str]:
        """Sentences on what was measured, and on what could not be."""


Done = Callable[[], None]
"""Called after each batch."""


class SearchRunner(Protocol):
    """Runs one model on batches that it holds, and which go by their positions."""

    aliases: dict[str, list[str]]
    notes: dict[str, None]
    """Sentences on how the batches were run. The search adds its own."""
    own_passes: int
    """The runs of a batch for its reference and its scores."""

    def session(self) -> contextlib.AbstractContextManager[object]:
        """Around the other calls. The model may have changed since the last one."""

    def score(
        self, batches: range, policy: Policy, rungs: list[Policy], done: Done
    ) -> Measurements:
        """Under `policy`, with what each product would lose under each of `rungs`."""

    def errors(
        self, batches: range, policy: Policy, loss_scale: float, done: Done
    ) -> tuple[list[float], dict[str, Tally]]:
        """Each batch's error, and what was computed."""
