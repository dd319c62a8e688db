"""What the applied policies set for the whole process, and how that is undone."""

import weakref
from typing import Any

from torch._functorch import config as functorch_config

from mixprec._policies.policy import Policy
from mixprec.torch._state import claims, torch_flags
from mixprec.torch._state.torch_flags import Flags

# Setting the option itself would reach only the calling thread, in newer releases.
_COMPILED_BACKWARD: Any = functorch_config._config["backward_pass_autocast"]  # type: ignore[attr-defined]
_STOCK_BACKWARD = _COMPILED_BACKWARD.default


class Layer:
    """One policy's hold on the process. It ends with `remove`, or when its model is freed."""

    def __init__(self, model: object, flags: Flags | None) -> None:
        """With no `flags`, the process keeps its own."""
        self.model, self.flags = weakref.ref(model), flags
        with claims.alone():
            self.beneath = torch_flags.snapshot() if flags is not None else None
            _layers.append(self)
            _settle(flags)
            self.held = torch_flags.as_policy() if flags is not None else None
            """What PyTorch made of the flags, read before another thread can change them."""
        self._on_drop = weakref.finalize(model, claims.when_alone, self._drop)
        self._on_drop.atexit = False

    def remove(self) -> None:
        if self._on_drop.detach():
            with claims.alone():
                self._take_out(restores=True)

    def _drop(self) -> None:
        # This happens at no certain time, so flags that the program has set since then stay.
        self._take_out(restores=torch_flags.as_policy().to_json() == _state.as_written)

    def _take_out(self, restores: bool) -> None:
        above = [one for one in _layers[_layers.index(self) + 1 :] if one.flags is not None]
        _layers.remove(self)
        if above and self.flags is not None:
            above[0].beneath = self.beneath
        _settle(self.beneath if restores and not above else None)


class _State:
    flags: Flags | None = None
    """Those of the latest policy."""
    as_written = ""


_layers: list[Layer] = []
_state = _State()


def _settle(to_write: Flags | None) -> None:
    if to_write is not None:
        torch_flags.write(to_write)
        _state.as_written = torch_flags.as_policy().to_json()
    with_flags = [one for one in _layers if one.flags is not None]
    _state.flags = with_flags[-1].flags if with_flags else None
    for one in with_flags:
        model = one.model()
        if model is not None and one.flags != _state.flags:
            claims.switching.add(model)
    # A compiled backward pass would otherwise run float32 modules under the caller's autocast.
    _COMPILED_BACKWARD.default = "off" if _layers else _STOCK_BACKWARD


def has(flags: Flags) -> bool:
    """Whether these are the latest policy's. The program's own changes to them then count too."""
    return flags is _state.flags or flags == _state.flags


def read_flags() -> Policy:
    """A policy with the precisions and accumulation flags that PyTorch has now."""
    with claims.alone():
        return Policy._of(torch_flags.as_policy())
