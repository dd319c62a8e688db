"""What an applied policy is doing."""

import dataclasses

from mixprec.torch._plan import ModelPlan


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

    def __str__(self) -> str:
        lines = []
        for rule, patterns in enumerate(self.patterns):
            got = {name for name, rules in self.modules.items() if rule in rules}
            tops = [
                name or "the model"
                for name in self.modules
                if name in got and not (name and name.rpartition(".")[0] in got)
            ]
            shown = ", ".join(tops[:8]) + (f" and {len(tops) - 8} more" if len(tops) > 8 else "")
            lines.append(f"rule {rule} ({', '.join(patterns)}): {shown or 'no module'}")
        lines += [f"never fired: {line}" for line in self.never_fired]
        lines += [f"not held: {line}" for line in self.not_held]
        shown_lines = (line if line.isprintable() else ascii(line) for line in lines)
        return "\n".join(shown_lines) or "no module rules, and PyTorch holds every setting"


def make_report(plan: ModelPlan, not_held: list[str]) -> Report:
    deciding = {rule for rules in plan.rules.values() for rule in rules}
    fired = {rule for name, step in plan.steps.items() if step.used for rule in plan.rules[name]}
    steps = list(dict.fromkeys(plan.steps.values()))
    ops = [step.ops for step in steps if step.ops is not None]
    ops_fired = {label for rules in ops for label in rules.used}
    op_labels = dict.fromkeys(label for rules in ops for label, held in rules.rules.items() if held)
    return Report(
        plan.rules,
        [
            *plan.complaints,
            *(
                f"module rule {rule}: none of its modules has been called"
                for rule in sorted(deciding - fired)
            ),
            *(
                f"{label}: no such call was made under autocast"
                for label in op_labels
                if label not in ops_fired
            ),
        ],
        not_held
        + [
            f"the precision flags of {step.example} and its like, in compiled code"
            for step in steps
            if "compiled without its flags" in step.used
        ],
        plan.view._native.module_rules(),
    )
