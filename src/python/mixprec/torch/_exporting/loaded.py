"""How a checkpoint stores a model's parameters, and simulating the model as it is loaded."""

import contextlib
import dataclasses
from collections.abc import Iterator

import torch
from torch import nn

from mixprec._policies.policy import Policy
from mixprec.torch._measuring.trials import Trials


def narrowed_parameters(model: nn.Module) -> dict[str, nn.Parameter]:
    """Those that get the checkpoint's dtype. Buffers keep theirs."""
    wide = getattr(model, "_keep_in_fp32_modules_strict", None) or ()
    return {
        name: x
        for name, x in model.named_parameters(remove_duplicate=False)
        if x.is_floating_point() and not any(part in name for part in wide)
    }


@contextlib.contextmanager
def as_loaded(trials: Trials, policy: Policy) -> Iterator[None]:
    """Unlike a model under autocast, it has narrow embeddings, norms and residual sums too."""
    dtype = getattr(torch, str(policy.resolve().unruled.region.dtype))
    originals = {x: x.data for x in narrowed_parameters(trials.model).values()}
    simulation = trials.simulation
    try:
        trials.simulation = dataclasses.replace(simulation, casts_only_products=True)
        for parameter, values in originals.items():
            parameter.data = values.to(dtype)
        yield
    finally:
        trials.simulation = simulation
        for parameter, values in originals.items():
            parameter.data = values
