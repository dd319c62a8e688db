"""From an object graph to a ModelProto or to files."""

import os
import pathlib
from typing import Any

import onnx
import onnx_ir as ir

from mixprec._errors import Error
from mixprec._files import drafts
from mixprec.onnx._load import stored_tensors, values_of

_MOST_IN_ONE_FILE = 2**31 - 2**26  # Protobuf's limit, less some room for the graph.


def is_unread(tensor: Any) -> bool:
    """It is in a file whose folder is not known."""
    return isinstance(tensor, ir.ExternalTensor) and not tensor.base_dir


def check_data_is_found(model: ir.Model) -> None:
    if any(map(is_unread, stored_tensors(model))):
        raise Error("the model's external data is not loaded; pass the file's path instead")


def data_files(model: ir.Model) -> set[pathlib.Path]:
    tensors = stored_tensors(model)
    return {pathlib.Path(x.path) for x in tensors if isinstance(x, ir.ExternalTensor)}


def to_proto(model: ir.Model) -> onnx.ModelProto:
    """With all of the weights in it, apart from those that could not be read."""

    def inside(tensor: Any) -> Any:
        if not isinstance(tensor, ir.ExternalTensor) or is_unread(tensor):
            return tensor

        def read() -> Any:
            with values_of(tensor) as values:
                return ir.Tensor(values.copy(), tensor.dtype)

        return ir.LazyTensor(read, tensor.dtype, tensor.shape, name=tensor.name)

    for graph in model.graphs():
        for value in graph.initializers.values():
            value.const_value = inside(value.const_value)
        for node in graph:
            for name, attribute in node.attributes.items():
                if attribute.type == ir.AttributeType.TENSOR:
                    node.attributes[name] = ir.AttrTensor(name, inside(attribute.value))
    proto: onnx.ModelProto = ir.serde.serialize_model(model)
    return proto


def save(
    model: ir.Model, target: str | os.PathLike[str], sources: set[pathlib.Path], has_data: bool
) -> None:
    """With `has_data`, or past 2 GB, the weights go to a second file. No source is written over."""
    file = pathlib.Path(target).resolve()
    data = file.with_name(file.name + ".data")
    for ours in (x for x in (file, data) if x.exists()):
        if any(x.exists() and ours.samefile(x) for x in sources):
            raise Error(f"{str(ours)!r} is part of the input model; choose another output")
    check_data_is_found(model)
    has_data = has_data or sum(x.nbytes for x in stored_tensors(model)) > _MOST_IN_ONE_FILE
    with drafts(file.parent, file.name) as folder:
        if has_data:
            (folder / data.name).touch()
        options = {"external_data": data.name, "convert_attributes": True} if has_data else {}
        ir.save(model, folder / file.name, "protobuf", **options)  # type: ignore[arg-type]
