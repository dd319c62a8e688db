"""What a governed module keeps of its policy."""

import dataclasses
from typing import Any

import torch
from torch import nn

from mixprec.torch._applying.settings import INSIDE, STAGES, Settings
from mixprec.torch._applying.simulate import Simulated
from mixprec.torch._applying.storage import Held
from mixprec.torch._tensors import NARROW


@dataclasses.dataclass(frozen=True)
class Traits:
    """What is known of a module before it runs."""

    kinds: tuple[str, ...]
    """The kinds of product that its own code is likely to have."""
    is_plain: bool
    """It is one of PyTorch's own layers without children, so it has no other products."""
    holds_others: bool
    """Some part of it has other settings, so its code can meet other dtypes."""
    shares_weights: bool
    """With a module that has another dtype."""
    borrows: bool
    """A leaf whose weights are wide only for a module that shares them."""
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

    def __init__(self, duties: Duties, device: str, dtype: torch.dtype, held: Held | None) -> None:
        self.duties, self.held = duties, held
        self.is_entry = False
        """Whether the last call came from outside the model. A recomputation cannot tell."""
        self.move(device, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return Seat, (self.duties, self.device, self.dtype, self.held)

    def move(self, device: str, dtype: torch.dtype) -> None:
        """`dtype` is that of its tensors without the policy: a 16-bit one, if any has that."""
        duties = self.duties
        self.device = device if device in duties.settings else "cpu"
        self.dtype = dtype
        settings = duties.settings[self.device]
        model = settings.resolved
        self.stored = settings.storage[dtype]
        self.may_mix = model.mixes and (dtype in NARROW or bool(model.narrow_dtypes))
        is_idle = not (settings.rules or model.has_op_rules or duties.traits.borrows)
        is_idle = is_idle and duties.simulated is None and not duties.traits.has_fused_path
        self.rests_at = model.token * STAGES + INSIDE if is_idle else -1
        """The place of a thread at which the module has nothing to do."""


def seat_of(module: nn.Module) -> Seat | None:
    return module.__dict__.get("_mixprec")
