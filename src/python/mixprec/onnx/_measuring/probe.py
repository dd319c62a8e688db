"""The planned run beside the exact one, node by node.

The planned run takes the exact one's integers and choices, so their tensors keep the same shapes.
A value that overflows stays as it was. The run thus goes on as if that module had been mended, and
later causes show too.
"""

import dataclasses
import math
from typing import Any

import numpy as np
import onnx_ir as ir

from mixprec import _core
from mixprec._graph import Plan
from mixprec.measure._runner import (
    FLOAT16_MAX,
    Drift,
    Excess,
    Measurements,
    Rounding,
    is_near_limit,
    ratio,
)
from mixprec.onnx._flatten import class_of
from mixprec.onnx._measuring import statistics
from mixprec.onnx._measuring.flow import Flow, trace_back
from mixprec.onnx._measuring.plain import NARROW, Planned, rounded
from mixprec.onnx._measuring.sizes import ROUNDING_OPS
from mixprec.onnx._measuring.statistics import is_float, squared_distance
from mixprec.onnx._measuring.walk import Program
from mixprec.onnx._names import weight_behind

_CHOOSING = ("ArgMax", "ArgMin", "TopK", "NonMaxSuppression", "Greater", "Less", *ROUNDING_OPS)


@dataclasses.dataclass
class Pair:
    exact: Any
    real: Any
    """The same object, until something is rounded."""
    flow: Flow | None = None
    overflows: frozenset[str] = frozenset()
    """The modules whose overflowing values it still holds."""
    is_large: bool = False
    """It lacks headroom, and a module has been blamed for that."""


@dataclasses.dataclass
class _Excess:
    module: str
    op: str
    overflows: bool
    flow: Flow | None = None


