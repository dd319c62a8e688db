"""Leaving a model, and the random state, exactly as a run found them."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from mixprec.torch._tensors import has_memory


class Journal:
    """Memory that a run shares with the model. It is copied only if it is about to be written."""

    def __init__(self) -> None:
        self.protected: set[torch.UntypedStorage] = set()
        self._saved: dict[torch.UntypedStorage, torch.UntypedStorage] = {}

    def before_writing(self, tensor: torch.Tensor) -> None:
        memory = tensor.untyped_storage() if has_memory(tensor) else None
        if memory is not None and memory in self.protected and memory not in self._saved:
            self._saved[memory] = memory.clone()  # type: ignore[no-untyped-call]

    def restore(self) -> None:
        for memory, saved in self._saved.items():
            memory.copy_(saved)


@contextlib.contextmanager
def preserved(model: nn.Module, with_gradients: bool) -> Iterator[Journal]:
    """In the block, the model has stand-ins for its parameters and copies of its buffers."""
    journal, stand_ins = Journal(), dict[torch.Tensor, torch.Tensor]()
    with contextlib.ExitStack() as undo:
        undo.callback(journal.restore)
        for module in model.modules():
            stores: list[Any] = [vars(module), module._parameters, module._buffers]
            for store in stores:
                before = dict(store.items())
                undo.callback(_put_back, store, before)
                for name, tensor in before.items():
                    if not isinstance(tensor, torch.Tensor):
                        continue
                    if tensor.is_leaf and tensor.requires_grad:  # A loss may hold the real one.
                        undo.callback(setattr, tensor, "grad", tensor.grad)
                        tensor.grad = None
                    if has_memory(tensor):
                        journal.protected.add(tensor.untyped_storage())
                    if has_memory(tensor) and store is not stores[0]:
                        if tensor not in stand_ins:
                            stand_ins[tensor] = _stand_in(tensor, with_gradients)
                        store[name] = stand_ins[tensor]
        yield journal


def _stand_in(tensor: torch.Tensor, with_gradients: bool) -> torch.Tensor:
    if not isinstance(tensor, nn.Parameter):
        return tensor.detach().clone()
    made = nn.Parameter(tensor.data, tensor.requires_grad and with_gradients)
    vars(made).update(vars(tensor))
    return made


def _put_back(store: Any, before: dict[str, Any]) -> None:
    for name in {name for name, _ in store.items()} - before.keys():
        del store[name]
    for name, value in before.items():
        if isinstance(store, dict) or isinstance(value, torch.Tensor):  # TorchScript's is no dict.
            store[name] = value


@contextlib.contextmanager
def own_randomness(device: torch.device, seed: int | None) -> Iterator[None]:
    """What the block draws is not missed afterwards."""
    states = random.getstate(), np.random.get_state()
    is_cpu = device.type == "cpu"
    try:
        with torch.random.fork_rng([] if is_cpu else None):
            if seed is not None:
                random.seed(seed)
                np.random.seed(seed)
                (torch.default_generator.manual_seed if is_cpu else torch.manual_seed)(seed)
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def random_state(device: torch.device) -> torch.Tensor:
    if device.type == "cpu":
        return torch.default_generator.get_state()
    state: torch.Tensor = torch.get_device_module(device).get_rng_state(device)
    return state


@contextlib.contextmanager
def drawing_from(state: torch.Tensor, device: torch.device) -> Iterator[None]:
    """The block draws again what was drawn from that state."""

    def put(state: torch.Tensor) -> None:
        if device.type == "cpu":
            torch.default_generator.set_state(state)
        else:
            torch.get_device_module(device).set_rng_state(state, device)

    after = random_state(device)
    try:
        put(state)
        yield
    finally:
        put(after)
