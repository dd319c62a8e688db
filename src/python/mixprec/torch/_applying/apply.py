"""Putting a policy on a model, and taking it off again."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch._functorch import config as functorch_config

from mixprec import _core
from mixprec._errors import Error, hardware_name, warn, wrong_type
from mixprec._policies.policy import Policy, PolicyLike
from mixprec.torch._applying.governed import governance, governed_class, release
from mixprec.torch._applying.plan import Governing, plan_governing
from mixprec.torch._applying.report import Report, make_report
from mixprec.torch._state import torch_flags
from mixprec.torch._tensors import NARROW, dtype_named

_FUNCTORCH: Any = functorch_config
# What a PyTorch user can do about a finding.
_ADVICE = {
    "recipe_not_run": "; pass simulate= to see its effect, or give recipe_filters() to a library "
    "that runs it"
}


class _Globals:
    """The state of PyTorch that a policy sets outside the model."""

    def __init__(
        self, flags: torch_flags.Flags, dtypes: dict[str, torch.dtype], backward: object
    ) -> None:
        self.flags, self.dtypes, self.backward = flags, dtypes, backward

    @classmethod
    def now(cls) -> "_Globals":
        devices = ("cpu", "cuda", "xpu", "mps", "mtia", "maia", "xla")
        dtypes = {device: torch.get_autocast_dtype(device) for device in devices}
        return cls(torch_flags.snapshot(), dtypes, _FUNCTORCH.backward_pass_autocast)

    def write(self) -> None:
        torch_flags.write(self.flags)
        for device, dtype in self.dtypes.items():
            # An open region owns the dtype, and puts the one before it back when it ends.
            if not torch.is_autocast_enabled(device):
                torch.set_autocast_dtype(device, dtype)
        _FUNCTORCH.backward_pass_autocast = self.backward
        _forget_derived_state()


# The state before the first policy that is still applied, and then each policy's.
_layers: list[_Globals] = []
_in_force: list["Applied"] = []


class Applied:
    """A policy in force on a model. As a context manager, it is removed when the block ends."""

    __module__ = "mixprec.torch"

    def __init__(self, model: nn.Module, governing: Governing, wanted: _Globals) -> None:
        self._model, self._governing, self._wanted = model, governing, wanted
        self._not_held: list[str] = []

    def remove(self) -> None:
        """Restores the model's classes and PyTorch's flags. A second call does nothing."""
        if self not in _in_force:
            return
        _in_force.remove(self)
        for module in self._governing.duties:
            release(module)
        _layers.remove(self._wanted)
        (_layers[-1] if _in_force else _layers.pop()).write()

    def report(self) -> Report:
        """Which rules each module got, which have never fired, and what PyTorch cannot hold."""
        return make_report(self._governing, self._not_held)

    def __enter__(self) -> "Applied":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def apply(model: nn.Module, policy: PolicyLike, *, simulate: str | None = None) -> Applied:
    """Puts `model` under `policy` at once, and sets PyTorch's precision flags for the process.

    Call it once the model has its final dtype and parts. It warns of a pattern that matches
    nothing, and of a setting that has no effect on the model's device or that PyTorch cannot hold.

    With `simulate`, a chip's name, the linear layers are computed on the CPU as that chip would
    compute them under the policy, and PyTorch's flags stay as they are.
    """
    return put_in_force(unwrapped(model), Policy(policy), hardware_name(simulate), warn)


def put_in_force(
    model: nn.Module,
    policy: Policy,
    simulate: str | None,
    warn: Callable[[str], None] | None,
    opens_region: bool = False,
) -> Applied:
    """Without `warn`, nothing is checked for a warning or a report."""
    modules = set(model.modules())
    if any(map(governance, modules)) or any(modules & {*one._model.modules()} for one in _in_force):
        raise Error(
            "this model, or a part of it, already has a policy; "
            "call remove() on the result of apply(), or mixprec.torch.remove(model), first"
        )
    governing = plan_governing(model, policy, simulate, opens_region)
    resolved, before = governing.resolved, _Globals.now()
    unruled, device = resolved.model.unruled, resolved.target.device
    dtypes = dict((_layers or [before])[0].dtypes)
    dtype = dtype_named(unruled.default_dtype)
    if device in dtypes and dtype in NARROW and (unruled.names_dtype or simulate is not None):
        dtypes[device] = dtype
    flags = torch_flags.flags_for(unruled.as_policy()) if simulate is None else before.flags
    # A compiled backward pass would otherwise run float32 modules under the caller's autocast.
    backward = "off" if governing.duties else before.backward
    applied = Applied(model, governing, _Globals(flags, dtypes, backward))

    _layers.extend([applied._wanted] if _layers else [before, applied._wanted])
    _in_force.append(applied)
    try:
        make_class: Any = functools.cache(governed_class)
        for module, own in governing.duties.items():
            module.__class__ = make_class(type(module), own, "forward" in vars(module))
        applied._wanted.write()
        if warn is None:
            return applied
        matters, rest = _not_held(governing) if simulate is None else (governing.not_held, [])
        applied._not_held = matters + rest
        if any(other._wanted.flags != applied._wanted.flags for other in _in_force):
            warn("PyTorch has one set of precision flags, so this policy's replace another model's")
        for finding in resolved.model.findings:
            if finding.is_warning:
                warn(finding.message + _ADVICE.get(finding.kind, ""))
        for line in matters:
            warn(f"PyTorch cannot hold {line}")
    except BaseException:
        applied.remove()
        raise
    return applied


def remove(model: nn.Module) -> None:
    """Takes any policy off `model`. This also serves a copy or a pickle of a governed model."""
    modules = set(unwrapped(model).modules())
    for applied in [one for one in _in_force if one._model in modules]:
        applied.remove()
    for module in modules:
        release(module)
    _forget_derived_state()


def unwrapped(model: nn.Module) -> nn.Module:
    if not isinstance(model, nn.Module):
        raise wrong_type(model, "a torch.nn.Module as the first argument")
    while (
        isinstance(model, nn.parallel.DistributedDataParallel | nn.DataParallel)
        or "_orig_mod" in model._modules
    ):
        model = next(model.children())
    return model


def _forget_derived_state() -> None:
    """Casts and compiled code from before a change of policy must not be used after it."""
    torch.clear_autocast_cache()
    if "torch._dynamo" in sys.modules:
        torch.compiler.reset()


def _not_held(governing: Governing) -> tuple[list[str], list[str]]:
    """What PyTorch cannot hold: on the model's device, and elsewhere."""
    matters, rest = dict.fromkeys(governing.not_held), dict[str, None]()
    device = governing.resolved.target.device
    distinct = dict.fromkeys(governing.settings.values())
    wanted_and_held = [(governing.resolved.model.unruled, torch_flags.read_flags()._native)]
    wanted_and_held += [(one.plan, one.flags.as_held) for one in distinct if one.flags is not None]
    for plan, held in wanted_and_held:
        for answer in _core.lost_in_torch_flags(plan.as_policy(), held):
            section, _, name = answer.key.partition(".")
            if section in ("fp32_precision", "accumulation"):
                is_own = name.partition(".")[0] in (device, torch_flags.BACKENDS.get(device))
                (matters if is_own else rest)[f"{answer.key} = {answer.value}"] = None
    for settings in distinct:
        rules = settings.ops.rules if settings.ops is not None else {}
        matters.update({f"the op rule {label}": None for label, held in rules.items() if not held})
    return list(matters), list(rest)
