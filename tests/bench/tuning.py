"""How well `tune` does beside removal one by one, and how an audit grows. bench.py runs this."""

import os
import resource
import subprocess
import sys
import time

import models
import torch
from mixprec.torch import apply, audit, tune
from torch import nn


@torch.no_grad()
def error_of(model, policy, batches, simulate=None):
    def run():
        return [model(**b).logits if isinstance(b, dict) else model(b) for b in batches]

    exact = run()
    with apply(model, policy, simulate=simulate):
        return max(float((a - b).norm() / b.norm()) for a, b in zip(run(), exact, strict=True))


def compare(label, model, seen, fresh, policy, budget, simulate=None, ladder=None):
    """The peer starts with every layer on the second rung, and lowers each if the error allows."""
    kinds = (nn.MultiheadAttention, nn.Linear)
    layers = [
        n for n, m in model.eval().named_modules() if isinstance(m, kinds) and "out_proj" not in n
    ]

    def keeping(names):
        rule = {"match": [f"^{name}" for name in names], "dtype": (ladder or [0, "float32"])[1]}
        return {**policy, "modules": [rule] if names else []}

    kept = layers
    for name in layers:
        fewer = [one for one in kept if one != name]
        if error_of(model, keeping(fewer), seen[:2], simulate) <= budget:
            kept = fewer
    result = tune(model, seen, policy, max_error=budget, simulate=simulate, ladder=ladder)
    for method, passes, wide, found in [
        ("tune", result.passes, {*layers} & {*result.raised}, result.policy),
        ("one by one", len(layers) + 1, kept, keeping(kept)),
    ]:
        errors = [error_of(model, found, [batch], simulate) / budget for batch in fresh]
        print(
            f"{label:24}{method:11}{passes:4} passes{len(wide):4} of {len(layers):2} wide   "
            f"fresh error {min(errors):.2f} to {max(errors):.2f} of the budget",
            flush=True,
        )


def searches():
    def split(family):
        batches = [models.batch_for(family, seed) for seed in range(8)]
        return batches[:3], batches[3:]

    def region(device, dtype):
        return {"autocast": {device: {"enabled": True, "dtype": dtype}}}

    for fault in ("wo", "wi", "down_proj", "product"):
        model, family, _ = models.planted(fault)
        compare(f"{family}, {fault}", model, *split(family), region("cpu", "float16"), 0.02)
    model, policy = models.build("llama", 6)[0].eval(), region("cpu", "bfloat16")
    half = error_of(model, policy, split("llama")[0]) / 2
    compare("llama, half the error", model, *split("llama"), policy, half)
    _, model, images, _ = models.digits()
    batches, policy = images.chunk(8), {**region("cuda", "bfloat16"), "recipe": "mxfp8"}
    ladder = ["mxfp8", "bfloat16", "float32"]
    compare("digits, mxfp8", model, batches[:3], batches[3:], policy, 0.012, "sm_100", ladder)


def growth(layers):
    model, _ = models.build("llama", layers, hidden_size=128, intermediate_size=512)
    batches = [{"input_ids": torch.randint(96, (4, 256))}]
    audit(model, [models.batch_for("llama")], {})
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    audit(model, batches, {})
    seconds = time.perf_counter() - start
    memory = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    start = time.perf_counter()
    with torch.no_grad():
        model(**batches[0])
    ratio = seconds / (time.perf_counter() - start)
    print(f"audit of {layers:2} layers: {seconds:.1f} s ({ratio:.0f} passes), {memory:.0f} MiB")


if __name__ == "__main__":
    if sys.argv[1:]:
        growth(int(sys.argv[1]))
    else:
        for layers in ("4", "40"):
            # With this, freed tensors go back to the system, so the peak is that of live memory.
            env = {**os.environ, "MALLOC_MMAP_THRESHOLD_": "65536"}
            subprocess.run([sys.executable, "-B", __file__, layers], check=True, env=env)
        searches()
