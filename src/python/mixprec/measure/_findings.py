"""What an audit found."""

import dataclasses
from typing import Any

from mixprec.measure._coverage import Uncovered
from mixprec.measure._runner import Errors

Rule = dict[str, Any]
"""An entry of a policy file's "modules" list."""


@dataclasses.dataclass(frozen=True)
class GradientFinding:
    """The gradient of a module's result, without a loss scale. The first fields are a module's."""

    largest: float
    overflow: float
    underflow: float
    error_so_far: float
    weight_error: float | None
    """Of the gradients of its own parameters."""
    is_cause: bool
    """Its backward pass makes an infinity that reaches a weight's gradient."""


@dataclasses.dataclass(frozen=True)
class ModuleFinding:
    """One module. Ranges and shares are of the exact values, and errors are relative."""

    name: str
    verdict: str
    """A cause "overflows", is "at_risk", "decides_size", "underflows", is "inexact" or
    "loses_updates". The others are a "victim" or "fine"."""
    share: float
    """Of the output's squared error. An overflow has 1, and the others share what would remain."""
    op: str | None
    """The op in the module's own code that overflows, or else the one with the largest effect."""
    rule: Rule | None
    """What would mend it, if it is a suspect."""
    dtype: str
    smallest: float
    largest: float
    limit: float
    """The dtype's largest value."""
    overflow: float
    """The share of the nonzero values that the dtype cannot hold."""
    underflow: float
    """The share of them that it rounds to zero."""
    own_error: float
    """The largest of any op in its own code, against float32 on the same inputs."""
    error_so_far: float | None
    """Of its result in the real run, estimated from 1,024 elements."""
    gradient: GradientFinding | None
    lost_updates: float | None
    """In training, the share of the updates to a 16-bit weight or buffer that change nothing."""


@dataclasses.dataclass(frozen=True, repr=False)
class Findings:
    """The fields of a report."""

    title: str
    error: float
    """The largest relative error of any floating-point output, on any batch."""
    max_error: float
    loss_error: float | None
    gradient_error: float | None
    """Of all the weights' gradients together, without a loss scale."""
    failure: str | None
    """The error that a run under the policy raised."""
    suspects: list[str]
    """The modules that lose precision themselves, by their effect on the output."""
    to_mend: list[str]
    """Those of them that are not fine."""
    rules: list[Rule]
    """What to add to the policy for those."""
    loss_scale: float | None
    """Suggested if a loss was given and some gradient is in float16."""
    mended: Errors | None
    """Measured on the worst batch, with the rules and the loss scale."""
    batches: int
    coverage: float
    """The share of the multiplications that were computed as the policy says."""
    uncovered: list[Uncovered]
    notes: list[str]
    modules: dict[str, ModuleFinding]
    """In the order in which they finish. The model itself is ""."""
