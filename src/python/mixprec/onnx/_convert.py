"""Converting an ONNX model to mixed precision."""

import os
import pathlib

import onnx

from mixprec._core import NodePlan
from mixprec._errors import warn_of, wrong_type
from mixprec._graph import Plan
from mixprec._policies.policy import Policy, PolicyLike
from mixprec.onnx._flatten import Flattened
from mixprec.onnx._load import ModelLike
from mixprec.onnx._names import label_of
from mixprec.onnx._rewrite import Rewriter
from mixprec.onnx._save import data_files, save, to_proto


def convert(
    model: ModelLike,
    policy: PolicyLike,
    *,
    device: str | None = None,
    hardware: str | None = None,
    runtime: str | None = None,
) -> onnx.ModelProto:
    """A new model that computes as in an autocast region of the policy's dtype for `device`.

    Its inputs and outputs keep their names and types. `hardware` picks a section of the policy.
    Without `device`, the settings are cuda's, unless the policy turns autocast on only elsewhere.
    `runtime` is a provider of onnxruntime's, whose kernels the model must keep to, or "any". By
    default it is the CPU's if `device` is "cpu", and otherwise "any".
    """
    flat, planned = _planned(model, policy, device, hardware, runtime)
    Rewriter(flat, planned).rewrite()
    return to_proto(flat.model)


def convert_to_file(
    model: ModelLike,
    policy: PolicyLike,
    output: str | os.PathLike[str],
    *,
    device: str | None = None,
    hardware: str | None = None,
    runtime: str | None = None,
) -> None:
    """Writes convert()'s model, whole or not at all, with one converted weight in memory at a time.

    If the model has external data, or passes 2 GB, the weights go to `output` plus ".data".
    """
    if not isinstance(output, str | os.PathLike):
        raise wrong_type(output, "the path of the .onnx file to write")
    flat, planned = _planned(model, policy, device, hardware, runtime)
    data = data_files(flat.model)
    sources = data if isinstance(model, onnx.ModelProto) else {pathlib.Path(model), *data}
    Rewriter(flat, planned).rewrite()
    save(flat.model, output, sources, has_data=bool(data))


def plan(
    model: ModelLike,
    policy: PolicyLike,
    *,
    device: str | None = None,
    hardware: str | None = None,
    runtime: str | None = None,
) -> dict[str, NodePlan]:
    """What convert() would do to each node, and why, by the node's name or its first output's."""
    flat, planned = _planned(model, policy, device, hardware, runtime)
    return dict(zip(map(label_of, flat.steps), planned.nodes, strict=True))


def _planned(
    model: ModelLike,
    policy: PolicyLike,
    device: str | None,
    hardware: str | None,
    runtime: str | None,
) -> tuple[Flattened, Plan]:
    policy = Policy(policy)
    flat = Flattened(model, device, hardware, runtime)
    planned = flat.plan(policy)
    warn_of(planned.findings)
    return flat, planned
