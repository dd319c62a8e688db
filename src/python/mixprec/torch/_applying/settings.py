"""The plans that C++ resolves, in PyTorch's terms."""

import dataclasses
from typing import Any

import torch

from mixprec import _core
from mixprec._policies.policy import Policy
from mixprec.torch._applying.ops import OpRules, ruled_ops
from mixprec.torch._applying.usage import Tracked, by_token, while_tracing
from mixprec.torch._state import regions
from mixprec.torch._state.torch_flags import DeviceFlags
from mixprec.torch._tensors import NARROW, dtype_named


@dataclasses.dataclass(frozen=True)
class Target:
    """Where a model runs, and how."""

    device: str
    """The type of the device that has its tensors."""
    simulate: str | None
    opens_region: bool


class Resolved:
    """A model's plan for one target. A pickle has only what that was resolved from."""

    def __init__(
        self,
        policy: Policy,
        target: Target,
        names: list[str],
        modules: list[_core.Module] | None = None,
    ) -> None:
        """`modules` are the named ones with their shapes and dtypes, which only findings need."""
        self.policy, self.target, self.names = policy, target, names
        self.chip = policy._chip_or_none(target.simulate)
        self.model = _core.resolve(
            policy._native,
            modules or [_core.Module(name) for name in names],
            device=target.device if self.chip is None else None,
            hardware=self.chip,
            opens_region=target.opens_region,
            lacks_recipes=self.chip is None,
            keeps_storage=True,
        )
        plans = self.model.plans
        self.plans = [plans[position] for position in self.model.plan_of]
        self.has_op_rules = any(ruled_ops(plan) for plan in plans)

    def __reduce__(self) -> tuple[Any, ...]:
        return Resolved, (self.policy, self.target, self.names)

    def settings(self) -> list["Settings"]:
        """For each name. Modules that the same rules match share theirs, but not with the model."""
        shared: dict[tuple[int, ...], Settings] = {}
        found = [Settings(self, 0)]
        for position, plan in enumerate(self.plans[1:], 1):
            rules = tuple(plan.matching)
            if rules not in shared:
                shared[rules] = Settings(self, position)
            found.append(shared[rules])
        return found


class Settings(Tracked):
    """The plan of the module at a position among the names. Position 0 is the model itself."""

    def __init__(self, resolved: Resolved, position: int) -> None:
        super().__init__()
        self.resolved, self.position = resolved, position
        self.plan = plan = resolved.plans[position]
        self.example = resolved.names[position] or "the model"
        # Whether autocast goes on here, unless the caller has a region.
        self.opens = position == 0 and resolved.model.unruled.region.is_open
        self.dtype = dtype_named(plan.dtype)
        self.is_wide = self.dtype is torch.float32 or (self.opens and plan.region.is_full_precision)
        sets_flags = plan.has_own_flags and resolved.chip is None
        self.flags = DeviceFlags(plan.as_policy(), resolved.target.device) if sets_flags else None
        self.ops = OpRules(plan, resolved.target.device) if ruled_ops(plan) else None
        # Whether to install `ops` even if it is None, in place of an enclosing module's.
        self.swaps_ops = resolved.has_op_rules
        self.states: dict[tuple[regions.State, bool], regions.State] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Settings, (self.resolved, self.position)

    def is_idle(self) -> bool:
        return not (self.plan.rules or self.ops or self.opens)

    def state_inside(self, outside: regions.State, shares_weights: bool) -> regions.State:
        """PyTorch's autocast state for the region that the plan gives."""
        is_on, outer_dtype, caches = outside
        around = regions.region_of(regions.dtype_if_on(outside))
        region = self.plan.inside(self.resolved.model.entered(around) if self.opens else around)
        dtype = dtype_named(region.dtype) or outer_dtype
        if is_on and region == around and self.dtype is None:
            return outside
        if region.is_full_precision:
            return regions.FLOAT32
        if region.is_open:
            return True, dtype, caches and not (shares_weights and dtype is not outer_dtype)
        if dtype in NARROW:
            return False, dtype, caches
        if outside == regions.FLOAT32:
            return False, dtype_named(self.plan.default_dtype) or dtype, True
        return False, outer_dtype, caches


@while_tracing
def state_inside(token: int, outside: regions.State, shares_weights: bool) -> regions.State:
    """Settings.state_inside, remembered, for a module that is being called."""
    settings: Settings = by_token(token)
    key = outside, shares_weights
    if key not in settings.states:
        settings.used.add("called")
        settings.states[key] = settings.state_inside(*key)
    return settings.states[key]
