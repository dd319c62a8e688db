"""What a policy comes to for each module of a model. The rules are resolved once, here."""

import collections
import dataclasses

import torch
from torch import nn

from mixprec import _core
from mixprec._errors import Error, printable
from mixprec._policy import Policy
from mixprec.torch._devices import chip_of, devices_of
from mixprec.torch._flags import DeviceFlags
from mixprec.torch._ops import OpRules
from mixprec.torch._simulate import Simulated
from mixprec.torch._tensors import NARROW, dtype_named, narrow_storage
from mixprec.torch._usage import Tracked

# On a CPU these refuse a float32 input if their weights are stored in 16 bits.
_NORMS = (nn.LayerNorm, nn.GroupNorm, nn.RMSNorm, nn.modules.batchnorm._NormBase)


class Step(Tracked):
    """What the same rules make of some modules on one device. None leaves a thing as it is."""

    def __init__(
        self, view: Policy, device: str, example: str, has_ops: bool, simulates: bool
    ) -> None:
        super().__init__()
        self.example = example or "the model"
        own = Policy._of(view._native.module_settings(example))
        whole = view.for_module(example)
        self.enabled, dtype = own._native.autocast_settings(device)
        self.dtype = torch_dtype(dtype)
        # For a region that this turns on without a dtype of its own.
        self.default = torch_dtype(view._native.autocast_dtype(device))
        sets_flags = own.to_dict().keys() & {"fp32_precision", "accumulation"}
        self.flags = DeviceFlags(whole, device) if sets_flags and not simulates else None
        self.policy = whole
        has_own_ops = has_ops and whole._native.users_ops(device)
        self.ops = OpRules(whole, device, "cpu" if simulates else device) if has_own_ops else None
        # Whether to install `ops` even if it is None, in place of an enclosing module's.
        self.swaps_ops = has_ops
        self.opens = False  # Whether autocast goes on, unless the caller has a region.

    def is_idle(self) -> bool:
        return self.enabled is None and not (self.dtype or self.flags or self.ops or self.opens)


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """All that one module does around its own forward."""

    steps: dict[str, Step]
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

    def __deepcopy__(self, memo: object) -> "Plan":
        return self


@dataclasses.dataclass
class ModelPlan:
    device: str
    view: Policy
    """The policy on the chip of that device."""
    plans: dict[nn.Module, Plan]
    rules: dict[str, list[int]]
    """For each name, the rules that decide a setting."""
    steps: dict[str, Step]
    """For each name whose module got one, on the model's device."""
    complaints: list[str]
    not_held: list[str]
    settings_device: str
    """The device type whose settings apply: the model's, or that of a simulated chip."""
    simulated: dict[str, Simulated]


def torch_dtype(name: str | None) -> torch.dtype | None:
    dtype = None if name is None else dtype_named(name)
    if name is not None and dtype is None:
        raise Error(f"PyTorch cannot autocast to {name}; use float16, bfloat16 or float32")
    return dtype


def _view(policy: Policy, device: torch.device, not_held: list[str]) -> Policy:
    if not policy._native.hardware_sections():
        return policy
    try:
        return policy.for_hardware(chip_of(device) or "")
    except Error:
        not_held.append(f"the hardware sections on {device.type}, whose chip has no profile")
        return policy


def _steps(
    view: Policy, device: str, names: list[str], simulates: bool
) -> tuple[list[Step], list[list[int]], list[str]]:
    """Each name's step and deciding rules, and the complaints about the rules."""
    group_of, groups, complaints = view._native.report_modules(names)
    # Modules that the same rules match share a step, whichever of their patterns matched.
    examples = {tuple(rules): name for rules, _, name in reversed(groups)}
    has_ops = any(view._native.for_module(name).users_ops(device) for name in examples.values())
    steps = {key: Step(view, device, name, has_ops, simulates) for key, name in examples.items()}
    by_name = [steps[tuple(groups[group][0])] for group in group_of]
    if view._native.autocast_settings(device)[0]:
        by_name[0] = Step(view, device, "", has_ops, simulates)
        by_name[0].opens = True
    return by_name, [groups[group][1] for group in group_of], complaints


def plan_model(model: nn.Module, policy: Policy, chip: str | None = None) -> ModelPlan:
    # A module that is used in two places has two names.
    named = [(printable(name), one) for name, one in model.named_modules(remove_duplicate=False)]
    names = [name for name, _ in named]
    devices, not_held = devices_of(model), list[str]()
    device = devices[0].type
    if chip is None:
        views, settings_device = {one.type: _view(policy, one, not_held) for one in devices}, device
        found = {kind: _steps(view, kind, names, False) for kind, view in views.items()}
    elif all(tensor.is_cpu for tensor in model.parameters()):
        device, settings_device = "cpu", _core.device_type_of(chip)
        views = {device: policy.for_hardware(chip)}
        found = {device: _steps(views[device], settings_device, names, True)}
    else:
        raise Error("a simulation runs on the CPU; call model.cpu() first")
    own_steps, rules, complaints = found[device]

    chosen: dict[nn.Module, int] = {}
    for i, (name, module) in enumerate(named):
        other = chosen.setdefault(module, i)
        if rules[i] != rules[other]:
            chosen[module] = max(i, other, key=lambda one: rules[one][::-1])
            not_held.append(
                f"different rules for {names[other]} and {name}, which are one module; "
                f"it has those of {names[chosen[module]]}"
            )

    owners = collections.defaultdict(set)
    for module, i in chosen.items():
        for weight in module.parameters(recurse=False):
            owners[weight].add(own_steps[i].dtype)
    is_wide = {
        name: step.dtype is torch.float32 for name, step in zip(names, own_steps, strict=True)
    }
    storage = next((p.dtype for p in model.parameters() if p.dtype in NARROW), None)
    # The last module with weights gives the model's result, so it need not narrow that.
    last = ([name for name, one in named if one._parameters] or [""])[-1]

    plans: dict[nn.Module, Plan] = {}
    simulated: dict[str, Simulated] = {}
    made: dict[tuple[object, ...], Plan] = {}
    for module, i in chosen.items():
        name, steps = names[i], {kind: found[kind][0][i] for kind in found}
        guards = storage is not None and any(is_wide.values()) and isinstance(module, _NORMS)
        # With op rules anywhere, a module without any must still hide its parent's.
        parent = name.rpartition(".")[0]
        idle = all(step.is_idle() for step in steps.values()) and not (rules[i] or chip)
        if (idle and not guards) or type(module).forward is nn.Module.forward:
            continue
        reason = _cannot_govern(module)
        if reason is not None:
            not_held += [f"the rules for {name or 'the model'}, {reason}"] * bool(reason)
            continue
        is_outermost = is_wide[name] and not (name and _runs_wide(parent, is_wide, model))
        gives_result = not name or last == name or last.startswith(name + ".")
        traits = (
            any(len(owners[weight]) > 1 for weight in module.parameters()),
            (is_wide[name] or guards) and narrow_storage(module) is not None,
            storage if is_outermost and not gives_result else None,
            guards,
        )
        key = (*steps.values(), *traits)
        plans[module] = made.setdefault(key, Plan(steps, device, *traits))
        if chip is not None:
            simulated[name] = Simulated(steps[device].policy, chip, settings_device)
            plans[module] = dataclasses.replace(plans[module], simulated=simulated[name])

    got = {name: chosen[module] for name, module in named}
    return ModelPlan(
        device,
        views[device],
        plans,
        {name: rules[i] for name, i in got.items()},
        {name: own_steps[got[name]] for name, module in named if module in plans},
        complaints,
        not_held,
        settings_device,
        simulated,
    )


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
