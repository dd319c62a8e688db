"""audit and tune, as users call them."""

import pathlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx

from mixprec import _core
from mixprec._errors import Error, few, positive, printable, warn_of
from mixprec._graph import CASTABLE
from mixprec._policies.policy import Policy, PolicyLike
from mixprec.measure._audit import run_audit
from mixprec.measure._batches import BatchSource
from mixprec.measure._coverage import coverage_of, describe_coverage
from mixprec.measure._report import AuditReport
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
from mixprec.onnx._flatten import Flattened
from mixprec.onnx._load import ModelLike
from mixprec.onnx._measuring.plain import Planned
from mixprec.onnx._measuring.runner import OnnxRunner, OnnxSearchRunner
from mixprec.onnx._save import check_data_is_found

Batches = Iterable[Mapping[str, Any]]


def audit(
    model: ModelLike,
    batches: Batches,
    policy: PolicyLike,
    *,
    max_error: float = 0.05,
    max_batches: int | None = None,
    progress: bool | None = None,
    device: str | None = None,
    hardware: str | None = None,
    runtime: str | None = None,
) -> AuditReport:
    """Runs `batches` as convert()'s model would and at full precision, and says what needs mending.

    A batch is a dict of arrays, by the names of the inputs. Of a generator, 16 are run by default.
    The last three arguments are as for `convert`.
    """
    tried, limit = Policy(policy), positive(max_error, "max_error")
    runner = _runner(model, tried, Flattened(model, device, hardware, runtime), None)
    source = BatchSource(batches, max_batches, runner.said)
    return run_audit(runner, source, tried, limit, progress)


def tune(
    model: ModelLike,
    batches: Batches,
    policy: PolicyLike,
    *,
    max_error: float | None = None,
    max_bits: float | None = None,
    ladder: Sequence[object] | None = None,
    metric: Metric = None,
    ties: Sequence[Sequence[str]] | None = None,
    max_passes: int = MOST_PASSES,
    headroom: float = 0.05,
    progress: bool | None = None,
    max_batches: int | None = None,
    device: str | None = None,
    hardware: str | None = None,
    runtime: str | None = None,
) -> TuneResult:
    """Adds module rules to `policy`: the fastest within `max_error`, or the best within `max_bits`.

    `ladder` lists dtypes, cheapest first; by default it is the policy as it is, then float32.
    `metric` is "kl", or `metric(outputs, reference)` for two dicts of arrays. The other arguments
    are as for `audit` and for `mixprec.torch.tune`. Give the result's policy to `convert`.
    """
    given, budget, kind = Policy(policy), Budget.of(max_error, max_bits), metric_kind(metric)
    flat = Flattened(model, device, hardware, runtime)
    runner = _runner(model, given, flat, metric)
    problem = _core.SearchProblem(
        given._native, runner.plan(given).modules.device, given._chip_or_none(hardware)
    )
    problem.ladder = problem.ladder if ladder is None else rungs_of(ladder)
    if lacking := [x.name for x in problem.ladder if x.name not in ("none", *CASTABLE)]:
        raise Error(f"a graph cannot run the rung {lacking[0]}; expected one of: {few(CASTABLE)}")
    problem.ties = problem.ties if ties is None else ties_of(ties)
    problem.names = [
        *{
            x: None
            for node in flat.graph.nodes
            for x in (node.module.name, *node.module.other_names)
        }
    ]
    problem.subject, problem.is_simulated = runner.subject, True
    taken = list(BatchSource(batches, max_batches, runner.said))
    search_runner = OnnxSearchRunner(runner, taken)
    return Search(
        search_runner, len(taken), problem, budget, kind, headroom, max_passes, progress
    ).run(budget)


def errors_under(
    model: ModelLike, batches: Batches, policy: Policy, metric: Metric, hardware: str | None
) -> list[float]:
    """Each batch's, as convert()'s model would have it. The whole policy must be computed."""
    runner = _runner(model, policy, Flattened(model, None, hardware, None), metric)
    run = Planned(runner.program, runner.plan(policy))
    errors = [runner.compare(run, batch, runner.reference(batch)).output for batch in batches]
    coverage, uncovered = coverage_of(run.tallies)
    if uncovered:
        raise Error(" ".join(describe_coverage(coverage, uncovered)))
    return errors


def _runner(model: ModelLike, policy: Policy, flat: Flattened, metric: Metric) -> OnnxRunner:
    check_data_is_found(flat.model)
    name = model.graph.name if isinstance(model, onnx.ModelProto) else pathlib.Path(model).name
    runner = OnnxRunner(flat, printable(name) or "The model", metric)
    warn_of(runner.plan(policy).findings)
    return runner
