"""The process policy, which C++ plugins share, and the queries of this thread's view of it."""

from collections.abc import Iterable, Mapping

from mixprec import _core
from mixprec._core import Answer, AutocastState, Decision
from mixprec._errors import call_site, hardware_name, text
from mixprec._policies.policy import Policy, PolicyLike, setting_texts


def process_policy() -> Policy:
    """The process policy, without any scope."""
    return Policy._of(_core.process_policy())


def current_policy() -> Policy:
    """This thread's whole view: the process policy under its scopes and regions."""
    return Policy._of(_core.current_policy())


def set_process_policy(policy: PolicyLike) -> None:
    """Replaces the process policy."""
    _core.set_process_policy(Policy(policy)._native)


def update_process_policy(settings: Mapping[str, object]) -> None:
    """Makes several settings at once, or none. The keys are those of Policy.with_settings."""
    _core.update(setting_texts(settings), call_site())


def apply_environment() -> None:
    """Reads the vendors' variables and MIXPREC_POLICY, beneath the process policy's settings."""
    _core.apply_environment()


def fp32_precision(node: str, hardware: str | None = None) -> str:
    """The arithmetic that float32 ops at a node may use, or that runs there on `hardware`."""
    try:
        return _core.fp32_precision(node, hardware)
    except TypeError:
        pass  # Types are checked only after a failure, as that would double the cost.
    return _core.fp32_precision(text(node, "cuda.matmul"), hardware_name(hardware))


def allows(flag: str, hardware: str | None = None) -> bool:
    """An accumulation flag, such as "cuda.matmul.allow_fp16_accumulation"."""
    return _core.allows(text(flag, "cuda.matmul.allow_fp16_accumulation"), hardware_name(hardware))


def legacy_flag(flag: str) -> bool | str:
    """One of PyTorch's older flags. Raises Error if none of its values describes the policy."""
    value = _core.legacy(text(flag, "cudnn.allow_tf32"), call_site())
    return {"true": True, "false": False}.get(value, value)


def autocast_state(device: str, hardware: str | None = None) -> AutocastState:
    """The state of mixprec's autocast for a device type. PyTorch has a switch of its own."""
    return _core.autocast_state(text(device, "cuda"), hardware_name(hardware))


def decide(
    device: str,
    op: str,
    inputs: Iterable[object],
    *,
    has_dtype_arg: bool = False,
    hardware: str | None = None,
    if_not_native: str = "fail",
) -> Decision:
    """Policy.decide for this thread's view."""
    return current_policy().decide(
        device,
        op,
        inputs,
        has_dtype_arg=has_dtype_arg,
        hardware=hardware,
        if_not_native=if_not_native,
    )


def explain(key: str, hardware: str | None = None) -> Answer:
    """Policy.explain for this thread's view."""
    return current_policy().explain(key, hardware)
