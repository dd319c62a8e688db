"""The Runner for a PyTorch model."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from mixprec._errors import Error
from mixprec._policies.policy import Policy
from mixprec.measure._runner import Errors, Measurements
from mixprec.torch._measuring import statistics, training
from mixprec.torch._measuring.batches import copy_of
from mixprec.torch._measuring.comparison import Comparison
from mixprec.torch._measuring.notes import notes_on
from mixprec.torch._measuring.preserving import Journal
from mixprec.torch._measuring.probe import Probe
from mixprec.torch._measuring.trials import Trials
from mixprec.torch._measuring.watch import CASTS, Watch
from mixprec.torch._state.full_precision import FULL_PRECISION
from mixprec.torch._tensors import floats_in, has_memory, is_narrow

Loss = Callable[[Any, Any], torch.Tensor]


@dataclasses.dataclass
class Outcome:
    output: Any = None
    step: training.Step | None = None
    failure: str | None = None


def _tensors_of(model: nn.Module) -> dict[str, torch.Tensor]:
    named = (*model.named_parameters(remove_duplicate=False), *model.named_buffers())
    return {name: x.data for name, x in named if x.is_floating_point() and has_memory(x)}


class TorchRunner:
    """`exact` runs the reference, which is the same model unless the user has a float32 one."""

    def __init__(
        self, trials: Trials, exact: Trials, loss: Loss | None, learning_rate: float
    ) -> None:
        self.trials, self.exact, self.loss, self.learning_rate = trials, exact, loss, learning_rate
        self.subject = type(trials.model).__name__
        self.place = trials.simulate or trials.device.type
        self.aliases = dict(trials.aliases)
        self.originals = _tensors_of(exact.model)
        self.make_probe: Callable[[Journal, torch.device, Measurements], Probe] = Probe
        self.needs_floats = True
        """Whether the model's result must have floating-point tensors, all of them finite."""
        self._own_casts: dict[str, torch.dtype] = {}
        self._last: tuple[Any, Outcome] | None = None
        """A batch and its reference."""

    def measure(
        self, batch: Any, policy: Policy, into: Measurements, *, quietly: bool = False
    ) -> Errors:
        self._last, comparison, waiting = None, Comparison(into), list[tuple[Probe, Any]]()
        with self.trials.under(policy, quietly=quietly) as applied:
            got = self.trials.with_what_it_needs(
                lambda: self.probe(batch, into, comparison, waiting)
            )
            layers = applied._governing.simulated
            if got is None or self.loss is not None:
                probed = {name: layer.tally for name, layer in layers.items()}
                for layer in layers.values():
                    layer.tally = type(layer.tally)()
                comparison = Comparison(into)
                got = self.plain(batch, comparison)
                for name, layer in layers.items():
                    layer.tally = layer.tally if got.failure is None else probed[name]
            for name, layer in layers.items():
                if layer.tally:
                    into.modules[name].products += layer.tally
            if got.step is not None and got.step.loss.isfinite() and not got.step.is_finite():
                self._find_gradient_overflows(batch, got.step, into)
        comparison.is_exact = True
        exact = self.reference(batch, comparison)
        for probe, output in waiting:
            probe.trace_back(output, None, exact.output)
        for name in self._own_casts:  # The reference has those roundings too.
            into.modules[name].ops = {
                k: x for k, x in into.modules[name].ops.items() if k not in CASTS
            }
        if got.step is not None and exact.step is not None:
            training.count_lost_updates(got.step, exact.step, self.learning_rate, into)
        return _errors(got, exact, 1, into)

    def check(self, batch: Any, policy: Policy, loss_scale: float) -> Errors:
        self._last = self._last if self._last and self._last[0] is batch else None
        with self.trials.under(policy, quietly=True):
            got = self.plain(batch, None, loss_scale)
        exact = self._last[1] if self._last else self.reference(batch, None)
        return _errors(got, exact, loss_scale, Measurements())

    def forget(self) -> None:
        """The last batch and its reference."""
        self._last = None

    def notes(self, measured: Measurements) -> list[str]:
        rounded = [name for name, x in self.originals.items() if is_narrow(x.dtype)]
        rate = None if self.loss is None else self.learning_rate
        return notes_on(self.trials, measured, rounded, self._own_casts, rate)

    def probe(
        self,
        batch: Any,
        into: Measurements,
        comparison: Comparison | None = None,
        waiting: list[tuple[Probe, Any]] | None = None,
    ) -> Outcome | None:
        """Under a policy. None if the probe has mended something, so it was no real run.

        With several outputs, the probe is put among `waiting` until the worst of them is known.
        """
        trials = self.trials
        with trials.afresh() as journal:
            probe = self.make_probe(journal, trials.device, into)
            probe.on_leave.append(lambda name, _: into.order.setdefault(name))
            if comparison is not None and self.loss is None:
                probe.on_leave.append(comparison.on_leave)
            for name, tensor in _tensors_of(trials.model).items():
                original = self.originals.get(name, tensor)
                differs = original.dtype is not tensor.dtype or self.exact is not trials
                if differs and original.shape == tensor.shape and not is_narrow(original.dtype):
                    probe.start_from(tensor, original)
            with probe.over(trials.names):
                output = trials.call(batch)
                loss = self._loss(probe, output, batch)
            if waiting is not None and loss is None and len(floats_in(output)) > 1:
                waiting.append((probe, output))
            else:
                probe.trace_back(output, loss)
        return None if probe.has_mended else Outcome(output)

    def _loss(self, watch: Watch, output: Any, batch: Any) -> Any:
        if self.loss is None:
            return None
        with torch._C.DisableTorchFunction():
            batch = copy_of(batch, self.trials.device)
        loss = watch.loss(self.loss, output, batch)
        training.check_loss(loss)
        return loss

    def _run(
        self,
        trials: Trials,
        batch: Any,
        comparison: Comparison | None,
        scale: float = 1,
        causes: dict[str, None] | None = None,
    ) -> tuple[Outcome, Watch]:
        """With `causes`, the modules whose gradients overflow are put there."""
        with trials.afresh(self.loss is not None) as journal:
            watch = Watch(journal)
            watch.on_leave += [] if comparison is None else [comparison.on_leave]
            trap = None if causes is None else training.GradientTrap(watch, causes)
            buffers = {} if self.loss is None else training.buffers_of(trials.names)
            with watch.over(trials.names):
                output, step = trials.call(batch), None
                if (loss := self._loss(watch, output, batch)) is not None:
                    watch.on_leave.clear()  # A checkpoint calls its modules again.
                    if trap is not None:
                        trap.set(loss)
                    step = training.take_step(loss, scale, trials.names, buffers)
        return Outcome(output, step), watch

    def plain(self, batch: Any, comparison: Comparison | None, scale: float = 1) -> Outcome:
        """An error is a finding, unless the reference raises it too."""
        try:
            return self._run(self.trials, batch, comparison, scale)[0]
        except (RuntimeError, Error) as error:
            return Outcome(failure=str(error).partition("\n")[0])

    def reference(self, batch: Any, comparison: Comparison | None) -> Outcome:
        self.exact.needs_gradients = self.trials.needs_gradients
        with self.exact.under(FULL_PRECISION):
            exact, watch = self.exact.with_what_it_needs(
                lambda: self._run(self.exact, batch, comparison)
            )
        self.trials.needs_gradients = self.exact.needs_gradients
        for result in [exact.output] * self.needs_floats + (
            [exact.step.loss] if exact.step else []
        ):
            statistics.check_reference(result)
        self._own_casts |= watch.casts
        self._last = batch, exact
        return exact

    def _find_gradient_overflows(self, batch: Any, step: training.Step, into: Measurements) -> None:
        causes: dict[str, None] = {}
        self._run(self.trials, batch, None, causes=causes)
        spoilt = [name for (name, _), x in step.gradients.items() if not statistics.is_finite(x)]
        # The trap cannot see into a checkpoint that runs a backward pass of its own.
        for name in causes or spoilt[-1:]:
            into.modules[name].gradient_overflows = True


def _errors(got: Outcome, exact: Outcome, scale: float, into: Measurements) -> Errors:
    if got.failure is not None:
        return Errors(math.inf, failure=got.failure)
    output = statistics.output_error(got.output, exact.output)
    if got.step is None or exact.step is None:
        return Errors(output)
    loss = statistics.relative_error(got.step.loss, exact.step.loss)
    gradients = training.compare_gradients(got.step, exact.step, scale, into)
    return Errors(output if got.step.loss.isfinite() else math.inf, loss, gradients)
