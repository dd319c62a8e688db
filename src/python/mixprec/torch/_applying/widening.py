"""A float32 module's arguments. What it writes to a widened one reaches its caller."""

from typing import Any

import torch

from mixprec.torch._applying.usage import while_tracing
from mixprec.torch._tensors import NARROW, parts_of, tensors_in, with_parts


class Widening:
    """For one call."""

    def __init__(self) -> None:
        self.given: list[torch.Tensor] = []
        self.wide: list[torch.Tensor] = []
        self.versions: list[int] = []
        self.containers: list[tuple[Any, Any]] = []

    def of(self, value: Any) -> Any:
        """With its 16-bit tensors in float32."""
        if isinstance(value, torch.Tensor):
            return self._tensor(value) if value.dtype in NARROW else value
        if not isinstance(value, (tuple, list, dict)):
            return value
        if not any(x.dtype in NARROW for x in tensors_in(value)):
            return value
        made = with_parts(value, [self.of(part) for part in parts_of(value)])
        if type(value) is list or type(value) is dict:
            self.containers.append((value, made))
        return made

    def _tensor(self, given: torch.Tensor) -> torch.Tensor:
        if torch.compiler.is_dynamo_compiling() or not torch.is_inference_mode_enabled():
            wide = given.float()
        else:
            with torch.inference_mode(False):  # Only an ordinary tensor counts its writes.
                wide = given.detach().float()
        self.given.append(given)
        self.wide.append(wide)
        self.versions.append(_version(wide))
        return wide

    def write_back(self) -> None:
        """Casts back the tensors that were changed in place, and the lists and dicts."""
        for given, wide, version in zip(self.given, self.wide, self.versions, strict=True):
            if _version(wide) != version:
                given.copy_(wide)
        for given, made in self.containers:
            kept = with_parts(made, [self._original(part) for part in parts_of(made)])
            if _same(given, kept):
                continue
            given.clear()
            if type(given) is list:
                given.extend(kept)
            else:
                given.update(kept)

    def _original(self, value: Any) -> Any:
        for given, made in (*zip(self.given, self.wide, strict=True), *self.containers):
            if value is made:
                return given
        if type(value) is tuple:
            return tuple(self._original(part) for part in value)
        return value


def _same(given: Any, kept: Any) -> bool:
    if type(given) is not type(kept) or type(given) not in (tuple, list, dict):
        return given is kept
    if len(given) != len(kept) or (type(given) is dict and list(given) != list(kept)):
        return False
    return all(_same(*pair) for pair in zip(parts_of(given), parts_of(kept), strict=True))


_traced_version = [0]


def _note_version(tracer: Any) -> None:
    _traced_version[0] = tracer.get_local("tensor").as_fake()._version


@while_tracing
def _noted_version() -> int:
    return _traced_version[0]


def _version(tensor: torch.Tensor) -> int:
    """It grows with each write."""
    if not torch.compiler.is_dynamo_compiling():
        return tensor._version
    # Traced code cannot branch on the count, but the tracer knows it.
    from torch._dynamo.comptime import comptime

    comptime(_note_version)
    return _noted_version()
