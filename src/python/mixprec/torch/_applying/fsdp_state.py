"""What FSDP2 has been told of a model that is already sharded."""

from typing import Any

import torch
from torch import nn


def gathered_dtypes(model: nn.Module) -> dict[nn.Module, torch.dtype]:
    """For the modules whose parameters have another dtype while they run."""
    found: dict[nn.Module, Any] = {}
    for module in model.modules():
        if hasattr(type(module), "_get_fsdp_state"):
            state = module._get_fsdp_state()  # type: ignore[operator]
            found.update(dict.fromkeys(module.modules(), state._mp_policy.param_dtype))
    return {module: dtype for module, dtype in found.items() if dtype is not None}
