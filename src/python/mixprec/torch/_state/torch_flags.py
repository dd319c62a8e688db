"""PyTorch's precision flags, which belong to the whole process."""

import contextlib
from typing import Any, NamedTuple

import torch

from mixprec import _core
from mixprec._errors import Error
from mixprec._policies.hardware import hardware
from mixprec.torch._state.devices import chip_of

_C: Any = torch._C

# The tree's backend for each device type.
BACKENDS = {"cpu": "mkldnn", "cuda": "cuda", "xpu": "xpu", "xla": "xla"}

_CUDNN_NODES = ("cuda.conv", "cuda.rnn")

_HALF = "cuda.matmul.allow_{}_reduced_precision_reduction"
# Each of PyTorch's accessors, by the end of its name, with the flags that it takes and gives.
_ACCUMULATION = {
    "cublas_allow_fp16_reduced_precision_reduction": (
        _HALF.format("fp16"),
        _HALF.format("fp16") + "_split_k",
    ),
    "cublas_allow_bf16_reduced_precision_reduction": (
        _HALF.format("bf16"),
        _HALF.format("bf16") + "_split_k",
    ),
    "cublas_allow_fp16_accumulation": ("cuda.matmul.allow_fp16_accumulation",),
    "cpu_allow_fp16_reduced_precision_reduction": ("cpu.allow_fp16_reduced_precision_reduction",),
    "math_sdp_allow_fp16_bf16_reduction": ("cuda.allow_fp16_bf16_reduction_math_sdp",),
}


class Flags(NamedTuple):
    """All that PyTorch stores."""

    stored: _core.TorchFlags
    never_set: frozenset[str] = frozenset()
    """cuda.conv and cuda.rnn, until they are first written. That state cannot be written back."""


def flags_for(policy: _core.Policy) -> Flags:
    usual, with_x9 = (_core.to_torch_flags(policy, has_bf16x9=has) for has in (False, True))
    return Flags(with_x9 if with_x9 != usual and _has_bf16x9() else usual)


def _has_bf16x9() -> bool:
    """Whether PyTorch has the setting, and every GPU can run it."""
    if torch.__version__ < "2.15" or not torch.version.cuda:
        return False
    try:
        chips = [
            hardware(str(chip_of(torch.device("cuda", index))))
            for index in range(torch.cuda.device_count())
        ]
    except Error:
        return False
    return bool(chips) and all("bf16x9" in chip["algorithms"]["cuda.matmul"] for chip in chips)


_NODES = {node: (node + ".all").split(".")[:2] for node in flags_for(_core.Policy()).stored.nodes}


def _get(node: str) -> str:
    value: str = _C._get_fp32_precision_getter(*_NODES[node])
    return value


def _set(node: str, value: str) -> None:
    # Not through torch.backends, where mkldnn's own setter writes the generic node.
    _C._set_fp32_precision_setter(*_NODES[node], value)


def _accumulation() -> dict[str, bool]:
    allows: dict[str, bool] = {}
    for accessor, names in _ACCUMULATION.items():
        values = getattr(_C, f"_get_{accessor}")()
        allows.update(zip(names, values if len(names) > 1 else [values], strict=True))
    return allows


def as_policy() -> _core.Policy:
    return _flags_now("highest", True, {node: _get(node) for node in _NODES}).as_policy()


def _flags_now(level: str, cudnn: bool, nodes: dict[str, str]) -> _core.TorchFlags:
    return _core.TorchFlags(level, cudnn, bool(_C._get_onednn_allow_tf32()), nodes, _accumulation())


def snapshot() -> Flags:
    """What the flags store. The getters show only what follows from that, so this probes them."""
    stored: dict[str, str] = {}
    never_set = set()
    try:
        for node in _NODES:
            stored[node] = _get(node)
            if "." not in node:
                _set(node, "none")
        _set("cuda", "ieee")
        for node in _CUDNN_NODES:
            if stored[node] == "tf32" and _get(node) == "ieee":
                never_set.add(node)
        # With these values, each legacy getter shows its own copy of the flag or raises for False.
        for node in ("cuda", *_CUDNN_NODES):
            if node not in never_set:
                _set(node, "tf32")
        for node in ("cuda.matmul", "mkldnn.matmul"):
            _set(node, "ieee")
        level, cudnn = torch.get_float32_matmul_precision(), False
        with contextlib.suppress(RuntimeError):
            cudnn = _C._get_cudnn_allow_tf32()
    finally:
        for node, value in stored.items():
            if node not in never_set:
                _set(node, value)
    return Flags(_flags_now(level, cudnn, stored), frozenset(never_set))


