"""Op rules, for the calls that a module's code makes."""

import functools
from typing import Any

import torch

from mixprec import _core
from mixprec.torch._applying.usage import Tracked, by_token, while_tracing
from mixprec.torch._state import regions
from mixprec.torch._tensors import dtype_named, map_tensors, tensors_in

# The Python functions whose names are not those of their ops.
_OP_NAMES = {
    "__matmul__": "matmul",
    "__rmatmul__": "matmul",
    "__add__": "add",
    "__radd__": "add",
    "__sub__": "sub",
    "__mul__": "mul",
    "__rmul__": "mul",
    "__truediv__": "div",
    "__pow__": "pow",
    "cross_entropy": "cross_entropy_loss",
    "concat": "cat",
}


def _packet(family: str) -> Any:
    namespace, _, name = family.rpartition("::")
    return getattr(getattr(torch.ops, namespace or "aten"), name, None)


def _overloads(family: str) -> list[str]:
    """Those that take tensors and change none of them."""
    packet = _packet(family)
    if packet is None:
        return ["default"]
    schemas = {name: getattr(packet, name)._schema for name in packet.overloads()}
    return [
        name
        for name, schema in schemas.items()
        if not schema.is_mutable and any("Tensor" in str(one.type) for one in schema.arguments)
    ]


@functools.cache
def overloads_of(op: str) -> list[Any]:
    """Those that PyTorch's dispatcher has, without those that take `out` or a dimension's name."""
    packet = getattr(torch.ops.aten, op, None) if not op.startswith("__") else None
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        return []
    names: list[str] = packet.overloads()  # type: ignore[no-untyped-call]
    found = [getattr(packet, name) for name in names if "name" not in name]
    return [
        one
        for one in found
        if torch._C._dispatch_has_kernel(one.name())
        and not any(x.is_out for x in one._schema.arguments)
    ]


@functools.cache
def is_composite(op: str) -> bool:
    """Whether PyTorch makes it of other ops, above autograd."""
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    return any(has_kernel(one.name(), key) for one in overloads_of(op))


def ruled_ops(plan: _core.ModulePlan) -> list[str]:
    """Those with a user's rule, and the declared ones that PyTorch has."""
    return plan.users_ops() + [op for op in plan.declared_ops() if _packet(op) is not None]


class OpRules(Tracked):
    """The user's op rules for one device in some modules. `used` has those that have fired."""

    def __init__(self, plan: _core.ModulePlan, runs_on: str) -> None:
        super().__init__()
        # The tensors are on `runs_on`, which differs from the plan's device in a simulation.
        self.plan, self.runs_on = plan, runs_on
        # For each family: an overload that stands for all, or "" if their rules differ.
        self.families: dict[str, str] = {}
        # What each rule is called in a report, and whether PyTorch has its dtype.
        self.rules: dict[str, bool] = {}
        self.fixed_dtypes: set[torch.dtype | None] = set()
        for family in {_family_of(op) for op in ruled_ops(plan)}:
            found = {name: self.label(f"{family}.{name}") for name in _overloads(family)}
            for name, label in found.items():
                rule = plan.users_rule(f"{family}.{name}")
                if rule is not None and label is not None:
                    self.rules[label] = rule.dtype is None or dtype_named(rule.dtype) is not None
                    self.fixed_dtypes.add(dtype_named(rule.dtype))
            if not any(found.values()):
                self.rules[f"{family}, which has no such overload in PyTorch"] = False
            elif all(self.rules[label] for label in found.values() if label is not None):
                self.families[family] = next(iter(found)) if len({*found.values()}) == 1 else ""

    def label(self, op: str) -> str | None:
        rule = self.plan.users_rule(op)
        if rule is None:
            return None
        return f"{_family_of(op)} = {rule.name} on {self.plan.device}, from {rule.source}"


def _family_of(op: str) -> str:
    namespace, colons, name = op.rpartition("::")
    return namespace + colons + name.partition(".")[0]


@while_tracing
def op_name(function: Any) -> str:
    """With its overload, if the function is one."""
    if isinstance(function, torch._ops.OpOverload):
        return f"{function._schema.name.removeprefix('aten::')}.{function._overloadname}"
    if isinstance(function, torch._ops.OpOverloadPacket):
        return str(function._qualified_op_name).removeprefix("aten::")
    name = getattr(function, "__name__", "")
    return _OP_NAMES.get(name, name)


_Inputs = tuple[tuple[torch.dtype, str], ...]
_Casts = tuple[tuple[torch.dtype, ...], torch.dtype | None]


@functools.lru_cache(maxsize=4096)
def _decide_once(
    token: int, op: str, region: torch.dtype, inputs: _Inputs, has_dtype_arg: bool
) -> _Casts | None:
    rules: OpRules = by_token(token)
    label = rules.label(op)
    if label is None:
        return None
    rules.used.add(label)
    return decide(rules.plan, rules.runs_on, op, region, inputs, has_dtype_arg)


def decide(
    plan: _core.ModulePlan,
    runs_on: str,
    op: str,
    region: torch.dtype,
    inputs: _Inputs,
    has_dtype_arg: bool,
) -> _Casts:
    """Each input's dtype, and the dtype argument that the call gets."""
    given = [
        _core.Input(
            str(dtype) if dtype.is_floating_point else None,
            plan.device if device == runs_on else device,
        )
        for dtype, device in inputs
    ]
    decision = plan.decide(regions.region_of(region), op, given, has_dtype_arg)
    pairs = zip(decision.dtypes, inputs, strict=True)
    return tuple(dtype_named(new) or old for new, (old, _) in pairs), dtype_named(
        decision.dtype_arg
    )


@while_tracing
def _decide(
    token: int, op: str, region: torch.dtype, inputs: _Inputs, has_dtype_arg: bool
) -> _Casts | None:
    return _decide_once(token, op, region, inputs, has_dtype_arg)


def with_casts(
    rules: OpRules, family: str, overload: str, args: Any, kwargs: dict[str, Any]
) -> tuple[Any, dict[str, Any]] | None:
    """A call's arguments as its rule has them, or None if no rule decides the call."""
    region = regions.dtype_if_on(regions.current(rules.runs_on))
    if region is None or kwargs.get("out") is not None or kwargs.get("inplace"):
        return None
    overload = overload or rules.families[family] or _resolve(family, args, kwargs)
    inputs = tuple((tensor.dtype, tensor.device.type) for tensor in tensors_in((args, kwargs)))
    has_dtype_arg = any(isinstance(one, torch.dtype) for one in (*args, *kwargs.values()))
    casts = _decide(rules.token, f"{family}.{overload}", region, inputs, has_dtype_arg)
    if casts is None:
        return None
    dtypes, dtype_arg = casts
    targets = list(dtypes)
    args, kwargs = map_tensors(lambda tensor: tensor.to(targets.pop(0)), (args, kwargs))
    return args, kwargs if dtype_arg is None else {**kwargs, "dtype": dtype_arg}


def _resolve(family: str, args: Any, kwargs: dict[str, Any]) -> str:
    """The overload that a call goes to. Python's own extra arguments are left out."""
    given = {name: value for name, value in kwargs.items() if value is not None and name[0] != "_"}
    try:
        return str(torch._C._jit_resolve_packet(_packet(family)._qualified_op_name, *args, **given))
    except RuntimeError:
        return "default"
