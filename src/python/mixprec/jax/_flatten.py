"""A jaxpr, with all those inside it, as one list of nodes for the planner.

Calls of jitted functions are taken apart. Any other equation with a jaxpr of its own stays, and a
node stands for each value that passes into or out of it.
"""

import dataclasses
import functools
import math
from typing import Any

import jax
import numpy as np
from jax.extend import core as jex

from mixprec._graph import CASTABLE, Constant, Node, Tensor
from mixprec.jax._names import module_of
from mixprec.jax._precision import PRODUCTS

CORE: Any = jax.core
JEX: Any = jex
# The values that pass into and out of these can change their dtypes.
OPEN = frozenset(["custom_jvp_call", "remat2"])
# The equations whose jaxprs are part of the model, unlike the reducer of a scatter or of a sort.
_NESTING = OPEN | {
    *["jit", "call", "closed_call", "composite", "eval_jaxpr", "xla_metadata_call", "run_state"],
    *["cond", "scan", "while", "shard_map", "xla_pmap"],
    *["custom_vjp_call", "custom_vmap_call", "remat_opt"],
}
_KEPT = "jax::closed_call"

Scopes = tuple[str, ...]


@dataclasses.dataclass
class Body:
    jaxpr: Any
    given: dict[Tensor, Any]
    """The atoms of its inputs and its constants."""
    inputs: list[Tensor]
    steps: list["Step"] = dataclasses.field(default_factory=list)
    outputs: list[Tensor] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Step:
    equation: Any
    scopes: Scopes
    inputs: list[Tensor]
    outputs: list[Tensor]
    node: int | None = None
    """Its position, unless it has bodies."""
    bodies: dict[str, list[Body]] = dataclasses.field(default_factory=dict)
    """By the name of the parameter."""


class Flattened:
    def __init__(self, jaxpr: Any, scopes: Scopes) -> None:
        self.nodes: list[Node] = []
        self.module_of = functools.cache(module_of)
        self.body = self._body(jaxpr, scopes, [], _KEPT)
        for tensor in self.body.outputs:
            tensor.is_output = True

    def _body(self, jaxpr: Any, scopes: Scopes, passed: list[Tensor], link: str) -> Body:
        """`passed` are the last of its inputs, as the caller has them."""
        inner = getattr(jaxpr, "jaxpr", jaxpr)
        known = {var: _tensor_for(var) for var in (*inner.constvars, *inner.invars)}
        for var, value in zip(inner.constvars, getattr(jaxpr, "consts", ()), strict=False):
            known[var].constant = _constant(known[var], value)
        body = Body(jaxpr, {x: var for var, x in known.items()}, [known[x] for x in inner.invars])
        for outer, own in zip(passed[::-1], body.inputs[::-1], strict=False):
            self.nodes.append(Node(link, self.module_of(scopes), [outer], [own]))
        body.outputs = self._take(body, inner, known, scopes, None)
        return body

    def _take(
        self, body: Body, jaxpr: Any, known: dict[Any, Tensor], around: Scopes, stack: Any
    ) -> list[Tensor]:
        def read(atom: Any) -> Tensor:
            if not isinstance(atom, JEX.Literal):
                return known[atom]
            literal = _tensor_for(atom)
            literal.constant, body.given[literal] = _constant(literal, atom.val), atom
            return literal

        for equation in jaxpr.eqns:
            inputs, names = (
                [read(atom) for atom in equation.invars],
                equation.source_info.name_stack,
            )
            scopes = (*around, *(x.name for x in names.stack if type(x).__name__ == "Scope"))
            names = names if stack is None else stack + names
            if _is_plain_call(equation):
                inner = equation.params["jaxpr"].jaxpr
                given = dict(zip(inner.invars, inputs, strict=True))
                outputs = self._take(body, inner, given, scopes, names)
            else:
                outputs = [_tensor_for(var) for var in equation.outvars]
                moved = equation.replace(source_info=equation.source_info.replace(name_stack=names))
                body.steps.append(step := Step(moved, scopes, inputs, outputs))
                (self._add_call if equation.primitive.name in _NESTING else self._add_op)(step)
            known.update(zip(equation.outvars, outputs, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _add_call(self, step: Step) -> None:
        link = "jax::copy" if step.equation.primitive.name in OPEN else _KEPT
        for key, value in step.equation.params.items():
            jaxprs = value if key == "branches" else [value]
            if isinstance(jaxprs[0], JEX.ClosedJaxpr | JEX.Jaxpr):
                step.bodies[key] = [self._body(x, step.scopes, step.inputs, link) for x in jaxprs]
        results = [x.outputs for bodies in step.bodies.values() for x in bodies]
        for i, output in enumerate(step.outputs):
            inputs = [x[i] for x in results if len(x) == len(step.outputs)]
            self.nodes.append(Node(link, self.module_of(step.scopes), inputs, [output]))

    def _add_op(self, step: Step) -> None:
        name, params = step.equation.primitive.name, step.equation.params
        op, preferred = f"jax::{name}", params.get("preferred_element_type")
        is_wider = preferred is not None and any(
            x.source.dtype != preferred for x in step.inputs[:2]
        )
        # A precision or a result's dtype that the model's code gives is a decision already made.
        if params.get("precision") is not None or params.get("out_dtype") is not None or is_wider:
            op = _KEPT
        elif name == "exp" and np.issubdtype(step.inputs[0].source.dtype, np.complexfloating):
            op = "jax::cos"  # It takes an angle.
        fill = params.get("fill_value")
        step.node = len(self.nodes)
        self.nodes.append(
            Node(
                op,
                self.module_of(step.scopes),
                step.inputs,
                step.outputs,
                fill=abs(float(fill)) if fill is not None and abs(fill) < math.inf else 0,
                can_widen=name in PRODUCTS and preferred == np.float32,
            )
        )


def _constant(tensor: Tensor, value: Any) -> Constant | None:
    """No vector counts as a bias, since JAX writes one as it does the start of a long sum."""
    if tensor.dtype not in CASTABLE or isinstance(value, CORE.Tracer):
        return None
    return Constant.of(value, 0 if np.ndim(value) == 0 else None)


def _tensor_for(atom: Any) -> Tensor:
    aval = atom.aval
    if not isinstance(aval, CORE.ShapedArray):
        return Tensor(None, aval)
    if str(aval.dtype) in CASTABLE:
        return Tensor(str(aval.dtype), aval)
    return Tensor("float64" if jax.numpy.issubdtype(aval.dtype, np.inexact) else "int32", aval)


def _is_plain_call(equation: Any) -> bool:
    if equation.primitive.name != "jit" or equation.effects or equation.params["jaxpr"].consts:
        return False
    shardings = (*equation.params["in_shardings"], *equation.params["out_shardings"])
    return not any(isinstance(one, jax.sharding.Sharding) for one in shardings)
