"""Giving one float32 dot or convolution its precision."""

from typing import Any

import jax
from jax import lax
from jax.extend.core import Var

from mixprec import _core

PRODUCTS = ("dot_general", "ragged_dot_general", "conv_general_dilated")


def precision_for(plan: _core.ModulePlan, primitive: str) -> Any:
    """A product's `precision` argument: an algorithm, or a pair of levels."""
    answer = plan.conv if primitive == "conv_general_dilated" else plan.matmul
    translate = _core.to_xla if primitive == "dot_general" else _core.to_xla_level
    name = translate(answer).setting.jax_precision
    if name in lax.DotAlgorithmPreset.__members__:
        return lax.DotAlgorithmPreset[name]
    return (lax.Precision(name),) * 2


def on_either(equation: Any, wanted: Any, on_cpu: Any) -> list[Any]:
    """Equations in its place, with which the compiler picks the precision for its platform."""

    def using(precision: Any) -> Any:
        return lambda *xs: equation.primitive.bind(
            *xs, **{**equation.params, "precision": precision}
        )

    def either(*xs: Any) -> Any:
        return lax.platform_dependent(*xs, cpu=using(on_cpu), default=using(wanted))

    with equation.ctx.manager:
        jaxpr = jax.make_jaxpr(either)(*(x.aval for x in equation.invars)).jaxpr
    ours, theirs = (*jaxpr.invars, *jaxpr.outvars), (*equation.invars, *equation.outvars)
    new = dict(zip(ours, theirs, strict=True))
    return [
        one.replace(
            invars=[new.get(x, x) if isinstance(x, Var) else x for x in one.invars],
            outvars=[new.get(x, x) for x in one.outvars],
            source_info=equation.source_info,
        )
        for one in jaxpr.eqns
    ]
