"""Policies as values."""

import difflib
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, Union

from mixprec import _core
from mixprec._core import Answer, Decision, Difference, ModelPlan, RecipeDecision
from mixprec._errors import (
    Error,
    boolean,
    call_site,
    count,
    dtype_name,
    text,
    wrong_type,
)

PolicyLike = Union["Policy", Mapping[str, Any], str, os.PathLike[str]]
"""A policy, the dict of a policy file, or the path of one."""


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

    def _chip(self, name: object) -> _core.Hardware:
        """One that is built in or registered, or that this policy declares."""
        return self._native.find_hardware(text(name, "sm_90"))

    def _chip_or_none(self, name: object) -> _core.Hardware | None:
        return None if name is None else self._chip(name)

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
        return self._of(self._native.for_hardware(self._chip(hardware).name))

    def for_module(self, path: str) -> "Policy":
        """This policy with its rules for one module laid over it."""
        return self._of(self._native.for_module(text(path, "model.layers.0")))

    def resolve(
        self, names: Iterable[str] = (), *, device: str | None = None, hardware: str | None = None
    ) -> ModelPlan:
        """The plan for a model with these modules, on a device type or a chip.

        Index the result with a module's name. Its `findings` list what will not run as written.
        """
        if isinstance(names, str) or not isinstance(names, Iterable):
            raise wrong_type(names, "a list of names such as ['lm_head']")
        return _core.resolve(
            self._native,
            [_core.Module(text(name, "lm_head")) for name in names],
            device=None if device is None else text(device, "cuda"),
            hardware=self._chip_or_none(hardware),
            follows_file=device is None and hardware is None,
        )

    def fingerprint(self, hardware: str | None = None) -> str:
        """16 hex digits that change with anything that can change a result, on any chip or one."""
        return self._native.fingerprint(self._chip_or_none(hardware))

    def answers(self, hardware: str | None = None) -> list[Answer]:
        """Everything that the policy says. On `hardware`, precisions are those that run there."""
        return self._native.answers(self._chip_or_none(hardware))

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
        return self._native.caveats(self._chip(hardware))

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
        return self._native.decide(
            text(device, "cuda"),
            text(op, "mm"),
            [_core.Input(dtype_name(dtype), text(where, "cuda")) for dtype, where in pairs],
            boolean(has_dtype_arg, "has_dtype_arg"),
            self._chip_or_none(hardware),
            text(if_not_native, "widen"),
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
        plan = self.resolve(hardware=text(hardware, "sm_90")).unruled
        around = plan if region is None else Policy({"dtype": region}).resolve().unruled
        sizes = _core.ProductShape(rows, inner, columns, text(product, "forward"))
        return plan.decide_recipe(around.region, sizes, self._chip(hardware))

    def diff(self, other: PolicyLike, hardware: str | None = None) -> list[Difference]:
        """The answers that differ from those of `other`, on any chip or on one."""
        return self._native.diff(Policy(other)._native, self._chip_or_none(hardware))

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
