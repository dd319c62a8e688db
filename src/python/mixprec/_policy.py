"""Policies as values."""

import dataclasses
import difflib
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Union

from mixprec import _core
from mixprec._errors import (
    Error,
    boolean,
    call_site,
    count,
    dtype_name,
    hardware_name,
    text,
    wrong_type,
)

PolicyLike = Union["Policy", Mapping[str, Any], str, os.PathLike[str]]
"""A policy, the dict of a policy file, or the path of one."""


@dataclasses.dataclass(frozen=True)
class Answer:
    """One thing that a policy says, and why."""

    key: str
    """As in "fp32_precision.cuda.matmul" or "autocast.cuda.dtype"."""
    value: str
    source: str
    """The file, call, variable or module rule that gave the value, or "default"."""
    details: dict[str, str]
    """The further facts of `mixprec show --json`, such as "from" and "reason"."""


class Decision(NamedTuple):
    """What autocast does to one call."""

    dtypes: tuple[str, ...]
    """The dtype that each input gets."""
    dtype_arg: str | None
    """What to pass as the op's dtype argument, if anything."""
    rule: str
    source: str


class OperandFormat(NamedTuple):
    """How a recipe stores one operand on a chip."""

    element: str
    scaling: str
    block: tuple[int, int]
    """A group's size across the inner dimension, and along it. 0 is the whole matrix."""
    scale: str
    """The dtype of a group's scale."""


class RecipeDecision(NamedTuple):
    """Whether a chip runs the policy's recipe on one product, and how."""

    requested: str
    formats: dict[str, OperandFormat]
    """For "input", "weight" and "grad". It is empty if the recipe does not run."""
    fast_accumulation: bool
    dtype: str | None
    """The region's: for the bias and the result, and for the operands if no recipe runs."""
    reason: str
    """Why the recipe does not run, or ""."""

    @property
    def runs(self) -> bool:
        return bool(self.formats)


class Difference(NamedTuple):
    """An answer in which two policies differ."""

    key: str
    left: str
    right: str