def write(wanted: Flags) -> None:
    """Leaves cuda.conv and cuda.rnn unwritten where they already give the right answer."""
    flags, current = wanted.stored, snapshot()
    now, never_set = current.stored, set(current.never_set)
    torch.set_float32_matmul_precision(flags.matmul_precision)
    if flags.cudnn_allow_tf32 != now.cudnn_allow_tf32:
        _C._set_cudnn_allow_tf32(flags.cudnn_allow_tf32)
        never_set.clear()
    if flags.onednn_allow_tf32 != now.onednn_allow_tf32 and torch.xpu._is_compiled():
        _C._set_onednn_allow_tf32(flags.onednn_allow_tf32)
    for node, value in flags.nodes.items():
        if node in wanted.never_set:
            value = "tf32" if _get("cuda") == "none" else "none"
        if node not in never_set or _get(node) != (_get("cuda") if value == "none" else value):
            _set(node, value)
    allows = flags.allows
    for accessor, names in _ACCUMULATION.items():
        _store(accessor, [allows[name] for name in names])


Wanted = tuple[tuple[str, Any], ...]
"""Some flags, each with its value. A flag is a node, or the end of an accessor's name."""

_XPU = "onednn_allow_tf32"
FLOAT32_KINDS = ("conv", "rnn", "matmul")
"""The kinds of product that read a node. Products in 16 bits read the kind "sums"."""


class DeviceFlags:
    """A policy's flags, and those of them that each kind of product reads on one device."""

    def __init__(self, policy: _core.Policy, device: str) -> None:
        self.flags = flags_for(policy)
        stored = self.flags.stored
        self.as_held = stored.as_policy()
        self._by_kind: dict[str, Wanted] = dict.fromkeys(FLOAT32_KINDS, ())
        for kind in FLOAT32_KINDS:
            node = f"{BACKENDS.get(device)}.{kind}"
            if node in _NODES:
                own = stored.nodes[node]
                value = self.as_held.fp32_precision(node) if own == "none" else own
                self._by_kind[kind] = ((node, value),)
            elif device == "xpu":
                self._by_kind[kind] = ((_XPU, (stored.onednn_allow_tf32,)),)
        self._by_kind["sums"] = tuple(
            (accessor, tuple(stored.allows[name] for name in names))
            for accessor, names in _ACCUMULATION.items()
            if names[0].startswith(device)
        )
        self._wanted: dict[tuple[str, ...], Wanted] = {}

    def wanted(self, kinds: tuple[str, ...]) -> Wanted:
        if kinds not in self._wanted:
            self._wanted[kinds] = tuple(one for kind in kinds for one in self._by_kind[kind])
        return self._wanted[kinds]


def _read(flag: str) -> Any:
    if flag in _NODES:
        value = _get(flag)
        return "ieee" if value == "none" else value
    values = getattr(_C, f"_get_{flag}")()
    return values if isinstance(values, tuple) else (values,)


def _store(flag: str, value: Any) -> None:
    if flag in _NODES:
        _set(flag, value)
        return
    # A CPU without float16 arithmetic refuses its flag, which reading back then shows.
    with contextlib.suppress(RuntimeError):
        getattr(_C, f"_set_{flag}")(*value)


def _stored_at(node: str) -> str:
    """The node's own value, which is "none" if it follows its parent."""
    value, parent = _get(node), node.rpartition(".")[0] or "generic"
    if node == "generic" or value == "none" or (value != _get(parent) and node not in _CUDNN_NODES):
        return value
    before = _stored_at(parent)
    _set(parent, "tf32" if value == "ieee" else "ieee")
    follows = _get(node) != value
    _set(parent, before)
    return "none" if follows else value


def in_force(wanted: Wanted) -> bool:
    return all(_read(flag) == value for flag, value in wanted)


def are_as_strict(wanted: Wanted) -> bool:
    """Whether each flag has its value, or allows no shortcut at all."""
    return all(_read(flag) in (value, "ieee", (False,), (False, False)) for flag, value in wanted)


def switch(wanted: Wanted) -> Wanted:
    """Writes only the flags that differ, and gives what switch_back needs."""
    undo = []
    # A cuDNN node that was never set cannot get that state back, so its parent is tried first.
    for flag, value in wanted:
        if flag in _CUDNN_NODES and _read(flag) != value and _stored_at(flag) == "none":
            undo.append(("cuda", _stored_at("cuda")))
            _set("cuda", value)
    for flag, value in wanted:
        if _read(flag) != value:
            undo.append((flag, _stored_at(flag) if flag in _NODES else _read(flag)))
            _store(flag, value)
    return tuple(undo)


def switch_back(undo: Wanted) -> None:
    for flag, value in reversed(undo):
        _store(flag, value)
