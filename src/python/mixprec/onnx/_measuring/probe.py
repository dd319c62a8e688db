"""The planned run beside the exact one, node by node.

The planned run takes the exact one's integers and choices, so their tensors keep the same shapes.
A value that overflows stays as it was. The run thus goes on as if that module had been mended, and
later causes show too.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from mixprec._graph import Plan
from mixprec.measure._runner import Drift, Measured, Measurements, Rounding, ratio
from mixprec.onnx._flatten import class_of
from mixprec.onnx._measuring import statistics
from mixprec.onnx._measuring.excess import Blame, RangeCheck, Suspicion, fitted
from mixprec.onnx._measuring.flow import Flow, Match, Source, grid_of, trace_back
from mixprec.onnx._measuring.kernels import NARROW
from mixprec.onnx._measuring.plain import Planned
from mixprec.onnx._measuring.sizes import ROUNDING_OPS
from mixprec.onnx._measuring.walk import Program
from mixprec.onnx._names import weight_behind

_CHOOSING = ("ArgMax", "ArgMin", "TopK", "NonMaxSuppression", "Greater", "Less", *ROUNDING_OPS)
_MOST_ALONE = 4  # With more inputs that err, as a Concat can have, their own errors give the split.


class Pair(NamedTuple):
    exact: Any
    real: Any
    """The same object, until something is rounded."""
    flow: Flow | None = None
    blame: Blame = Blame()


class Probe(Planned):
    def __init__(
        self, program: Program, plan: Plan, sizes: set[ir.Node], found: Measurements
    ) -> None:
        super().__init__(program, plan)
        self.sizes, self.found = sizes, found
        self.flows: list[Flow] = []
        self.suspicions: list[Suspicion] = []
        self._products: list[tuple[Measured, Flow]] = []

    def hold(self, array: Any) -> Pair:
        return Pair(array, array)

    def array(self, held: Pair) -> Any:
        return held.exact

    def combine(self, function: Any, *held: Pair) -> Pair:
        exact = function(*(x.exact for x in held))
        sources = [Source(x.flow, x.flow.error.sum(), "nothing") for x in held if x.flow]
        if not sources:
            return self.hold(exact)
        real = function(*(x.real for x in held))
        self.flows.append(Flow(grid_of(real, exact), None, 0, sources))
        return Pair(exact, real, self.flows[-1])

    def leave(self, value: ir.Value, held: Pair) -> Pair:
        return held

    def compute(self, node: ir.Node, inputs: list[Any]) -> list[Any]:
        run, name = self.program.kernels.run, self.module_of(node)
        given = [x and x.exact for x in inputs]
        exact = run(node, given)
        pairs, erring = [*map(self.hold, exact)], [x for x in inputs if x and x.flow]
        if shapes := self.count(node, given, exact[0]):
            self.found.modules[name].shapes.update(shapes)
        if erring and node.op_type in _CHOOSING:
            self.found.modules[name].chooses = True
        if erring and node in self.sizes:
            erring[0].flow.decides_size = True
        floats = [i for i, x in enumerate(exact) if statistics.is_float(x)]
        position = self.program.positions[node]
        is_cast = any((position, i) in self.casts for i in range(len(inputs)))
        rounds = is_cast or any(self.made_in(x) in NARROW for x in node.outputs)
        if not floats or node.op_type in ROUNDING_OPS or not (erring or rounds):
            return pairs
        unrounded = run(node, [x and x.real for x in inputs]) if erring else exact
        if not all(statistics.are_alike(unrounded[i], exact[i]) for i in floats):
            return pairs

        module = self.found.modules[name]
        check = RangeCheck(name, module, node.op_type, is_product=class_of(node) == "product")
        operands = self._operands(node, inputs, check)
        results = run(node, operands) if is_cast else unrounded
        alone = [
            run(node, [x and (x.real if x is one else x.exact) for x in inputs])
            for one in (erring if 1 < len(erring) <= _MOST_ALONE else ())
        ]
        for i in floats:
            real, blame = self._mended(node, results[i], exact[i]), Blame()
            if (dtype := self.made_in(node.outputs[i])) in NARROW:
                real, blame = (
                    fitted(real, dtype),
                    check.result(real, dtype, [x.blame for x in erring]),
                )
            parts = [grid_of(x[i], exact[i]) for x in alone]
            flow = self._flow(node, erring, parts, Pair(exact[i], real), unrounded[i])
            pairs[i] = Pair(exact[i], real, flow, blame)
            check.flows.append(flow)
        self.suspicions += check.suspicions
        self._products += [(module, flow) for flow in check.flows if shapes and rounds]
        self._note_drift(node, pairs[floats[0]])
        return pairs

    def finish(
        self, outputs: dict[str, Pair], effects: dict[str, float], *, overflows_matter: bool
    ) -> None:
        """`effects` has each output's squared error."""
        for name, effect in effects.items():
            if (flow := outputs[name].flow) is not None:
                flow.blame(effect)
        trace_back(self.flows)
        for suspicion in self.suspicions:
            suspicion.settle(overflows_matter)
        for module, product in self._products:
            module.decides_size |= product.decides_size
        for name, tally in self.tallies.items():
            self.found.modules[name].products += tally

    def _operands(self, node: ir.Node, inputs: list[Any], check: RangeCheck) -> list[Any]:
        position, operands = self.program.positions[node], [x and x.real for x in inputs]
        for i, dtype in enumerate(self.plan.nodes[position].inputs):
            cast = self.casts.get((position, i))
            if cast is not None:
                operands[i] = fitted(self.limited(operands[i], cast), cast.to)
            is_mask = cast is not None and cast.at_least > -math.inf
            if dtype in NARROW and not is_mask and not weight_behind(node.inputs[i]):
                check.operand(inputs[i].real, str(dtype), inputs[i].blame, is_cast=cast is not None)
        return operands

    def _mended(self, node: ir.Node, result: Any, exact: Any) -> Any:
        """Without the infinities that rounded inputs cause, as in the logarithm of a zero."""
        if isinstance(result, list) or statistics.is_finite(result):
            return result
        spoilt = np.isfinite(exact) & ~np.isfinite(result)
        if spoilt.any():
            self.found.modules[self.module_of(node)].failing_op = node.op_type
        return np.where(spoilt, exact, result)

    def _flow(
        self, node: ir.Node, erring: list[Any], parts: list[Any], result: Pair, unrounded: Any
    ) -> Flow:
        """`parts` has the error that each input causes alone, if that has been run."""
        own, rounding = grid_of(result.real, unrounded), None
        inherited = grid_of(unrounded, result.exact)
        if not parts:
            total = sum(x.flow.error.sum() for x in erring) or 1
            parts = [inherited * (x.flow.error.sum() / total) for x in erring]
        if own.any():
            ops = self.found.modules[self.module_of(node)].ops
            rounding = ops.setdefault(node.op_type, Rounding())
            own_error = min(ratio(float(own.sum()), statistics.squares(result.exact)), 1)
            rounding.own_error = max(rounding.own_error, own_error)
        sources = [
            Source(x.flow, part, _match(node, x, result.exact))
            for x, part in zip(erring, parts, strict=True)
        ]
        error = inherited if result.real is unrounded else grid_of(result.real, result.exact)
        self.flows.append(Flow(error, rounding, own, sources))
        return self.flows[-1]

    def _note_drift(self, node: ir.Node, pair: Pair) -> None:
        """A module's result is that of its last node."""
        name = self.module_of(node)
        self.found.order.pop(name, None)
        self.found.order[name] = None
        if self.program.last_of_module.get(name) is not node or isinstance(pair.exact, list):
            return
        module, dtype = self.found.modules[name], self.made_in(node.outputs[0])
        drift = module.result or Drift(
            statistics.range_for(dtype if dtype in NARROW else "float32")
        )
        statistics.add_to(drift.exact, pair.exact)
        drift.error = max(drift.error, statistics.relative_error(pair.real, pair.exact))
        module.result = drift


def _match(node: ir.Node, given: Pair, result: Any) -> Match:
    mixes_rows = node.op_type == "Transpose" or "Conv" in node.op_type
    if mixes_rows or isinstance(result, list) or isinstance(given.exact, list):
        return "nothing"
    if given.exact.shape == result.shape and class_of(node) != "product":
        return "cells"
    return "rows" if given.exact.shape[:-1] == result.shape[:-1] else "nothing"
