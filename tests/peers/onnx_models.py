"""Small ONNX models from text, and ways to run them."""

import numpy as np
import onnx
import onnxruntime
from mixprec.onnx import convert
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

onnxruntime.set_default_logger_severity(4)
RANDOM = np.random.default_rng(1)
FLOAT16, BFLOAT16 = {"dtype": "float16"}, {"dtype": "bfloat16"}


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def wide(pattern):
    return FLOAT16 | {"modules": [{"match": pattern, "dtype": "float32"}]}


def parsed(text, opset=18, **weights):
    """A weight is float32, unless it has a NumPy dtype other than float64."""
    imports = f'"": {opset}, "my": 1, "com.microsoft": 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {text}")
    for name, values in weights.items():
        dtype = getattr(values, "dtype", np.dtype(float))
        array = np.asarray(values, np.float32 if dtype.name == "float64" else dtype)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def converted(model, policy=None, **options):
    before = model.SerializeToString()
    result = convert(model, policy or {}, **options)
    onnx.checker.check_model(result, full_check=True)
    assert model.SerializeToString() == before
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    return result


def run(model, *inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options)
    names = [one.name for one in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))[0]


def reference(model, **inputs):
    """Unlike onnxruntime's CPU provider, it really computes in 16 bits."""
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, inputs)[0]


def fused(model, folder):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "fused.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return onnx.load(folder / "fused.onnx")


def error(got, exact):
    got, exact = np.asarray(got, np.float64), np.asarray(exact, np.float64)
    return np.linalg.norm(got - exact) / np.linalg.norm(exact)


def casts(model):
    return sum(node.op_type == "Cast" for node in model.graph.node)


def types_of(model, *ops):
    """The element type of the result of each such node."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {one.name: one.type.tensor_type.elem_type for one in (*graph.value_info, *graph.output)}
    return {n.name or n.output[0]: types[n.output[0]] for n in graph.node if n.op_type in ops}
