"""What an op is written in terms of, so that it can be simulated or only counted."""

from collections.abc import Callable
from typing import Protocol

from torch import Tensor


class Multiplier(Protocol):
    """For one call of an op. Every result is in float32."""

    def __call__(
        self, a: Tensor, b: Tensor, *, has_weight: bool = False, is_fused: bool = False
    ) -> Tensor:
        """a @ b, for matrices or batches of them.

        `has_weight` says that b is a weight even if it is no parameter. The gradients of a fused
        product stay inside a kernel, so they are not rounded.
        """

    def cast(self, tensor: Tensor) -> Tensor:
        """A bias or a mask, with the values that autocast gives it."""

    def whole(
        self, op: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor, terms: int
    ) -> Tensor | None:
        """op(a, b) on rounded operands, with that many terms in each sum. None if sums matter."""