class Probe(Planned):
    def __init__(
        self, program: Program, plan: Plan, sizes: set[ir.Node], found: Measurements
    ) -> None:
        super().__init__(program, plan)
        self.sizes, self.found = sizes, found
        self.flows: list[Flow] = []
        self.excesses: list[_Excess] = []
        self.products: list[tuple[str, Flow]] = []

    def hold(self, array: Any) -> Pair:
        return Pair(array, array)

    def array(self, held: Pair) -> Any:
        return held.exact

    def combine(self, function: Any, *held: Pair) -> Pair:
        pair = Pair(function(*(x.exact for x in held)), None)
        pair.real = function(*(x.real for x in held)) if any(x.flow for x in held) else pair.exact
        parts = [(x.flow, squared_distance(x.real, x.exact)) for x in held if x.flow]
        pair.flow = self._flow(None, 0, parts) if parts else None
        pair.overflows = frozenset[str]().union(*(x.overflows for x in held))
        return pair

    def leave(self, value: ir.Value, held: Pair) -> Pair:
        return held

    def compute(self, node: ir.Node, inputs: list[Any]) -> list[Any]:
        run, name = self.program.kernels.run, self.module_of(node)
        given = [x and x.exact for x in inputs]
        exact = run(node, given)
        erring = [i for i, x in enumerate(inputs) if x and x.flow]
        if shapes := self.count(node, given, exact[0]):
            self.found.modules[name].shapes.update(shapes)
        if erring and node.op_type in _CHOOSING:
            self.found.modules[name].chooses = True
        if erring and node in self.sizes:
            # A value passes a whole number about as often as its error is large.
            inputs[0].flow.effect += min(1, float(np.abs(inputs[0].real - given[0]).sum()))
            inputs[0].flow.decides_size = True
        floats = [i for i, x in enumerate(exact) if is_float(x)]
        first_excess = len(self.excesses)
        operands = self._operands(node, inputs) if floats else []
        is_cast = any(x and x.real is not y for x, y in zip(inputs, operands, strict=False))
        is_narrow = any(self.made_in(x) in NARROW for x in node.outputs)
        if not floats or node.op_type in ROUNDING_OPS or not (erring or is_cast or is_narrow):
            return [*map(self.hold, exact)]

        unrounded = run(node, [x and x.real for x in inputs]) if erring else exact
        if not all(statistics.are_alike(unrounded[i], exact[i]) for i in floats):
            return [*map(self.hold, exact)]
        results, pairs = run(node, operands) if is_cast else unrounded, [*map(self.hold, exact)]
        for i in floats:
            pairs[i] = self._result(node, inputs, node.outputs[i], results[i], exact[i])
        own = sum(squared_distance(pairs[i].real, unrounded[i]) for i in floats)
        flow = self._flow(
            self._rounding(node, own, [exact[i] for i in floats]),
            own,
            self._inherited(node, inputs, erring, floats, exact, unrounded),
        )
        for i in floats:
            pairs[i].flow = flow
        for excess in self.excesses[first_excess:]:
            excess.flow = flow
        self.products += [(name, flow)] * bool(shapes)
        self._note_drift(node, pairs[floats[0]])
        return pairs

    def finish(
        self, outputs: dict[str, Pair], effects: dict[str, float], overflows_matter: bool
    ) -> None:
        """`effects` has each output's squared error."""
        for name, effect in effects.items():
            if (flow := outputs[name].flow) is not None:
                flow.effect += effect
        trace_back(self.flows)
        for one in self.excesses:
            matters = (
                one.flow is not None
                and one.flow.effect > 0
                and (overflows_matter or not one.overflows)
            )
            self.found.modules[one.module].excess(
                "overflow" if one.overflows else "near_limit", Excess(float(matters), one.op)
            )
        for name, tally in self.tallies.items():
            self.found.modules[name].products += tally

    def _flow(
        self, rounding: Rounding | None, own: float, inherited: list[tuple[Flow, float]]
    ) -> Flow:
        self.flows.append(Flow(rounding, own, inherited))
        return self.flows[-1]

    def _operands(self, node: ir.Node, inputs: list[Any]) -> list[Any]:
        position, operands = self.program.positions[node], [x and x.real for x in inputs]
        dtypes, is_product = self.plan.nodes[position].inputs, class_of(node) == "product"
        for i, (pair, dtype) in enumerate(zip(inputs, dtypes, strict=True)):
            cast = self.casts.get((position, i))
            is_mask = cast is not None and cast.at_least > -math.inf
            if cast is not None:
                operands[i] = self.limited(pair.real, cast)
                operands[i] = _fitted(operands[i], dtype)
            if dtype not in NARROW or is_mask or weight_behind(node.inputs[i]):
                continue
            # A product narrows its operands, even once the module that made them has been raised.
            if pair.overflows and is_product:
                self.found.modules[self.module_of(node)].receives_from |= pair.overflows
            elif (is_product or cast is not None) and not pair.overflows:
                self._check_range(node, pair.real, str(dtype), is_operand=True)
        return operands

    def _result(
        self, node: ir.Node, inputs: list[Any], value: ir.Value, result: Any, exact: Any
    ) -> Pair:
        dtype, name = self.made_in(value), self.module_of(node)
        given = [x for x in inputs if x]
        if not statistics.is_finite(result) and not isinstance(result, list):
            spoilt = np.isfinite(exact) & ~np.isfinite(result)
            if spoilt.any():
                self.found.modules[name].failing_op, result = (
                    node.op_type,
                    np.where(spoilt, exact, result),
                )
        if dtype not in NARROW:
            return Pair(exact, result)
        ranges = self.found.modules[name].ranges
        statistics.add_to(ranges.setdefault(dtype, statistics.range_for(dtype)), result)
        pair = Pair(exact, _fitted(result, dtype))
        follows = class_of(node) != "product"
        if follows and any(x.is_large for x in given):
            # It is widened along with the node that is to blame.
            largest, limit = statistics.largest_of(result), ranges[dtype].limit
            pair.is_large = largest > limit / _core.HEADROOM
            pair.overflows = frozenset[str]().union(
                *(x.overflows for x in given if largest > limit)
            )
        elif (excess := self._check_range(node, result, dtype)) is not None:
            pair.is_large, pair.overflows = True, frozenset([name] * excess.overflows)
        return pair

    def _check_range(
        self, node: ir.Node, values: Any, dtype: str, *, is_operand: bool = False
    ) -> _Excess | None:
        largest = statistics.largest_of(values)
        if dtype != "float16" or largest <= FLOAT16_MAX / _core.HEADROOM:
            return None
        overflows = not np.isfinite(rounded(np.array(largest, np.float32), dtype))
        if not overflows and not is_near_limit(values).any():
            return None
        self.excesses.append(_Excess(self.module_of(node), node.op_type, overflows))
        if is_operand:
            ranges = self.found.modules[self.module_of(node)].ranges
            statistics.add_to(ranges.setdefault(dtype, statistics.range_for(dtype)), values)
        return self.excesses[-1]

    def _rounding(self, node: ir.Node, own: float, exact: list[Any]) -> Rounding | None:
        if own == 0:
            return None
        rounding = self.found.modules[self.module_of(node)].ops.setdefault(node.op_type, Rounding())
        rounding.own_error = max(rounding.own_error, min(ratio(own, statistics.squares(exact)), 1))
        return rounding

    def _inherited(
        self,
        node: ir.Node,
        inputs: list[Any],
        erring: list[int],
        floats: list[int],
        exact: list[Any],
        unrounded: list[Any],
    ) -> list[tuple[Flow, float]]:
        """The error that the inputs bring, split as it is when each errs alone."""

        def alone(position: int) -> float:
            pair = inputs[position]
            if class_of(node) == "moves":
                return squared_distance(pair.real, pair.exact)
            results = self.program.kernels.run(
                node, [x and (x.real if x is pair else x.exact) for x in inputs]
            )
            return sum(squared_distance(results[i], exact[i]) for i in floats)

        total = sum(squared_distance(unrounded[i], exact[i]) for i in floats)
        parts = [*map(alone, erring)] if len(erring) > 1 else [1.0] * len(erring)
        return [
            (inputs[i].flow, total * part / (sum(parts) or 1))
            for i, part in zip(erring, parts, strict=True)
        ]

    def _note_drift(self, node: ir.Node, pair: Pair) -> None:
        """A module's result is that of its last node."""
        name = self.module_of(node)
        self.found.order.pop(name, None)
        self.found.order[name] = None
        if self.program.last_of_module.get(name) is node and not isinstance(pair.exact, list):
            module = self.found.modules[name]
            dtype = self.made_in(node.outputs[0])
            module.result = module.result or Drift(
                statistics.range_for(dtype if dtype in NARROW else "float32")
            )
            statistics.add_to(module.result.exact, pair.exact)
            module.result.error = max(
                module.result.error, statistics.relative_error(pair.real, pair.exact)
            )


def _fitted(values: Any, dtype: Any) -> Any:
    """Rounded, apart from those that would overflow."""
    narrow = rounded(values, dtype)
    return narrow if statistics.is_finite(narrow) else np.where(np.isinf(narrow), values, narrow)
