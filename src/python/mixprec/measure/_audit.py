"""From a runner's measurements to a report. The verdicts themselves are made in C++."""

import collections
import math

from mixprec import _core
from mixprec._errors import few
from mixprec._policies.policy import Policy
from mixprec.measure._batches import BatchSource
from mixprec.measure._coverage import arithmetics_of, coverage_of
from mixprec.measure._findings import GradientFinding, ModuleFinding, Rule
from mixprec.measure._progress import Progress
from mixprec.measure._report import AuditReport
from mixprec.measure._runner import (
    LOSS,
    WIDE,
    Errors,
    Measured,
    Measurements,
    Rounding,
    Runner,
    observations_of,
)


def run_audit(
    runner: Runner, batches: BatchSource, policy: Policy, max_error: float, progress: bool | None
) -> AuditReport:
    found, errors, worst_batch = Measurements(), list[Errors](), None
    with Progress(progress) as steps:
        steps.start("auditing", batches.most_to_come())
        for batch in steps.over(batches):
            errors.append(runner.measure(batch, policy, found))
            if _badness(errors[-1]) >= max(map(_badness, errors)):
                worst_batch = batch
    worst = _largest(errors)
    modules = found.in_order()
    names = list(modules)
    diagnosis = _core.diagnose(observations_of(modules, len(errors)), worst.output, max_error)
    mender = _Mender(runner, modules, diagnosis)
    findings = {
        name: _finding(name, modules[name], diagnosis.verdict(i), share, mender.rule_for(i))
        for i, (name, share) in enumerate(zip(names, diagnosis.shares, strict=True))
    }
    rules = mender.rules()
    loss_scale = found.loss_scale() if math.isfinite(worst.output) else None
    checked = None
    if rules or loss_scale is not None:
        mended = Policy(policy, {"modules": rules})
        checked = runner.check(worst_batch, mended, loss_scale or 1)
    tallies = {name: one.products for name, one in modules.items()}
    coverage, uncovered = coverage_of(tallies)
    ran = arithmetics_of(tallies) or sorted({d for one in modules.values() for d in one.ranges})
    arithmetic = " and ".join(ran or ["ieee"]).replace("ieee", "float32")
    notes = runner.notes(found)
    if max_error < worst.output < math.inf and not any(
        one.verdict == "overflows" for one in findings.values()
    ):
        notes += _unexplained(modules, diagnosis.predicted_error, worst.output)
    return AuditReport(
        title=f"{runner.subject} in {arithmetic} on {runner.place}",
        error=worst.output,
        max_error=max_error,
        loss_error=worst.loss,
        gradient_error=worst.weight_gradients,
        failure=worst.failure,
        suspects=[names[i] for i in diagnosis.suspects],
        to_mend=[names[i] for i in diagnosis.to_mend],
        rules=rules,
        loss_scale=loss_scale,
        mended=checked,
        batches=len(errors),
        coverage=coverage,
        uncovered=uncovered,
        notes=notes,
        modules=findings,
    )


def _badness(errors: Errors) -> tuple[bool, float]:
    return errors.weight_gradients == math.inf, errors.output


def _largest(errors: list[Errors]) -> Errors:
    return Errors(
        max(one.output for one in errors),
        max((one.loss for one in errors if one.loss is not None), default=None),
        max((x.weight_gradients for x in errors if x.weight_gradients is not None), default=None),
        next((one.failure for one in errors if one.failure), None),
    )


def _worst_op(module: Measured) -> tuple[str | None, Rounding]:
    pairs = module.ops.items()
    return max(
        pairs, key=lambda x: (x[1].squared_effect, x[1].own_error), default=(None, Rounding())
    )


def _finding(
    name: str, module: Measured, verdict: str, share: float, rule: Rule | None
) -> ModuleFinding:
    values, (op, _) = module.values, _worst_op(module)
    own_error = max((one.own_error for one in module.ops.values()), default=0)
    if verdict == "overflows" and not module.gradient_overflows:
        op = module.overflow.op if module.overflow and not module.failing_op else module.failing_op
        own_error = math.inf
    elif verdict == "at_risk" and module.near_limit is not None:
        op = module.near_limit.op
    gradient = None
    if module.gradient or module.weight_gradient or module.gradient_overflows:
        exact = module.gradient.exact if module.gradient else WIDE
        gradient = GradientFinding(
            largest=exact.largest,
            overflow=exact.share(exact.too_large),
            underflow=exact.share(exact.too_small),
            error_so_far=module.gradient.error if module.gradient else 0,
            weight_error=module.weight_gradient.error if module.weight_gradient else None,
            is_cause=module.gradient_overflows,
        )
    return ModuleFinding(
        name=name,
        verdict=verdict,
        share=share,
        op=op,
        rule=rule,
        dtype=values.dtype,
        smallest=min(values.smallest, values.largest),
        largest=values.largest,
        limit=values.limit,
        overflow=values.share(values.too_large),
        underflow=values.share(values.too_small),
        own_error=own_error,
        error_so_far=module.result.error if module.result else None,
        gradient=gradient,
        lost_updates=module.lost_updates,
    )


class _Mender:
    """Writes the rules for the suspects, which go by their positions."""

    def __init__(
        self, runner: Runner, modules: dict[str, Measured], diagnosis: _core.Diagnosis
    ) -> None:
        self.runner, self.diagnosis = runner, diagnosis
        names, receivers = list(modules), diagnosis.receivers
        self.remedies: dict[int, tuple[int, list[str]]] = {}
        for i in diagnosis.suspects:
            raised = [x for j in (i, *receivers[i]) for x in runner.aliases.get(names[j], [])]
            if names[i] != LOSS:
                arithmetic = _worst_op(modules[names[i]])[1].arithmetic
                self.remedies[i] = diagnosis.remedy(i, arithmetic), raised

    def rule_for(self, suspect: int) -> Rule | None:
        return _rule(*self.remedies[suspect], []) if suspect in self.remedies else None

    def rules(self) -> list[Rule]:
        chosen = collections.defaultdict[int, set[str]](set)
        for remedy, raised in (
            self.remedies[i] for i in self.diagnosis.to_mend if i in self.remedies
        ):
            chosen[remedy].update(raised)
        everything = [name for names in self.runner.aliases.values() for name in names]
        return [_rule(remedy, sorted(chosen[remedy]), everything) for remedy in sorted(chosen)]


def _rule(remedy: int, chosen: list[str], names: list[str]) -> Rule:
    rule: Rule = Policy._of(_core.rule_for(remedy, chosen, names)).to_dict()["modules"][0]
    return rule


def _unexplained(modules: dict[str, Measured], predicted: float, error: float) -> list[str]:
    if predicted > error / 4:
        return []
    choosing = [name for name, one in modules.items() if one.chooses]
    where = f", such as the choices that are made in {few(choosing, 3)}" if choosing else ""
    return [
        f"The suspects account for an error of only {predicted:.2g}. The rest comes through steps "
        f"that a gradient does not follow{where}, so the cause may rank too low."
    ]
