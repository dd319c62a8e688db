"""A simulation, and one module's part in it."""

import collections
import dataclasses
from typing import Any

from mixprec import _core
from mixprec.measure._coverage import Computed, Shape, Tally
from mixprec.torch._applying.settings import Settings
from mixprec.torch._simulating.operands import Largest, Weights


@dataclasses.dataclass(frozen=True)
class Simulation:
    """Without a chip, PyTorch computes the products, and they are only counted."""

    chip: str | None
    is_exact: bool
    weights: Weights = dataclasses.field(default_factory=Weights)
    largest: dict[str, Largest] = dataclasses.field(default_factory=dict)
    """For the linear layers whose scales for a whole tensor are fixed, by their names."""
    casts_only_products: bool = False
    """Other ops then take their inputs as they come, as they do without autocast."""


class Simulated:
    """One module, and what it has computed so far."""

    def __init__(self, name: str, settings: Settings, simulation: Simulation) -> None:
        self.name, self.settings, self.simulation = name, settings, simulation
        self.has_recipe = settings.plan.recipe != "none"
        self.tally: Tally = collections.Counter()
        self.latest: _core.Arithmetic | None = None
        """That of its last forward product."""
        self.shapes: collections.Counter[Shape] | None = None
        """Its forward products, if someone wants them."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Simulated, (self.name, self.settings, self.simulation)

    def leave_out_script(self, module: Any) -> None:
        """TorchScript's products cannot be seen, so each of its weights counts as one of them."""
        weights = sum(x.numel() for x in module.parameters(recurse=False) if x.ndim > 1)
        is_stock = self.simulation.chip in (None, "host") and not self.settings.rules
        if weights and (self.has_recipe or not is_stock):
            self.tally[Computed("script", "forward", "", "TorchScript runs as it is")] = weights

    def ran(self) -> dict[str, str]:
        """For each pass, the arithmetic of its largest product. One with a weight comes first."""
        largest_last = sorted(self.tally, key=lambda x: (x.has_weight, self.tally[x]))
        return {
            one.product: f"{one.arithmetic} ({one.shortfall})" if one.shortfall else one.arithmetic
            for one in largest_last
            if one.arithmetic
        }

    def left_out(self) -> list[str]:
        return sorted({one.op for one in self.tally if not one.arithmetic})
