"""What each of a model's modules has to do under a policy."""

import collections
import dataclasses

import torch
from torch import nn

from mixprec import _core
from mixprec._errors import Error, printable, shown
from mixprec._policies.policy import Policy
from mixprec.torch._applying import storage
from mixprec.torch._applying.recipes import linear_shape
from mixprec.torch._applying.seat import Duties, Seat, Traits
from mixprec.torch._applying.settings import Resolved, Settings, Target
from mixprec.torch._applying.survey import gathered_dtypes
from mixprec.torch._simulating.layer import Simulated, Simulation
from mixprec.torch._state.devices import chip_of, devices_of
from mixprec.torch._tensors import name_of

# The kinds of product in PyTorch's own layers. Where a library lacks a kernel, it uses matmul.
_LAYERS = {
    (nn.Linear, nn.Bilinear, nn.RNNCellBase): ("matmul",),
    (nn.modules.conv._ConvNd,): ("conv", "matmul"),
    (nn.RNNBase,): ("rnn", "matmul"),
}
_FUSED = (nn.TransformerEncoder, nn.TransformerEncoderLayer)

_Named = list[tuple[str, nn.Module]]


@dataclasses.dataclass
class Governing:
    """How one model is put under a policy. It has no hold on the model."""

    resolved: Resolved
    """For the device that it is on."""
    not_held: list[str]
    findings: list[_core.Finding] = dataclasses.field(default_factory=list)
    settings: dict[str, Settings] = dataclasses.field(default_factory=dict)
    """For each name."""
    elsewhere: list[Settings] = dataclasses.field(default_factory=list)
    """Those for the devices to which it may be moved."""
    with_tensors: set[Settings] = dataclasses.field(default_factory=set)
    simulated: dict[str, Simulated] = dataclasses.field(default_factory=dict)


def plan_governing(
    model: nn.Module, policy: Policy, simulation: Simulation | None, opens_region: bool
) -> tuple[Governing, dict[nn.Module, Seat]]:
    # A module that is used in two places has two names.
    named = [(printable(name), one) for name, one in model.named_modules(remove_duplicate=False)]
    names = [name for name, _ in named]
    not_held: list[str] = []
    simulate = None if simulation is None else simulation.chip
    if simulate is None:
        views = {one.type: _on_chip(policy, one, not_held) for one in devices_of(model)}
    elif all(tensor.is_cpu for tensor in model.parameters()):
        views = {"cpu": policy}
    else:
        raise Error("a simulation runs on the CPU; call model.cpu() first")
    resolved = [
        Resolved(view, Target(device, simulate, opens_region), names)
        for device, view in views.items()
    ]
    governing = Governing(resolved[0], not_held)
    by_device = {one.target.device: one.settings() for one in resolved}
    listed = by_device[resolved[0].target.device]
    positions = _ruling_positions(named, listed, not_held)
    own = {module: listed[position] for module, position in positions.items()}
    governing.settings = {name: own[module] for name, module in named}
    governing.elsewhere = [
        x for one in resolved[1:] for x in dict.fromkeys(by_device[one.target.device])
    ]
    governing.with_tensors = {own[one] for one in own if any(storage.own_tensors(one))}
    tensors = _Tensors(own)
    gathered = gathered_dtypes(model)
    governing.findings = (
        resolved[0].resolve([tensors.described(*pair, gathered) for pair in named]).findings
    )

    seats, shared = {}, dict[object, Duties]()
    holding_others = _holding_others(own, tensors)
    for module, position in positions.items():
        name = names[position]
        reason = _cannot_govern(module)
        if reason is not None:
            if reason and (own[module].rules or (not name and resolved[0].opens)):
                not_held.append(f"the rules for {shown(name) or 'the model'}, {reason}")
            if simulation is not None and isinstance(module, torch.jit.ScriptModule):
                governing.simulated[name] = Simulated(name, own[module], simulation)
                governing.simulated[name].leave_out_script(module)
            continue
        settings = {device: one[position] for device, one in by_device.items()}
        traits = _traits(module, module is model, module in holding_others, tensors)
        duties = shared.setdefault((traits, *settings.values()), Duties(settings, traits))
        if simulation is not None:
            governing.simulated[name] = Simulated(name, own[module], simulation)
            duties = Duties(settings, traits, governing.simulated[name])
        seats[module] = Seat(duties, tensors.held(module))
    return governing, seats


def _on_chip(policy: Policy, device: torch.device, not_held: list[str]) -> Policy:
    if not policy._native.hardware_sections():
        return policy
    try:
        return policy.for_hardware(chip_of(device) or "")
    except Error:
        not_held.append(f"the hardware sections on {device.type}, whose chip has no profile")
        return policy


