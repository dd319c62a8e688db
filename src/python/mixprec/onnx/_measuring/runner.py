"""The Runner and the SearchRunner for an ONNX model."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from mixprec._errors import Error, few, wrong_type
from mixprec._graph import Plan
from mixprec._policies.policy import Policy
from mixprec.measure._coverage import Tally
from mixprec.measure._runner import NOT_FINITE, Done, Errors, Measurements
from mixprec.measure._tune import Metric
from mixprec.onnx._flatten import Flattened, class_of, stored_in
from mixprec.onnx._measuring import statistics
from mixprec.onnx._measuring.kernels import NARROW, widened
from mixprec.onnx._measuring.plain import Exact, Planned
from mixprec.onnx._measuring.probe import Probe
from mixprec.onnx._measuring.sizes import deciding_sizes
from mixprec.onnx._measuring.statistics import Outputs, is_float
from mixprec.onnx._measuring.walk import Program
from mixprec.onnx._names import weight_behind

_OTHER_SHAPE = "an output has another shape than at full precision"


class OnnxRunner:
    def __init__(self, flat: Flattened, subject: str, metric: Metric = None) -> None:
        self.flat, self.program, self.sizes = flat, Program(flat), deciding_sizes(flat)
        self.subject, self.place, self.metric = subject, "an ONNX runtime", metric
        self.aliases = {node.module.name: [node.module.name] for node in flat.graph.nodes}
        self.said: dict[str, None] = {}
        self._planned: tuple[Policy, Plan] | None = None

    def plan(self, policy: Policy) -> Plan:
        if self._planned is None or self._planned[0] is not policy:
            self._planned = policy, self.flat.plan(policy)
        return self._planned[1]

    def measure(self, batch: Any, policy: Policy, into: Measurements) -> Errors:
        return self.probe(batch, policy, into, needs_errors=True)[1]

    def check(self, batch: Any, policy: Policy, loss_scale: float) -> Errors:
        run = Planned(self.program, self.plan(policy))
        return self.compare(run, batch, self.reference(batch))

    def notes(self, measured: Measurements) -> list[str]:
        notes = list(self.said)
        if any(x.constant and x.dtype in NARROW for x in self.flat.tensors.values()):
            notes.append(
                "Some weights are stored in 16 bits, and what that lost is not in the error."
            )
        nodes = zip(self.flat.steps, self.flat.graph.nodes, strict=True)
        with_products = {x.module.name: None for step, x in nodes if class_of(step) == "product"}
        ran = {name for name, one in measured.modules.items() if one.shapes}
        if idle := [name for name in with_products if name not in ran]:
            notes.append(f"These modules never ran: {few(idle, 3)}.")
        return notes

    def reference(self, batch: Any) -> Outputs:
        return self._checked(Exact(self.program).run(self._feed(batch)))

    def compare(self, run: Planned, batch: Any, exact: Outputs) -> Errors:
        try:
            got = run.run(self._feed(batch))
        except Error as error:
            return Errors(math.inf, failure=str(error))
        are_alike = all(statistics.are_alike(got[k], x) for k, x in exact.items() if is_float(x))
        if not are_alike and not callable(self.metric):
            return Errors(math.inf, failure=_OTHER_SHAPE)
        with np.errstate(all="ignore"):
            if callable(self.metric):
                return Errors(float(self.metric(got, exact)))
            if self.metric == "kl":
                return Errors(statistics.kl_divergence(got, exact, batch))
            return Errors(statistics.output_error(got, exact))

    def probe(
        self, batch: Any, policy: Policy, into: Measurements, *, needs_errors: bool = False
    ) -> tuple[Outputs, Errors]:
        """Gives the exact outputs too. The plain run is left out unless something needs it."""
        probe = Probe(self.program, self.plan(policy), self.sizes, into)
        pairs = probe.run(self._feed(batch))
        exact = self._checked({name: pair.exact for name, pair in pairs.items()})
        mended = {name: pair.real for name, pair in pairs.items()}
        with np.errstate(all="ignore"):
            each = {
                k: min(statistics.relative_error(mended[k], x), 1)
                for k, x in exact.items()
                if is_float(x)
            }
            worst = max(each.values(), default=0)
            # The error is the worst output's, so the others count for less.
            effects = {name: error**2 * (error / (worst or 1)) ** 4 for name, error in each.items()}
            if self.metric == "kl":
                worst = statistics.kl_divergence(mended, exact, batch)
                effects = {statistics.logits_name(exact): worst}
        errors = Errors(worst)
        if needs_errors or any(x.overflows for x in probe.suspicions):
            errors = self.compare(Planned(self.program, self.plan(policy)), batch, exact)
        probe.finish(pairs, effects, overflows_matter=not errors.output <= 2 * worst)
        return exact, errors

    def _checked(self, exact: Outputs) -> Outputs:
        floats = [x for x in exact.values() if is_float(x)]
        if not floats and not callable(self.metric):
            raise Error("the model has no floating-point output")
        if not all(map(statistics.is_finite, floats)):
            raise Error(NOT_FINITE)
        return exact

    def _feed(self, batch: Any) -> dict[ir.Value, Any]:
        inputs = {str(x.name): x for x in self.flat.model.graph.inputs}
        needed = [name for name, x in inputs.items() if not x.is_initializer()]
        if not isinstance(batch, Mapping):
            raise wrong_type(batch, f"a batch that is a dict of arrays for {few(needed)}")
        if missing := [name for name in needed if name not in batch]:
            given = few([*map(str, batch)]) or "nothing"
            raise Error(f"a batch lacks the input {few(missing)}; it has {given}")
        if unknown := [str(name) for name in batch if name not in inputs]:
            self.said[f"The model takes no {few(unknown)}, so it was not given that."] = None
        return {x: _as_input(x, batch[name]) for name, x in inputs.items() if name in batch}


def _as_input(value: ir.Value, given: Any) -> Any:
    if isinstance(value.type, ir.SequenceType):
        return [widened(np.asarray(x)) for x in given]
    array = np.asarray(given)
    dtype = array.dtype if value.dtype is None else value.dtype.numpy()
    is_real = dtype.name in ("float32", *NARROW) and np.can_cast(array.dtype, np.float64)
    if not is_real and not np.can_cast(array.dtype, dtype, "same_kind"):
        raise Error(f"the input {value.name!r} is {dtype.name}, but a batch gives it {array.dtype}")
    shape = value.shape
    if shape is not None and (
        len(shape) != array.ndim
        or any(isinstance(x, int) and 0 < x != y for x, y in zip(shape, array.shape, strict=True))
    ):
        raise Error(
            f"the input {value.name!r} has the shape {shape}, but a batch gives it {array.shape}"
        )
    return widened(array.astype(dtype, copy=False))


class OnnxSearchRunner:
    own_passes = 5
    """A probe computes most products three times, and may need a plain run beside it."""

    def __init__(self, runner: OnnxRunner, batches: list[Any]) -> None:
        self.runner, self.batches = runner, batches
        self.aliases, self.notes = runner.aliases, runner.said
        self._references: dict[int, Outputs] = {}

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._references.clear()

    def score(
        self, batches: range, policy: Policy, rungs: list[Policy], done: Done
    ) -> Measurements:
        found, runner = Measurements(), self.runner
        for position in batches:
            self._references[position] = runner.probe(self.batches[position], policy, found)[0]
            done()
        self.notes |= dict.fromkeys(runner.notes(found))
        self._count_weights(found)
        return found

    def _count_weights(self, found: Measurements) -> None:
        """A shared one counts for each module, since it is stored in each dtype that is needed."""
        flat = self.runner.flat
        weights = {
            (node.module.name, weight)
            for step, node in zip(flat.steps, flat.graph.nodes, strict=True)
            for weight in map(weight_behind, step.inputs)
            if weight is not None and flat.tensors[weight].constant and class_of(step) == "product"
        }
        for name, weight in weights:
            stored = stored_in(weight)
            found.modules[name].weights += stored.size if len(stored.shape) > 1 else 0

    def errors(
        self, batches: range, policy: Policy, loss_scale: float, done: Done
    ) -> tuple[list[float], dict[str, Tally]]:
        runner = self.runner
        run, errors = Planned(runner.program, runner.plan(policy)), []
        for i in batches:
            if i not in self._references:
                self._references[i] = runner.reference(self.batches[i])
            errors.append(runner.compare(run, self.batches[i], self._references[i]).output)
            done()
        return errors, run.tallies
