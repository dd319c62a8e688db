"""Putting a policy on a model, and taking it off again."""

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable, Iterable

import torch
from torch import nn

from mixprec import _core
from mixprec._errors import Error, boolean, hardware_name, warn, wrong_type
from mixprec._policies.policy import Policy, PolicyLike
from mixprec.torch._applying import mending, storage
from mixprec.torch._applying.classes import govern, governed_class, release
from mixprec.torch._applying.plan import Governing, plan_governing
from mixprec.torch._applying.report import Report, make_report
from mixprec.torch._applying.seat import Seat, holding, seat_of
from mixprec.torch._applying.survey import survey
from mixprec.torch._applying.usage import trace_only_inline
from mixprec.torch._simulating.layer import Simulation
from mixprec.torch._state import claims, process, torch_flags

trace_only_inline("mixprec.torch.")

# What a PyTorch user can do about a finding.
_ADVICE = {
    "recipe_not_run": "; pass simulate= to see its effect, or give recipe_filters() to a library "
    "that runs it",
    "rounded_buffers": "; load the model in float32, and cast it after apply",
}


class _Hold:
    """What `remove` has to undo. It refers to no module, so a model that is dropped is freed."""

    def __init__(self, model: nn.Module) -> None:
        self.model = weakref.ref(model)
        self.seats = weakref.WeakKeyDictionary[nn.Module, weakref.ref[Seat]]()
        self.undo = contextlib.ExitStack()

    def remove(self) -> None:
        self.undo.close()
        # A module may have been released by itself since, and have another policy by now.
        _release([module for module, seat in self.seats.items() if seat() is seat_of(module)])
        self.seats.clear()


# By the plan of each model, which lives as long as some module has it.
_holds: "weakref.WeakKeyDictionary[object, _Hold]" = weakref.WeakKeyDictionary()


class Applied:
    """A policy in force on a model. As a context manager, it is removed when the block ends."""

    __module__ = "mixprec.torch"

    def __init__(self, governing: Governing, hold: _Hold) -> None:
        self._governing, self._hold = governing, hold
        self._not_held: list[str] = []

    def remove(self) -> None:
        """Restores the model's classes and dtypes, and PyTorch's flags. It acts only once."""
        self._hold.remove()

    def report(self) -> Report:
        """Which rules each module got, which have never fired, and what PyTorch cannot hold."""
        return make_report(self._governing, self._not_held)

    def __enter__(self) -> "Applied":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def apply(
    model: nn.Module, policy: PolicyLike, *, simulate: str | None = None, exact: bool = True
) -> Applied:
    """Puts `model` under `policy` at once, and sets PyTorch's precision flags for the process.

    Call it once the model has its parts. It changes the dtypes of parameters and buffers in place,
    and they keep them when the model is cast. It warns of a pattern that matches nothing, and of a
    setting that has no effect on the model's device or that PyTorch cannot hold.

    With `simulate`, a chip's name, the model runs on the CPU as that chip would run it under the
    policy, and PyTorch's flags stay as they are. With `exact=False` the operands are rounded as the
    chip rounds them, but PyTorch adds their products unless the chip's sums would matter.
    """
    simulation = Simulation(hardware_name(simulate), boolean(exact, "exact"))
    applied = put_in_force(
        unwrapped(model), Policy(policy), None if simulate is None else simulation, warn
    )
    applied._hold.undo.callback(simulation.weights.clear)
    return applied


def put_in_force(
    model: nn.Module,
    policy: Policy,
    simulation: Simulation | None,
    warn: Callable[[str], None] | None,
    *,
    opens_region: bool = False,
    is_trial: bool = False,
) -> Applied:
    """A trial leaves the model's own parameters and the process's flags alone.

    Without `warn`, nothing is checked for a warning or a report.
    """
    if any(seat_of(module) is not None for module in model.modules()):
        raise Error(
            "this model, or a part of it, already has a policy; "
            "call remove() on the result of apply(), or mixprec.torch.remove(model), first"
        )
    governing, seats = plan_governing(model, policy, simulation, opens_region)
    resolved, hold = governing.resolved, _Hold(model)
    applied = Applied(governing, hold)
    flags = None if is_trial or resolved.flags is None else resolved.flags.flags
    try:
        layer = process.Layer(resolved, flags)
        hold.undo.callback(layer.remove)
        # The model holds on to its plan even if it cannot have a seat.
        hold.undo.callback(weakref.finalize(model, id, resolved).detach)
        # A warning can be an error, so those come before the model is changed.
        if warn is not None:
            matters, rest = _not_held(governing, layer.held)
            applied._not_held = matters + rest
            for finding in governing.findings:
                if finding.is_warning:
                    warn(finding.message + _ADVICE.get(finding.kind, ""))
            for line in matters:
                warn(f"PyTorch cannot hold {line}")
        class_for = functools.cache(governed_class)
        hold.seats.update({module: weakref.ref(seat) for module, seat in seats.items()})
        for module, seat in seats.items():
            govern(module, seat, class_for)
        survey(model)
        _expect_switches(seats)
        if is_trial:
            hold.undo.enter_context(storage.borrowed(holding(seats)))
        else:
            storage.store(holding(seats))
            _holds[resolved] = hold
        _forget_derived_state()
    except BaseException:
        applied.remove()
        raise
    return applied


def remove(model: nn.Module) -> None:
    """Takes any policy off `model`. This also serves a copy or a pickle of a governed model."""
    modules = set(unwrapped(model).modules())
    for hold in list(_holds.values()):
        # A wrapper such as peft's can be gone, while the model that it held is still in use.
        root = hold.model()
        if root in modules or (root is None and not modules.isdisjoint(hold.seats)):
            hold.remove()
    _release(modules)


def _release(modules: Iterable[nn.Module]) -> None:
    seats = {module: seat for module in modules if (seat := seat_of(module)) is not None}
    held = holding(seats)
    held += [pair for module, own in held for pair in own.successors(module)]
    storage.store(held, restores=True)
    for module in seats:
        release(module)
    for duties in {seat.duties for seat in seats.values()}:
        for settings in duties.settings.values():
            # A copy that still has the plan is added again when it runs.
            claims.switching.discard(settings.resolved)
            mending.users.discard(settings.resolved)
    if seats:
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


def _expect_switches(seats: dict[nn.Module, Seat]) -> None:
    """Lets threads that start together know of a module's flags before the first switch."""
    with claims.alone():
        for duties, device in {(seat.duties, seat.device) for seat in seats.values()}:
            settings = duties.settings[device]
            if not torch_flags.in_force(settings.wanted(duties.traits.kinds)):
                claims.switching.add(settings.resolved)


def _not_held(governing: Governing, in_process: _core.Policy | None) -> tuple[list[str], list[str]]:
    """What PyTorch cannot hold: on the model's device, and elsewhere."""
    matters, rest = dict.fromkeys(governing.not_held), dict[str, None]()
    resolved = governing.resolved
    if resolved.flags is None:
        return list(matters), []
    device = resolved.target.device
    distinct = dict.fromkeys(governing.settings.values())
    wanted_and_held = [(resolved.unruled, in_process or resolved.flags.as_held)]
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
