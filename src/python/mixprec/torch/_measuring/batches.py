"""Taking batches as people have them, and passing them to a model."""

import collections
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from mixprec._errors import few, wrong_type
from mixprec.measure._batches import BatchSource
from mixprec.torch._tensors import map_tensors, tensors_in

_KINDS = inspect.Parameter


class Batches(BatchSource):
    def __init__(
        self,
        model: nn.Module,
        source: Any,
        inputs: Callable[[Any], Any] | None,
        most: int | None,
        notes: dict[str, None],
    ) -> None:
        super().__init__(source, most, notes)
        if inputs is not None and not callable(inputs):
            raise wrong_type(inputs, "a function inputs(batch)")
        self.inputs = inputs
        try:
            self.parameters = list(inspect.signature(model.forward).parameters.values())
        except ValueError:  # TorchScript has no signature.
            self.parameters = list(inspect.signature(nn.Module.__call__).parameters.values())[1:]

    def arguments(self, batch: Any) -> tuple[Sequence[Any], dict[str, Any]]:
        """What the model's forward cannot take, such as the labels of a pair, is left out."""
        given = batch if self.inputs is None else self.inputs(batch)
        if not isinstance(given, Mapping | tuple | list):
            return (given,), {}
        if isinstance(given, Mapping):
            if isinstance(given.get("input_ids"), list) and not tensors_in(dict(given)):
                raise wrong_type(
                    given, "a batch with tensors; give a tokenizer return_tensors='pt'"
                )
            return (), self._keywords(given)
        return self._positional(given), {}

    def _keywords(self, given: Mapping[str, Any]) -> dict[str, Any]:
        known = {one.name for one in self.parameters}
        if any(one.kind is _KINDS.VAR_KEYWORD for one in self.parameters) or not known & {*given}:
            return dict(given)
        if unknown := [name for name in given if name not in known]:
            self.notes[f"The model takes no {few(unknown)}, so it was not given that."] = None
        return {name: value for name, value in given.items() if name in known}

    def _positional(self, given: Sequence[Any]) -> Sequence[Any]:
        if any(one.kind is _KINDS.VAR_POSITIONAL for one in self.parameters):
            return given
        taking = [one for one in self.parameters if one.kind <= _KINDS.POSITIONAL_OR_KEYWORD]
        taking = taking[: len(given)]
        is_a_guess = len(taking) < len(given) or (
            len(taking) > 1 and taking[-1].default is not _KINDS.empty
        )
        if is_a_guess and self.inputs is None:
            names = few([one.name for one in taking])
            note = f"Of a batch's {len(given)} items, the model got {len(taking)}, as {names}"
            self.notes[f"{note}; inputs= chooses others."] = None
        return given[: len(taking)]


def copy_of(batch: Any, device: torch.device) -> Any:
    """On the model's device. A model may change its arguments in place."""

    def copy(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.detach().to(device, copy=True).requires_grad_(tensor.requires_grad)

    if isinstance(batch, collections.UserDict):
        return type(batch)(map_tensors(copy, dict(batch)))  # As a tokenizer gives it.
    return map_tensors(copy, dict(batch) if isinstance(batch, Mapping) else batch)
