"""A graph for the planner in C++, as the ONNX and JAX adapters build it."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from mixprec import _core
from mixprec._policy import Policy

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


class NodePlan(NamedTuple):
    """What becomes of one node."""

    dtype: str | None
    """None if the node stays as it is."""
    reason: str
    inputs: list[str | None]
    """The dtype that each input must have."""


def plan_graph(policy: Policy, device: str, nodes: list[Node]) -> tuple[list[NodePlan], list[str]]:
    """Each node's plan, and the warnings. This also sets each tensor's `made_in`."""
    index: dict[Tensor, int] = {}

    def positions(tensors: list[Tensor]) -> list[int]:
        return [index.setdefault(tensor, len(index)) for tensor in tensors]

    listed = [
        (n.op, n.module, positions(n.inputs), positions(n.outputs), [*n.unsupported]) for n in nodes
    ]
    tensors = [(t.dtype, t.is_output, t.constant is not None, *_range(t.constant)) for t in index]
    plans, dtypes, warnings = _core.plan_graph(policy._native, device, tensors, listed)
    for tensor, dtype in zip(index, dtypes, strict=True):
        tensor.made_in = dtype
    return [NodePlan(*plan) for plan in plans], warnings


def _range(values: Any) -> tuple[float, float]:
    if values is None:
        return 0, 0
    sizes = np.abs(np.asarray(values, np.float32))
    sizes = sizes[(sizes > 0) & np.isfinite(sizes)]
    return (float(sizes.max()), float(sizes.min())) if sizes.size else (0, 0)
