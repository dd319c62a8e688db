"""Computing in float32, whatever autocast and the precision flags say."""

import contextlib
import functools
from collections.abc import Iterator

import torch

from mixprec._policies.policy import Policy
from mixprec.torch._state import claims, torch_flags

FULL_PRECISION = Policy({"modules": [{"match": "**", "dtype": "float32"}]})


@functools.cache
def _flags(device: str) -> torch_flags.Wanted:
    flags = torch_flags.DeviceFlags(FULL_PRECISION.resolve()[""].as_policy(), device)
    return flags.wanted(torch_flags.FLOAT32_KINDS)


def in_full_precision(device: str) -> contextlib.AbstractContextManager[object]:
    if claims.is_quiet() and torch_flags.in_force(_flags(device)):
        return torch._C._DisableAutocast()
    return _claiming(device)


@contextlib.contextmanager
def _claiming(device: str) -> Iterator[None]:
    with torch._C._DisableAutocast(), claims.Claim(_flags(device)):
        yield
