"""Having the search in C++ find a policy for a PyTorch model."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torch import nn

from mixprec import _core
from mixprec._errors import Error, text, warn_of, wrong_type
from mixprec._policies.policy import Policy, PolicyLike
from mixprec.measure._tune import (
    MOST_PASSES,
    Budget,
    Metric,
    Search,
    metric_kind,
    rungs_of,
    ties_of,
)
from mixprec.measure._tuned import TuneResult
from mixprec.torch._exporting.compressed import DESTINATION
from mixprec.torch._exporting.layers import export_model
from mixprec.torch._exporting.loaded import as_loaded
from mixprec.torch._exporting.scales import largest_of
from mixprec.torch._measuring.runner import Loss
from mixprec.torch._measuring.searching import TorchSearchRunner, tied_to_embeddings
from mixprec.torch._measuring.trials import Trials
from mixprec.torch._state.devices import chip_of


def tune(
    model: nn.Module,
    batches: Iterable[Any],
    policy: PolicyLike,
    *,
    max_error: float | None = None,
    max_bits: float | None = None,
    ladder: Sequence[object] | None = None,
    metric: Metric = None,
    loss: Loss | None = None,
    simulate: str | None = None,
    destination: str | None = None,
    ties: Sequence[Sequence[str]] | None = None,
    max_passes: int = MOST_PASSES,
    headroom: float = 0.05,
    progress: bool | None = None,
    exact: bool = False,
    inputs: Callable[[Any], Any] | None = None,
    max_batches: int | None = None,
) -> TuneResult:
    """Adds module rules to `policy`: the fastest within `max_error`, or the best within `max_bits`.

    `ladder` lists dtypes, float32 algorithms and recipes, cheapest first; by default it is the
    policy as it is, then float32. `metric` is "kl", or `metric(output, reference)` for a batch's
    error. With `loss(output, batch)` the model is tuned as it trains. Siblings that one of `ties`
    names get the same rung; by default those that servers fuse do. The last third of the batches is
    kept from the search, to check its result. Ctrl-C gives the best result that has been checked.
    With a `destination`, "compressed-tensors" or "torchao", it simulates that format's own scales,
    on sm_90 unless `simulate` names another chip, and chooses only what exports.
    The other arguments are as for `audit`, and the model is left as it was.
    """
    if destination is not None and simulate is None:
        simulate = "sm_90"
    trials = Trials(model, batches, simulate, exact, inputs, max_batches)
    budget = Budget.of(max_error, max_bits)
    kind = metric_kind(metric)
    if loss is not None and not callable(loss):
        raise wrong_type(loss, "a function loss(output, batch)")
    problem = _problem(trials, Policy(policy))
    problem.ladder = problem.ladder if ladder is None else rungs_of(ladder)
    problem.ties = problem.ties if ties is None else ties_of(ties)
    problem.trains = loss is not None
    if destination is not None:
        layout = export_model(trials.model)
        problem = _core.for_destination(problem, text(destination, DESTINATION), layout)
    if simulate is None and any(rung.has_recipe for rung in problem.ladder):
        raise Error("PyTorch runs no recipe itself; pass a chip such as simulate='sm_100'")
    with trials.session():
        taken = list(trials.batches)
    runner = TorchSearchRunner(trials, taken, metric, loss)
    if destination == DESTINATION and loss is None:
        runner.around_errors = functools.partial(as_loaded, trials)
    search = Search(runner, len(taken), problem, budget, kind, headroom, max_passes, progress)
    weights = [rung.recipe.weight for rung in problem.ladder]
    if destination == DESTINATION and any(x and x.has_tensor_scale for x in weights):
        trials.simulation.largest.update(largest_of(trials, layout, taken[: len(search.seen)]))
    return search.run(budget)


def _problem(trials: Trials, policy: Policy) -> _core.SearchProblem:
    trials.prepare_for(policy)
    chip = _own_chip(policy, trials) if trials.simulate is None else policy._chip(trials.simulate)
    device = trials.device.type if trials.simulate is None else chip.device
    # The result's top-level dtype replaces the settings that these findings are about.
    given = _core.resolve(policy._native, [], device=device, hardware=chip)
    warn_of(one for one in given.findings if one.kind == "other_device")
    problem = _core.SearchProblem(policy._native, device, chip)
    problem.names = [name for own in trials.aliases.values() for name in own]
    problem.without_recipe = tied_to_embeddings(trials.names)
    problem.subject = type(trials.model).__name__
    return problem


def _own_chip(policy: Policy, trials: Trials) -> _core.Hardware:
    try:
        return policy._chip(chip_of(trials.device) or "host")
    except Error:
        return policy._chip("host")  # A chip without a profile has no known rates either.
