"""A model as the converted file runs on a chip that has its dtypes.

Each node takes operands and gives results in the dtypes of its plan. In between it computes in
float32, as a GPU's kernels do.
"""

import collections
import math
from typing import Any

import numpy as np
import onnx_ir as ir

from mixprec import _core
from mixprec._graph import Plan
from mixprec.measure._coverage import Computed, Shape, Tally
from mixprec.onnx._flatten import class_of
from mixprec.onnx._measuring.kernels import NARROW
from mixprec.onnx._measuring.products import shapes_of
from mixprec.onnx._measuring.walk import Program, Walk
from mixprec.onnx._names import weight_behind

_TO_NEAREST = _core.RoundOptions()


def rounded(values: Any, dtype: str) -> Any:
    result = np.empty(values.shape, np.float32)
    _core.round(np.require(values, requirements=["C", "A"]), dtype, _TO_NEAREST, result)
    return result


class Exact(Walk):
    """Nothing is rounded, not even by the model's own casts."""

    def compute(self, node: ir.Node, inputs: list[Any]) -> list[Any]:
        return self.program.kernels.run(node, inputs)

    def leave(self, value: ir.Value, held: Any) -> Any:
        return held


class Planned(Walk):
    def __init__(self, program: Program, plan: Plan) -> None:
        super().__init__(program)
        self.plan = plan
        plans = plan.modules.plans
        self._modules = [plans[i] for i in plan.modules.plan_of]
        self.tallies = collections.defaultdict[str, Tally](Tally)
        casts = (*plan.native.to_cast, *plan.native.to_convert)
        self.casts = {use: cast for cast in casts if cast.to in NARROW for use in cast.uses}
        """By the positions of the node and of its input."""

    def compute(self, node: ir.Node, inputs: list[Any]) -> list[Any]:
        position = self.program.positions[node]
        for i, x in enumerate(inputs):
            if (cast := self.casts.get((position, i))) is not None:
                inputs[i] = rounded(self.limited(x, cast), cast.to)
        results = self.program.kernels.run(node, inputs)
        self.count(node, inputs, results[0])
        dtypes = map(self.made_in, node.outputs)
        return [
            rounded(x, to) if to in NARROW else x for x, to in zip(results, dtypes, strict=True)
        ]

    def leave(self, value: ir.Value, held: Any) -> Any:
        dtype = self.flat.tensors[value].dtype
        return self.combine(lambda x: rounded(x, dtype), held) if dtype in NARROW else held

    def limited(self, values: Any, cast: _core.GraphCast) -> Any:
        return (
            values if cast.at_least == -math.inf else np.maximum(values, np.float32(cast.at_least))
        )

    def made_in(self, value: ir.Value) -> str:
        return str(self.plan.made_in.get(self.flat.tensors[value]))

    def module_of(self, node: ir.Node) -> str:
        return self.flat.graph.nodes[self.program.positions[node]].module.name

    def count(self, node: ir.Node, inputs: list[Any], result: Any) -> dict[Shape, int]:
        """Adds the node's multiplications to the tally, and gives its products."""
        if class_of(node) != "product":
            return {}
        position = self.program.positions[node]
        has_weight = any(map(weight_behind, node.inputs[:2]))
        dtype = self.plan.nodes[position].inputs[0] or "float32"
        module, shortfall = self._modules[position], ""
        if has_weight and module.recipe != "none":
            shortfall = "no recipe is applied to a graph"
        elif dtype == "float32" and module.matmul != "ieee":
            shortfall = f"an ONNX file cannot ask for {module.matmul}"
        kind = Computed(node.op_type, "forward", dtype, shortfall, has_weight)
        shapes = shapes_of(node, inputs, result, has_weight)
        self.tallies[self.module_of(node)][kind] += sum(
            math.prod(x[:3]) * n for x, n in shapes.items()
        )
        return shapes
