"""Doing what the search in C++ asks for, with a runner."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from mixprec import _core
from mixprec._errors import Error, count, dtype_name, number, text, warn, wrong_type
from mixprec._policies.policy import Policy
from mixprec.measure._coverage import Uncovered, coverage_of, describe_coverage
from mixprec.measure._progress import Progress
from mixprec.measure._runner import LOSS, Measurements, SearchRunner, observations_of
from mixprec.measure._tuned import CurvePoint, TuneResult

Metric = Callable[[Any, Any], float] | str | None
"""The user's function, "kl", or None for the relative error."""

_Batches = TypeVar("_Batches", range, list[Any])

MOST_PASSES = 12
_RUNS_FOR_A_SCORE = 4  # Scoring a batch takes about as long as this many plain runs of it.
_ONE_BATCH = "With one batch, nothing was held out to check on; give three or more."


def rungs_of(ladder: object) -> list[_core.Rung]:
    """A recipe of the user's own is the dict that a policy file would hold."""
    if isinstance(ladder, str) or not isinstance(ladder, Sequence):
        raise wrong_type(ladder, "a list such as ['mxfp8', 'bfloat16', 'float32']")
    return [
        _core.Rung.of_recipe(Policy({"recipe": rung})._native)
        if isinstance(rung, Mapping)
        else _core.Rung.named(dtype_name(rung))
        for rung in ladder
    ]


def ties_of(ties: Any) -> list[list[str]]:
    example = "a list of lists such as [['q_proj', 'k_proj']]"
    if not isinstance(ties, list | tuple) or not all(isinstance(x, list | tuple) for x in ties):
        raise wrong_type(ties, example)
    return [[text(pattern, "q_proj") for pattern in tie] for tie in ties]


def split(batches: _Batches) -> tuple[_Batches, _Batches]:
    """Those that a search sees, and the last third, which is held out to check on."""
    seen = len(batches) - (len(batches) + 1) // 3
    return batches[:seen], batches[seen:]


def metric_kind(metric: object) -> _core.Metric:
    if callable(metric):
        return _core.Metric.OTHER
    if metric not in (None, "kl"):
        raise wrong_type(metric, "'kl', or a function metric(output, reference)")
    return _core.Metric.RELATIVE if metric is None else _core.Metric.KL


@dataclasses.dataclass(frozen=True)
class Budget:
    max_error: float | None
    max_bits: float | None

    @classmethod
    def of(cls, max_error: object, max_bits: object) -> "Budget":
        if (max_error is None) == (max_bits is None):
            raise Error("give one budget: either max_error or max_bits")
        if max_bits is None:
            return cls(number(max_error, "max_error"), None)
        return cls(None, number(max_bits, "max_bits"))


