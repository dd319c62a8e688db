"""What a search found."""

import dataclasses
import os
import pathlib
from collections.abc import Callable
from typing import Any, NamedTuple

from mixprec._errors import Error, shown
from mixprec._files import write_whole
from mixprec._policies.policy import Policy
from mixprec.measure import _curve


class CurvePoint(NamedTuple):
    """A policy that the search knows of. The fields are those of a result."""

    cost: float
    bits: float
    error: float
    is_measured: bool
    """Otherwise the error is a prediction, corrected by the points that are."""


@dataclasses.dataclass(frozen=True, repr=False)
class TuneResult:
    """The policy that a search found, and how well it did."""

    policy: Policy
    error: float
    """The mean on the batches that the search did not see, or that of the only one."""
    interval: tuple[float, float] | None
    """95%, of the mean error on such data. One batch gives none."""
    search_error: float | None
    """On the batches that were scored. Under `max_bits` they need not be run again."""
    meets_budget: bool
    """For `max_error`, the interval is within it. All of the policy was computed, too."""
    max_error: float | None
    max_bits: float | None
    passes: int
    """The most times that any one batch was run."""
    cost: float
    """The chip's time for the products, where 1 is that of the curve's most accurate point."""
    bits: float
    """The mean stored bits of the weights that the search chooses for, with their scales."""
    raised: dict[str, str]
    """The setting of each module that left the first rung."""
    coverage: float
    loss_scale: float | None
    """The one with which training in float16 was checked."""
    curve: list[CurvePoint]
    """From the cheapest policy to the most accurate."""
    notes: list[str]
    """What falls short."""
    _again: Callable[[float | None, float | None], "TuneResult"] | None = dataclasses.field(
        default=None, compare=False
    )

    def at(self, *, max_error: float | None = None, max_bits: float | None = None) -> "TuneResult":
        """The result for another budget. The model is checked as it is now, but not scored."""
        if self._again is None:
            raise Error("a copy of a result has no model to check another one on; call tune again")
        return self._again(max_error, max_bits)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_again": None}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the policy file or, if the name ends in .svg, the plot of the curve."""
        is_plot = pathlib.Path(path).suffix.lower() == ".svg"
        write_whole(path, self._repr_svg_() if is_plot else self.policy.to_json())

    def _repr_svg_(self) -> str:
        by_bits = self.max_bits is not None
        points = [(x.bits if by_bits else x.cost, x.error, x.is_measured) for x in self.curve]
        chosen = self.bits if by_bits else self.cost, self.error, self.interval
        return _curve.plot(points, chosen, self.max_error, self.max_bits)

    @property
    def headline(self) -> str:
        """The error, the size, and whether those meet the budget."""
        error = f"The error is {self.error:.2g}"
        if self.interval is not None:
            error += " (95%: {:.2g} to {:.2g})".format(*self.interval)
        budget = f"{self.max_bits:g} bits" if self.max_bits else f"{self.max_error:g}"
        verdict = "That meets" if self.meets_budget else "That is NOT shown to meet"
        return (
            f"{error}, at {self.bits:.3g} bits and {self.cost:.0%} of the top rung's time. "
            f"{verdict} the budget of {budget}."
        )

    def __repr__(self) -> str:
        raised = f"{len(self.raised)} module(s) were raised in {self.passes} passes."
        return "\n".join([self.headline, raised, *map(shown, self.notes), self.policy.to_json()])
