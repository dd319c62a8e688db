"""The sentences and the columns that a report's text and its page share."""

import json
import math
from collections.abc import Callable
from typing import NamedTuple

from mixprec import _core
from mixprec._errors import shown
from mixprec.measure._coverage import describe_coverage
from mixprec.measure._findings import Findings, ModuleFinding
from mixprec.measure._runner import LOSS


def label(name: str) -> str:
    return {"": "the model", LOSS: "the loss function"}.get(name) or shown(name)


def headline(report: Findings) -> str:
    """The verdict, in one sentence."""
    sentence = complaint(report) or f"nothing needs mending: {_error(report)}"
    return f"{sentence[0].upper()}{sentence[1:]}."


def _error(report: Findings) -> str:
    return f"the output's relative error is {report.error:.2g}"


def complaint(report: Findings) -> str | None:
    """What is most wrong, if anything is."""
    error, sentence = _error(report), None
    if report.to_mend:
        first = report.modules[report.to_mend[0]]
        others = sum(report.modules[x].verdict == first.verdict for x in report.to_mend) - 1
        sentence = _blame(report, first, error)
        if others:
            sentence += f"; {others} more {'modules are' if others > 1 else 'module is'} like it"
    elif not math.isfinite(report.error):
        sentence = f"{_symptom(report, error)}, and no op was seen to cause that"
    elif report.error > report.max_error:
        sentence = f"{_symptom(report, error)}, and no few modules cause it, so let tune choose"
    elif (gradients := _gradient_error(report)) > report.max_error:
        sentence = f"{error}, but that of the weights' gradients is {gradients:.2g}"
    elif (unscaled := report.gradient_error or 0) > report.max_error:
        sentence = f"the loss needs a scale, or the weights' gradients are off by {unscaled:.2g}"
    elif report.uncovered:
        sentence = f"{error}, but not all of the policy was computed"
    return sentence


def _gradient_error(report: Findings) -> float:
    with_scale = report.mended.weight_gradients if report.mended is not None else None
    return with_scale or report.gradient_error or 0


def _symptom(report: Findings, error: str) -> str:
    if report.failure is not None:
        return "the model raises an error"
    if math.isfinite(report.error):
        return f"{error}, over the limit of {report.max_error:g}"
    return f"the {'loss' if report.loss_error == math.inf else 'output'} is not finite"


def _blame(report: Findings, one: ModuleFinding, error: str) -> str:
    name, place = label(one.name), f"at the op {shown(one.op or '')}"
    if one.gradient is not None and one.gradient.is_cause:
        return f"the gradients are not finite, because the backward pass of {name} overflows"
    if one.verdict == "overflows":
        return f"{_symptom(report, error)}, because {name} overflows {place}"
    if one.verdict == "at_risk":
        return (
            f"{error}, but other inputs may overflow, because {name} comes within a factor of "
            f"{_core.HEADROOM:g} of the limit of {one.dtype} {place}"
        )
    if one.verdict == "decides_size":
        return (
            f"{report.failure or error}, and any input may give the output another shape, because "
            f"the result of {name} goes into a number that is rounded to give a tensor's size"
        )
    if one.verdict == "loses_updates":
        return f"training would lose {one.lost_updates:.0%} of the updates to the tensors of {name}"
    return f"{_symptom(report, error)}, and {one.share:.0%} of it arises in {name}, {place}"


def rules_text(report: Findings) -> str:
    """As a policy file has them."""
    lines = ",\n".join(f"  {json.dumps(rule)}" for rule in report.rules)
    return f'"modules": [\n{lines}\n]'


def advice(report: Findings) -> list[str]:
    """What follows the rules: the other steps, and what all of them were measured to give."""
    lines, steps = [], ["these rules"] * bool(report.rules)
    if LOSS in report.to_mend:
        lines.append("No rule reaches the loss function; give it the output in float32.")
    if report.loss_scale is not None:
        lost = max(one.gradient.underflow for one in report.modules.values() if one.gradient)
        lines.append(
            f"Scale the loss by {report.loss_scale:.10g}. "
            f"Without a scale, up to {lost:.1%} of a module's gradient becomes zero."
        )
        steps.append("that scale")
    if (mended := report.mended) is not None:
        outcome = f"has an error of {mended.output:.2g}"
        if mended.weight_gradients is not None:
            outcome += f", and its weights' gradients {mended.weight_gradients:.2g}"
        if not math.isfinite(mended.output):
            outcome = "still fails, so audit the model again with them"
        lines.append(f"With {' and '.join(steps)}, the worst batch {outcome}.")
    return lines


def scope(report: Findings) -> list[str]:
    """What else was measured, and what was not."""
    lines = [] if report.failure is None else [f"The error is: {report.failure}"]
    if report.gradient_error is not None and math.isfinite(report.gradient_error):
        lines.append(
            f"The loss has a relative error of {report.loss_error:.2g}, "
            f"and the weights' gradients of {report.gradient_error:.2g}."
        )
    lines += [*describe_coverage(report.coverage, report.uncovered), *report.notes]
    return [shown(line) for line in lines]


class Column(NamedTuple):
    heading: str
    meaning: str
    value: Callable[[ModuleFinding], str | float | None]
    form: str = ""
    """Of a number. Words have none."""

    def text(self, value: str | float | None) -> str:
        if isinstance(value, str):
            return shown(value)
        if self.form == ".1%" and value is not None and 0 < value < 0.0005:
            return "<0.1%"
        return "" if value is None else format(value, self.form)


def _of_gradient(field: str) -> Callable[[ModuleFinding], float | None]:
    return lambda one: getattr(one.gradient, field, None)


VALUES = [
    Column("verdict", "What is wrong with it", lambda one: one.verdict.replace("_", " ")),
    Column("op", "The op that overflows, or has the largest effect", lambda one: one.op),
    Column("dtype", "The narrowest dtype of its results", lambda one: one.dtype),
    Column("share", "Its share of the output's squared error", lambda one: one.share, ".1%"),
    Column("largest", "Its largest exact value", lambda one: one.largest, ".3g"),
    Column("over", "The values that become infinite", lambda one: one.overflow, ".1%"),
    Column("under", "The values that become zero", lambda one: one.underflow, ".1%"),
    Column("own", "The largest error of its own ops", lambda one: one.own_error, ".1e"),
    Column("so far", "The error of its result", lambda one: one.error_so_far, ".1e"),
]
GRADIENTS = [
    VALUES[0],
    Column("largest", "The largest gradient of its result", _of_gradient("largest"), ".3g"),
    Column("over", "The gradients that become infinite", _of_gradient("overflow"), ".1%"),
    Column("under", "The gradients that become zero", _of_gradient("underflow"), ".1%"),
    Column("so far", "The error of its result's gradient", _of_gradient("error_so_far"), ".1e"),
    Column("weights", "The error of its weights' gradients", _of_gradient("weight_error"), ".1e"),
    Column("lost updates", "The updates that change nothing", lambda x: x.lost_updates, ".1%"),
]
