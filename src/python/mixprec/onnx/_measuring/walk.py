"""Going through a model's nodes for one batch, into its branches and loops."""

import abc
import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from mixprec._errors import Error
from mixprec._graph import CASTABLE
from mixprec.onnx._flatten import Flattened, stored_in
from mixprec.onnx._load import values_of
from mixprec.onnx._measuring.kernels import Kernels, widened
from mixprec.onnx._names import label_of
from mixprec.onnx._types import subgraphs

Values = collections.ChainMap[ir.Value, Any]


class Program:
    """What all runs of a model share."""

    def __init__(self, flat: Flattened) -> None:
        self.flat, self.kernels = flat, Kernels(flat)
        self.positions = {node: i for i, node in enumerate(flat.steps)}
        nodes = zip(flat.steps, flat.graph.nodes, strict=True)
        self.last_of_module = {
            x.module.name: step for step, x in nodes if x.outputs[0].dtype in CASTABLE
        }
        self.last_uses: dict[ir.Node, list[ir.Value]] = collections.defaultdict(list)
        for graph in flat.model.graphs():
            last = {x: node for node in graph for x in (*_taken_by(node), *node.outputs)}
            for value, node in last.items():
                if value.graph is graph and not value.is_graph_output():
                    self.last_uses[node].append(value)


def _taken_by(node: ir.Node) -> Iterator[ir.Value]:
    yield from (x for x in node.inputs if x is not None)
    yield from (x for graph in subgraphs(node) for inner in graph for x in _taken_by(inner))


class Walk(abc.ABC):
    """A subclass says what stands for a tensor, and what a node makes of those."""

    def __init__(self, program: Program) -> None:
        self.program, self.flat = program, program.flat

    @abc.abstractmethod
    def compute(self, node: ir.Node, inputs: list[Any]) -> list[Any]: ...

    @abc.abstractmethod
    def leave(self, value: ir.Value, held: Any) -> Any:
        """As a graph gives it out."""

    def hold(self, array: Any) -> Any:
        return array

    def array(self, held: Any) -> Any:
        return held

    def combine(self, function: Any, *held: Any) -> Any:
        """Applies a function that only moves the elements of arrays."""
        return function(*held)

    def run(self, feed: Mapping[ir.Value, Any]) -> dict[str, Any]:
        graph = self.flat.model.graph
        given = Values({value: self.hold(array) for value, array in feed.items()})
        with np.errstate(all="ignore"):
            return dict(
                zip((str(x.name) for x in graph.outputs), self._graph(graph, given), strict=True)
            )

    def _graph(self, graph: ir.Graph, values: Values) -> list[Any]:
        for node in graph:
            if node.op_type == "Constant" and not node.domain:
                continue
            inputs = [None if x is None else self._read(x, values) for x in node.inputs]
            nests = subgraphs(node)
            results = self._nested(node, inputs, values) if nests else self.compute(node, inputs)
            values.update(zip(node.outputs, results, strict=True))
            for value in self.program.last_uses.get(node, ()):
                values.maps[0].pop(value, None)
        return [self.leave(x, self._read(x, values)) for x in graph.outputs]

    def _read(self, value: ir.Value, values: Values) -> Any:
        if value in values:
            return values[value]
        with values_of(stored_in(value)) as stored:
            return self.hold(widened(stored))

    def _nested(self, node: ir.Node, inputs: list[Any], outer: Values) -> list[Any]:
        def call(name: str, given: Sequence[Any]) -> list[Any]:
            graph = node.attributes[name].value
            return self._graph(graph, outer.new_child(dict(zip(graph.inputs, given, strict=True))))

        if node.op_type == "If":
            return call("then_branch" if self.array(inputs[0]).item() else "else_branch", [])
        if node.op_type == "Loop":
            return self._loop(node, inputs, call)
        if node.op_type == "Scan" and self.flat.opset_of(node) >= 9:
            return self._scan(node, inputs, call)
        raise Error(f"the subgraph of the {node.op_type} {label_of(node)!r} cannot be measured")

    def _loop(self, node: ir.Node, inputs: list[Any], call: Any) -> list[Any]:
        count, goes_on, *state = inputs
        goes_on, rows = self.hold(np.array(True)) if goes_on is None else goes_on, list[list[Any]]()
        for turn in itertools.count() if count is None else range(self.array(count).item()):
            if not self.array(goes_on).item():
                break
            goes_on, *results = call("body", [self.hold(np.array(turn, np.int64)), goes_on, *state])
            state, rows = results[: len(state)], [*rows, results[len(state) :]]
        return [*state, *self._stacked(node, rows, len(state))]

    def _scan(self, node: ir.Node, inputs: list[Any], call: Any) -> list[Any]:
        carried = len(inputs) - node.attributes["num_scan_inputs"].value
        state, rows = inputs[:carried], list[list[Any]]()
        scanned = [
            self.combine(lambda x, a=axis, s=step: np.moveaxis(x, a, 0)[::s], held)
            for held, (axis, step) in zip(inputs[carried:], _ways(node, "input"), strict=False)
        ]
        for turn in range(len(self.array(scanned[0]))):
            row = [self.combine(lambda x, t=turn: x[t, ...].copy(), held) for held in scanned]
            results = call("body", [*state, *row])
            state, rows = results[:carried], [*rows, results[carried:]]
        return [*state, *self._stacked(node, rows, carried)]

    def _stacked(self, node: ir.Node, rows: list[list[Any]], carried: int) -> list[Any]:
        if not rows:
            elements = map(self.program.kernels.element_of, node.outputs[carried:])
            return [self.hold(np.zeros(0, x.numpy())) for x in elements]
        return [
            self.combine(lambda *xs, a=axis, s=step: np.stack(xs[::s], a), *column)
            for column, (axis, step) in zip(
                zip(*rows, strict=True), _ways(node, "output"), strict=False
            )
        ]


def _ways(node: ir.Node, side: str) -> Iterator[tuple[int, int]]:
    """The axis and the step of each input that is scanned, or of each result that is stacked."""
    axes, directions = (
        itertools.chain(node.attributes.get_ints(f"scan_{side}_{what}") or (), itertools.repeat(0))
        for what in ("axes", "directions")
    )
    return (
        (axis, -1 if is_reversed else 1) for axis, is_reversed in zip(axes, directions, strict=True)
    )
