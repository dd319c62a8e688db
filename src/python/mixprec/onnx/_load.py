"""From what a user passes to an object graph of our own, in order and without functions."""

import contextlib
import os
import pathlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import numpy_helper
from onnx_ir.passes.common import InlinePass

from mixprec._errors import Error, wrong_type

ModelLike = onnx.ModelProto | str | os.PathLike[str]
_CALLER = "mixprec.caller."


def load(source: ModelLike) -> ir.Model:
    """No weight is copied. Those in other files are mapped when they are read."""
    path = pathlib.Path(source) if isinstance(source, str | os.PathLike) else None
    if path is None and not isinstance(source, onnx.ModelProto):
        raise wrong_type(source, "an onnx.ModelProto or the path of an .onnx file")
    with _as_invalid():
        proto = source if isinstance(source, onnx.ModelProto) else _read(source)
        if not proto.graph.output:
            raise ValueError("it has no outputs")
        model = ir.serde.deserialize_model(_without_sparse_tensors(proto))
        for imports in (model.opset_imports, *(x.opset_imports for x in model.functions.values())):
            if "ai.onnx" in imports:
                imports[""] = imports.pop("ai.onnx")
        if path is not None:
            _find_external_data(model, path)
        if model.functions:
            _inline(model)
        _check_values(model)
        model.graph.sort()
    return model


def stored_tensors(model: ir.Model) -> Iterator[Any]:
    """Those of the initializers and of the attributes."""
    for graph in model.graphs():
        yield from (value.const_value for value in graph.initializers.values())
        for node in graph:
            attributes = node.attributes.values()
            yield from (x.value for x in attributes if x.type == ir.AttributeType.TENSOR)


@contextlib.contextmanager
def values_of(tensor: Any) -> Iterator[Any]:
    """Keep no view of the array, since a file's pages are given back afterwards."""
    try:
        values = tensor.numpy()
    except (OSError, ValueError) as error:
        raise Error(f"cannot read the data of {tensor.name!r}: {error}") from None
    yield values
    if isinstance(tensor, ir.ExternalTensor):
        tensor._array = tensor.raw = None  # Unlike release(), this lets the last view unmap it.


@contextlib.contextmanager
def _as_invalid() -> Iterator[None]:
    try:
        yield
    except (ValueError, RuntimeError, NotImplementedError) as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        if isinstance(cause, RecursionError):
            raise Error("the ONNX model's subgraphs are nested too deeply to be read") from None
        raise Error(f"the ONNX model is not valid: {cause}") from None


def _read(path: str | os.PathLike[str]) -> onnx.ModelProto:
    try:
        return onnx.load(path, format="protobuf", load_external_data=False)
    except (DecodeError, OSError) as error:
        raise Error(f"cannot read {os.fspath(path)!r} as an ONNX model: {error}") from None


def _graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == attribute.GRAPH:
                yield from _graphs_in(attribute.g)


def _sparse_attributes(graph: onnx.GraphProto) -> list[onnx.AttributeProto]:
    return [x for node in graph.node for x in node.attribute if x.type == x.SPARSE_TENSOR]


def _without_sparse_tensors(given: onnx.ModelProto) -> onnx.ModelProto:
    """onnx-ir has none. They become dense, as they do when onnxruntime loads them."""
    if not any(x.sparse_initializer or _sparse_attributes(x) for x in _graphs_in(given.graph)):
        return given
    model = onnx.ModelProto()
    model.CopyFrom(given)
    for graph in _graphs_in(model.graph):
        graph.initializer.extend(map(_dense, graph.sparse_initializer))
        graph.ClearField("sparse_initializer")
        for attribute in _sparse_attributes(graph):
            attribute.CopyFrom(onnx.helper.make_attribute("value", _dense(attribute.sparse_tensor)))
    return model


def _dense(sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
    values, places = map(numpy_helper.to_array, (sparse.values, sparse.indices))
    dense = np.zeros(sparse.dims, values.dtype)
    np.put(
        dense, places if places.ndim == 1 else np.ravel_multi_index(places.T, dense.shape), values
    )
    return numpy_helper.from_array(dense, sparse.values.name)


def _find_external_data(model: ir.Model, path: pathlib.Path) -> None:
    """A hub's cache links a model and its data to files in one other folder, which is allowed."""
    for tensor in stored_tensors(model):
        if isinstance(tensor, ir.ExternalTensor):
            tensor.base_dir = path.absolute().parent
            real = pathlib.Path(tensor.path).resolve()
            if real.parent == path.resolve().parent:
                tensor.base_dir, tensor._location = real.parent, real.name


def _inline(model: ir.Model) -> None:
    """A function's nodes are named as parts of their caller. They inherit its metadata."""
    for body in (model.graph, *(x.graph for x in model.functions.values())):
        for node in ir.traversal.RecursiveGraphIterator(body):
            if node.op_identifier() in model.functions:
                node.metadata_props[f"{_CALLER}{node.op_identifier()}"] = node.name or node.op_type
    InlinePass()(model)
    for node in model.graph.all_nodes():
        keys = [key for key in node.metadata_props if key.startswith(_CALLER)]
        if keys:
            node.name = "/".join([*map(node.metadata_props.pop, keys), node.name or node.op_type])


def _check_values(model: ir.Model) -> None:
    for graph in model.graphs():
        for value in (*(x for node in graph for x in node.inputs), *graph.outputs):
            is_given = value is None or value.is_graph_input() or value.is_initializer()
            if value is not None and not is_given and value.producer() is None:
                raise ValueError(f"nothing makes its value {value.name!r}")
