"""Running a model again and again under different policies, and leaving it as it was."""

import collections
import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch import nn

from mixprec import _core
from mixprec._errors import Error, boolean, hardware_name, printable, warn
from mixprec._policies.policy import Policy
from mixprec.torch._applying.apply import Applied, put_in_force, unwrapped
from mixprec.torch._measuring.batches import Batches, copy_of
from mixprec.torch._measuring.preserving import Journal, own_randomness, preserved
from mixprec.torch._simulating.layer import Simulation
from mixprec.torch._state.devices import devices_of
from mixprec.torch._state.full_precision import FULL_PRECISION

_Result = TypeVar("_Result")


def _without_compiler() -> contextlib.AbstractContextManager[object]:
    """Compiled parts of a model run op by op. Asking for that would import the whole compiler."""
    is_used = "torch._dynamo" in sys.modules
    return torch.compiler.set_stance("force_eager") if is_used else contextlib.nullcontext()


class Trials:
    """Inside `session()`, every run starts from the same model and the same random state."""

    def __init__(
        self,
        model: nn.Module,
        batches: Any,
        simulate: str | None = None,
        exact: bool = False,
        inputs: Callable[[Any], Any] | None = None,
        max_batches: int | None = None,
    ) -> None:
        self.model, self.simulate = unwrapped(model), hardware_name(simulate)
        if any(nn.parameter.is_lazy(x) for x in (*self.model.parameters(), *self.model.buffers())):
            raise Error("the model has lazy modules; run it once first")
        self.notes: dict[str, None] = {}
        self.batches = Batches(self.model, batches, inputs, max_batches, self.notes)
        self.device = devices_of(self.model)[0]
        self.names = {module: printable(name) for name, module in self.model.named_modules()}
        self.aliases: dict[str, list[str]] = collections.defaultdict(list)
        for name, module in self.model.named_modules(remove_duplicate=False):
            self.aliases[self.names[module]].append(printable(name))
        # Most CPUs multiply 16-bit matrices several times as slowly as float32 ones.
        is_fast_here = not boolean(exact, "exact") and all(x.is_cpu for x in model.parameters())
        self.simulation = Simulation(self.simulate or ("host" if is_fast_here else None), exact)
        self.opens_region = True
        self.needs_gradients = False
        """Whether the model's own code differentiates with respect to its weights."""

    def prepare_for(self, policy: Policy) -> None:
        """Rules that are added to it later do not change the region."""
        chip = policy._chip_or_none(self.simulate)
        if chip is not None and not chip.has_tensor_core and chip.device != "cpu":
            self.notes[f"There is no model of how {self.simulate} adds; sums were in float32."] = (
                None
            )
        modules = [_core.Module(name) for name in self.names.values()]
        device = self.device.type if chip is None else None
        plans = _core.resolve(policy._native, modules, device=device, hardware=chip)
        self.opens_region = _core.is_measured_in_region(plans)

    @contextlib.contextmanager
    def session(self, trains: bool = False) -> Iterator[None]:
        """A model that is in training already may have frozen some parts, which stay so."""
        modes = {module: module.training for module in self.names}
        with (
            own_randomness(self.device, None),
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast(self.device.type, enabled=False),
            _without_compiler(),
        ):
            try:
                if not (trains and self.model.training):
                    self.model.train(trains)
                yield
            finally:
                self.model.train(modes[self.model])  # An adapter may have merged its weights.
                for module, training in modes.items():
                    module.training = training

    def under(self, policy: Policy, *, quietly: bool = False) -> Applied:
        """Each warning is given once, and is also a note."""

        def say(line: str) -> None:
            note = f"A warning: {line}."
            if note not in self.notes:
                self.notes[note] = None
                warn(line)

        if policy is FULL_PRECISION:
            return put_in_force(self.model, policy, None, None, is_trial=True)
        return put_in_force(
            self.model,
            policy,
            self.simulation,
            None if quietly else say,
            opens_region=self.opens_region,
            is_trial=True,
        )

    @contextlib.contextmanager
    def afresh(self, with_gradients: bool = False) -> Iterator[Journal]:
        """Around one run, and its backward pass."""
        with (
            own_randomness(self.device, 0),
            preserved(self.model, with_gradients or self.needs_gradients) as journal,
        ):
            yield journal
        torch.clear_autocast_cache()

    def call(self, batch: Any) -> Any:
        """Inside `afresh`, and a watch."""
        with torch._C.DisableTorchFunction():
            args, kwargs = self.batches.arguments(copy_of(batch, self.device))
        return self.model(*args, **kwargs)

    def with_what_it_needs(self, run: Callable[[], _Result]) -> _Result:
        """Weights take no gradients, which saves memory, until the model turns out to need them."""
        try:
            return run()
        except RuntimeError as error:
            if self.needs_gradients or "not require grad" not in str(error):
                raise
        self.needs_gradients = True
        return run()
