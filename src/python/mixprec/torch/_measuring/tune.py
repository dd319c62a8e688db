"""Having the search in C++ find a policy for a PyTorch model."""

import dataclasses
import math
import numbers
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import nn

from mixprec import _core
from mixprec._errors import Error, count, dtype_name, warn, warn_of, wrong_type
from mixprec._files import write_whole
from mixprec._policies.policy import Policy, PolicyLike
from mixprec.measure._coverage import Tally
from mixprec.measure._runner import Measurements
from mixprec.torch._measuring.runner import TorchRunner
from mixprec.torch._measuring.statistics import check_reference, output_error
from mixprec.torch._measuring.trials import Trials
from mixprec.torch._state.devices import chip_of
from mixprec.torch._state.full_precision import FULL_PRECISION


@dataclasses.dataclass(frozen=True, repr=False)
class TuneResult:
    """The policy that a search found, and how well it did."""

    policy: Policy
    error: float
    """On the batches that the search did not see, or on the only one."""
    search_error: float
    """On those that it saw."""
    meets_budget: bool
    """Whether both errors are within `max_error`."""
    passes: int
    """The most times that any one batch was run."""
    cost: float
    """Of the modules that the search could move, where 1 is all of them on the top rung."""
    raised: dict[str, str]
    """The rung of each module that left the first."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the policy file."""
        write_whole(path, self.policy.to_json())

    def __repr__(self) -> str:
        verdict = "within" if self.meets_budget else "OVER"
        return (
            f"The error is {self.error:.2g}, {verdict} the budget. "
            f"{len(self.raised)} module(s) were raised in {self.passes} passes, "
            f"for {self.cost:.0%} of the top rung's cost.\n{self.policy.to_json()}"
        )


def tune(
    model: nn.Module,
    batches: Iterable[Any],
    policy: PolicyLike,
    *,
    max_error: float,
    metric: Callable[[Any, Any], float] = output_error,
    ladder: Sequence[object] | None = None,
    simulate: str | None = None,
    max_passes: int = 200,
    headroom: float = 0.05,
    progress: bool | None = None,
    exact: bool = False,
    inputs: Callable[[Any], Any] | None = None,
    max_batches: int | None = None,
) -> TuneResult:
    """Adds to `policy` the cheapest module rules that it can find within `max_error`.

    `ladder` lists dtypes and recipes, cheapest first; by default it is the policy as it is, then
    float32. `metric(output, reference)` gives a batch's error. The last third of the batches is
    kept from the search, to check its result, and the search aims `headroom` below the budget.
    Progress is shown on a terminal by default. The model runs in eval mode, and is left as it was.
    `exact`, `inputs` and `max_batches` are as for `audit`.
    """
    trials = Trials(model, batches, simulate, exact, inputs, max_batches)
    for value, name in ((max_error, "max_error"), (headroom, "headroom")):
        if not isinstance(value, numbers.Real):
            raise wrong_type(value, f"a number for {name}")
    if isinstance(ladder, str):
        raise wrong_type(ladder, "a list such as ['mxfp8', 'bfloat16', 'float32']")
    if count(max_passes, "max_passes") <= _OWN_PASSES:
        raise Error(f"max_passes is {max_passes}; expected at least {_OWN_PASSES + 1}")
    rungs = None if ladder is None else [dtype_name(rung) for rung in ladder]
    if simulate is None and {*(rungs or ())} & {*_core.recipe_names()}:
        raise Error("PyTorch runs no recipe itself; pass a chip such as simulate='sm_100'")
    names = [name for own in trials.aliases.values() for name in own]
    policy = Policy(policy)
    chip = _own_chip(policy, trials) if simulate is None else policy._chip(simulate)
    device = trials.device.type if simulate is None else chip.device
    # The result's top-level dtype replaces the settings that these findings are about.
    given = _core.resolve(policy._native, [], device=device, hardware=chip)
    warn_of(one for one in given.findings if one.kind == "other_device")
    problem = _core.SearchProblem(policy._native, device, chip, rungs, names)
    shows = sys.stderr.isatty() if progress is None else progress

    with trials.session():
        taken = list(trials.batches)
        seen = len(taken) - (len(taken) + 1) // 3
        with trials.under(FULL_PRECISION):
            references = [trials.run(batch) for batch in taken]
        for reference in references if metric is output_error else ():
            check_reference(reference)
        pairs = list(zip(taken, references, strict=True))

        def score(native: _core.Policy, on: list[tuple[Any, Any]] = pairs[:seen]) -> float:
            with trials.under(Policy._of(native), quietly=True):
                errors = [_error(trials, batch, wanted, metric) for batch, wanted in on]
            return float(
                torch.tensor(errors, dtype=torch.float64).max().nan_to_num(torch.inf, torch.inf)
            )

        units, top_cost = _add_units(problem, trials, taken[:seen], chip)

        def show(best: _core.SearchResult) -> None:
            if shows:
                figures = f"error {best.error:.2g} at {best.cost / top_cost:.0%} of the cost"
                line = f"pass {best.passes + _OWN_PASSES}: {figures}"
                print(f"\r{line:60}", end="", file=sys.stderr, flush=True)

        try:
            found = problem.search(
                score, float(max_error), float(headroom), max_passes - _OWN_PASSES, show
            )
        finally:
            print("\n" * shows, end="", file=sys.stderr)
        search_error = found.error
        error = score(found.policy, pairs[seen:]) if pairs[seen:] else search_error

    if search_error > max_error:
        warn(f"no policy that was tried is within {max_error:g}; the best has {search_error:.2g}")
    elif error > max_error:
        warn(f"the error on unseen batches is {error:.2g}; give more batches, or more headroom")
    raised = {
        name: (rungs or ["", "float32"])[i] for name, i in zip(units, found.rungs, strict=True) if i
    }
    meets = max(error, search_error) <= max_error
    return TuneResult(
        Policy._of(found.policy),
        error,
        search_error,
        meets,
        found.passes + _OWN_PASSES,
        found.cost / top_cost,
        raised,
    )


