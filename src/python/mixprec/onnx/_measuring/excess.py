"""Which module is to blame for values that float16 cannot hold, or nearly cannot."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from mixprec import _core
from mixprec.measure._runner import FLOAT16_MAX, Excess, Measured, is_near_limit
from mixprec.onnx._measuring import statistics
from mixprec.onnx._measuring.flow import Flow
from mixprec.onnx._measuring.plain import rounded


class Blame(NamedTuple):
    """What a narrow tensor carries along."""

    is_large: bool = False
    """It lacks headroom, and a module has been blamed for that."""
    overflows: frozenset[str] = frozenset()
    """The modules whose overflowing values it still holds."""


@dataclasses.dataclass
class Suspicion:
    module: Measured
    op: str
    overflows: bool
    flows: list[Flow]
    """Of the node's results."""

    def settle(self, overflows_matter: bool) -> None:
        """Once the flows have their effects."""
        reaches = any(flow.effect > 0 for flow in self.flows)
        effect = float(reaches and (overflows_matter or not self.overflows))
        self.module.excess("overflow" if self.overflows else "near_limit", Excess(effect, self.op))


def fitted(values: Any, dtype: str) -> Any:
    """Rounded, apart from those that would overflow."""
    narrow = rounded(values, dtype)
    return narrow if statistics.is_finite(narrow) else np.where(np.isinf(narrow), values, narrow)


class RangeCheck:
    """For one call of a node."""

    def __init__(self, name: str, module: Measured, op: str, *, is_product: bool) -> None:
        self.name, self.module, self.op, self.is_product = name, module, op, is_product
        self.suspicions: list[Suspicion] = []
        self.flows: list[Flow] = []

    def operand(self, values: Any, dtype: str, blame: Blame, *, is_cast: bool) -> None:
        """A product narrows its operands, even once the module that made them has been raised."""
        if blame.overflows and self.is_product:
            self.module.receives_from |= blame.overflows
        elif (
            (self.is_product or is_cast)
            and not blame.overflows
            and self._check(values, dtype).is_large
        ):
            self._count(values, dtype)

    def result(self, values: Any, dtype: str, inputs: list[Blame]) -> Blame:
        self._count(values, dtype)
        if self.is_product or not any(x.is_large for x in inputs):
            return self._check(values, dtype)
        # It follows its inputs, so it is widened along with the node that is to blame.
        largest = statistics.largest_of(values)
        causes = [x.overflows for x in inputs if largest > FLOAT16_MAX]
        return Blame(largest > FLOAT16_MAX / _core.HEADROOM, frozenset[str]().union(*causes))

    def _count(self, values: Any, dtype: str) -> None:
        statistics.add_to(self.module.ranges.setdefault(dtype, statistics.range_for(dtype)), values)

    def _check(self, values: Any, dtype: str) -> Blame:
        largest = statistics.largest_of(values) if dtype == "float16" else 0
        if largest <= FLOAT16_MAX / _core.HEADROOM:
            return Blame()
        overflows = not np.isfinite(rounded(np.array(largest, np.float32), dtype))
        if not overflows and not is_near_limit(values).any():
            return Blame()
        self.suspicions.append(Suspicion(self.module, self.op, overflows, self.flows))
        return Blame(True, frozenset([self.name] * overflows))
