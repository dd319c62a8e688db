"""What an applied policy is doing."""

import dataclasses
from collections.abc import Iterable, Mapping

from mixprec._core import Finding
from mixprec._errors import few, shown
from mixprec.measure._coverage import Uncovered, coverage_of, describe_coverage
from mixprec.torch._applying.plan import Governing
from mixprec.torch._applying.settings import CALLED, IN_REGION, Resolved, Settings

_IDLE_RULES = ("dead_pattern", "shadowed_rule")


@dataclasses.dataclass(frozen=True)
class Report:
    """Prints as a few lines. A rule is a position in the policy's "modules" list, from 0."""

    modules: dict[str, list[int]]
    """For every module, the rules that decide one of its settings."""
    never_fired: list[str]
    """The module rules and op rules that have had no effect so far, each with the reason."""
    not_held: list[str]
    """What PyTorch cannot do as the policy says."""
    patterns: list[list[str]]
    """Each rule's patterns."""
    recipes_not_run: dict[str, str]
    """Outside a simulation: the recipe of each linear layer that stays in the region's dtype."""
    simulated: dict[str, dict[str, str]]
    """For each module with products so far: the arithmetic of "forward" and of its gradients."""
    not_simulated: dict[str, list[str]]
    """For each module, the products that PyTorch's CPU kernels have computed instead."""
    coverage: float | None
    """In a simulation, the share of multiplications so far that have followed the policy."""
    uncovered: list[Uncovered]
    """The rest."""
    findings: list[Finding]
    """All that will not run as the policy is written, as far as that is known before a run."""

    def __str__(self) -> str:
        lines = []
        for rule, patterns in enumerate(self.patterns):
            got = {name for name, rules in self.modules.items() if rule in rules}
            tops = [
                name or "the model"
                for name in self.modules
                if name in got and not (name and name.rpartition(".")[0] in got)
            ]
            lines.append(f"rule {rule} ({', '.join(patterns)}): {few(tops) or 'no module'}")
        simulated = {name: dict.fromkeys(ran.values()) for name, ran in self.simulated.items()}
        not_run = {name: [recipe] for name, recipe in self.recipes_not_run.items()}
        lines += _grouped("simulated {}", simulated)
        lines += [] if self.coverage is None else describe_coverage(self.coverage, self.uncovered)
        lines += _grouped("left in the region's dtype, not {}", not_run)
        lines += [f"never fired: {line}" for line in self.never_fired]
        lines += [f"not held: {line}" for line in self.not_held]
        said = (*_IDLE_RULES, "recipe_not_run")
        lines += [one.message for one in self.findings if one.kind not in said]
        return "\n".join(map(shown, lines)) or "no module rules, and PyTorch holds every setting"


def _grouped(heading: str, facts: Mapping[str, Iterable[str]]) -> list[str]:
    """One line for each fact, with the modules of which it holds."""
    modules: dict[str, list[str]] = {}
    for name, own in facts.items():
        for fact in own:
            modules.setdefault(fact, []).append(name or "the model")
    return [f"{heading.format(fact)}: {few(names)}" for fact, names in modules.items()]


def make_report(governing: Governing, not_held: list[str]) -> Report:
    resolved, findings = governing.resolved, governing.findings
    not_run = sorted(i for one in findings if one.kind == "recipe_not_run" for i in one.modules)
    distinct = list(dict.fromkeys(governing.settings.values()))
    distinct += [own for own in governing.elsewhere if own.used]
    ops = [own.ops for own in distinct if own.ops is not None]
    ops_fired = {label for rules in ops for label in rules.used}
    op_labels = dict.fromkeys(label for rules in ops for label, held in rules.rules.items() if held)
    layers = governing.simulated
    coverage, uncovered = coverage_of({name: one.tally for name, one in layers.items()})
    return Report(
        {name: own.rules for name, own in governing.settings.items()},
        [
            *(one.message for one in findings if one.kind in _IDLE_RULES),
            *_idle_dtype(resolved, distinct),
            *_idle_rules(distinct, governing.with_tensors),
            *(
                f"{label}: no such call was made under autocast"
                for label in op_labels
                if label not in ops_fired
            ),
        ],
        [*dict.fromkeys([*not_held, *(line for own in distinct for line in own.not_held)])],
        resolved.model.patterns,
        {resolved.names[i]: governing.settings[resolved.names[i]].plan.recipe for i in not_run},
        {name: ran for name, one in layers.items() if (ran := one.ran())},
        {name: left for name, one in layers.items() if (left := one.left_out())},
        coverage if layers else None,
        uncovered,
        findings,
    )


def _idle_dtype(resolved: Resolved, settings: list[Settings]) -> list[str]:
    if not resolved.opens or any(CALLED in one.used for one in settings):
        return []
    return [f"the dtype {resolved.unruled.region.dtype}: the model has not been called"]


def _idle_rules(settings: list[Settings], with_tensors: set[Settings]) -> list[str]:
    """A rule fires once something that it decides has acted on one of its modules."""
    fired, reasons = set[int](), dict[int, str]()
    for own in settings:
        plan, is_called = own.plan, CALLED in own.used
        uncalled = "none of its modules has been called"
        for rules, has_acted, reason in [
            (own.rules, False, "it sets nothing that PyTorch reads on this device"),
            (plan.rules_on_tensors, own in with_tensors, "its modules have no tensors"),
            (plan.rules_on_calls, is_called, uncalled),
            (
                plan.rules_in_regions,
                IN_REGION in own.used,
                "its modules were called only with autocast off" if is_called else uncalled,
            ),
        ]:
            fired.update(rules if has_acted else ())
            reasons.update(dict.fromkeys(rules, reason))
    return [f"module rule {rule}: {reasons[rule]}" for rule in sorted(reasons.keys() - fired)]
