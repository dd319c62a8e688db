"""The plans that C++ resolves, in PyTorch's terms."""

import dataclasses
from typing import Any

from mixprec import _core
from mixprec._errors import shown, warn
from mixprec._policies.policy import Policy
from mixprec.torch._applying import storage
from mixprec.torch._applying.ops import OpRules, ruled_ops
from mixprec.torch._applying.usage import Tracked
from mixprec.torch._state import process, torch_flags
from mixprec.torch._tensors import NARROW, dtype_named

# What a module has been seen to do.
CALLED = "called"
IN_REGION = "in a region"


@dataclasses.dataclass(frozen=True)
class Target:
    """Where a model runs, and how."""

    device: str
    """The type of the device that has its tensors."""
    simulate: str | None
    opens_region: bool


class Resolved(Tracked):
    """A model's plan for one target. A pickle has only what that was resolved from."""

    def __init__(self, policy: Policy, target: Target, names: list[str]) -> None:
        super().__init__()
        self.policy, self.target, self.names = policy, target, names
        self.chip = policy._chip_or_none(target.simulate)
        self.model = self.resolve([_core.Module(name) for name in names])
        self.unruled, plans = self.model.unruled, self.model.plans
        self.plan_of = self.model.plan_of
        self.opens = self.unruled.region.is_open
        self.opens_wide = self.unruled.region.is_full_precision
        self.flags = None
        if self.chip is None:
            self.flags = torch_flags.DeviceFlags(self.unruled.as_policy(), target.device)
        self.has_op_rules = any(ruled_ops(plan) for plan in plans)
        # The 16-bit dtypes that the policy brings into the model.
        given = {dtype_named(name) for p in plans for name in (p.region.dtype, p.dtype, p.storage)}
        for plan in plans if self.has_op_rules else ():
            given |= OpRules(plan, target.device).fixed_dtypes
        self.narrow_dtypes = tuple(dtype for dtype in NARROW if dtype in given)
        self.stores_narrow = any(dtype_named(plan.storage) in NARROW for plan in plans)
        is_all_wide = all(p.region.is_full_precision and p.storage == "float32" for p in plans)
        # Whether dtypes can meet that do not in the stock model.
        self.mixes = bool(self.narrow_dtypes) or (
            not is_all_wide and (given != {None} or self.has_op_rules)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Resolved, (self.policy, self.target, self.names)

    def resolve(self, modules: list[_core.Module]) -> _core.ModelPlan:
        """The findings follow from what `modules` say of their shapes and dtypes."""
        return _core.resolve(
            self.policy._native,
            modules,
            device=self.target.device if self.chip is None else None,
            hardware=self.chip,
            opens_region=self.target.opens_region,
            lacks_recipes=self.chip is None,
        )

    def settings(self) -> list["Settings"]:
        """For each name. Modules that the same rules match share theirs."""
        by_rules: dict[tuple[int, ...], Settings] = {}
        plans, by_plan = self.model.plans, dict[int, Settings]()
        for position, index in enumerate(self.plan_of):
            if index not in by_plan:
                rules = tuple(plans[index].matching)
                if rules not in by_rules:
                    by_rules[rules] = Settings(self, position, plans[index])
                by_plan[index] = by_rules[rules]
        return [by_plan[index] for index in self.plan_of]


class Settings(Tracked):
    """The plan of the module at a position among the names."""

    def __init__(
        self, resolved: Resolved, position: int, plan: _core.ModulePlan | None = None
    ) -> None:
        super().__init__()
        self.resolved, self.position, self.runs_on = resolved, position, resolved.target.device
        self.plan = plan = plan or resolved.model.plans[resolved.plan_of[position]]
        self.rules = plan.rules
        self.example = shown(resolved.names[position]) or "the model"
        self.dtype = dtype_named(plan.dtype)
        self.storage = storage.table_for(plan)
        self.stores_float32 = plan.storage == "float32"
        self.flags = None
        if plan.has_own_flags and resolved.chip is None:
            self.flags = torch_flags.DeviceFlags(plan.as_policy(), self.runs_on)
        self.ops = OpRules(plan, self.runs_on) if ruled_ops(plan) else None
        self.entries: dict[object, Any] = {}
        self.not_held: dict[str, None] = {}
        """What has gone against the plan at run time."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Settings, (self.resolved, self.position)

    def wanted(self, kinds: tuple[str, ...]) -> torch_flags.Wanted:
        """The flags that these kinds of product need here. It is empty for the process's own."""
        if self.flags is not None:
            return self.flags.wanted(kinds)
        flags = self.resolved.flags
        return () if flags is None or process.has(flags.flags) else flags.wanted(kinds)

    def fall_short(self, line: str) -> None:
        if line not in self.not_held:
            self.not_held[line] = None
            warn(f"PyTorch cannot hold {line}")
