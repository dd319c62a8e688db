"""One node at a time in onnxruntime, with float32 in place of every 16-bit float.

Its CPU provider would widen most 16-bit nodes anyway, and then leave out the casts between them.
So the rounding is done here, where it cannot be skipped.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from mixprec._errors import Error
from mixprec._graph import CASTABLE
from mixprec._libraries import library
from mixprec.onnx._flatten import Flattened, class_of
from mixprec.onnx._names import label_of
from mixprec.onnx._schemas import CPU_PROVIDER

NARROW = CASTABLE[1:]
_NARROW_TYPES = [ir.DataType[name.upper()] for name in NARROW]
_RANDOM = ("Random", "Bernoulli", "Multinomial")


def widened(values: Any) -> Any:
    return values.astype(np.float32) if values.dtype.name in NARROW else values


class Kernels:
    def __init__(self, flat: Flattened) -> None:
        self.flat, self.runtime = flat, library("onnxruntime", "measuring a model")
        self._sessions: dict[bytes, Any] = {}
        """Nodes that are alike share one."""
        self._of_node: dict[ir.Node, Any] = {}
        self._seeds = {node: float(i) for i, node in enumerate(flat.steps)}

    def run(self, node: ir.Node, inputs: Sequence[Any]) -> list[Any]:
        """An absent input or result is None. A node draws the same random values on every run."""
        feed = {f"x{i}": x for i, x in enumerate(inputs) if x is not None and not _is_stored(x)}
        try:
            if node not in self._of_node or node.op_type.startswith(_RANDOM):
                self._of_node[node] = self._session(node, inputs)
            results = iter(self._of_node[node].run(None, feed))
        except Exception as error:  # onnxruntime's have no common base.
            cause = " ".join(str(error).split())
            raise Error(f"onnxruntime cannot run the node {label_of(node)!r}: {cause}") from None
        return [next(results) if value.name else None for value in node.outputs]

    def _session(self, node: ir.Node, inputs: Sequence[Any]) -> Any:
        model = self._model(node, inputs).SerializeToString()
        if model not in self._sessions or node.op_type.startswith(_RANDOM):
            options = self.runtime.SessionOptions()
            options.log_severity_level = 4
            options.graph_optimization_level = self.runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
            # Each session would otherwise keep its own memory, and its own busy threads.
            options.enable_cpu_mem_arena = options.enable_mem_pattern = False
            options.intra_op_num_threads = 0 if class_of(node) == "product" else 1
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
            self._sessions[model] = self.runtime.InferenceSession(model, options, [CPU_PROVIDER])
        return self._sessions[model]

    def _model(self, node: ir.Node, inputs: Sequence[Any]) -> onnx.ModelProto:
        values = [
            None if x is None else _value(f"x{i}", x, self.element_of(node.inputs[i]))
            for i, x in enumerate(inputs)
        ]
        results = [ir.Value(name=f"y{i}" if x.name else "") for i, x in enumerate(node.outputs)]
        attributes = {name: _wide_attribute(x) for name, x in node.attributes.items()}
        if node.op_type.startswith(_RANDOM):
            attributes.setdefault("seed", ir.AttrFloat32("seed", self._seeds[node]))
        alone = ir.Node(node.domain, node.op_type, values, attributes, outputs=results)
        given = [x for x in values if x is not None]
        graph = ir.Graph(
            [x for x in given if x.const_value is None],
            [x for x in results if x.name],
            nodes=[alone],
            initializers=[x for x in given if x.const_value is not None],
            opset_imports=dict(self.flat.model.opset_imports),
            name="node",
        )
        version = max(self.flat.model.ir_version, 4)
        proto: onnx.ModelProto = ir.serde.serialize_model(ir.Model(graph, ir_version=version))
        return proto

    def element_of(self, value: ir.Value | None) -> ir.DataType:
        """Of a tensor or a sequence, as it is here."""
        kind = None if value is None else self.flat.types[value]
        element = None if kind is None else kind.dtype
        return ir.DataType.FLOAT if element is None or element in _NARROW_TYPES else element


def _is_stored(values: Any) -> bool:
    """onnxruntime takes no array of a type such as int4, so that goes into the node's model."""
    return isinstance(values, np.ndarray) and values.dtype.type.__module__ != "numpy"


def _value(name: str, values: Any, element: ir.DataType) -> ir.Value:
    if isinstance(values, list):
        return ir.Value(name=name, type=ir.SequenceType(ir.TensorType(element)))
    if _is_stored(values):
        return ir.Value(name=name, const_value=ir.tensor(values))
    return ir.Value(name=name, type=ir.TensorType(ir.DataType.from_numpy(values.dtype)))


def _wide_attribute(attribute: ir.Attr) -> ir.Attr:
    if attribute.name in ("to", "dtype", "output_dtype") and attribute.value in _NARROW_TYPES:
        return ir.AttrInt64(attribute.name, int(ir.DataType.FLOAT))
    if attribute.type == ir.AttributeType.TENSOR and attribute.value.dtype in _NARROW_TYPES:
        return ir.AttrTensor(attribute.name, ir.tensor(widened(attribute.value.numpy())))
    return attribute
