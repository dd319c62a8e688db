"""What an audit found."""

import dataclasses
import math

from mixprec._errors import shown


@dataclasses.dataclass(frozen=True)
class GradientFinding:
    """The gradient of a module's result, without a loss scale. The fields are a module's."""

    largest: float
    overflow: float
    underflow: float
    error_so_far: float


@dataclasses.dataclass(frozen=True)
class ModuleFinding:
    """One module. Ranges and shares are of the exact values, and errors are relative."""

    name: str
    verdict: str
    """A cause "overflows", "underflows" or is "inexact". The others are a "victim" or "fine"."""
    op: str | None
    """The op in the module's own code that overflows, or else the one with the largest error."""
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
    """The largest of any op in its own code, given exact inputs."""
    error_so_far: float | None
    """Of its result in the real run, estimated from 1,024 elements."""
    gradient: GradientFinding | None


@dataclasses.dataclass(frozen=True, repr=False)
class Findings:
    """The fields of a report, and the words that its renderings share."""

    title: str
    error: float
    """The largest relative error of any floating-point output, on any batch."""
    modules: dict[str, ModuleFinding]
    """In the order in which they finish. The model itself is ""."""
    suspects: list[str]
    """The modules that lose precision themselves, worst first."""
    loss_scale: float | None
    """Suggested if a loss was given and some gradient is in float16."""

    def summary(self) -> list[str]:
        """The findings in a few sentences."""
        lines = [
            f"The output's relative error is {self.error:.2g}."
            if math.isfinite(self.error)
            else "The output is not finite."
        ]
        first = self.modules[self.suspects[0]] if self.suspects else None
        if first is not None and first.verdict == "overflows":
            victims = sum(one.verdict == "victim" for one in self.modules.values())
            lines.append(
                f"The first overflow is in {shown(first.name) or 'the model'}, "
                f"at the op {first.op}. "
                f"{victims} other module(s) only receive values that are out of range."
            )
        if self.loss_scale is not None:
            lost = max(one.gradient.underflow for one in self.modules.values() if one.gradient)
            lines.append(
                f"Scale the loss by {self.loss_scale:.10g}. "
                f"Without a scale, up to {lost:.1%} of a module's gradient becomes zero."
            )
        return lines

    def table(self, names: list[str]) -> list[list[str]]:
        """A heading and a row for each name. The first four columns are words."""
        gradients = any(one.gradient for one in self.modules.values())
        rows = [["module", "verdict", "op", "dtype", "largest", "over", "under", "own", "so far"]]
        rows[0] += ["grad under", "grad so far"] * gradients
        for one in map(self.modules.__getitem__, names):
            row = [shown(one.name) or "(the model)", one.verdict, one.op or "", one.dtype]
            row += [f"{one.largest:.3g}", f"{one.overflow:.1%}", f"{one.underflow:.1%}"]
            row += [
                f"{one.own_error:.1e}",
                "" if one.error_so_far is None else f"{one.error_so_far:.1e}",
            ]
            if one.gradient is not None:
                row += [f"{one.gradient.underflow:.1%}", f"{one.gradient.error_so_far:.1e}"]
            rows.append(row + [""] * (len(rows[0]) - len(row)))
        return rows
