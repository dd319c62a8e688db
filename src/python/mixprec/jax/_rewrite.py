"""Tracing a function, and rewriting its jaxpr as the plan says."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax._src import config
from jax.extend import linear_util

from mixprec import _core
from mixprec._errors import warn, warn_of
from mixprec._graph import CASTABLE, Graph, Plan, Tensor
from mixprec._policies.policy import Policy
from mixprec.jax._flatten import CORE, JEX, OPEN, Body, Flattened, Scopes, Step
from mixprec.jax._names import naming_modules
from mixprec.jax._precision import PRODUCTS, on_either, precision_for

_new_equation = getattr(JEX, "new_jaxpr_eqn", None) or CORE.new_jaxpr_eqn  # It moved in JAX 0.10.
_DERIVATIVES = ("jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd")
# Under these flags JAX hides the same jaxprs inside objects, which cannot be rewritten.
_HIDING = ("remat3", "custom_vjp3", "custom_jvp3", "scan3")

Dtypes = Sequence[str | None]


@dataclasses.dataclass
class Governor:
    """A policy on one call of a function, and on the derivatives that JAX traces for it later."""

    policy: Policy
    chip: _core.Hardware | None
    casts: bool
    plans: tuple[_core.ModelPlan, _core.ModelPlan] | None = None
    """For the chip, and for code that is compiled for a CPU instead."""

    @functools.cached_property
    def has_rules(self) -> bool:
        return bool(_core.resolve(self.policy._native, [], hardware=self.chip).patterns)

    def call(self, function: Callable[..., Any], scopes: Scopes, *args: Any) -> Any:
        """Only arrays are traced, so flags and other plain values pass in and out as they are."""
        leaves, tree = jax.tree.flatten(args)
        results: list[Any] = []
        result_tree = None

        def flat(*arrays: Any) -> list[Any]:
            nonlocal results, result_tree
            with contextlib.ExitStack() as stack:
                for flag in (x for x in _HIDING if hasattr(config, x)):
                    stack.enter_context(getattr(config, flag)(False))
                if self.plans is None and self.has_rules:
                    stack.enter_context(naming_modules())
                result = function(*jax.tree.unflatten(tree, _merged(leaves, arrays)))
            results, result_tree = jax.tree.flatten(result)
            return [leaf for leaf in results if _is_array(leaf)]

        arrays = [leaf for leaf in leaves if _is_array(leaf)]
        closed = self.rewritten(jax.make_jaxpr(flat)(*arrays), scopes)
        outputs = CORE.eval_jaxpr(closed.jaxpr, closed.consts, *arrays)
        return jax.tree.unflatten(result_tree, _merged(results, outputs))

    def rewritten(
        self, jaxpr: Any, scopes: Scopes, inputs: Dtypes = (), outputs: Dtypes = ()
    ) -> Any:
        """It takes and gives the same dtypes, unless others are named."""
        flat = Flattened(jaxpr, scopes)
        graph = Graph(flat.nodes)
        if self.plans is None:
            policy = self.policy
            if self.chip is not None:
                policy = Policy._of(policy._native.for_hardware(self.chip.name))
            ours, on_cpu = (
                graph.resolve(policy, "xla", chip, follows_file=True)
                for chip in (self.chip, policy._chip("host"))
            )
            warn_of(one for one in ours.findings if self.casts or one.kind != "other_device")
            self.plans = ours, on_cpu
        plan = Plan(graph, self.plans[0]) if self.casts else None
        warn_of(plan.native.findings if plan else ())
        return _Writer(self, flat, plan, flat.body, inputs).write(outputs)


class _Writer:
    """The equations that replace those of one jaxpr."""

    def __init__(
        self, governor: Governor, flat: Flattened, plan: Plan | None, body: Body, inputs: Dtypes
    ) -> None:
        self.governor, self.flat, self.plan, self.body = governor, flat, plan, body
        self.equations: list[Any] = []
        self.atoms = {tensor: {tensor.dtype: atom} for tensor, atom in body.given.items()}
        for tensor, dtype in zip(body.inputs, inputs, strict=False):
            self._define(tensor, dtype or tensor.dtype)

    def write(self, outputs: Dtypes) -> Any:
        body = self.body
        invars = [next(iter(self.atoms[x].values())) for x in body.inputs]
        for step in body.steps:
            (self._write_call if step.node is None else self._write_op)(step)
        wanted = outputs or [None] * len(body.outputs)
        outvars = [
            self._atom(x, to or x.dtype, None) for x, to in zip(body.outputs, wanted, strict=True)
        ]
        inner = getattr(body.jaxpr, "jaxpr", body.jaxpr)
        new = inner.replace(invars=invars, eqns=self.equations, outvars=outvars)
        return new if inner is body.jaxpr else JEX.ClosedJaxpr(new, body.jaxpr.consts)

    def _made_in(self, tensors: list[Tensor]) -> list[str | None]:
        return [self.plan.made_in.get(x, x.dtype) if self.plan else x.dtype for x in tensors]

    def _retyped(self, step: Step, dtypes: Dtypes) -> Any:
        pairs = zip(step.inputs, dtypes, strict=True)
        return step.equation.replace(
            invars=[self._atom(x, dtype, step.equation) for x, dtype in pairs],
            outvars=[*map(self._define, step.outputs, self._made_in(step.outputs))],
        )

    def _write_call(self, step: Step) -> None:
        inputs, outputs = list[str | None](), list[str | None]()
        if step.equation.primitive.name in OPEN:
            ((body,),) = step.bodies.values()
            inputs, outputs = self._made_in(body.inputs), self._made_in(step.outputs)
        params = dict(step.equation.params)
        for key, bodies in step.bodies.items():
            new = [
                _Writer(self.governor, self.flat, self.plan, x, inputs).write(outputs)
                for x in bodies
            ]
            params[key] = tuple(new) if key == "branches" else new[0]
        for key in params.keys() & _DERIVATIVES:
            params[key] = self._derivative(
                step, key, inputs[params.get("num_consts", 0) :], outputs
            )
        equation = self._retyped(step, inputs or [x.dtype for x in step.inputs])
        self.equations.append(equation.replace(params=params))

    def _derivative(self, step: Step, key: str, inputs: Dtypes, outputs: Dtypes) -> Any:
        """JAX traces a custom derivative only when it is needed."""
        governor, scopes, rule = self.governor, step.scopes, step.equation.params[key]

        def derivative(*args: Any) -> Any:
            if key == "bwd":
                return governor.call(rule.call_wrapped, scopes, *args)
            jaxpr, *rest = rule.call_wrapped(*args)
            if key == "fwd_jaxpr_thunk":
                return governor.rewritten(jaxpr, scopes), *rest
            # It takes and gives the values, and then the tangents that are not known to be zero.
            taken, given = (
                [*dtypes, *(x for x, is_zero in zip(dtypes, zeros, strict=True) if not is_zero)]
                for dtypes, zeros in ((inputs, args), (outputs, rest[1]))
            )
            floats = ([x if x in CASTABLE else None for x in side] for side in (taken, given))
            return governor.rewritten(jaxpr, scopes, *floats), *rest

        return linear_util.wrap_init(derivative, debug_info=rule.debug_info)

    def _write_op(self, step: Step) -> None:
        assert step.node is not None and self.governor.plans is not None
        own = self.plan.nodes[step.node] if self.plan else None
        dtypes = own.inputs if own else [x.dtype for x in step.inputs]
        equation = self._retyped(step, dtypes)
        primitive, params = equation.primitive.name, dict(equation.params)
        if primitive == "call_hi_primitive":
            warn(f"{type(params['_prim']).__name__} cannot be rewritten, so it runs as it is")
        if own and own.dtype and params.get("preferred_element_type") is not None:
            params["preferred_element_type"] = equation.outvars[0].aval.dtype
        equation = equation.replace(params=params)
        if primitive not in PRODUCTS or params["precision"] is not None or "float32" not in dtypes:
            self.equations.append(equation)
            return
        module = self.flat.module_of(step.scopes)
        wanted, on_cpu = (precision_for(x.of(module), primitive) for x in self.governor.plans)
        # A CPU takes any level, but refuses an algorithm that it lacks.
        if isinstance(wanted, tuple) or wanted == on_cpu:
            self.equations.append(equation.replace(params={**params, "precision": wanted}))
        else:
            self.equations += on_either(equation, wanted, on_cpu)

    def _define(self, tensor: Tensor, dtype: str | None) -> Any:
        self.atoms[tensor] = {dtype: JEX.Var(_aval(tensor, dtype))}
        return self.atoms[tensor][dtype]

    def _atom(self, tensor: Tensor, dtype: str | None, user: Any) -> Any:
        """The tensor in a dtype, to which it is cast the first time."""
        atoms = self.atoms[tensor]
        made = next(iter(atoms.values()))
        if dtype not in atoms and isinstance(made, JEX.Literal):
            aval = _aval(tensor, dtype)
            atoms[dtype] = JEX.Literal(np.asarray(made.val).astype(aval.dtype), aval)
        elif dtype not in atoms:
            aval = _aval(tensor, dtype)
            atoms[dtype] = JEX.Var(aval)
            user = user or next(reversed(self.equations), None)  # For its mesh and its names.
            self.equations.append(
                _new_equation(
                    [made],
                    [atoms[dtype]],
                    lax.convert_element_type_p,
                    {"new_dtype": aval.dtype, "weak_type": aval.weak_type, "sharding": None},
                    frozenset(),
                    user and user.source_info,
                    user and user.ctx,
                )
            )
        return atoms[dtype]


def _aval(tensor: Tensor, dtype: str | None) -> Any:
    if dtype == tensor.dtype:
        return tensor.source
    return tensor.source.update(dtype=jax.numpy.dtype(dtype), weak_type=False)


def _is_array(leaf: object) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray)


def _merged(leaves: list[Any], arrays: Any) -> list[Any]:
    fresh = iter(arrays)
    return [next(fresh) if _is_array(leaf) else leaf for leaf in leaves]
