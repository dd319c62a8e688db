"""What an op's schema, and a runtime's kernels, allow."""

import collections
import functools
import importlib.util
from typing import Any, NamedTuple

import onnx
import onnx_ir as ir

from mixprec import _core
from mixprec._errors import Error, few
from mixprec._graph import CASTABLE
from mixprec._libraries import library

ANY_RUNTIME = "any"
CPU_PROVIDER = "CPUExecutionProvider"


class Schema(NamedTuple):
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    """The type variable, such as "T", or the fixed type of each. The last can repeat."""
    choices: dict[str, list[str]]
    """The types that each variable allows."""
    version: int

    def input(self, position: int) -> str:
        return self.inputs[min(position, len(self.inputs) - 1)] if self.inputs else ""

    def output(self, position: int) -> str:
        return self.outputs[min(position, len(self.outputs) - 1)]

    def allowed(self, variable: str) -> list[str]:
        return self.choices.get(variable, [variable])


def op_name(node: ir.Node) -> str:
    return f"{node.domain or 'onnx'}::{node.op_type}"


def type_name(dtype: str) -> str:
    return f"tensor({dtype.removesuffix('32')})"


@functools.cache
def _runtime_schemas() -> dict[tuple[str, str], Any]:
    if importlib.util.find_spec("onnxruntime") is None:
        return {}
    schemas = library("onnxruntime").capi._pybind_state.get_all_operator_schema()
    return {(x.domain, x.name): x for x in sorted(schemas, key=lambda x: x.since_version)}


@functools.cache
def schema_of(domain: str, op: str, opset: int) -> Schema | None:
    """ONNX's, or else onnxruntime's if that is installed."""
    schema: Any
    if onnx.defs.has(op, opset, domain):
        schema, field = onnx.defs.get_schema(op, opset, domain), "type_str"
    elif (schema := _runtime_schemas().get((domain, op))) is not None:
        field = "typeStr"
    else:
        return None
    return Schema(
        tuple(getattr(x, field) for x in schema.inputs),
        tuple(getattr(x, field) for x in schema.outputs),
        {x.type_param_str: x.allowed_type_strs for x in schema.type_constraints},
        schema.since_version,
    )


@functools.cache
def kernels_of(provider: str) -> dict[tuple[str, str], list[Any]]:
    """onnxruntime gives the CPU's kernels the nodes that another provider lacks."""
    every = library(
        "onnxruntime", f"the runtime {provider!r}"
    ).capi._pybind_state.get_all_opkernel_def()
    known = sorted({x.provider for x in every})
    if provider not in known:
        raise Error(f"unknown runtime {provider!r}; expected one of: {few([ANY_RUNTIME, *known])}")
    kernels = collections.defaultdict(list)
    for kernel in (x for x in every if x.provider in (provider, CPU_PROVIDER)):
        kernels[kernel.domain, kernel.op_name].append(kernel)
    return kernels


@functools.cache
def unsupported(
    domain: str,
    op: str,
    opset: int,
    runtime: str,
    inputs: tuple[bool, ...],
    outputs: tuple[bool, ...],
) -> list[str]:
    """The dtypes that it cannot run in, given which of its operands are floats."""
    schema, facts = schema_of(domain, op, opset), _core.op_facts(f"{domain or 'onnx'}::{op}")
    if schema is None:
        return [] if facts is None else [*CASTABLE]
    floats = [i for i, is_float in enumerate(inputs) if is_float]
    cast = {schema.input(i) for i in floats if not (facts and facts.keeps(i))}
    left = {schema.input(i) for i in floats if facts and facts.keeps(i)}
    made = {schema.output(i) for i, is_float in enumerate(outputs) if is_float}
    # Every result must follow the inputs that are cast, and no other input may have to.
    if made - cast or left & cast:
        return [*CASTABLE]
    return [
        dtype
        for dtype in CASTABLE
        if not all(type_name(dtype) in schema.allowed(x) for x in cast)
        or not _has_kernel(runtime, (domain, op), schema, cast, dtype)
    ]


def _has_kernel(
    runtime: str, op: tuple[str, str], schema: Schema, variables: set[str], dtype: str
) -> bool:
    """Without one for float16, onnxruntime widens the node itself. For bfloat16 it does not."""
    return (runtime == ANY_RUNTIME or dtype != "bfloat16") or any(
        kernel.version_range[0] <= schema.version <= kernel.version_range[1]
        and all(
            type_name(dtype) in types
            for variable, types in kernel.type_constraints.items()
            if variable in variables
        )
        for kernel in kernels_of(runtime).get(op, ())
    )