class Search:
    """It keeps its scores, so it can go on to other budgets."""

    def __init__(
        self,
        runner: SearchRunner,
        batches: int,
        problem: _core.SearchProblem,
        budget: Budget,
        metric: _core.Metric,
        headroom: float,
        max_passes: int,
        progress: bool | None,
    ) -> None:
        if count(max_passes, "max_passes") <= runner.own_passes:
            raise Error(f"max_passes is {max_passes}; expected at least {runner.own_passes + 1}")
        self.runner, self.progress = runner, Progress(progress)
        self._most_trials = min(max_passes, MOST_PASSES) - runner.own_passes
        self.seen, self.held_out = split(range(batches))
        self.tuning = _core.Tuning(
            problem,
            budget.max_error or 0,
            budget.max_bits,
            number(headroom, "headroom"),
            self._most_trials,
            metric,
            len(self.held_out),
        )
        self.loss_scale: float | None = None
        self._uncovered: dict[tuple[float, float], list[Uncovered]] = {}
        """By a trial's cost and coverage."""

    def run(self, budget: Budget) -> TuneResult:
        notes = list[str]()
        # A budget of bits settles the policy, which is then only checked.
        runs_left = len(self.held_out) or 1
        if budget.max_bits is None:
            runs_left = self._most_trials * (len(self.seen) + len(self.held_out))
        try:
            with self.runner.session(), self.progress:
                while (step := self.tuning.ask()).kind != "done":
                    runs_left -= self._take(step, runs_left)
        except KeyboardInterrupt:
            if self.tuning.result() is None:
                raise
            notes.append("The search was interrupted, so a cheaper policy may meet the budget.")
        result = self._result(budget, notes)
        if not result.meets_budget and result.notes[0] != _ONE_BATCH:
            warn(result.notes[0])
        return result

    def _again(self, max_error: float | None, max_bits: float | None) -> TuneResult:
        budget = Budget.of(max_error, max_bits)
        self.tuning.aim(budget.max_error or 0, budget.max_bits)
        return self.run(budget)

    def _take(self, step: _core.SearchStep, runs_left: int) -> int:
        """Gives the number of plain runs that it made."""
        policy, progress = Policy._of(step.policy), self.progress
        if step.kind == "score":
            progress.start("scoring the modules", runs_left + _RUNS_FOR_A_SCORE * len(self.seen))
            done = functools.partial(progress.advance, _RUNS_FOR_A_SCORE)
            found = self.runner.score(self.seen, policy, [*map(Policy._of, step.rungs)], done)
            self.loss_scale = found.loss_scale()
            self.tuning.tell_scores(self._units(found, len(step.rungs)))
            return 0
        doing, batches = "checking", self.held_out
        if step.kind == "measure":
            doing, batches = "measuring", self.seen
        progress.start(
            f"{doing} a policy of {step.predicted.bits:.3g} bits", max(runs_left, len(batches))
        )
        errors, tallies = self.runner.errors(
            batches, policy, self.loss_scale or 1, progress.advance
        )
        coverage, uncovered = coverage_of(tallies)
        self._uncovered[step.predicted.cost, coverage] = uncovered
        self.tuning.tell_errors(errors, coverage)
        return len(batches)

    def _units(self, found: Measurements, rungs: int) -> list[_core.SearchUnit]:
        modules, batches = found.in_order(), len(self.seen)
        if (loss := modules.pop(LOSS, None)) is not None and (loss.overflow or loss.failing_op):
            self.runner.notes.setdefault(
                "The loss function overflows; give it the output in float32."
            )
        return [
            _core.SearchUnit(
                self.runner.aliases[name],
                [
                    _core.UnitProduct(
                        _core.ProductShape(*x[:3]), x.has_weight, n / batches, x.node, x.activations
                    )
                    for x, n in one.shapes.items()
                ],
                sum(values.count for values in one.ranges.values()) / batches,
                one.weights,
                [one.effects.get(rung, 0) / batches for rung in range(rungs)],
                observed,
            )
            for (name, one), observed in zip(
                modules.items(), observations_of(modules, batches), strict=True
            )
        ]

    def _result(self, budget: Budget, notes: list[str]) -> TuneResult:
        found, curve = self.tuning.result(), self.tuning.curve()
        assert found is not None
        top = max(point.cost for point in curve) or 1
        if found.ran_out:
            notes.append("The passes ran out, so a cheaper policy may meet the budget.")
        return TuneResult(
            policy=Policy._of(found.policy),
            error=found.error,
            interval=found.interval,
            search_error=found.search_error,
            meets_budget=found.meets_budget,
            max_error=budget.max_error,
            max_bits=budget.max_bits,
            passes=found.passes + self.runner.own_passes,
            cost=found.cost / top,
            bits=found.bits,
            raised=dict(found.raised),
            coverage=found.coverage,
            loss_scale=self.loss_scale,
            curve=[CurvePoint(x.cost / top, x.bits, x.error, x.is_measured) for x in curve],
            notes=[*self._shortfalls(found, budget), *notes, *self.runner.notes],
            _again=self._again,
        )

    def _shortfalls(self, found: _core.SearchResult, budget: Budget) -> list[str]:
        """The first says why the budget is not met, if it is not."""
        lines = []
        if found.coverage < 1:
            lines.append(
                " ".join(
                    describe_coverage(found.coverage, self._uncovered[found.cost, found.coverage])
                )
            )
        if not math.isfinite(found.error):
            lines.append("No policy that was tried gives a finite result.")
        elif budget.max_bits is not None and not found.meets_budget and not lines:
            lines.append(f"No policy has {budget.max_bits:g} bits; the least has {found.bits:.3g}.")
        elif budget.max_error is not None and found.error > budget.max_error:
            lines.append(
                f"No policy that was tried is within {budget.max_error:g}; "
                f"the best has {found.error:.2g}."
            )
        elif found.interval is not None and not found.meets_budget and not lines:
            lines.append(
                f"The error may be as large as {found.interval[1]:.2g}; give more batches."
            )
        if not self.held_out:
            lines.append(_ONE_BATCH)
        return lines
