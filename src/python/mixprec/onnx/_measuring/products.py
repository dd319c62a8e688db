"""The matrix shapes of ONNX's products."""

import math
from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from mixprec.measure._coverage import Shape

Sizes = tuple[int, int, int, int]
"""Rows, inner, columns, and how many such products there are."""


def shapes_of(
    node: ir.Node, inputs: Sequence[Any], result: Any, has_weight: bool
) -> dict[Shape, int]:
    op = node.op_type
    kind = "conv" if "Conv" in op else "rnn" if op in ("LSTM", "GRU", "RNN") else "matmul"
    if not inputs[0].size or (result is not None and not result.size):
        return {}
    if kind == "rnn":
        x, w, r = (one.shape for one in inputs[:3])
        sizes = [(x[0] * x[1], w[2] + r[2], w[1], w[0])]
    elif kind == "conv":
        sizes = [_convolution(op, inputs[0], inputs[1], result)]
    elif "Attention" in op:
        sizes = _attention(node, inputs, result)
    elif op == "Einsum":
        sizes = [_einsum(node.attributes["equation"].value, inputs, result)]
    else:
        a, columns = inputs[0], result.shape[-1] if inputs[1].ndim > 1 else 1
        inner = a.shape[-2 if node.attributes.get_int("transA", 0) and a.ndim > 1 else -1]
        count = math.prod(inputs[1].shape[:-2]) if inputs[1].dtype.kind == "f" else 1
        sizes = [(result.size // columns // count, inner, columns, count)]
    return {Shape(*one[:3], has_weight, kind, None): one[3] for one in sizes}


def _convolution(op: str, x: Any, weight: Any, result: Any) -> Sizes:
    if op == "ConvTranspose":
        return x.size // len(weight), len(weight), weight[0].size, 1
    return result.size // len(weight), weight[0].size, len(weight), 1


def _attention(node: ir.Node, inputs: Sequence[Any], result: Any) -> list[Sizes]:
    """The heads stand side by side in one product. Cached keys are not counted."""
    queries = inputs[0].shape[-2 if inputs[0].ndim == 4 else 1]
    width = result.size // len(result) // queries
    if node.domain and node.op_type == "Attention":  # It projects its own input.
        projection = len(result) * queries, len(inputs[1]), inputs[1].shape[1], 1
        return [projection, (queries, width, queries, 2 * len(result))]
    key = inputs[1] if len(inputs) > 1 and inputs[1] is not None else inputs[0]
    return [(queries, width, key.shape[-2 if key.ndim == 4 else 1], 2 * len(result))]


def _einsum(equation: str, inputs: Sequence[Any], result: Any) -> Sizes:
    terms, _, kept = equation.replace(" ", "").partition("->")
    sizes: dict[str, int] = {}
    for term, x in zip(terms.split(","), inputs, strict=True):
        start, _, end = term.partition("...")
        sizes |= dict(zip(start, x.shape, strict=False))
        sizes |= dict(zip(end[::-1], x.shape[::-1], strict=False))
    if "->" not in equation:
        kept = "".join(x for x in sizes if terms.count(x) == 1)
    columns = result.shape[-1] if result.ndim else 1
    inner = math.prod(size for letter, size in sizes.items() if letter not in kept)
    return result.size // columns, inner, columns, 1
