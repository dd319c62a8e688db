"""Policies for JAX functions. They take its settings for xla, or else those that it turns on."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from mixprec import _core
from mixprec._errors import Error, wrong_type
from mixprec._policies.policy import Policy, PolicyLike
from mixprec.jax._rewrite import Governor
from mixprec.jax._state import call_with_state

__all__ = ["autocast", "fp32_precision"]


def autocast(
    function: Callable[..., Any], policy: PolicyLike, *, hardware: str | None = None
) -> Callable[..., Any]:
    """`function`, computed as in an autocast region of the policy's dtype for xla.

    Its results keep their dtypes. Module rules match the modules of flax and equinox, and the names
    of `jax.named_scope`. `hardware` is the chip that will run it, by default the attached one.
    The policy is read now. The function is traced on every call, so put the result under `jax.jit`.
    """
    return _wrapped(function, policy, hardware, casts=True)


def fp32_precision(
    function: Callable[..., Any], policy: PolicyLike, *, hardware: str | None = None
) -> Callable[..., Any]:
    """As autocast(), but it casts nothing: it only sets the precision of float32 products."""
    return _wrapped(function, policy, hardware, casts=False)


def _wrapped(
    function: Callable[..., Any], policy: PolicyLike, hardware: str | None, *, casts: bool
) -> Callable[..., Any]:
    if not callable(function):
        raise wrong_type(function, "a function as the first argument")
    policy = Policy(policy)
    chip = _attached_chip(policy) if hardware is None else policy._chip(hardware)

    # Without `updated`, a jitted function's own methods would show through and skip the policy.
    @functools.wraps(function, updated=())
    def governed(*args: Any, **kwargs: Any) -> Any:
        call = Governor(policy, chip, casts).call
        return call_with_state(lambda f: functools.partial(call, f, ()), function, args, kwargs)

    return governed


def _attached_chip(policy: Policy) -> _core.Hardware | None:
    device = jax.devices()[0]
    try:
        return None if device.platform == "cpu" else policy._chip(device.device_kind)
    except Error:
        return None
