"""Finding where a model loses precision under a policy."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn

from mixprec import _core
from mixprec._errors import Error, wrong_type
from mixprec._policies.policy import Policy, PolicyLike
from mixprec.measure._findings import GradientFinding, ModuleFinding
from mixprec.measure._report import AuditReport
from mixprec.torch._measuring.probe import Probed, probing
from mixprec.torch._measuring.statistics import Range, hooks_on, sample
from mixprec.torch._measuring.trials import (
    FULL_PRECISION,
    Trials,
    check_reference,
    output_error,
    relative_error,
)
from mixprec.torch._tensors import floats_in, is_ordinary

Loss = Callable[[Any, Any], torch.Tensor]


@dataclasses.dataclass
class _Drift:
    """How far a module's results, or their gradients, are from the exact ones."""

    exact: Range
    error: float = 0
    is_finite: bool = True


class _Comparison:
    """Is shown a run under the policy, and then the same run at full precision."""

    def __init__(self, keeps_ranges: bool) -> None:
        self.drift: dict[str, _Drift] = {}
        self.keeps_ranges = keeps_ranges
        self._kept: dict[object, tuple[torch.Tensor, torch.Size, int]] = {}

    def show(self, name: str, key: object, is_exact: bool, tensor: torch.Tensor | None) -> None:
        if tensor is None or tensor.is_sparse:
            return
        not_finite = int((~is_ordinary(tensor)).sum())
        if not is_exact:
            self.drift.setdefault(name, _Drift(Range(tensor.dtype)))
            self._kept[key] = sample(tensor), tensor.shape, not_finite
        elif key in self._kept:
            drift, (got, shape, got_not_finite) = self.drift[name], self._kept.pop(key)
            if self.keeps_ranges:
                drift.exact.add(tensor)
            drift.is_finite &= got_not_finite <= not_finite
            # A router can send an expert other tokens, and then there is nothing to compare.
            if shape == tensor.shape:
                drift.error = max(drift.error, relative_error(got, sample(tensor)))

    def error(self, name: str) -> float | None:
        drift = self.drift.get(name)
        return None if drift is None else drift.error if drift.is_finite else float("inf")


class _Auditor:
    def __init__(self, trials: Trials, loss: Loss | None) -> None:
        self.trials, self.loss = trials, loss
        self.values, self.gradients = _Comparison(False), _Comparison(True)
        self.largest_weight_gradient: dict[str, float] = collections.defaultdict(float)

    def run(self, batch: Any, is_exact: bool) -> Any:
        calls: collections.Counter[str] = collections.Counter()

        def leave(name: str, output: Any) -> None:
            calls[name] += 1
            for i, tensor in enumerate(floats_in(output)):
                key = name, calls[name], i
                self.values.show(name, key, is_exact, tensor)
                if tensor.requires_grad and not tensor.is_leaf:
                    show = functools.partial(self.gradients.show, name, key, is_exact)
                    tensor.register_hook(show)  # type: ignore[no-untyped-call]

        with torch.set_grad_enabled(self.loss is not None):
            with hooks_on(self.trials.names, leave):
                output = self.trials.run(batch)
            if is_exact:
                check_reference(output)
            if self.loss is not None:
                self._backward(self.loss(output, batch), is_exact)
        return [tensor.detach() for tensor in floats_in(output)]

    def _backward(self, loss: object, is_exact: bool) -> None:
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            raise wrong_type(loss, "a tensor with one element from the loss")
        weights = [
            (name, weight)
            for module, name in self.trials.names.items()
            for weight in module.parameters(recurse=False)
            if weight.requires_grad
        ]
        if not (weights and loss.requires_grad):
            raise Error("the loss depends on no parameter that takes a gradient")
        # Unlike backward(), this leaves the parameters' own gradients alone.
        found: Any = torch.autograd.grad(loss, [weight for _, weight in weights], allow_unused=True)
        for (name, _), gradient in zip(weights, found, strict=True):
            if is_exact and gradient is not None and not gradient.is_sparse and gradient.numel():
                largest = self.largest_weight_gradient
                largest[name] = max(largest[name], float(gradient.abs().max()))

    def loss_scale(self) -> float | None:
        sizes = [
            max(drift.exact.largest, self.largest_weight_gradient[name])
            for name, drift in self.gradients.drift.items()
            if drift.exact.dtype is torch.float16
        ]
        return _core.suggest_loss_scale(max(sizes)) if sizes else None

    def finding(self, name: str, probed: Probed) -> ModuleFinding:
        values = min(probed.ranges.values(), key=lambda one: torch.finfo(one.dtype).max)
        gradient = None
        if (error := self.gradients.error(name)) is not None:
            exact = self.gradients.drift[name].exact
            shares = exact.share(exact.too_large), exact.share(exact.too_small)
            gradient = GradientFinding(exact.largest, *shares, error)
        return ModuleFinding(
            name=name,
            verdict="",
            op=probed.op,
            dtype=str(values.dtype).removeprefix("torch."),
            smallest=min(values.smallest, values.largest),
            largest=values.largest,
            limit=torch.finfo(values.dtype).max,
            overflow=values.share(values.too_large),
            underflow=values.share(values.too_small),
            own_error=float("inf") if probed.overflows else probed.own_error,
            error_so_far=self.values.error(name),
            gradient=gradient,
        )


def audit(
    model: nn.Module,
    batches: Iterable[Any],
    policy: PolicyLike,
    *,
    simulate: str | None = None,
    loss: Loss | None = None,
) -> AuditReport:
    """Runs `batches` at full precision and in a region of the policy's dtype, and compares them.

    A batch is a tensor, a tuple of arguments or a dict of keyword arguments. With
    `loss(output, batch)`, gradients are covered too. The model runs in eval mode, and is left as it
    was.
    """
    trials = Trials(model, batches, simulate)
    if loss is not None and not callable(loss):
        raise wrong_type(loss, "a function loss(output, batch)")
    tried = Policy(policy)
    auditor, probed, error = _Auditor(trials, loss), dict[str, Probed](), 0.0
    with trials.session():
        for batch in trials.batches:
            with trials.under(tried) as applied:
                got = auditor.run(batch, is_exact=False)
                with probing(trials, probed):
                    trials.run(batch)
            with trials.under(FULL_PRECISION):
                error = max(error, output_error(got, auditor.run(batch, is_exact=True)))

    names = [
        name
        for name in {**auditor.values.drift, **probed}
        if name in probed and probed[name].ranges
    ]
    findings = [auditor.finding(name, probed[name]) for name in names]
    diagnosis = _core.diagnose(
        [
            _core.Observation(
                dtype=one.dtype,
                own_error=probed[one.name].own_error,
                underflow=one.underflow,
                overflows=probed[one.name].overflows,
                spoilt=probed[one.name].input_overflows or one.error_so_far == float("inf"),
            )
            for one in findings
        ]
    )
    plan = applied._governing.resolved.unruled
    dtype = plan.region.dtype or "its own dtypes"
    return AuditReport(
        f"{type(trials.model).__name__} in {dtype} on {simulate or plan.device}",
        error,
        {
            one.name: dataclasses.replace(one, verdict=v)
            for one, v in zip(findings, diagnosis.verdicts, strict=True)
        },
        [names[i] for i in diagnosis.suspects],
        auditor.loss_scale(),
    )
