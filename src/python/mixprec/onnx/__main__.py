"""python -m mixprec.onnx MODEL.onnx POLICY.json... --output NEW.onnx"""

import argparse
import pathlib
import sys
import warnings

import onnx
from onnx import external_data_helper

from mixprec._errors import Error, shown
from mixprec._policies.policy import Policy
from mixprec.onnx import convert, plan
from mixprec.onnx._load import read


def _write(
    source: pathlib.Path,
    target: pathlib.Path,
    policy: Policy,
    device: str | None,
    hardware: str | None,
) -> None:
    tensors = external_data_helper._get_all_tensors(read(source, external_data=False))
    outside = {e.value for one in tensors for e in one.external_data if e.key == "location"}
    data = target.with_name(target.name + ".data")
    for theirs in (source, *(source.parent / name for name in outside)):
        for ours in (target, data):
            if ours.exists() and theirs.exists() and ours.samefile(theirs):
                raise Error(f"{str(ours)!r} is part of the input model; choose another output")
    model = convert(source, policy, device=device, hardware=hardware)
    if outside:
        data.unlink(missing_ok=True)  # ONNX would append to it.
        external_data_helper.convert_model_to_external_data(model, location=data.name)
    onnx.save(model, target, format="protobuf")


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m mixprec.onnx", description="Converts an ONNX model to mixed precision."
    )
    parser.add_argument("model", type=pathlib.Path)
    parser.add_argument("policy", nargs="*", help="policy files, applied in order")
    parser.add_argument("-o", "--output", type=pathlib.Path, help="without it, the plan is printed")
    parser.add_argument("--device", help="whose settings apply; by default cuda's, if it has any")
    parser.add_argument("--hardware", help="also apply the policy's section for this chip")
    given = parser.parse_intermixed_args()
    warnings.formatwarning = lambda message, *_, **__: f"mixprec: warning: {message}\n"
    try:
        policy = Policy.load(*given.policy)
        if given.output is not None:
            _write(given.model, given.output, policy, given.device, given.hardware)
            return 0
        for name, node in plan(
            given.model, policy, device=given.device, hardware=given.hardware
        ).items():
            print(f"{node.dtype or 'as it is':9}{shown(name)}: {node.reason}")
    except (Error, OSError) as error:
        print(f"mixprec: error: {shown(' '.join(str(error).split()))}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
