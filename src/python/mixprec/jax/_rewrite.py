"""Rewriting a jaxpr as its plan says.

Calls of jitted functions are taken apart, so that the planner sees whole chains. Any other equation
with a jaxpr of its own keeps its types, and that jaxpr is rewritten by itself.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend import core as jex
from jax.extend import linear_util

from mixprec import _core
from mixprec._errors import warn_of
from mixprec._graph import CASTABLE, Node, Tensor, plan_graph
from mixprec._policies.policy import Policy
from mixprec.jax._precision import PRODUCTS, on_either, precision_for

_CORE: Any = jax.core
_JEX: Any = jex
_new_equation = getattr(jex, "new_jaxpr_eqn", None) or _CORE.new_jaxpr_eqn  # It moved in JAX 0.10.
# The equations whose jaxprs are part of the model, unlike the reducer of a scatter or of a sort.
_NESTING = frozenset(
    [
        "jit",
        "call",
        "closed_call",
        "composite",
        "cond",
        "custom_jvp_call",
        "custom_vjp_call",
        "custom_vmap_call",
        "remat2",
        "remat_opt",
        "run_state",
        "scan",
        "shard_map",
        "while",
        "xla_metadata_call",
        "xla_pmap",
    ]
)


def call_rewritten(
    function: Callable[..., Any],
    args: Any,
    kwargs: Any,
    rewriter_for: Callable[[Any], "Rewriter"],
    path: str = "",
) -> Any:
    """Only arrays are traced, so flags and other plain values pass in and out as they are."""
    leaves, tree = jax.tree.flatten((args, kwargs))
    result_leaves: list[Any] = []
    result_tree = None

    def flat(*arrays: Any) -> list[Any]:
        nonlocal result_leaves, result_tree
        given, named = jax.tree.unflatten(tree, _merged(leaves, arrays))
        result_leaves, result_tree = jax.tree.flatten(function(*given, **named))
        return [leaf for leaf in result_leaves if _is_array(leaf)]

    arrays = [leaf for leaf in leaves if _is_array(leaf)]
    traced = jax.make_jaxpr(flat)(*arrays)
    closed = rewriter_for(traced.jaxpr).closed(traced, path)
    outputs = _CORE.eval_jaxpr(closed.jaxpr, closed.consts, *arrays)
    return jax.tree.unflatten(result_tree, _merged(result_leaves, outputs))


@dataclasses.dataclass
class Rewriter:
    model: _core.ModelPlan
    on_cpu: _core.ModelPlan
    """For code that is compiled for a CPU instead of the chip."""
    casts: bool

    @classmethod
    def of(cls, jaxpr: Any, policy: Policy, chip: _core.Hardware | None, casts: bool) -> "Rewriter":
        """For a whole function. This warns of the findings."""
        modules = [_core.Module(path) for path in sorted({*_paths_in(jaxpr, "")})]
        view = policy._native if chip is None else policy._native.for_hardware(chip.name)
        resolve = functools.partial(
            _core.resolve,
            view,
            modules,
            device="xla",
            opens_region=True,
            follows_file=True,
            lacks_recipes=True,
            keeps_storage=True,
        )
        model = resolve(hardware=chip)
        warn_of(one for one in model.findings if casts or one.kind != "other_device")
        return cls(model, resolve(hardware=policy._chip("host")), casts)

    def closed(self, closed: Any, path: str) -> Any:
        return _JEX.ClosedJaxpr(self.jaxpr(closed.jaxpr, path, closed.consts), closed.consts)

    def jaxpr(self, jaxpr: Any, path: str, consts: Any = ()) -> Any:
        """One with the same inputs and outputs."""
        body = _Body(jaxpr, path, consts)
        plans = plan_graph(self.model, body.nodes) if self.casts else [None] * len(body.nodes)
        for equation, node, plan in zip(body.equations, body.nodes, plans, strict=True):
            self._emit(body, equation, node, plan)
        outputs = [body.atom(tensor, tensor.dtype, None) for tensor in body.outputs]
        return jaxpr.replace(eqns=body.emitted, outvars=outputs)

    def _emit(self, body: "_Body", equation: Any, node: Node, plan: _core.NodePlan | None) -> None:
        dtypes = [tensor.dtype for tensor in node.inputs] if plan is None else plan.inputs
        inputs = [
            body.atom(t, dtype, equation) for t, dtype in zip(node.inputs, dtypes, strict=True)
        ]
        outputs = [body.define(tensor) for tensor in node.outputs]
        params = dict(equation.params)
        if equation.primitive.name in _NESTING:
            params = {key: self._param(key, value, node.module) for key, value in params.items()}
        if plan is not None and plan.dtype and params.get("preferred_element_type") is not None:
            params["preferred_element_type"] = outputs[0].aval.dtype
        equation = equation.replace(invars=inputs, outvars=outputs, params=params)
        primitive = equation.primitive.name
        if primitive not in PRODUCTS or params["precision"] is not None or "float32" not in dtypes:
            body.emitted.append(equation)
            return
        wanted = precision_for(self.model[node.module], primitive)
        on_cpu = precision_for(self.on_cpu[node.module], primitive)
        # A CPU takes any level, but refuses an algorithm that it lacks.
        if isinstance(wanted, tuple) or wanted == on_cpu:
            body.emitted.append(equation.replace(params={**params, "precision": wanted}))
        else:
            either = on_either(equation, [one.aval for one in inputs], wanted, on_cpu)
            new = dict(zip((*either.invars, *either.outvars), (*inputs, *outputs), strict=True))
            body.emitted += [
                one.replace(
                    invars=[new.get(x, x) if isinstance(x, _JEX.Var) else x for x in one.invars],
                    outvars=[new.get(x, x) for x in one.outvars],
                    source_info=equation.source_info,
                )
                for one in either.eqns
            ]

    def _param(self, key: str, value: Any, path: str) -> Any:
        if isinstance(value, _JEX.ClosedJaxpr):
            return self.closed(value, path)
        if isinstance(value, _JEX.Jaxpr):
            return self.jaxpr(value, path)
        if key == "branches":
            return tuple(self.closed(branch, path) for branch in value)
        if key not in ("jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd"):
            return value

        def derivative(*args: Any) -> Any:
            """JAX traces a custom derivative only when it is needed."""
            if key == "bwd":
                return call_rewritten(value.call_wrapped, args, {}, lambda _: self, path)
            jaxpr, *rest = value.call_wrapped(*args)
            return self.jaxpr(jaxpr, path, rest[0]), *rest

        return linear_util.wrap_init(derivative, debug_info=value.debug_info)


class _Body:
    """One jaxpr as the planner's nodes, and the equations that replace it."""

    def __init__(self, jaxpr: Any, path: str, consts: Any) -> None:
        self.equations: list[Any] = []
        self.nodes: list[Node] = []
        self.emitted: list[Any] = []
        self._atoms: dict[Tensor, dict[str | None, Any]] = {}
        known = {var: self._given(var) for var in (*jaxpr.constvars, *jaxpr.invars)}
        for var, value in zip(jaxpr.constvars, consts, strict=False):
            if known[var].dtype in CASTABLE and not isinstance(value, _CORE.Tracer):
                known[var].constant = value
        self.outputs = self._take(jaxpr, known, path, None)
        for tensor in self.outputs:
            tensor.is_output = True

    def _given(self, atom: Any) -> Tensor:
        tensor = _tensor_for(atom)
        self._atoms[tensor] = {tensor.dtype: atom}
        if isinstance(atom, _JEX.Literal) and tensor.dtype in CASTABLE:
            tensor.constant = atom.val
        return tensor

    def _take(self, jaxpr: Any, known: dict[Any, Tensor], path: str, outer: Any) -> list[Tensor]:
        def read(atom: Any) -> Tensor:
            return self._given(atom) if isinstance(atom, _JEX.Literal) else known[atom]

        for equation in jaxpr.eqns:
            inputs, module = [read(atom) for atom in equation.invars], _path_of(equation, path)
            names = equation.source_info.name_stack
            names = names if outer is None else outer + names
            if _is_plain_call(equation):
                inner = equation.params["jaxpr"].jaxpr
                outputs = self._take(
                    inner, dict(zip(inner.invars, inputs, strict=True)), module, names
                )
            else:
                outputs = [_tensor_for(var) for var in equation.outvars]
                # A precision that the model's own code gives is a decision already made.
                is_decided = equation.params.get("precision") is not None
                op = f"jax::{equation.primitive.name}"
                self.nodes.append(Node("kept::op" if is_decided else op, module, inputs, outputs))
                self.equations.append(
                    equation.replace(source_info=equation.source_info.replace(name_stack=names))
                )
            known.update(zip(equation.outvars, outputs, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def define(self, tensor: Tensor) -> Any:
        dtype = tensor.made_in or tensor.dtype
        self._atoms[tensor] = {dtype: _JEX.Var(_aval(tensor, dtype))}
        return self._atoms[tensor][dtype]

    def atom(self, tensor: Tensor, dtype: str | None, user: Any) -> Any:
        """The tensor in a dtype, to which it is cast the first time."""
        atoms = self._atoms[tensor]
        if dtype not in atoms:
            aval, made = _aval(tensor, dtype), next(iter(atoms.values()))
            params = {"new_dtype": aval.dtype, "weak_type": aval.weak_type, "sharding": None}
            atoms[dtype] = _JEX.Var(aval)
            self.emitted.append(
                _new_equation(
                    [made],
                    [atoms[dtype]],
                    lax.convert_element_type_p,
                    params,
                    frozenset(),
                    user and user.source_info,
                )
            )
        return atoms[dtype]


def _path_of(equation: Any, outer: str) -> str:
    stack = equation.source_info.name_stack.stack
    return "/".join([outer, *(part.name for part in stack if type(part).__name__ == "Scope")])


def _paths_in(jaxpr: Any, outer: str) -> Iterator[str]:
    for equation in jaxpr.eqns:
        path = _path_of(equation, outer)
        yield path
        for value in equation.params.values() if equation.primitive.name in _NESTING else ():
            for inner in value if isinstance(value, tuple) else [value]:
                if isinstance(inner, _JEX.ClosedJaxpr | _JEX.Jaxpr):
                    yield from _paths_in(inner, path)


def _tensor_for(atom: Any) -> Tensor:
    aval = atom.aval
    if not isinstance(aval, _CORE.ShapedArray):
        return Tensor(None, aval)
    if str(aval.dtype) in CASTABLE:
        return Tensor(str(aval.dtype), aval)
    return Tensor("float64" if jax.numpy.issubdtype(aval.dtype, np.inexact) else "int32", aval)


def _aval(tensor: Tensor, dtype: str | None) -> Any:
    if dtype == tensor.dtype:
        return tensor.source
    return tensor.source.update(dtype=jax.numpy.dtype(dtype), weak_type=False)


def _is_plain_call(equation: Any) -> bool:
    if equation.primitive.name != "jit" or equation.effects or equation.params["jaxpr"].consts:
        return False
    shardings = (*equation.params["in_shardings"], *equation.params["out_shardings"])
    return not any(isinstance(one, jax.sharding.Sharding) for one in shardings)


def _is_array(leaf: object) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray)


def _merged(leaves: list[Any], arrays: Any) -> list[Any]:
    fresh = iter(arrays)
    return [next(fresh) if _is_array(leaf) else leaf for leaf in leaves]
