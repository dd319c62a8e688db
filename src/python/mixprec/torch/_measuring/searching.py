"""The SearchRunner for a PyTorch model."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from mixprec._policies.policy import Policy
from mixprec.measure._coverage import Tally
from mixprec.measure._runner import Done, Measurements
from mixprec.measure._tune import Metric
from mixprec.torch._applying import storage
from mixprec.torch._applying.plan import plan_governing
from mixprec.torch._applying.recipes import linear_shape
from mixprec.torch._measuring import metrics, statistics
from mixprec.torch._measuring.notes import unseen
from mixprec.torch._measuring.replays import Replays
from mixprec.torch._measuring.runner import Loss, Outcome, TorchRunner
from mixprec.torch._measuring.scoring import Layers, Scorer
from mixprec.torch._measuring.trials import Trials
from mixprec.torch._simulating.layer import Simulation


def tied_to_embeddings(names: dict[nn.Module, str]) -> list[str]:
    tables = {storage.identity(x.weight) for x in names if isinstance(x, nn.Embedding)}
    return [
        name
        for module, name in names.items()
        if not isinstance(module, nn.Embedding)
        and any(storage.identity(x) in tables for x in module.parameters(recurse=False))
    ]


class TorchSearchRunner:
    def __init__(
        self, trials: Trials, batches: list[Any], metric: Metric, loss: Loss | None
    ) -> None:
        self.trials, self.batches, self.metric = trials, batches, metric
        self.runner = TorchRunner(trials, trials, loss, 0)
        self.runner.needs_floats = not callable(metric)
        self.aliases, self.notes = self.runner.aliases, trials.notes
        self.own_passes = 2 if loss is None else 5  # Gradients take up to three runs more.
        self.around_errors: Callable[[Policy], contextlib.AbstractContextManager[object]]
        self.around_errors = contextlib.nullcontext
        """It can change the model for the runs that are reported."""
        self._references: dict[int, tuple[Any, dict[Any, None], torch.Tensor | None]] = {}
        """Each batch's output and, in training, its gradients' names and their sketch."""

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        try:
            with self.trials.session(trains=self.runner.loss is not None):
                yield
        finally:
            self._references.clear()
            self.runner.forget()
            self.trials.simulation.weights.clear()

    def score(
        self, batches: range, policy: Policy, rungs: list[Policy], done: Done
    ) -> Measurements:
        found, runner = Measurements(), self.runner
        self.trials.under(rungs[0]).remove()  # For its warnings.
        layers = [self._layers(rung) for rung in rungs]
        replays, trains = Replays(), runner.loss is not None
        with contextlib.nullcontext() if trains else self.trials.under(policy, quietly=True):
            for batch in map(self.batches.__getitem__, batches):
                seeds = functools.partial(_kl_seeds, batch) if self.metric == "kl" else None
                runner.make_probe = functools.partial(Scorer, layers, replays, seeds)
                if trains:
                    runner.measure(batch, policy, found, quietly=True)
                    replays.finish()
                else:
                    self.trials.with_what_it_needs(functools.partial(runner.probe, batch, found))
                done()
        replays.finish()
        self.notes |= dict.fromkeys(unseen(self.trials, found, trains))
        self._count_weights(found)
        return found

    def _layers(self, policy: Policy) -> Layers:
        own = self.trials.simulation
        simulation = Simulation(own.chip, own.is_exact)
        return plan_governing(self.trials.model, policy, simulation, True)[0].simulated

    def _count_weights(self, found: Measurements) -> None:
        """A module that uses a child's weight without calling it, as attention does, owns it."""
        names, ran, counted = self.trials.names, {*found.order, *found.modules}, set[Any]()
        for module, name in names.items():
            parts = [module] if name not in ran and linear_shape(module) is not None else []
            if name in ran and any(x.has_weight for x in found.modules[name].shapes):
                idle = [x for x in module.children() if names[x] not in ran]
                parts = [module, *(x for x in idle if linear_shape(x) is not None)]
                parts += [getattr(module, "parametrizations", module)]
            weights = {
                x for part in parts for x in part.parameters(part is not module) if x.ndim > 1
            }
            if weights - counted:
                found.modules[name].weights = sum(x.numel() for x in weights - counted)
                counted |= weights

    def errors(
        self, batches: range, policy: Policy, loss_scale: float, done: Done
    ) -> tuple[list[float], dict[str, Tally]]:
        for position in (x for x in batches if x not in self._references):
            exact = self.runner.reference(self.batches[position], None)
            keys = dict.fromkeys(exact.step.gradients if exact.step else ())
            self._references[position] = exact.output, keys, _sketch(exact, keys, 1)
            self.runner.forget()
        errors = []
        with self.around_errors(policy), self.trials.under(policy, quietly=True) as applied:
            for position in batches:
                errors.append(self._error(position, loss_scale))
                done()
        return errors, {name: one.tally for name, one in applied._governing.simulated.items()}

    def _error(self, position: int, loss_scale: float) -> float:
        """In training, that of the weights' gradients if it is larger."""
        batch, (reference, keys, gradients) = self.batches[position], self._references[position]
        got = self.runner.plain(batch, None, loss_scale)
        if got.failure is not None or (got.step is not None and not got.step.loss.isfinite()):
            return math.inf
        with torch.no_grad():
            error = metrics.error_by(self.metric, got.output, reference, batch)
        rough = _sketch(got, keys, loss_scale)
        if rough is None or gradients is None or math.isnan(error):
            return error
        return max(error, statistics.relative_error(rough, gradients))


def _kl_seeds(batch: Any, output: Any) -> list[tuple[torch.Tensor, metrics.Seed]]:
    return [(metrics.logits_in(output), functools.partial(metrics.kl_seed, batch))]


def _sketch(outcome: Outcome, keys: dict[Any, None], loss_scale: float) -> torch.Tensor | None:
    if (step := outcome.step) is None:
        return None
    gradients = [step.gradients[x] if x in step.gradients else 0 * step.weights[x] for x in keys]
    return metrics.sketch(gradients) / loss_scale
