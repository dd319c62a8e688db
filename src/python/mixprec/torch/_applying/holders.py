"""Optimizers and DDP keep tensors in their parameters' dtypes, and must follow a change."""

import gc
from typing import Any

import torch
from torch import distributed, nn


def follow_new_dtypes(before: dict[torch.Tensor, torch.dtype]) -> None:
    """`before` has the dtype that each changed tensor had."""
    if not any(isinstance(one, nn.Parameter) for one in before):
        return
    # A parameter does not know who holds it, but every instance refers to its class.
    kinds = torch.optim.Optimizer, nn.parallel.DistributedDataParallel
    referrers = gc.get_referrers(*{one for kind in kinds for one in _family(kind)})
    for holder in [one for one in referrers if issubclass(type(one), kinds)]:
        if isinstance(holder, torch.optim.Optimizer):
            _cast_state(vars(holder).get("state", {}), before)
        elif "reducer" in vars(holder) and any(one in before for one in holder.parameters()):
            _rebuild_reducer(holder)


def _family(kind: type) -> list[type]:
    children: list[type] = kind.__subclasses__()
    return [kind, *(one for child in children for one in _family(child))]


def _cast_state(states: dict[Any, Any], before: dict[torch.Tensor, torch.dtype]) -> None:
    """As an optimizer does when it loads a state dict."""
    for weight, state in states.items():
        for key, value in state.items() if weight in before else ():
            if isinstance(value, torch.Tensor) and value.dtype is before[weight] and key != "step":
                state[key] = value.to(weight.dtype)


def _rebuild_reducer(ddp: Any) -> None:
    """Its buckets have one dtype each, and its hooks are lost when a parameter's changes."""
    if not distributed.is_initialized():
        return
    ddp._remove_autograd_hooks()
    fresh = {"_has_rebuilt_buckets": False, "_static_graph_delay_allreduce_enqueued": False}
    ddp.__setstate__({**vars(ddp), **fresh})
    for hook, state in ddp._comm_hooks:
        distributed._register_comm_hook(ddp.reducer, state, hook)  # type: ignore[attr-defined]