_OWN_PASSES = 2  # The reference and the probe.


def _own_chip(policy: Policy, trials: Trials) -> _core.Hardware:
    try:
        return policy._chip(chip_of(trials.device) or "host")
    except Error:
        return policy._chip("host")  # A chip without a profile has no known rates either.


def _error(
    trials: Trials, batch: Any, reference: Any, metric: Callable[[Any, Any], float]
) -> float:
    """The reference has run, so an error of the model's is the policy's doing."""
    try:
        output = trials.run(batch)
    except RuntimeError:
        return math.inf
    with torch.no_grad():
        return float(metric(output, reference))


def _unit_products(tally: Tally) -> list[_core.UnitProduct]:
    sizes = [(one.weight or (1, 1), one.weight is not None, count) for one, count in tally.items()]
    return [
        _core.UnitProduct(
            _core.ProductShape(count // (inner * columns), inner, columns), has_weight
        )
        for (inner, columns), has_weight, count in sizes
    ]


def _add_units(
    problem: _core.SearchProblem, trials: Trials, batches: list[Any], chip: _core.Hardware
) -> tuple[list[str], float]:
    """The modules that compute in a narrow dtype, and their cost on the top rung."""
    found, runner = Measurements(), TorchRunner(trials, trials, None, 0)
    with trials.under(Policy._of(problem.lowest())) as applied:
        for batch in batches:
            runner.probe(batch, found)
    layers, units, top_cost = applied._governing.simulated, [], 0.0
    for name, one in found.modules.items():
        own_error = max((op.own_error for op in one.ops.values()), default=0)
        is_suspect = bool(one.overflow or one.failing_op or one.receives_from)
        if one.ranges or is_suspect or own_error > 1e-5:
            products = _unit_products(layers[name].tally) if name in layers else []
            values = sum(each.count for each in one.ranges.values())
            aliases = trials.aliases[name]
            top_cost += problem.add_unit(aliases, chip, products, values, own_error, is_suspect)[-1]
            units.append(name)
    return units, top_cost or 1
