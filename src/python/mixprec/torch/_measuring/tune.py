"""Having the search in C++ find a policy for a PyTorch model."""

import collections
import dataclasses
import numbers
import os
import pathlib
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import nn

from mixprec import _core
from mixprec._errors import Error, count, dtype_name, printable, warn, warn_of, wrong_type
from mixprec._policies.policy import Policy, PolicyLike
from mixprec.torch._measuring.probe import Probed, probing
from mixprec.torch._measuring.trials import FULL_PRECISION, Trials, check_reference, output_error
from mixprec.torch._state.devices import chip_of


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
        pathlib.Path(path).write_text(self.policy.to_json(), encoding="utf-8")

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
) -> TuneResult:
    """Adds to `policy` the cheapest module rules that it can find within `max_error`.

    `ladder` lists dtypes and recipes, cheapest first; by default it is the policy as it is, then
    float32. `metric(output, reference)` gives a batch's error. The last third of the batches is
    kept from the search, to check its result, and the search aims `headroom` below the budget.
    Progress is shown on a terminal by default. The model runs in eval mode, and is left as it was.
    """
    trials = Trials(model, batches, simulate)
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
    aliases = collections.defaultdict(list)
    for name, module in trials.model.named_modules(remove_duplicate=False):
        aliases[trials.names[module]].append(printable(name))
    names = [name for own in aliases.values() for name in own]
    policy = Policy(policy)
    chip = _own_chip(policy, trials) if simulate is None else policy._chip(simulate)
    device = trials.device.type if simulate is None else chip.device
    # The result's top-level dtype replaces the settings that these findings are about.
    given = _core.resolve(policy._native, [], device=device, hardware=chip)
    warn_of(one for one in given.findings if one.kind == "other_device")
    problem = _core.SearchProblem(policy._native, device, chip, rungs, names)
    seen = len(trials.batches) - (len(trials.batches) + 1) // 3
    shows = sys.stderr.isatty() if progress is None else progress

    with trials.session(), torch.no_grad():
        with trials.under(FULL_PRECISION):
            references = [trials.run(batch) for batch in trials.batches]
        for reference in references if metric is output_error else ():
            check_reference(reference)
        pairs = list(zip(trials.batches, references, strict=True))

        def score(native: _core.Policy, on: list[tuple[Any, Any]] = pairs[:seen]) -> float:
            with trials.under(Policy._of(native), quietly=True):
                errors = [float(metric(trials.run(batch), exact)) for batch, exact in on]
            return float(
                torch.tensor(errors, dtype=torch.float64).max().nan_to_num(torch.inf, torch.inf)
            )

        units, top_cost = _add_units(problem, trials, seen, aliases, chip)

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


def _add_units(
    problem: _core.SearchProblem,
    trials: Trials,
    seen: int,
    aliases: dict[str, list[str]],
    chip: _core.Hardware,
) -> tuple[list[str], float]:
    """The modules that compute in a narrow dtype, and their cost on the top rung."""
    probed: dict[str, Probed] = {}
    with trials.under(Policy._of(problem.lowest())), probing(trials, probed):
        for batch in trials.batches[:seen]:
            trials.run(batch)
    units = {
        name: one
        for name, one in probed.items()
        if one.narrow_values or one.input_overflows or one.own_error > 1e-5
    }
    top_cost = 0.0
    for name, one in units.items():
        is_suspect = one.overflows or one.input_overflows or one.feeds_overflow
        costs = problem.add_unit(
            aliases[name], chip, one.products, one.narrow_values, one.own_error, is_suspect
        )
        top_cost += costs[-1]
    return list(units), top_cost or 1
