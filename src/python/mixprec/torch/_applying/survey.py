"""Keeping each seat's device and dtype up to date, whoever moves or casts the tensors."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from mixprec.torch._applying import storage
from mixprec.torch._applying.seat import seat_of
from mixprec.torch._tensors import NARROW


def gathered_dtypes(model: nn.Module) -> dict[nn.Module, torch.dtype]:
    """For the modules whose parameters FSDP2 gives another dtype while they run."""
    found: dict[nn.Module, Any] = {}
    for module in model.modules():
        if hasattr(type(module), "_get_fsdp_state"):
            state = module._get_fsdp_state()  # type: ignore[operator]
            found.update(dict.fromkeys(module.modules(), state._mp_policy.param_dtype))
    return {module: dtype for module, dtype in found.items() if dtype is not None}


def survey(model: nn.Module) -> None:
    gathered = gathered_dtypes(model)
    for module in reversed(list(model.modules())):
        survey_one(module, gathered.get(module))


def survey_one(module: nn.Module, gathered: torch.dtype | None = None) -> None:
    """After its children."""
    seat = seat_of(module)
    parts = list(_parts(module, gathered))
    if seat is None or not parts:
        return
    device, first = parts[0]
    seat.has_tensors = True
    _hand_down(module, device, next((dtype for _, dtype in parts if dtype in NARROW), first))


def _parts(module: nn.Module, gathered: torch.dtype | None) -> Iterator[tuple[str, torch.dtype]]:
    """The device of each tensor and child, and the dtype that it would have without the policy."""
    seat = seat_of(module)
    stock = seat.held.stock if seat is not None and seat.held is not None else {}
    for name, tensor in storage.own_tensors(module):
        dtype = gathered if gathered in NARROW and name in module._parameters else None
        yield tensor.device.type, dtype or stock.get(name, tensor.dtype)
    for child in module.children():
        own = seat_of(child)
        if own is None:
            yield from _parts(child, gathered)
        elif own.has_tensors:
            yield own.device, own.dtype


def _hand_down(module: nn.Module, device: str, dtype: torch.dtype) -> None:
    """A module without tensors is like its parent."""
    seat = seat_of(module)
    if seat is not None:
        seat.move(device, dtype)
    for child in module.children():
        own = seat_of(child)
        if own is not None and not own.has_tensors:
            _hand_down(child, device, dtype)
