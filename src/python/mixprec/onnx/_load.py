"""From what a user passes to a checked copy of the model, and the types of its values."""

import math
import os

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import helper, inliner

from mixprec._errors import Error, wrong_type

ModelLike = onnx.ModelProto | str | os.PathLike[str]
_BROKEN = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, DecodeError)


def read(path: str | os.PathLike[str], *, external_data: bool = True) -> onnx.ModelProto:
    try:
        return onnx.load(path, format="protobuf", load_external_data=external_data)
    except (*_BROKEN, OSError, ValueError) as error:
        raise Error(f"cannot read {os.fspath(path)!r} as an ONNX model: {error}") from None


def load(source: ModelLike) -> tuple[onnx.ModelProto, onnx.GraphProto]:
    """A model of our own, and a twin of its graph that has types but no large weights."""
    if isinstance(source, onnx.ModelProto):
        model = onnx.ModelProto()
        model.CopyFrom(source)
    elif isinstance(source, str | os.PathLike):
        model = read(source)
    else:
        raise wrong_type(source, "an onnx.ModelProto or the path of an .onnx file")
    try:
        light = _without_weights(model)
        onnx.checker.check_model(light)
        if model.functions:
            return load(_inlined(model))
        return model, onnx.shape_inference.infer_shapes(
            light, check_type=True, strict_mode=True
        ).graph
    except _BROKEN as error:
        raise Error(f"the ONNX model is not valid: {str(error).strip()}") from None


def _inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    inlined: onnx.ModelProto = inliner.inline_local_functions(model, convert_version=True)
    inlined.ClearField("functions")
    return inlined


def _without_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX's own checks cannot take more than 2 GiB, so large initializers become inputs."""
    light, graph = onnx.ModelProto(ir_version=model.ir_version), model.graph
    light.opset_import.extend(model.opset_import)
    light.functions.extend(model.functions)
    light.graph.name = graph.name or "graph"
    for field in ("node", "input", "output", "value_info", "sparse_initializer"):
        getattr(light.graph, field).extend(getattr(graph, field))
    inputs = {one.name for one in graph.input}
    for tensor in graph.initializer:
        if tensor.data_location != tensor.EXTERNAL and math.prod(tensor.dims) <= 1024:
            light.graph.initializer.append(tensor)
        elif tensor.name not in inputs:
            light.graph.input.append(
                helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            )
    return light
