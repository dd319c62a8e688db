"""Which of a model's modules need governing, and what each does around its forward."""

import collections
import dataclasses

import torch
from torch import nn

from mixprec import _core
from mixprec._errors import Error, printable
from mixprec._policies.policy import Policy
from mixprec.torch._applying.recipes import linear_shape
from mixprec.torch._applying.settings import Resolved, Settings, Target
from mixprec.torch._applying.simulate import Simulated
from mixprec.torch._state.devices import chip_of, devices_of
from mixprec.torch._tensors import NARROW, narrow_storage

# On a CPU these refuse a float32 input if their weights are stored in 16 bits.
_NORMS = (nn.LayerNorm, nn.GroupNorm, nn.RMSNorm, nn.modules.batchnorm._NormBase)

_Named = list[tuple[str, nn.Module]]


@dataclasses.dataclass(frozen=True, eq=False)
class Duties:
    """All that one module does around its own forward."""

    settings: dict[str, Settings]
    """For each type of device to which it may be moved."""
    device: str
    """Where it runs when its arguments do not show that."""
    shares_weights: bool = False
    """With a module under other rules, which may have cached them in another dtype."""
    has_narrow_weights: bool = False
    narrow_result: torch.dtype | None = None
    """What a float32 module gives back when no autocast would mend the dtypes after it."""
    takes_float32: bool = False
    """A norm that a float32 module's result can reach."""
    simulated: Simulated | None = None

    def __deepcopy__(self, memo: object) -> "Duties":
        return self


@dataclasses.dataclass
class Governing:
    """How one model is put under a policy."""

    resolved: Resolved
    """For the device that it is on."""
    not_held: list[str]
    duties: dict[nn.Module, Duties] = dataclasses.field(default_factory=dict)
    rules: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    """For each name, the rules that decide a setting."""
    settings: dict[str, Settings] = dataclasses.field(default_factory=dict)
    """For each name whose module is governed."""
    simulated: dict[str, Simulated] = dataclasses.field(default_factory=dict)


def plan_governing(
    model: nn.Module, policy: Policy, simulate: str | None, opens_region: bool
) -> Governing:
    # A module that is used in two places has two names.
    named = [(printable(name), one) for name, one in model.named_modules(remove_duplicate=False)]
    names, described = [name for name, _ in named], [_described(*pair) for pair in named]
    not_held: list[str] = []
    if simulate is None:
        views = {one.type: _on_chip(policy, one, not_held) for one in devices_of(model)}
    elif all(tensor.is_cpu for tensor in model.parameters()):
        views = {"cpu": policy}
    else:
        raise Error("a simulation runs on the CPU; call model.cpu() first")
    resolved = [
        Resolved(view, Target(device, simulate, opens_region), names, described)
        for device, view in views.items()
    ]
    governing = Governing(resolved[0], not_held)
    _add_duties(governing, model, named, {one.target.device: one.settings() for one in resolved})
    return governing


def _described(name: str, module: nn.Module) -> _core.Module:
    tensors = (*module.parameters(recurse=False), *module.buffers(recurse=False))
    stored = next((str(x.dtype) for x in tensors if x.dtype in (torch.float32, *NARROW)), None)
    return _core.Module(name, linear_shape(module), stored)


def _on_chip(policy: Policy, device: torch.device, not_held: list[str]) -> Policy:
    if not policy._native.hardware_sections():
        return policy
    try:
        return policy.for_hardware(chip_of(device) or "")
    except Error:
        not_held.append(f"the hardware sections on {device.type}, whose chip has no profile")
        return policy


def _ruling_positions(governing: Governing, named: _Named) -> dict[nn.Module, int]:
    """For each module, the position of its name whose rules it gets: the one with the latest."""
    names, rules = governing.resolved.names, [plan.rules for plan in governing.resolved.plans]
    chosen: dict[nn.Module, int] = {}
    for position, (name, module) in enumerate(named):
        other = chosen.setdefault(module, position)
        if rules[position] != rules[other]:
            chosen[module] = max(position, other, key=lambda one: rules[one][::-1])
            governing.not_held.append(
                f"different rules for {names[other]} and {name}, which are one module; "
                f"it has those of {names[chosen[module]]}"
            )
    governing.rules = {name: rules[chosen[module]] for name, module in named}
    return chosen


def _add_duties(
    governing: Governing, model: nn.Module, named: _Named, by_device: dict[str, list[Settings]]
) -> None:
    names, target = governing.resolved.names, governing.resolved.target
    own = by_device[target.device]
    chosen = _ruling_positions(governing, named)
    owners = collections.defaultdict(set)
    for module, position in chosen.items():
        for weight in module.parameters(recurse=False):
            owners[weight].add(own[position].dtype)
    is_wide = {name: settings.is_wide for name, settings in zip(names, own, strict=True)}
    storage = next((p.dtype for p in model.parameters() if p.dtype in NARROW), None)
    guards_norms = storage is not None and any(is_wide.values())
    # The last module with weights gives the model's result, so it need not narrow that.
    last = ([name for name, one in named if one._parameters] or [""])[-1]

    shared: dict[tuple[object, ...], Duties] = {}
    for module, position in chosen.items():
        name = names[position]
        settings = {device: listed[position] for device, listed in by_device.items()}
        guards = guards_norms and isinstance(module, _NORMS)
        is_idle = all(one.is_idle() for one in settings.values()) and target.simulate is None
        if (is_idle and not guards) or type(module).forward is nn.Module.forward:
            continue
        reason = _cannot_govern(module)
        if reason is not None:
            governing.not_held += [f"the rules for {name or 'the model'}, {reason}"] * bool(reason)
            continue
        parent = name.rpartition(".")[0]
        is_outermost = is_wide[name] and not (name and _runs_wide(parent, is_wide, model))
        gives_result = not name or last == name or last.startswith(name + ".")
        traits = (
            any(len(owners[weight]) > 1 for weight in module.parameters()),
            (is_wide[name] or guards) and narrow_storage(module) is not None,
            storage if is_outermost and not gives_result else None,
            guards,
        )
        duties = shared.setdefault(
            (*settings.values(), *traits), Duties(settings, target.device, *traits)
        )
        if target.simulate is not None:
            governing.simulated[name] = Simulated(own[position])
            duties = dataclasses.replace(duties, simulated=governing.simulated[name])
        governing.duties[module] = duties
    governing.settings = {name: own[chosen[one]] for name, one in named if one in governing.duties}


def _runs_wide(name: str, is_wide: dict[str, bool], model: nn.Module) -> bool:
    """Whether the nearest module at or above `name` that has a forward is a float32 one."""
    while name and type(model.get_submodule(name)).forward is nn.Module.forward:
        name = name.rpartition(".")[0]
    return is_wide[name]


def _cannot_govern(module: nn.Module) -> str | None:
    """Why not, or "" for a wrapper whose one child is governed in its place."""
    if "_orig_mod" in module._modules:
        return ""
    if isinstance(module, torch.jit.ScriptModule):
        return "which is TorchScript"
    if isinstance(module, nn.modules.lazy.LazyModuleMixin):
        return "which is lazy; run the model once first"
    return None
