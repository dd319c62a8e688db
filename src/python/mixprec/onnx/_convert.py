"""Rewriting an ONNX model as its plan says."""

import collections
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mixprec import _core
from mixprec._core import NodePlan
from mixprec._errors import text, warn, warn_of
from mixprec._graph import Tensor, plan_graph
from mixprec._policies.policy import Policy, PolicyLike
from mixprec.onnx._flatten import ELEMENT, Flattened, Scope, allows
from mixprec.onnx._load import ModelLike, load


def convert(
    model: ModelLike, policy: PolicyLike, *, device: str | None = None, hardware: str | None = None
) -> onnx.ModelProto:
    """A new model that computes as in an autocast region of the policy's dtype for `device`.

    Its inputs and outputs keep their names and types. `hardware` picks a section of the policy.
    Without `device`, the settings are cuda's, unless the policy turns autocast on only elsewhere.
    """
    converted, flat, plans = _planned(model, policy, device, hardware)
    _Rewriter(flat).rewrite(plans)
    return converted


def plan(
    model: ModelLike, policy: PolicyLike, *, device: str | None = None, hardware: str | None = None
) -> dict[str, NodePlan]:
    """What convert() would do to each node, and why, by the node's name or its first output's."""
    _, flat, plans = _planned(model, policy, device, hardware)
    return {node.name or node.output[0]: one for node, one in zip(flat.protos, plans, strict=True)}


def _planned(
    source: ModelLike, policy: PolicyLike, device: str | None, hardware: str | None
) -> tuple[onnx.ModelProto, Flattened, list[NodePlan]]:
    policy = Policy(policy)
    chip = policy._chip_or_none(hardware)
    model, typed = load(source)
    flat = Flattened(model, typed)
    resolved = _core.resolve(
        policy._native,
        [_core.Module(node.module) for node in flat.nodes],
        device="cuda" if device is None else text(device, "cuda"),
        hardware=chip,
        opens_region=True,
        follows_file=device is None,
        lacks_recipes=True,
        keeps_storage=True,
    )
    warn_of(resolved.findings)
    plans = plan_graph(resolved, flat.nodes)
    if flat.has_unread_data:
        warn(
            "the model's external data is not loaded, so those weights are cast at run time and "
            "their range is unchecked; pass the file's path instead"
        )
    return model, flat, plans


class _Rewriter:
    """A tensor keeps its name in the dtype in which it is made, unless a graph gives it out."""

    def __init__(self, flat: Flattened) -> None:
        self.flat = flat
        self.taken = {name for scope in flat.scopes for name in scope.tensors}
        self.taken |= {node.name for node in flat.protos}
        # Each tensor's name in each dtype that is needed.
        self.names: dict[Tensor, dict[Any, str]] = collections.defaultdict(dict)

    def rewrite(self, plans: list[NodePlan]) -> None:
        for node, own in zip(self.flat.nodes, plans, strict=True):
            for tensor, dtype in zip(node.inputs, own.inputs, strict=True):
                self.names[tensor][dtype] = tensor.source
        for scope in self.flat.scopes:
            pinned = {one.name for one in scope.graph.input}
            for tensor in scope.tensors.values():
                self._name(tensor, tensor.is_output or tensor.source in pinned)
        for node, proto, own in zip(self.flat.nodes, self.flat.protos, plans, strict=True):
            proto.input[:] = [
                self.names[t][dtype] for t, dtype in zip(node.inputs, own.inputs, strict=True)
            ]
        # Inner graphs first, since a node is copied with its subgraphs.
        for scope in reversed(self.flat.scopes):
            self._rebuild(scope)

    def _fresh(self, name: str) -> str:
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name

    def _name(self, tensor: Tensor, is_pinned: bool) -> None:
        needed = self.names[tensor]
        tensor.made_in = tensor.made_in or tensor.dtype
        if is_pinned:
            needed[tensor.dtype] = tensor.source
        elif tensor.constant is not None and needed and tensor.dtype not in needed:
            tensor.made_in = next(iter(needed))
        needed[tensor.made_in] = tensor.source
        for dtype in needed:
            if dtype != (tensor.dtype if is_pinned else tensor.made_in):
                needed[dtype] = self._fresh(f"{tensor.source}_{dtype}")

    def _rebuild(self, scope: Scope) -> None:
        graph, nodes = scope.graph, list[onnx.NodeProto]()
        made = {tensor for node in scope.nodes for tensor in node.outputs}
        stored = {one.name: one for one in graph.initializer}
        for tensor in (one for one in scope.tensors.values() if one not in made):
            if tensor.constant is None:
                nodes += self._casts(tensor)
                continue
            for dtype, name in self.names[tensor].items():
                if dtype == tensor.dtype:
                    continue
                narrowed = _stored(tensor, dtype, name)
                if name in stored:
                    stored[name].CopyFrom(narrowed)
                elif self.flat.inputs_override:
                    graph.initializer.append(narrowed)
                else:
                    nodes.append(helper.make_node("Constant", [], [name], value=narrowed))
        for proto, node in zip(graph.node, scope.nodes, strict=True):
            if node.outputs and node.outputs[0].constant is not None:
                nodes += self._constants(proto, node.outputs[0])
                continue
            proto.output[:] = [self.names[one].get(one.made_in, "") for one in node.outputs]
            nodes += [proto, *(cast for one in node.outputs for cast in self._casts(one))]
        copies = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
        graph.ClearField("node")
        graph.node.extend(copies)
        for info in graph.value_info:
            known = scope.tensors.get(info.name)
            for dtype, name in self.names[known].items() if known else ():
                if name == info.name and dtype in ELEMENT:
                    info.type.tensor_type.elem_type = ELEMENT[dtype]

    def _casts(self, tensor: Tensor) -> list[onnx.NodeProto]:
        names = self.names[tensor]
        return [
            helper.make_node(
                "Cast",
                [names[tensor.made_in]],
                [name],
                self._fresh(f"{name}_cast"),
                to=ELEMENT[dtype],
            )
            for dtype, name in names.items()
            if dtype != tensor.made_in
        ]

    def _constants(self, proto: onnx.NodeProto, tensor: Tensor) -> list[onnx.NodeProto]:
        """A Constant or a ConstantOfShape, once for each dtype."""
        schema = onnx.defs.get_schema(proto.op_type, self.flat.opset)
        if not all(allows(schema, schema.outputs[0].type_str, one) for one in self.names[tensor]):
            names, tensor.made_in = self.names[tensor], tensor.dtype
            proto.output[0] = names.setdefault(tensor.dtype, self._fresh(f"{tensor.source}_wide"))
            return [proto, *self._casts(tensor)]
        return [
            proto
            if dtype == tensor.dtype
            else helper.make_node(
                proto.op_type,
                proto.input,
                [name],
                proto.name if name == tensor.source else None,
                value=_stored(tensor, dtype, ""),
            )
            for dtype, name in self.names[tensor].items()
        ]


def _stored(tensor: Tensor, dtype: str, name: str) -> onnx.TensorProto:
    values = np.asarray(tensor.constant, np.float32, order="C")
    if dtype == "float32":
        return numpy_helper.from_array(values, name)
    codes = np.empty(values.shape, np.uint16)
    _core.encode(values, dtype, _core.RoundOptions(), codes)
    raw = codes.astype("<u2").tobytes()
    return onnx.TensorProto(name=name, data_type=ELEMENT[dtype], dims=values.shape, raw_data=raw)
