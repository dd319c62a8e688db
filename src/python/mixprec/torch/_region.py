"""mixprec's autocast state, kept in PyTorch's own, which checkpointing and the compiler restore.

PyTorch has no float32 region, so one is written as autocast off, with the dtype float32 and the
weight cache off. The last part tells it from a region that a user has disabled.
"""

import torch

State = tuple[bool, torch.dtype, bool]
"""The switch, the dtype and the cache's switch."""

FLOAT32: State = (False, torch.float32, False)


def current(device: str) -> State:
    return (
        torch.is_autocast_enabled(device),
        torch.get_autocast_dtype(device),
        torch.is_autocast_cache_enabled(),
    )


def dtype_if_on(device: str) -> torch.dtype | None:
    state = current(device)
    return state[1] if state[0] or state == FLOAT32 else None


def entering(device: str, state: State) -> torch.autocast:
    return torch.autocast(device, dtype=state[1], enabled=state[0], cache_enabled=state[2])
