"""The type of each of a model's values. Shapes play no part, since stored ones can be stale."""

import contextlib

import onnx
import onnx_ir as ir

from mixprec.onnx._schemas import Schema, schema_of

ELEMENTS = {
    "float32": ir.DataType.FLOAT,
    "bfloat16": ir.DataType.BFLOAT16,
    "float16": ir.DataType.FLOAT16,
}
NOT_A_FLOAT = "int32"
_DTYPES = {element: name for name, element in ELEMENTS.items()} | {ir.DataType.DOUBLE: "float64"}
_LISTS = {"float": ir.DataType.FLOAT, "int": ir.DataType.INT64, "string": ir.DataType.STRING}

Types = dict[ir.Value, ir.TypeProtocol | None]


def dtype_of(kind: ir.TypeProtocol | None) -> str | None:
    """As the planner names it. A sequence has none."""
    return _DTYPES.get(kind.dtype, NOT_A_FLOAT) if isinstance(kind, ir.TensorType) else None


def subgraphs(node: ir.Node) -> list[ir.Graph]:
    graphs = []
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH:
            graphs.append(attribute.value)
        elif attribute.type == ir.AttributeType.GRAPHS:
            graphs += attribute.value
    return graphs


def types_in(model: ir.Model) -> Types:
    types = Types()
    _infer(model.graph, model.opset_imports, types)
    return types


def _infer(graph: ir.Graph, opsets: dict[str, int], types: Types) -> None:
    for value in graph.inputs:
        types[value] = value.type or types.get(value)
    for value in graph.initializers.values():
        assert value.const_value is not None
        types[value] = ir.TensorType(value.const_value.dtype)
    for node in graph:
        found: list[ir.TypeProtocol | None] = [None] * len(node.outputs)
        schema = schema_of(node.domain, node.op_type, opsets.get(node.domain, 1))
        for inner in subgraphs(node):
            given = [None if x is None else types[x] for x in node.inputs]
            types.update(zip(inner.inputs[::-1], given[::-1], strict=False))
            _infer(inner, opsets, types)
            if not node.domain and node.op_type in ("If", "Loop", "Scan"):
                found = [types[x] for x in inner.outputs[-len(node.outputs) :]]
        if schema is not None and not subgraphs(node):
            found = _results_of(node, schema, opsets, types)
        types.update((x, kind or x.type) for x, kind in zip(node.outputs, found, strict=True))


def _results_of(
    node: ir.Node, schema: Schema, opsets: dict[str, int], types: Types
) -> list[ir.TypeProtocol | None]:
    if node.op_type == "Constant" and node.attributes:
        value = next(iter(node.attributes.values()))
        element = _LISTS.get(value.name.removeprefix("value_").removesuffix("s"))
        return [ir.TensorType(element or value.value.dtype)]
    bound = {schema.input(i): types[x] for i, x in enumerate(node.inputs) if x and types[x]}
    variables = [schema.output(i) for i in range(len(node.outputs))]
    found = [bound.get(x) or _only_choice(schema.allowed(x)) for x in variables]
    if all(found):
        return found
    if onnx.defs.has(node.op_type, opsets.get(node.domain, 1), node.domain):
        return [x or y for x, y in zip(found, _as_onnx_infers(node, opsets, types), strict=True)]
    # onnxruntime's own ops give results in the type of a float that they take.
    taken = [x for x in bound.values() if dtype_of(x) in ELEMENTS]
    return [
        kind or value.type or (taken[0] if taken and "tensor(float)" in schema.allowed(x) else None)
        for kind, value, x in zip(found, node.outputs, variables, strict=True)
    ]


def _only_choice(choices: list[str]) -> ir.TypeProtocol | None:
    name = choices[0].removeprefix("tensor(").removesuffix(")").upper()
    is_known = len(choices) == 1 and name in ir.DataType.__members__
    return ir.TensorType(ir.DataType[name]) if is_known else None


def _as_onnx_infers(
    node: ir.Node, opsets: dict[str, int], types: Types
) -> list[ir.TypeProtocol | None]:
    """For a type that an attribute names. A node that ONNX refuses is left to the runtime."""
    found: dict[str, onnx.TypeProto] = {}
    given = {str(x.name): types[x] for x in node.inputs if x is not None}
    schema = onnx.defs.get_schema(node.op_type, opsets.get(node.domain, 1), node.domain)
    with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        protos = {
            x: ir.serde.serialize_type(kind) if kind else onnx.TypeProto()
            for x, kind in given.items()
        }
        found = onnx.shape_inference.infer_node_outputs(
            schema, ir.serde.serialize_node(node), protos
        )
    return [
        ir.serde.deserialize_type_proto_for_type(found[x.name]) if x.name in found else None
        for x in node.outputs
    ]
