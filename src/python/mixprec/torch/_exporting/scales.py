"""The magnitudes that fix a checkpoint's scales for a whole tensor."""

import collections
import contextlib
import functools
import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from mixprec import _core
from mixprec._errors import Error
from mixprec.torch._measuring.trials import Trials
from mixprec.torch._simulating.operands import Largest


def largest_of(
    trials: Trials, layout: _core.ExportModel, batches: Iterable[Any]
) -> dict[str, Largest]:
    """For each linear layer. Fused ones share theirs, and one that never ran has an input of 0."""
    layers = {
        one.name: (trials.model.get_submodule(one.name), group)
        for one, group in zip(layout.layers, layout.fused, strict=True)
        if one.kind is _core.LayerKind.LINEAR
    }
    inputs, weights = (
        collections.defaultdict[int, float](float),
        collections.defaultdict[int, float](float),
    )

    def note(found: dict[int, float], name: str, values: Any) -> None:
        largest = float(values.detach().abs().max()) if values.numel() else 0
        if not math.isfinite(largest):
            raise Error(
                f"the input or the weight of {name!r} is not finite, so it can have no scale"
            )
        found[layers[name][1]] = max(found[layers[name][1]], largest)

    def on_call(name: str, _: nn.Module, args: Any, kwargs: Any) -> None:
        note(inputs, name, args[0] if args else kwargs["input"])

    with contextlib.ExitStack() as hooks, trials.session(), torch.no_grad():
        for name, (layer, _) in layers.items():
            note(weights, name, layer.weight)
            hook = layer.register_forward_pre_hook(
                functools.partial(on_call, name), with_kwargs=True
            )
            hooks.callback(hook.remove)
        for batch in batches:
            with trials.afresh():
                trials.call(batch)
    return {name: Largest(inputs[group], weights[group]) for name, (_, group) in layers.items()}
