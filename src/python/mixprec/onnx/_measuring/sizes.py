"""The nodes that round a float to a number which decides the size of a tensor.

A speech model's durations are such numbers. If one comes out otherwise, the output cannot be
compared at all, and that may happen on only one input in many.
"""

import onnx_ir as ir

from mixprec._graph import CASTABLE
from mixprec.onnx._flatten import Flattened
from mixprec.onnx._types import NOT_A_FLOAT

ROUNDING_OPS = ("Ceil", "Floor", "Round")
_SIZE_INPUTS = {
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "Loop": (0,),
    "Pad": (1,),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Slice": (1, 2),
    "Tile": (1,),
}


def deciding_sizes(flat: Flattened) -> set[ir.Node]:
    sizes, found = set[ir.Value | None](), set[ir.Node]()
    for step, node in zip(flat.steps[::-1], flat.graph.nodes[::-1], strict=True):
        sizes.update(
            x for i, x in enumerate(step.inputs) if i in _SIZE_INPUTS.get(step.op_type, ())
        )
        if sizes.isdisjoint(step.outputs) or step.op_type in ("Shape", "Size"):
            continue
        truncates = step.op_type == "Cast" and node.outputs[0].dtype == NOT_A_FLOAT
        if step.op_type in ROUNDING_OPS or (truncates and node.inputs[0].dtype in CASTABLE):
            found.add(step)
        if step.op_type not in ROUNDING_OPS:
            sizes.update(x for x in step.inputs if x is not None)
    return found
