"""A graph for the planner in C++, as the ONNX and JAX adapters build it."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from mixprec import _core
from mixprec._policies.policy import Policy

CASTABLE = ("float32", "bfloat16", "float16")
_PIECE = 1 << 16


class Constant(NamedTuple):
    """The magnitudes are among those that are finite and not zero."""

    largest: float
    smallest: float
    rank: int | None
    """With 0 it takes the dtype of what it meets, and with 1 it can be a bias."""

    @classmethod
    def of(cls, values: Any, rank: int | None) -> "Constant":
        flat, largest, smallest = np.asarray(values).reshape(-1), 0.0, np.inf
        for start in range(0, flat.size, _PIECE):
            sizes = np.abs(flat[start : start + _PIECE].astype(np.float32, copy=False))
            if not 0 < sizes.min() <= sizes.max() < np.inf:
                sizes = sizes[(sizes > 0) & np.isfinite(sizes)]
            largest, smallest = sizes.max(initial=largest), sizes.min(initial=smallest)
        return cls(float(largest), float(min(smallest, largest)), rank)


@dataclasses.dataclass(eq=False)
class Tensor:
    dtype: str | None
    """None if it is not known. "float64" can stand for other floats, and "int32" for the rest."""
    source: Any = None
    """The framework's own object for it."""
    is_output: bool = False
    constant: Constant | None = None
    own_type: str = ""


class Node(NamedTuple):
    """analysis/planner.h describes the fields."""

    op: str
    module: _core.Module
    inputs: list[Tensor]
    outputs: list[Tensor]
    unsupported: Iterable[str] = ()
    fill: float = 0
    can_widen: bool = False


class Graph:
    def __init__(self, nodes: list[Node]) -> None:
        self.nodes, self.native = nodes, _core.Graph()
        self.positions: dict[Tensor, int] = {}
        for node in nodes:
            inputs, outputs = ([*map(self._position, x)] for x in (node.inputs, node.outputs))
            facts = [*node.unsupported], node.fill, node.can_widen
            self.native.add_node(node.op, node.module, inputs, outputs, *facts)

    def _position(self, tensor: Tensor) -> int:
        if tensor not in self.positions:
            position = self.native.add_tensor(tensor.dtype, tensor.is_output, tensor.own_type)
            self.positions[tensor] = position
            if tensor.constant is not None:
                self.native.make_constant(position, *tensor.constant)
        return self.positions[tensor]

    def resolve(
        self, policy: Policy, device: str, chip: _core.Hardware | None, *, follows_file: bool
    ) -> _core.ModelPlan:
        """The plans of the nodes' modules, in their order."""
        return _core.resolve(
            policy._native,
            [node.module for node in self.nodes],
            device=device,
            hardware=chip,
            opens_region=True,
            follows_file=follows_file,
            lacks_recipes=True,
            keeps_storage=True,
        )


class Plan:
    """The planner's answer, by the adapter's own tensors."""

    def __init__(self, graph: Graph, modules: _core.ModelPlan) -> None:
        self.native = _core.plan_graph(modules, graph.native)
        self.modules, self.nodes = modules, self.native.nodes
        self.made_in = dict(zip(graph.positions, self.native.tensors, strict=True))
        self.findings = [*modules.findings, *self.native.findings]
