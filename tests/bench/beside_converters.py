"""The ONNX converter and tune beside their peers. `./dev versus onnx` installs what this needs.

Every converted model is run in one way: each node in float32 in onnxruntime, with its results
rounded to the dtypes that the file gives them. The error is the worst of 12 fresh batches'.
"""

import collections
import math
import pathlib
import pickle
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
import onnx
import onnxruntime

BUDGETS = {"minilm": 0.01, "flan_t5_encoder": 0.01, "resnet": 0.01, "piper": 0.1}
PEERS = ("onnxruntime", "onnxconverter-common", "ModelOpt")


def by_peer(name, path, folder):
    """In an environment of its own, since ModelOpt needs an older onnx. Each has its defaults."""
    from modelopt.onnx.autocast import convert_to_mixed_precision
    from onnxconverter_common import float16 as common
    from onnxruntime.transformers import float16 as own

    start = time.perf_counter()
    if name == "ModelOpt":
        data = str(folder / "batches")
        model = convert_to_mixed_precision(
            path, keep_io_types=True, calibration_data=data, providers=["cpu"]
        )
    else:
        converter = own if name == "onnxruntime" else common
        model = converter.convert_float_to_float16(onnx.load(path), keep_io_types=True)
    onnx.save(model, folder / "converted.onnx")
    (folder / "seconds").write_bytes(pickle.dumps(time.perf_counter() - start))


def casts_in(path):
    return sum(node.op_type == "Cast" for node in onnx.load(path).graph.node)


def judge(source, converted, batches):
    """Its worst error, and the share of its multiplications that are in 16 bits."""
    import mixprec
    from mixprec.onnx._flatten import Flattened
    from mixprec.onnx._measuring.plain import Planned
    from mixprec.onnx._measuring.statistics import relative_error
    from mixprec.onnx._measuring.walk import Program

    onnxruntime.InferenceSession(converted)  # It has to load.
    original, flat = onnxruntime.InferenceSession(source), Flattened(converted, "cuda", None, None)
    as_it_is = {"modules": [{"match": "**", "autocast": {"cuda": {"enabled": False}}}]}
    run, errors = Planned(Program(flat), flat.plan(mixprec.Policy(as_it_is))), []
    for batch in batches:
        try:
            got = run.run({x: batch[x.name] for x in flat.model.graph.inputs})
            errors.append(relative_error(next(iter(got.values())), original.run(None, batch)[0]))
        except mixprec.Error:
            errors.append(math.inf)
    counts = collections.Counter()
    for tally in run.tallies.values():
        for kind, count in tally.items():
            counts[kind.arithmetic] += count
    return errors, counts["float16"] / counts.total()


def main(peers_python, *models):
    import graphs
    import mixprec.onnx

    def ours(policy):
        start = time.perf_counter()
        mixprec.onnx.convert_to_file(source, policy(), converted)
        return time.perf_counter() - start

    def theirs(name):
        done = subprocess.run(
            [peers_python, __file__, "--peer", name, source, folder], capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr.strip().splitlines()[-1])
        return pickle.loads((folder / "seconds").read_bytes())

    def tuned():
        result = mixprec.onnx.tune(source, seen, {"dtype": "float16"}, max_error=BUDGETS[model])
        assert result.meets_budget, result
        return result.policy

    print("| Model | Converter | Worst error | Within budget | In 16 bits | New casts | Seconds |")
    for model in models or BUDGETS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = pathlib.Path(scratch)
            source, make = graphs.GRAPHS[model](folder)
            converted, every = folder / "converted.onnx", make(21, 0)
            seen, fresh = every[:9], every[9:]
            (folder / "batches").mkdir()
            for i, batch in enumerate(seen):
                np.savez(folder / "batches" / f"{i}.npz", **batch)
            ways = {name: (theirs, name) for name in PEERS}
            ways |= {"convert": (ours, lambda: {"dtype": "float16"}), "tune": (ours, tuned)}
            for name, (way, argument) in ways.items():
                try:
                    seconds = way(argument)
                    errors, share = judge(source, converted, fresh)
                except Exception as error:
                    print(f"| {model} | {name} | fails: {str(error)[:300]} |", flush=True)
                    continue
                within = sum(error <= BUDGETS[model] for error in errors)
                casts = casts_in(converted) - casts_in(source)
                row = f"{max(errors):.2g} | {within} | {share:.1%} | {casts} | {seconds:.1f}"
                print(f"| {model} | {name} | {row} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(4)
    if sys.argv[1] == "--peer":
        by_peer(sys.argv[2], sys.argv[3], pathlib.Path(sys.argv[4]))
    else:
        main(*sys.argv[1:])
