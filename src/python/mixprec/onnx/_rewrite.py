"""Carrying a plan out on a model's object graph."""

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from mixprec import _core
from mixprec._graph import Plan
from mixprec.numerics import encode
from mixprec.onnx import _schemas
from mixprec.onnx._flatten import Flattened, stored_in
from mixprec.onnx._load import values_of
from mixprec.onnx._types import ELEMENTS


class Rewriter:
    """A tensor keeps its name in the dtype in which it is made, unless a graph gives it out."""

    def __init__(self, flat: Flattened, plan: Plan) -> None:
        self.flat, self.plan, self.tensors = flat, plan, list(plan.made_in)
        self.opset = flat.model.opset_imports.get("", 13)
        self.taken = {x.name for x in flat.tensors} | {x.name for x in flat.steps}

    def rewrite(self) -> None:
        for tensor, dtype in self.plan.made_in.items():
            if dtype != tensor.dtype:
                self._retype(tensor.source, str(dtype))
        for cast in self.plan.native.to_cast:
            self._redirect(cast, self._cast(cast))
        for cast in self.plan.native.to_convert:
            self._convert(cast)

    def _fresh(self, name: str) -> str:
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name

    def _retype(self, value: ir.Value, dtype: str) -> None:
        if value.type is not None:
            value.type = ir.TensorType(ELEMENTS[dtype])
        if (maker := value.producer()) is not None and maker.op_type == "Cast":
            maker.op_type = "Identity"
            maker.attributes.clear()

    def _add(
        self, source: ir.Value, op: str, inputs: Any, name: str, **attributes: Any
    ) -> ir.Value:
        """A new node just after the one that makes `source`. This gives its result."""
        result = ir.Value(name=self._fresh(name))
        node = ir.node(op, inputs, attributes, outputs=[result], name=self._fresh(f"{name}_{op}"))
        graph, maker = source.graph, source.producer()
        assert isinstance(graph, ir.Graph)
        if maker is not None:
            graph.insert_after(maker, node)
        elif len(graph):
            graph.insert_before(graph[0], node)
        else:
            graph.append(node)
        self.flat.model.opset_imports.setdefault("", self.opset)
        return result

    def _cast(self, cast: _core.GraphCast) -> ir.Value:
        tensor = self.tensors[cast.tensor]
        value, name = tensor.source, tensor.source.name
        if cast.at_least > -math.inf and self.opset < 11:
            value = self._add(value, "Clip", [value], f"{name}_mask", min=cast.at_least)
        elif cast.at_least > -math.inf:
            least = _in_dtype(np.array(cast.at_least, np.float32), str(self.plan.made_in[tensor]))
            bound = self._add(value, "Constant", [], f"{name}_least", value=least)
            value = self._add(bound, "Max", [value, bound], f"{name}_mask")
        return self._add(value, "Cast", [value], f"{name}_{cast.to}", to=int(ELEMENTS[cast.to]))

    def _redirect(self, cast: _core.GraphCast, new: ir.Value) -> None:
        for node, position in cast.uses:
            self.flat.steps[node].replace_input_with(position, new)
        if not cast.is_output:
            return
        tensor = self.tensors[cast.tensor]
        old, graph = tensor.source, tensor.source.graph
        new.name, old.name = old.name, self._fresh(f"{old.name}_{self.plan.made_in[tensor]}")
        new.type = old.type and ir.TensorType(ELEMENTS[cast.to])
        new.shape, new.doc_string = old.shape, old.doc_string
        for position in [i for i, x in enumerate(graph.outputs) if x is old]:
            graph.outputs[position] = new

    def _convert(self, cast: _core.GraphCast) -> None:
        """In place, if nothing else needs the constant."""
        value = self.tensors[cast.tensor].source
        maker, stored = value.producer(), _converted(stored_in(value), cast)
        is_listed = value.is_graph_output() or value.is_graph_input()
        in_place = len(cast.uses) == len(value.uses()) and not is_listed
        name = f"{value.name}_{cast.to}"
        schema = maker and _schemas.schema_of("", maker.op_type, self.opset)
        if schema and _schemas.type_name(cast.to) not in schema.allowed(schema.output(0)):
            self._redirect(cast, self._cast(cast))
        elif in_place:
            self._retype(value, cast.to)
            value.const_value = stored
            if maker is not None:
                maker.attributes.clear()
                maker.attributes.add(ir.AttrTensor("value", stored))
        elif maker is None and self.flat.model.ir_version >= 4:
            new = ir.Value(name=self._fresh(name), const_value=stored)
            value.graph.register_initializer(new)
            self._redirect(cast, new)
        else:
            op, inputs = ("Constant", ()) if maker is None else (maker.op_type, maker.inputs)
            self._redirect(cast, self._add(value, op, inputs, name, value=stored))


def _converted(stored: Any, cast: _core.GraphCast) -> ir.LazyTensor:
    """It is computed as it is written, so that only one tensor at a time takes memory."""

    def compute() -> Any:
        with values_of(stored) as values:
            wide = values.astype(np.float32, copy=False)
            is_mask = cast.at_least > -math.inf
            return _in_dtype(np.maximum(wide, cast.at_least) if is_mask else wide, cast.to)

    return ir.LazyTensor(compute, ELEMENTS[cast.to], stored.shape)


def _in_dtype(values: Any, dtype: str) -> Any:
    if dtype != "float32":
        values = encode(values, dtype).view(ELEMENTS[dtype].numpy())
    return ir.Tensor(values, ELEMENTS[dtype])
