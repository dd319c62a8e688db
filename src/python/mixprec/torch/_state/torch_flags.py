"""PyTorch's precision flags, which belong to the whole process."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from mixprec import _core
from mixprec._errors import Error
from mixprec._policies.hardware import hardware
from mixprec._policies.policy import Policy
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


def read_flags() -> Policy:
    """A policy with the precisions and accumulation flags that PyTorch has now."""
    return Policy._of(
        _flags_now("highest", True, {node: _get(node) for node in _NODES}).as_policy()
    )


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
        # A CPU without float16 arithmetic refuses its flag, which reading back then shows.
        with contextlib.suppress(RuntimeError):
            getattr(_C, f"_set_{accessor}")(*(allows[name] for name in names))


class DeviceFlags:
    """The flags that a module needs, and a quick test of those that its device's kernels read."""

    def __init__(self, policy: _core.Policy, device: str) -> None:
        self.flags = flags_for(policy)
        leaves = [node for node in _NODES if node.startswith(f"{BACKENDS.get(device)}.")]
        stored = self.flags.stored
        self.as_held = stored.as_policy()
        own = {node: value for node, value in stored.nodes.items() if value != "none"}
        self._precisions = [
            (_NODES[node], own.get(node) or self.as_held.fp32_precision(node)) for node in leaves
        ]
        self._allows = [
            (f"_get_{accessor}", tuple(stored.allows[name] for name in names))
            for accessor, names in _ACCUMULATION.items()
            if names[0].startswith(device)
        ]
        self._is_xpu = device == "xpu"

    def in_force(self) -> bool:
        for node, wanted in self._precisions:
            value = _C._get_fp32_precision_getter(*node)
            if value != wanted and (value, wanted) != ("none", "ieee"):
                return False
        for getter, allowed in self._allows:
            values = getattr(_C, getter)()
            if (values if len(allowed) > 1 else (values,)) != allowed:
                return False
        return (
            not self._is_xpu or _C._get_onednn_allow_tf32() == self.flags.stored.onednn_allow_tf32
        )

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        before = snapshot()
        try:
            write(self.flags)
            yield
        finally:
            write(before)
