"""Running a model again and again under different policies, and leaving it as it was."""

import contextlib
import random
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from mixprec._errors import Error, hardware_name, printable, warn, wrong_type
from mixprec._policies.policy import Policy
from mixprec.torch._applying.apply import Applied, put_in_force, unwrapped
from mixprec.torch._state.devices import devices_of
from mixprec.torch._tensors import floats_in, is_ordinary, map_tensors

FULL_PRECISION = Policy({"modules": [{"match": "**", "dtype": "float32"}]})


class Trials:
    """Inside `session()`, every run of a batch starts from the same buffers and random state."""

    def __init__(self, model: nn.Module, batches: Iterable[Any], simulate: str | None) -> None:
        self.model, self.simulate = unwrapped(model), hardware_name(simulate)
        if isinstance(batches, torch.Tensor | Mapping | str) or not isinstance(batches, Iterable):
            raise wrong_type(batches, "a list of batches; write [batch] for a single one")
        self.batches = list(batches)
        if not self.batches:
            raise Error("there are no batches; pass a list with at least one")
        self.device = devices_of(self.model)[0]
        self.names = {module: printable(name) for name, module in self.model.named_modules()}
        self._saved: list[tuple[dict[str, Any], str, torch.Tensor, torch.Tensor]] = []
        self._said: set[str] = set()

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        modes = {module: module.training for module in self.names}
        for module in self.names:
            # An embedding with max_norm changes its own weight when it is called.
            for store in (module._buffers, module._parameters)[
                : 2 if getattr(module, "max_norm", None) else 1
            ]:
                self._saved += [
                    (store, k, x, x.detach().clone()) for k, x in store.items() if x is not None
                ]
        states = random.getstate(), np.random.get_state()
        indices: list[int] | None = [] if self.device.type == "cpu" else None
        with torch.random.fork_rng(indices), torch.autocast(self.device.type, enabled=False):
            try:
                self.model.eval()
                yield
            finally:
                self._restore()
                for module, training in modes.items():
                    module.training = training
                random.setstate(states[0])
                np.random.set_state(states[1])

    def _restore(self) -> None:
        for store, key, tensor, saved in self._saved:
            # Under a policy, a parameter may have a stand-in.
            if not isinstance(tensor, nn.Parameter):
                store[key] = tensor
            store[key].data.copy_(saved)

    def under(self, policy: Policy, *, quietly: bool = False) -> Applied:
        """In the region that the policy gives. Each warning is given once."""

        def say(line: str) -> None:
            if line not in self._said:
                self._said.add(line)
                warn(line)

        if policy is FULL_PRECISION:
            return put_in_force(self.model, policy, None, None, is_trial=True)
        return put_in_force(
            self.model,
            policy,
            self.simulate,
            None if quietly else say,
            opens_region=True,
            is_trial=True,
        )

    def run(self, batch: Any) -> Any:
        self._restore()
        random.seed(0)
        np.random.seed(0)
        seed = (
            torch.default_generator.manual_seed if self.device.type == "cpu" else torch.manual_seed
        )
        seed(0)
        # A model may change its arguments in place.
        given = map_tensors(torch.clone, dict(batch) if isinstance(batch, Mapping) else batch)
        if isinstance(given, dict):
            return self.model(**given)
        return self.model(*given) if isinstance(given, tuple | list) else self.model(given)


def check_reference(output: Any) -> None:
    tensors = floats_in(output)
    if not tensors:
        raise Error(f"the model's result, a {type(output).__name__}, has no floating-point tensor")
    if not all(x.isfinite().all() for x in tensors):
        raise Error(
            "the model's result is not finite even at full precision, so no policy can mend it"
        )


def relative_error(got: torch.Tensor, exact: torch.Tensor) -> float:
    """In the Frobenius norm, over the elements whose exact values are ordinary."""
    if got.shape != exact.shape:
        return float("inf")
    got, exact = got.detach().cpu().double(), exact.detach().cpu().double()
    known = is_ordinary(exact)
    off = torch.linalg.vector_norm(torch.where(known, got - exact, 0))
    error = off / torch.linalg.vector_norm(torch.where(known, exact, 0)) if off != 0 else off
    return float("inf") if error.isnan() else float(error)


def output_error(output: Any, reference: Any) -> float:
    """The largest relative error of any floating-point output."""
    got, exact = floats_in(output), floats_in(reference)
    return max(map(relative_error, got, exact)) if len(got) == len(exact) else float("inf")
