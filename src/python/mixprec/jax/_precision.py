"""Giving one float32 dot or convolution its precision."""

from typing import Any

import jax
from jax import lax

from mixprec import _core
from mixprec._policy import Policy

_NODES = {
    "dot_general": "xla.matmul",
    "ragged_dot_general": "xla.matmul",
    "conv_general_dilated": "xla.conv",
}


def precisions(policy: Policy, chip: str | None, primitive: str) -> tuple[Any, Any] | None:
    """A product's `precision`, and the one to use if it is compiled for a CPU instead."""
    if primitive not in _NODES:
        return None
    translate = _core.to_xla if primitive == "dot_general" else _core.to_xla_level

    def setting(on: str | None) -> Any:
        name = translate(_core.precision_on(policy._native, _NODES[primitive], on))[0][2]
        if name in lax.DotAlgorithmPreset.__members__:
            return lax.DotAlgorithmPreset[name]
        return (lax.Precision(name),) * 2

    wanted = setting(chip)
    # A CPU takes any level, but refuses an algorithm that it lacks.
    return wanted, wanted if isinstance(wanted, tuple) else setting("host")


def on_either(equation: Any, avals: list[Any], wanted: Any, on_cpu: Any) -> Any:
    """A jaxpr for the equation, in which the compiler picks the precision for its platform."""

    def using(precision: Any) -> Any:
        return lambda *xs: equation.primitive.bind(
            *xs, **{**equation.params, "precision": precision}
        )

    def either(*xs: Any) -> Any:
        return lax.platform_dependent(*xs, cpu=using(on_cpu), default=using(wanted))

    return jax.make_jaxpr(either)(*avals).jaxpr