def _ruling_positions(
    named: _Named, settings: list[Settings], not_held: list[str]
) -> dict[nn.Module, int]:
    """For each module, the position of its name whose rules it gets: the one with the latest."""
    chosen: dict[nn.Module, int] = {}
    for position, (name, module) in enumerate(named):
        other = chosen.setdefault(module, position)
        if settings[position].rules != settings[other].rules:
            chosen[module] = max(position, other, key=lambda one: settings[one].rules[::-1])
            not_held.append(
                f"different rules for {shown(named[other][0])} and {shown(name)}, which are one "
                f"module; it has those of {shown(named[chosen[module]][0])}"
            )
    return chosen


class _Tensors:
    """The storage of a model's tensors, each of which may have several owners."""

    def __init__(self, settings: dict[nn.Module, Settings]) -> None:
        self.settings = settings
        owners = collections.defaultdict(list)
        found = [
            (module, name, tensor, storage.identity(tensor))
            for module in settings
            for name, tensor in storage.own_tensors(module)
        ]
        for module, _, _, memory in found:
            owners[memory].append(settings[module])
        self.tables: dict[nn.Module, dict[str, storage.Table]] = collections.defaultdict(dict)
        self.sharing: set[nn.Module] = set()
        for module, name, tensor, memory in found:
            table = storage.widest(one.storage for one in owners[memory])
            is_free = storage.is_plain(tensor) and storage.fits(tensor, table[tensor.dtype])
            self.tables[module][name] = table if is_free else storage.AS_GIVEN
            if len({(one.dtype, one.plan.storage) for one in owners[memory]}) > 1:
                self.sharing.add(module)

    def held(self, module: nn.Module) -> storage.Held | None:
        tables = {k: x for k, x in self.tables[module].items() if x != storage.AS_GIVEN}
        stock = {name: x.dtype for name, x in storage.own_tensors(module) if name in tables}
        return storage.Held(tables, stock) if tables else None

    def differs(self, module: nn.Module) -> bool:
        """Whether some tensor cannot have the module's own storage."""
        return any(one != self.settings[module].storage for one in self.tables[module].values())

    def described(
        self, name: str, module: nn.Module, gathered: dict[nn.Module, torch.dtype]
    ) -> _core.Module:
        """With the dtype of a tensor that the module's storage would change."""
        wanted, stored, buffers, is_kept = self.settings[module].storage, None, None, False
        for key, tensor in storage.own_tensors(module) if wanted is not storage.AS_GIVEN else ():
            is_buffer = key in module._buffers
            dtype = tensor.dtype if is_buffer else gathered.get(module, tensor.dtype)
            if wanted[dtype] is dtype:
                continue
            if self.tables[module][key][dtype] is not wanted[dtype]:
                stored, is_kept = name_of(dtype), True
            elif not is_buffer:
                stored = stored or name_of(dtype)
            elif not tensor.is_meta and not torch.equal(tensor, tensor.round()):
                buffers = name_of(dtype)  # Masks, counts and empty caches have lost nothing.
        return _core.Module(name, linear_shape(module), stored, buffers, is_kept)


def _holding_others(settings: dict[nn.Module, Settings], tensors: _Tensors) -> set[nn.Module]:
    """The modules of which some part has other settings. `settings` has parents first."""
    found: set[nn.Module] = set()
    for module, own in reversed(settings.items()):
        children = module.children()
        if tensors.differs(module) or any(x in found or settings[x] is not own for x in children):
            found.add(module)
    return found


def _traits(module: nn.Module, is_root: bool, holds_others: bool, tensors: _Tensors) -> Traits:
    is_leaf = not module._modules
    is_plain = is_leaf and type(module).__module__.startswith("torch.nn.modules.")
    is_plain = is_plain and "forward" not in vars(module)
    kinds = next((found for layers, found in _LAYERS.items() if isinstance(module, layers)), ())
    if not kinds and not is_plain:
        # A leaf with only vectors is a norm or its like. The mode catches what this guess misses.
        rank = max((x.dim() for x in module._parameters.values() if x is not None), default=2)
        kinds = ("conv", "matmul") if rank > 2 else () if is_leaf and rank < 2 else ("matmul",)
    return Traits(
        kinds,
        is_root,
        is_plain,
        holds_others,
        shares_weights=module in tensors.sharing,
        borrows=isinstance(module, nn.Embedding) and module in tensors.sharing,
        has_fused_path=holds_others and isinstance(module, _FUSED),
    )


def _cannot_govern(module: nn.Module) -> str | None:
    """Why not, or "" for a wrapper whose one child is governed in its place."""
    if "_orig_mod" in module._modules:
        return ""
    if isinstance(module, torch.jit.ScriptModule):
        return "which is TorchScript"
    if isinstance(module, nn.modules.lazy.LazyModuleMixin):
        return "which is lazy; run the model once first"
    return None
