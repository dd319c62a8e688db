"""An ONNX graph and its subgraphs as one list of nodes for the planner."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx_ir as ir

from mixprec import _core
from mixprec._errors import text, warn
from mixprec._graph import CASTABLE, Constant, Graph, Node, Plan, Tensor
from mixprec._policies.policy import Policy
from mixprec.onnx import _schemas
from mixprec.onnx._load import ModelLike, load, values_of
from mixprec.onnx._names import modules_of
from mixprec.onnx._save import is_unread
from mixprec.onnx._types import NOT_A_FLOAT, dtype_of, subgraphs, types_in

_FILLS = ("value", "min", "max")


def class_of(node: ir.Node) -> str:
    return _class_of(_schemas.op_name(node))


@functools.cache
def _class_of(op: str) -> str:
    facts = _core.op_facts(op)
    return "keeps" if facts is None else facts.op_class


def stored_in(value: ir.Value) -> Any:
    """The tensor of an initializer, of a Constant, or of the one element of a ConstantOfShape."""
    maker = value.producer()
    if maker is None:
        return value.const_value
    if not maker.domain and maker.op_type == "ConstantOfShape":
        return maker.attributes.get_tensor("value") or ir.tensor(np.zeros(1, np.float32))
    return ir.convenience.get_const_tensor(value)


class Flattened:
    """A model, for one runtime. It can be planned under many policies."""

    def __init__(
        self, source: ModelLike, device: str | None, hardware: str | None, runtime: str | None
    ) -> None:
        self.device = None if device is None else text(device, "cuda")
        self.hardware = hardware
        usual = _schemas.CPU_PROVIDER if self.device == "cpu" else _schemas.ANY_RUNTIME
        self.runtime = usual if runtime is None else text(runtime, _schemas.CPU_PROVIDER)
        if runtime not in (None, _schemas.ANY_RUNTIME):
            _schemas.kernels_of(self.runtime)
        self.model = load(source)
        self.steps = list(_in_order(self.model.graph))
        self.types = types_in(self.model)
        self.tensors = {x: self._tensor(x, dtype_of(kind)) for x, kind in self.types.items()}
        self._absent = Tensor(NOT_A_FLOAT)
        products = [x for x in self.steps if class_of(x) == "product"]
        self._own_dtypes = {self.tensors[x.outputs[0]].dtype for x in products} - {"float32"}
        self.graph = Graph([*map(self._node, self.steps, modules_of(self.steps))])
        if any(is_unread(x.const_value) for x in self.tensors):
            warn(
                "the model's external data is not loaded, so those weights are cast at run time "
                "and their range is unchecked; pass the file's path instead"
            )

    def plan(self, policy: Policy) -> Plan:
        chip, device = policy._chip_or_none(self.hardware), self.device
        modules = self.graph.resolve(policy, device or "cuda", chip, follows_file=device is None)
        return Plan(self.graph, modules)

    def opset_of(self, node: ir.Node) -> int:
        return self.model.opset_imports.get(node.domain, 1)

    def _tensor(self, value: ir.Value, dtype: str | None) -> Tensor:
        tensor = Tensor(dtype if value.name else NOT_A_FLOAT, value, value.is_graph_output())
        # Before IR version 4, every initializer had to be listed as an input too.
        can_change = value.is_graph_input() and self.model.ir_version >= 4
        stored = stored_in(value) if dtype in CASTABLE and not can_change else None
        if stored is not None and not is_unread(stored):
            maker = value.producer()
            with values_of(stored) as values:
                is_whole = maker is None or not maker.inputs
                tensor.constant = Constant.of(values, values.ndim if is_whole else None)
        return tensor

    def _node(self, step: ir.Node, module: _core.Module) -> Node:
        inputs = [self._absent if x is None else self.tensors[x] for x in step.inputs]
        outputs = [self.tensors[x] for x in step.outputs]
        # A runtime fuses a quantised tensor's users into integer kernels, unless a cast intervenes.
        if step.op_type == "DequantizeLinear" or (
            inputs and inputs[0].own_type and class_of(step) == "moves"
        ):
            for tensor in outputs:
                tensor.own_type = "its quantised form"
        op = step.op_type
        # A 16-bit model casts back to its dtype after each wide op. That is now the plan's choice.
        if op == "Cast" and inputs[0].dtype in CASTABLE and outputs[0].dtype in self._own_dtypes:
            op = "Identity"
        floats = (tuple(x.dtype in CASTABLE for x in side) for side in (inputs, outputs))
        unsupported = _schemas.unsupported(
            step.domain, op, self.opset_of(step), self.runtime, *floats
        )
        if op.startswith("Scatter") and step.attributes.get_string("reduction", "none") != "none":
            unsupported = [*CASTABLE[1:]]  # Their schemas allow it, but onnxruntime then fails.
        fills = [step.attributes[x] for x in _FILLS if x in step.attributes]
        fill = max((abs(x.value) for x in fills if x.type == ir.AttributeType.FLOAT), default=0)
        name = f"{step.domain or 'onnx'}::{op}"
        return Node(name, module, inputs, outputs, unsupported, fill if fill < np.inf else 0)


def _in_order(graph: ir.Graph) -> Iterator[ir.Node]:
    for node in graph:
        for inner in subgraphs(node):
            yield from _in_order(inner)
        yield node
