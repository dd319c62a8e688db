"""A graph for the planner in C++, as the ONNX and JAX adapters build it."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from mixprec import _core
from mixprec._errors import warn_of

CASTABLE = ("float32", "bfloat16", "float16")


@dataclasses.dataclass(eq=False)
class Tensor:
    dtype: str | None
    """None if it is not known. "float64" can stand for other floats, and "int32" for the rest."""
    source: Any = None
    """The framework's own object for it."""
    is_output: bool = False
    constant: Any = None
    """Its values, if it can be stored in another dtype."""
    made_in: str | None = None
    """The dtype that the plan gives it."""


class Node(NamedTuple):
    op: str
    module: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    unsupported: Iterable[str] = ()


def plan_graph(model: _core.ModelPlan, nodes: list[Node]) -> list[_core.NodePlan]:
    """Each node's plan. This also sets each tensor's `made_in`, and warns of the findings."""
    graph = _core.Graph()
    positions: dict[Tensor, int] = {}

    def position(tensor: Tensor) -> int:
        if tensor not in positions:
            positions[tensor] = graph.add_tensor(
                tensor.dtype,
                tensor.is_output,
                tensor.constant is not None,
                *_range(tensor.constant),
            )
        return positions[tensor]

    for node in nodes:
        inputs, outputs = [*map(position, node.inputs)], [*map(position, node.outputs)]
        graph.add_node(node.op, node.module, inputs, outputs, [*node.unsupported])
    plan = _core.plan_graph(model, graph)
    for tensor, dtype in zip(positions, plan.tensors, strict=True):
        tensor.made_in = dtype
    warn_of(plan.findings)
    return plan.nodes


def _range(values: Any) -> tuple[float, float]:
    if values is None:
        return 0, 0
    sizes = np.abs(np.asarray(values, np.float32))
    sizes = sizes[(sizes > 0) & np.isfinite(sizes)]
    return (float(sizes.max()), float(sizes.min())) if sizes.size else (0, 0)
