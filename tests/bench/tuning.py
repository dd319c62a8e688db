"""How well `tune` keeps a budget of error on fresh data, and how it grows. bench.py runs this."""

import math
import statistics
import subprocess
import sys
import time
import warnings

import catalogue
import models
import peak
import torch
from mixprec import Policy
from mixprec.torch import apply, tune

DRAWS = 20


def budgets(label, model, draw, ladder, chip, budget):
    """Each search has 12 batches, and its file then meets 16 others."""
    met, ratios, passes = 0, [], []
    for seed in range(DRAWS):
        batches = draw(28, seed)
        result = tune(model, batches[:12], {}, max_error=budget, ladder=ladder, simulate=chip)
        with torch.no_grad():
            pairs = [(batch, model(batch)) for batch in batches[12:]]

        @torch.no_grad()
        def meets(policy, pairs=pairs):
            with apply(model, policy, simulate=chip, exact=False):
                return (
                    statistics.mean(catalogue.error_of(model(x), exact) for x, exact in pairs)
                    <= budget
                )

        # The search gives the curve's policy for any error without running it, so bisect on that.
        tuning, (low, high) = result._again.__self__.tuning, (0.8, 1.8)
        own = least = tuning.result().cost
        is_met = result.meets_budget and meets(result.policy)
        for _ in range(5):
            tuning.aim(budget * (middle := (low + high) / 2), None)
            step = tuning.ask()
            if meets(Policy._of(step.policy)):
                low, least = middle, min(least, step.predicted.cost)
            else:
                high = middle
        met, ratios, passes = met + is_met, [*ratios, own / least], [*passes, result.passes]
    print(
        f"{label}: met on fresh data in {met} of {DRAWS} (target 19), "
        f"at {statistics.mean(ratios):.3f} and at most {max(ratios):.3f} times the least cost "
        f"(target 1.15), in {min(passes)} to {max(passes)} passes",
        flush=True,
    )


def encoder():
    def draw(count, seed):
        return catalogue.windows(catalogue.MINILM.name, count, 32, 2, seed)

    ladder = ["nvfp4", "mxfp8", "bfloat16"]
    budgets("MiniLM within 0.1", catalogue.MINILM.load()[0], draw, ladder, "B200", 0.1)


def vision():
    def draw(count, seed):
        return catalogue.crops(count, 64, 4, seed)

    ladder = ["bfloat16", "tf32", "float32"]
    budgets("ResNet-18 within 0.0015", catalogue.RESNET.load()[0], draw, ladder, "A100", 0.0015)


@torch.no_grad()
def overflow():
    model = catalogue.FLAN_T5.load()[0].float()
    batches = [
        {"input_ids": x, "decoder_input_ids": model.prepare_decoder_input_ids_from_labels(x)}
        for x in catalogue.windows(catalogue.FLAN_T5.name, 63, 48)
    ]
    start = time.perf_counter()
    result = tune(model, batches[:3], {"dtype": "float16"}, max_error=0.01)
    seconds = time.perf_counter() - start
    with apply(model, result.policy, simulate="host", exact=False):
        finite = sum(math.isfinite(model(**batch).logits.float().sum()) for batch in batches[3:])
    print(
        f"flan-t5-base in float16: finite on {finite} of 60, with {len(result.raised)} layers "
        f"raised (target 8), in {result.passes} passes and {seconds:.0f} s",
        flush=True,
    )


def growth(layers, job):
    """Prints the memory of the model and its job, in MiB, and the passes."""

    def run(count, tokens):
        model, _ = models.build("llama", count, hidden_size=256, intermediate_size=1024)
        batches = list(torch.randint(96, (3, 2, tokens)))
        if job == "step":
            return model(batches[0], labels=batches[0]).loss.backward() or 1
        ladder = ["nvfp4", "mxfp8", "bfloat16"]
        return tune(model, batches, {}, max_bits=6, ladder=ladder, simulate="B200").passes

    run(1, 16)
    print(*peak.mebibytes_for(lambda: run(int(layers), 128)))


def scale():
    for layers in ("8", "80"):
        (step, _), (ours, passes) = (
            subprocess.check_output(
                [sys.executable, "-B", __file__, "growth", layers, job], env=peak.ENV
            ).split()
            for job in ("step", "tune")
        )
        ratio = float(ours) / float(step)
        print(f"{layers} layers: {int(passes)} passes, {ratio:.2f} times a training step's memory")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:]:
        globals()[sys.argv[1]](*sys.argv[2:])
    else:
        for part in (scale, overflow, encoder, vision):
            part()