class Policy:
    """Settings for precision. A policy never changes: its methods give new ones.

    It has no effect until it is installed, entered as a scope or applied to a model.
    """

    __module__ = "mixprec"
    __slots__ = ("_native",)

    def __init__(self, *layers: PolicyLike) -> None:
        """The defaults, under each layer in turn. Only the first layer can be a Policy."""
        native = _core.Policy()
        for position, layer in enumerate(layers):
            native = _lay(native, layer, position == 0)
        self._native = native

    @classmethod
    def _of(cls, native: _core.Policy) -> "Policy":
        policy = cls.__new__(cls)
        policy._native = native
        return policy

    @classmethod
    def load(cls, *paths: str | os.PathLike[str]) -> "Policy":
        """Reads policy files. A later file wins where two set the same thing."""
        for path in paths:
            if not isinstance(path, str | os.PathLike):
                raise wrong_type(path, "a path such as 'policy.json'")
        return cls(*paths)

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> "Policy":
        """Reads what a policy file would hold. A framework's dtype can stand for its name."""
        if not isinstance(document, Mapping):
            raise wrong_type(document, "a dict such as {'fp32_precision': 'tf32'}")
        return cls(document)

    def to_dict(self) -> dict[str, Any]:
        """What a file with the same answers would hold."""
        document: dict[str, Any] = json.loads(self.to_json())
        return document

    def to_json(self) -> str:
        """The text of a file with the same answers."""
        return self._native.to_json()

    def with_settings(self, settings: Mapping[str, object]) -> "Policy":
        """This policy and more settings, by the keys of `--set`: {"cudnn.allow_tf32": False}."""
        native = self._native
        for key, value in setting_texts(settings):
            native = native.with_setting(key, value, call_site())
        return self._of(native)

    def with_environment(self) -> "Policy":
        """This policy over the vendors' variables and the file that MIXPREC_POLICY names."""
        return self._of(self._native.with_environment())

    def for_hardware(self, hardware: str) -> "Policy":
        """This policy with its section for one chip laid over it."""
        return self._of(self._native.for_hardware(text(hardware, "sm_90")))

    def for_module(self, path: str) -> "Policy":
        """This policy with its rules for one module laid over it."""
        return self._of(self._native.for_module(text(path, "model.layers.0")))

    def fingerprint(self, hardware: str | None = None) -> str:
        """16 hex digits that change with anything that can change a result, on any chip or one."""
        return self._native.fingerprint(hardware_name(hardware))

    def answers(self, hardware: str | None = None) -> list[Answer]:
        """Everything that the policy says. On `hardware`, precisions are those that run there."""
        return [
            Answer(".".join(path), value, source, dict(details))
            for path, value, source, details in self._native.answers(hardware_name(hardware))
        ]

    def explain(self, key: str, hardware: str | None = None) -> Answer:
        """One of the answers. A node or a flag can go by its own name, as in "cuda.matmul"."""
        key = text(key, "cuda.matmul")
        by_name = {
            name: answer
            for answer in self.answers(hardware)
            for name in (answer.key.split(".", 1)[-1], answer.key)
        }
        for name in (key, f"{key}.default", f"{key}.*"):
            if name in by_name:
                return by_name[name]
        hints = [
            f" (did you mean {near!r}?)" for near in difflib.get_close_matches(key, by_name, 1)
        ]
        raise Error(f"no answer is called {key!r}{''.join(hints)}; answers() lists them")

    def caveats(self, hardware: str) -> list[str]:
        """The variables and library versions that can make a stock stack less accurate there."""
        return _core.caveats(self._native, text(hardware, "sm_90"))

    def decide(
        self,
        device: str,
        op: str,
        inputs: Iterable[object],
        *,
        has_dtype_arg: bool = False,
        hardware: str | None = None,
        if_not_native: str = "fail",
    ) -> Decision:
        """The dtypes that autocast gives an op's inputs, as this policy has autocast on or off.

        An input is a dtype, or a pair of a dtype and a device. `if_not_native` is "fail", "widen"
        or "keep", for a dtype that `hardware` lacks. A banned op raises Error.
        """
        if isinstance(inputs, str) or not isinstance(inputs, Iterable):
            raise wrong_type(inputs, "a list of dtypes such as ['float32', 'float32']")
        pairs = [
            one if isinstance(one, tuple) and len(one) == 2 else (one, device) for one in inputs
        ]
        return Decision(
            *self._native.decide(
                text(device, "cuda"),
                text(op, "mm"),
                [(dtype_name(dtype), text(where, "cuda")) for dtype, where in pairs],
                boolean(has_dtype_arg, "has_dtype_arg"),
                None,
                hardware_name(hardware),
                text(if_not_native, "widen"),
            )
        )

    def recipe(
        self,
        hardware: str,
        shape: tuple[int, int, int] = (0, 0, 0),
        *,
        product: str = "forward",
        region: object = None,
    ) -> RecipeDecision:
        """What a chip does with a linear layer of this (rows, in_features, out_features).

        A size of 0 is not known. `product` is "forward", "input_grad" or "weight_grad". A recipe
        acts only under autocast: pass a dtype as `region` to ask as if inside such a region.
        """
        if not isinstance(shape, tuple | list) or len(shape) != 3:
            raise wrong_type(shape, "a shape such as (0, 768, 3072)")
        rows, inner, columns = (count(size, "a size") for size in shape)
        requested, formats, *rest = _core.decide_recipe(
            self._native,
            text(hardware, "sm_90"),
            (rows, inner, columns),
            text(product, "forward"),
            None if region is None else dtype_name(region),
        )
        by_role = {role: OperandFormat(*one) for role, one in formats.items()}
        return RecipeDecision._make((requested, by_role, *rest))

    def diff(self, other: PolicyLike, hardware: str | None = None) -> list[Difference]:
        """The answers that differ from those of `other`, on any chip or on one."""
        found = self._native.diff(Policy(other)._native, hardware_name(hardware))
        return [Difference(*row) for row in found]

    def __eq__(self, other: object) -> bool:
        """Whether the fingerprints are equal."""
        return isinstance(other, Policy) and self.fingerprint() == other.fingerprint()

    def __hash__(self) -> int:
        return hash(self.fingerprint())

    def __repr__(self) -> str:
        return f"mixprec.Policy({self.to_dict()!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy, (self.to_dict(),)

    def __deepcopy__(self, memo: object) -> "Policy":
        return self


def setting_texts(settings: Mapping[str, object]) -> list[tuple[str, str]]:
    if not isinstance(settings, Mapping):
        raise wrong_type(settings, "a dict such as {'cudnn.allow_tf32': False}")
    return [
        (text(key, "cudnn.allow_tf32"), str(value) if isinstance(value, int) else dtype_name(value))
        for key, value in settings.items()
    ]


def _jsonable(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return dtype_name(value)


def _lay(native: _core.Policy, layer: PolicyLike, is_first: bool) -> _core.Policy:
    if isinstance(layer, Policy):
        if not is_first:
            raise Error("only the first layer can be a Policy; pass the others' to_dict()")
        return layer._native
    if isinstance(layer, Mapping):
        try:
            document = json.dumps(layer, default=_jsonable, separators=(",", ":"), allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise Error(f"the dict is not one that a policy file could hold: {error}") from None
        return native.with_json(document, "<dict>")
    if isinstance(layer, str) and layer.lstrip().startswith("{"):
        raise Error("a str is taken as a path; for JSON text, pass json.loads(text)")
    if isinstance(layer, str | os.PathLike):
        return native.with_file(os.fsencode(layer))
    raise wrong_type(layer, "a Policy, a dict or the path of a policy file")
