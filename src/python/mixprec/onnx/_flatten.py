"""An ONNX graph and its subgraphs as one list of nodes for the planner."""

import ast
import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from mixprec import _core
from mixprec._errors import Error
from mixprec._graph import CASTABLE, Node, Tensor

ELEMENT: dict[str, int] = {
    "float32": TensorProto.FLOAT,
    "bfloat16": TensorProto.BFLOAT16,
    "float16": TensorProto.FLOAT16,
}
_DTYPES: dict[int, str] = {element: name for name, element in ELEMENT.items()} | {
    TensorProto.DOUBLE: "float64"
}
_NOT_A_FLOAT = "int32"


@dataclasses.dataclass
class Scope:
    """One graph or subgraph."""

    graph: onnx.GraphProto
    tensors: dict[str, Tensor] = dataclasses.field(default_factory=dict)
    """Those that it defines. A tensor's `source` is its name."""
    nodes: list[Node] = dataclasses.field(default_factory=list)
    """For each of the graph's nodes."""


class Flattened:
    def __init__(self, model: onnx.ModelProto, typed: onnx.GraphProto) -> None:
        self.scopes: list[Scope] = []
        self.nodes: list[Node] = []
        self.protos: list[onnx.NodeProto] = []
        self.has_unread_data = False
        self.opset = next(
            (one.version for one in model.opset_import if one.domain in ("", "ai.onnx")), 0
        )
        # Before version 4, every initializer had to be listed as an input too.
        self.inputs_override = model.ir_version >= 4
        self._add(model.graph, typed, collections.ChainMap({"": Tensor(_NOT_A_FLOAT, "")}))

    def _add(
        self,
        graph: onnx.GraphProto,
        typed: onnx.GraphProto,
        outer: collections.ChainMap[str, Tensor],
    ) -> None:
        scope = Scope(graph)
        self.scopes.append(scope)
        visible = outer.new_child(scope.tensors)
        types = {
            one.name: _dtype_of(one.type)
            for one in (*typed.value_info, *typed.input, *typed.output)
        }
        for one in graph.input:
            scope.tensors[one.name] = Tensor(types[one.name], one.name)
        for sparse in graph.sparse_initializer:
            scope.tensors[sparse.values.name] = Tensor(None, sparse.values.name)
        for stored in graph.initializer:
            is_input = stored.name in scope.tensors and self.inputs_override
            dtype = _DTYPES.get(stored.data_type, _NOT_A_FLOAT)
            scope.tensors[stored.name] = Tensor(
                dtype, stored.name, constant=None if is_input else self._values(stored)
            )
        for proto, twin in zip(graph.node, typed.node, strict=True):
            for inner, inner_twin in zip(subgraphs(proto), subgraphs(twin), strict=True):
                self._add(inner, inner_twin, visible)
            inputs = [visible[name] for name in proto.input]
            outputs = [
                Tensor(types.get(name) if name else _NOT_A_FLOAT, name) for name in proto.output
            ]
            scope.tensors.update({one.source: one for one in outputs if one.source})
            is_standard = proto.domain in ("", "ai.onnx")
            if is_standard and proto.op_type in ("Constant", "ConstantOfShape"):
                outputs[0].constant = self._constant_of(proto)
            op = f"{'onnx' if is_standard else proto.domain}::{proto.op_type}"
            floats = (tuple(one.dtype in CASTABLE for one in side) for side in (inputs, outputs))
            unsupported = _unsupported(proto.op_type, self.opset, *floats) if is_standard else ()
            scope.nodes.append(Node(op, _module_of(proto), inputs, outputs, unsupported))
            self.nodes.append(scope.nodes[-1])
            self.protos.append(proto)
        for one in graph.output:
            if one.name not in visible:
                raise Error(f"the ONNX model is not valid: nothing makes its output {one.name!r}")
            visible[one.name].is_output = True

    def _values(self, stored: TensorProto) -> object:
        if _DTYPES.get(stored.data_type) not in CASTABLE:
            return None
        if stored.data_location == stored.EXTERNAL:
            self.has_unread_data = True
            return None
        try:
            return numpy_helper.to_array(stored)
        except ValueError as error:
            raise Error(
                f"the ONNX model is not valid: the data of {stored.name!r}: {error}"
            ) from None

    def _constant_of(self, node: onnx.NodeProto) -> object:
        if not node.attribute:
            return np.zeros(1, np.float32)  # ConstantOfShape's default.
        value = node.attribute[0]
        if value.name in ("value_float", "value_floats"):
            return np.array(onnx.helper.get_attribute_value(value), np.float32)
        return self._values(value.t) if value.name == "value" else None


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def _dtype_of(kind: onnx.TypeProto) -> str | None:
    element = kind.tensor_type.elem_type
    return _DTYPES.get(element, _NOT_A_FLOAT) if element else None


def _module_of(node: onnx.NodeProto) -> str:
    """The path of the PyTorch module that the node came from, if it says, and then its name."""
    for entry in node.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes":
            try:
                return f"{ast.literal_eval(entry.value)[-2]}/{node.name}"
            except (ValueError, SyntaxError, LookupError, TypeError):
                break
    # The older exporter repeats a container's name, as in /layers/layers.0/Gemm.
    parts = itertools.pairwise([*node.name.split("/"), ""])
    return "/".join(part for part, following in parts if not following.startswith(part + "."))


@functools.cache
def _unsupported(
    op: str, opset: int, inputs: tuple[bool, ...], outputs: tuple[bool, ...]
) -> list[str]:
    """The dtypes that the op's schema refuses, given which of its operands are floats."""
    schema, kept = onnx.defs.get_schema(op, opset), _core.kept_inputs(f"onnx::{op}") or 0

    def formal(
        side: Sequence[onnx.defs.OpSchema.FormalParameter], i: int
    ) -> onnx.defs.OpSchema.FormalParameter:
        return side[min(i, len(side) - 1)]

    cast = [
        formal(schema.inputs, i)
        for i, is_float in enumerate(inputs)
        if is_float and not kept >> i & 1
    ]
    left = [
        formal(schema.inputs, i) for i, is_float in enumerate(inputs) if is_float and kept >> i & 1
    ]
    made = [formal(schema.outputs, i) for i, is_float in enumerate(outputs) if is_float]
    variables = {one.type_str for one in cast}
    # Every result must follow the inputs that are cast, and no other input may have to.
    if any(one.type_str not in variables for one in made) or any(
        one.type_str in variables for one in left
    ):
        return [*CASTABLE]
    return [dtype for dtype in CASTABLE if not all(allows(schema, one, dtype) for one in variables)]


def allows(schema: onnx.defs.OpSchema, variable: str, dtype: str) -> bool:
    """`variable` is a type variable such as "T", or a fixed type."""
    choices = {one.type_param_str: one.allowed_type_strs for one in schema.type_constraints}
    return f"tensor({dtype.removesuffix('32')})" in choices.get(variable, [variable])
