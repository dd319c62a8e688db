"""What one run leaves to be compared with another: samples of each module's results."""

import collections
import dataclasses
import functools
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mixprec.measure._runner import Drift, Measurements
from mixprec.torch._measuring import statistics
from mixprec.torch._tensors import floats_in, has_memory, is_ordinary


class _Sample(NamedTuple):
    values: Tensor
    shape: torch.Size
    not_finite: int


def _sample(tensor: Tensor) -> _Sample:
    not_finite = 0 if statistics.is_finite(tensor) else int((~is_ordinary(tensor)).sum())
    return _Sample(statistics.sample(tensor), tensor.shape, not_finite)


@dataclasses.dataclass
class Comparison:
    """It listens to a run under the policy, and then to the same run at full precision."""

    found: Measurements
    is_exact: bool = False
    _kept: dict[object, tuple[_Sample, torch.dtype]] = dataclasses.field(default_factory=dict)
    _calls: collections.Counter[object] = dataclasses.field(default_factory=collections.Counter)

    def on_leave(self, name: str, output: Any) -> None:
        self.found.order.setdefault(name)
        self._calls[name, self.is_exact] += 1
        for i, tensor in enumerate(filter(has_memory, floats_in(output))):
            key = name, self._calls[name, self.is_exact], i
            self._show("result", key, tensor)
            if tensor.requires_grad and not tensor.is_leaf:
                tensor.register_hook(functools.partial(self._show, "gradient", key))  # type: ignore[no-untyped-call]

    def _show(self, kind: str, key: tuple[str, int, int], tensor: Tensor | None) -> None:
        with torch._C.DisableTorchFunction():
            if tensor is None or not has_memory(tensor):
                return
            if not self.is_exact:
                self._kept[kind, key] = _sample(tensor.detach()), tensor.dtype
            elif (kind, key) in self._kept:
                self._compare(kind, key[0], *self._kept.pop((kind, key)), tensor.detach())

    def _compare(
        self, kind: str, name: str, got: _Sample, dtype: torch.dtype, tensor: Tensor
    ) -> None:
        module = self.found.modules[name]
        drift = getattr(module, kind) or Drift(statistics.range_for(dtype))
        setattr(module, kind, drift)
        if kind == "gradient" or not module.ranges:
            statistics.add_to(drift.exact, tensor)
        if got.not_finite and got.not_finite > int((~is_ordinary(tensor)).sum()):
            drift.error = math.inf
        # A router can send an expert other tokens, and then there is nothing to compare.
        elif got.shape == tensor.shape:
            error = statistics.relative_error(got.values, statistics.sample(tensor))
            drift.error = max(drift.error, error)
