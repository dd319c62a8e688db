"""Where a model is, and which chip that is."""

from typing import Any

import torch
from torch import nn

from mixprec import _core


def chip_of(device: torch.device) -> str | None:
    """The runtime's name for a device's chip."""
    if device.type == "cuda" and torch.cuda.is_available():
        chip: Any = torch.cuda.get_device_properties(device)
        return chip.gcnArchName if torch.version.hip else f"sm_{chip.major}{chip.minor}"
    return {"cpu": "host", "mps": "apple_mps"}.get(device.type)


def devices_of(model: nn.Module) -> list[torch.device]:
    """The model's, and then those to which it may be moved."""
    found = [tensor.device for tensor in (*model.parameters(), *model.buffers())]
    # A build for CUDA names it as its accelerator even on a machine without a GPU.
    accelerator = torch.accelerator.device_count() and torch.accelerator.current_accelerator()
    found += [accelerator or torch.device("cpu"), torch.device("cpu")]
    known = _core.device_types()
    by_type = {one.type: one for one in reversed(found) if one.type in known}
    return [by_type[kind] for kind in dict.fromkeys(one.type for one in found) if kind in by_type]
