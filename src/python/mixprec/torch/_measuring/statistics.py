"""What an audit keeps of a tensor, and the hooks that show it tensors."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from mixprec.torch._tensors import is_ordinary

_SAMPLE = 1024


class Range:
    """The magnitudes of exact values, beside the limits of the dtype that would hold them."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype, self.largest, self.smallest = dtype, 0.0, math.inf
        self.count = self.too_large = self.too_small = 0

    def add(self, exact: torch.Tensor) -> None:
        sizes = exact.detach().abs().float()
        sizes = sizes[(sizes > 0) & is_ordinary(sizes)]
        if not sizes.numel():
            return
        limits = torch.finfo(self.dtype)
        self.largest = max(self.largest, float(sizes.max()))
        self.smallest = min(self.smallest, float(sizes.min()))
        self.count += sizes.numel()
        self.too_large += int(sizes.to(self.dtype).isinf().sum())
        self.too_small += int((sizes <= limits.smallest_normal * limits.eps / 2).sum())

    def share(self, count: int) -> float:
        return count / max(self.count, 1)


def sample(tensor: torch.Tensor) -> torch.Tensor:
    """A copy of some elements. Tensors of one size give those at the same places."""
    flat = tensor.detach().reshape(-1)
    if flat.numel() <= _SAMPLE:
        return flat.clone()
    return flat[torch.arange(_SAMPLE, device=flat.device) * 2654435761 % flat.numel()]


@contextlib.contextmanager
def hooks_on(
    names: dict[nn.Module, str],
    leave: Callable[[str, Any], None],
    enter: Callable[[str], None] = lambda _: None,
) -> Iterator[None]:
    """Calls `enter(name)` and `leave(name, output)` around every module."""
    with contextlib.ExitStack() as hooks:
        for module, name in names.items():
            if isinstance(module, torch.jit.ScriptModule):
                continue

            def before(_: nn.Module, args: Any, name: str = name) -> None:
                enter(name)

            def after(_: nn.Module, args: Any, output: Any, name: str = name) -> None:
                leave(name, output)

            hooks.callback(module.register_forward_pre_hook(before).remove)
            hooks.callback(module.register_forward_hook(after).remove)
        yield
