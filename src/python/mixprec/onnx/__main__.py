"""python -m mixprec.onnx MODEL.onnx POLICY.json... --output NEW.onnx"""

import argparse
import pathlib
import sys
import warnings

from mixprec._commands.main import describe
from mixprec._errors import Error, shown
from mixprec._policies.policy import Policy
from mixprec.onnx import convert_to_file, plan


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m mixprec.onnx", description="Converts an ONNX model to mixed precision."
    )
    parser.add_argument("model", type=pathlib.Path)
    parser.add_argument("policy", nargs="*", help="policy files, applied in order")
    parser.add_argument("-o", "--output", type=pathlib.Path, help="without it, the plan is printed")
    parser.add_argument("--device", help="whose settings apply; by default cuda's, if it has any")
    parser.add_argument("--hardware", help="also apply the policy's section for this chip")
    parser.add_argument("--runtime", help="keep to the kernels of this provider of onnxruntime's")
    given = parser.parse_intermixed_args()
    warnings.formatwarning = lambda message, *_, **__: f"mixprec: warning: {message}\n"
    try:
        policy = Policy.load(*given.policy)
        target = {"device": given.device, "hardware": given.hardware, "runtime": given.runtime}
        if given.output is not None:
            convert_to_file(given.model, policy, given.output, **target)
            return 0
        for name, node in plan(given.model, policy, **target).items():
            print(f"{node.dtype or 'as it is':9}{shown(name)}: {node.reason}")
    except (Error, OSError) as error:
        print(f"mixprec: error: {describe(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
