"""What a governed module keeps of its policy."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from mixprec.torch._applying.entering import INSIDE, STAGES
from mixprec.torch._applying.settings import Settings
from mixprec.torch._applying.storage import Held
from mixprec.torch._simulating.layer import Simulated
from mixprec.torch._tensors import NARROW


@dataclasses.dataclass(frozen=True)
class Traits:
    """What is known of a module before it runs."""

    kinds: tuple[str, ...]
    """The kinds of product that its own code is likely to have."""
    is_root: bool
    is_plain: bool
    """It is one of PyTorch's own layers without children, so it has no other products."""
    holds_others: bool
    """Some part of it has other settings, so its code can meet other dtypes."""
    shares_weights: bool
    """With a module that has another dtype."""
    borrows: bool
    """An embedding whose table may be wide only for a module that shares it."""
    has_fused_path: bool
    """It would skip its children, unless a mode is on."""


@dataclasses.dataclass(frozen=True, eq=False)
class Duties:
    """All that a module does around its own code. Like modules share theirs."""

    settings: dict[str, Settings]
    """For each type of device to which it may be moved."""
    traits: Traits
    simulated: Simulated | None = None

    def __deepcopy__(self, memo: object) -> "Duties":
        return self


class Seat:
    """One module's own state. It is the attribute `_mixprec`, so that copies take it along."""

    def __init__(
        self,
        duties: Duties,
        held: Held | None,
        device: str = "cpu",
        dtype: torch.dtype = torch.float32,
        has_tensors: bool = False,
    ) -> None:
        self.duties, self.held, self.has_tensors = duties, held, has_tensors
        self.is_entry = False
        """Whether the last call came from outside the model. A recomputation cannot tell."""
        self.move(device, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return Seat, (self.duties, self.held, self.device, self.dtype, self.has_tensors)

    def move(self, device: str, dtype: torch.dtype) -> None:
        """`dtype` is that of its tensors without the policy: a 16-bit one, if any has that."""
        duties, traits = self.duties, self.duties.traits
        self.device = device if device in duties.settings else "cpu"
        self.dtype = dtype
        self.settings = settings = duties.settings[self.device]
        model = settings.resolved
        self.stored = settings.storage[dtype]
        self.may_mix = model.mixes and (dtype in NARROW or bool(model.narrow_dtypes))
        self.casts_inputs = traits.is_plain and bool(traits.kinds)
        """Outside a region, one of PyTorch's own products gets its inputs in its weights' dtype."""
        is_special = traits.is_root or traits.borrows or traits.has_fused_path
        is_idle = not (is_special or settings.rules or model.has_op_rules or duties.simulated)
        self.rests_at = model.token * STAGES + INSIDE if is_idle else -STAGES
        """The place of a thread at which the module has little to do, and at the next nothing."""


def seat_of(module: nn.Module) -> Seat | None:
    return module.__dict__.get("_mixprec")


def holding(modules: Iterable[nn.Module]) -> list[tuple[nn.Module, Held]]:
    """Those that have tensors whose dtypes the policy decides."""
    seats = [(module, seat_of(module)) for module in modules]
    return [(module, seat.held) for module, seat in seats if seat and seat.held is not None]
