"""mixprec's autocast state, kept in PyTorch's own, which checkpointing and the compiler restore.

PyTorch has no float32 region, so one is written as autocast off, with the dtype float32 and the
weight cache off. The last part tells it from a region that a user has disabled.
"""

import torch

from mixprec._core import Region

State = tuple[bool, torch.dtype, bool]
"""The switch, the dtype and the cache's switch."""

FLOAT32: State = (False, torch.float32, False)

_DEFAULT_DTYPES = {"cpu": torch.bfloat16, "xla": torch.bfloat16}
"""Of a region that names none. It is float16 on other devices."""


def current(device: str) -> State:
    return (
        torch.is_autocast_enabled(device),
        torch.get_autocast_dtype(device),
        torch.is_autocast_cache_enabled(),
    )


def dtype_if_on(state: State) -> torch.dtype | None:
    is_on, dtype, _ = state
    return dtype if is_on or state == FLOAT32 else None


def region_of(dtype: torch.dtype | None) -> Region:
    """From the result of dtype_if_on."""
    return Region.off() if dtype is None else Region.on(str(dtype))


def names_dtype(device: str, dtype: torch.dtype) -> bool:
    """Whether a region with this dtype must have named it."""
    return dtype is not _DEFAULT_DTYPES.get(device, torch.float16)


def entering(device: str, state: State) -> torch.autocast:
    is_on, dtype, caches = state
    return torch.autocast(device, dtype=dtype, enabled=is_on, cache_enabled=caches)
