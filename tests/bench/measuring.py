"""What a simulation and an audit cost, in float32 passes of the same model on two threads."""

import statistics
import subprocess
import sys
import time
import warnings

import catalogue
import peak
import torch
from mixprec.torch import apply, audit
from torch import nn

POLICIES = {
    "bfloat16": {"dtype": "bfloat16"},
    "mxfp8": {"dtype": "bfloat16", "recipe": "mxfp8"},
    "nvfp4": {"dtype": "bfloat16", "recipe": "nvfp4"},
}


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def in_passes(call, plain, rounds):
    """They take turns, since the machine's speed drifts."""
    return statistics.median(seconds(call) / seconds(plain) for _ in range(rounds))


def kl(logits, exact):
    got, want = (x.float().log_softmax(-1) for x in (logits, exact))
    return float((want.exp() * (want - got)).sum(-1).mean())


@torch.no_grad()
def simulations():
    stock, model = (catalogue.SMOLLM2.load()[0].float() for _ in range(2))
    batches = catalogue.windows(catalogue.SMOLLM2.name, 8, 128)
    exact = [stock(batch).logits for batch in batches]
    for name, policy in POLICIES.items():
        line = f"SmolLM2 in {name:9}"
        for is_exact, target in [(False, 1.5), (True, 4)]:
            with apply(model, policy, simulate="B200", exact=is_exact):
                mean = statistics.mean(map(kl, (model(x).logits for x in batches), exact))
                ratio = in_passes(lambda: model(batches[0]), lambda: stock(batches[0]), 7)
            line += f"  exact={is_exact}: {ratio:.2f} passes (target {target}), KL {mean:.5f}"
        print(line, flush=True)


def audits():
    def text(trained, rows):
        return {"input_ids": catalogue.windows(trained.name, 1, 128, rows)[0]}

    for trained, batch, name, chip in [
        (catalogue.SMOLLM2, text(catalogue.SMOLLM2, 1), "bfloat16", None),
        (catalogue.SMOLLM2, text(catalogue.SMOLLM2, 4), "bfloat16", None),
        (catalogue.SMOLLM2, text(catalogue.SMOLLM2, 4), "nvfp4", "B200"),
        (catalogue.MINILM, text(catalogue.MINILM, 8), "bfloat16", None),
        (catalogue.RESNET, None, "bfloat16", None),
    ]:
        model, given = trained.load()
        batch = batch or {"x": given["x"].repeat(4, 1, 1, 1)}
        model.float()

        def measured(model=model, batch=batch, name=name, chip=chip):
            return audit(model, [batch], POLICIES[name], simulate=chip)

        measured()
        ratio = in_passes(measured, torch.no_grad()(lambda m=model, b=batch: m(**b)), 3)
        size = tuple(next(iter(batch.values())).shape)
        print(f"an audit of {trained.name}, {size}, in {name}: {ratio:.1f} passes (target 8)")


def memory():
    """The output of each batch takes 64 MiB."""
    model = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 16384))
    audit(model, [torch.randn(64, 64)], POLICIES["bfloat16"])
    batches = (torch.randn(1024, 64) for _ in range(6))
    growth = peak.mebibytes_for(lambda: audit(model, batches, POLICIES["bfloat16"]))[0] / 64
    print(f"an audit of six batches: {growth:.1f} times one batch's output (target 4)")


if __name__ == "__main__":
    torch.set_num_threads(2)
    warnings.simplefilter("ignore")
    for part in sys.argv[1:]:
        globals()[part]()
    if not sys.argv[1:]:
        subprocess.run([sys.executable, "-B", __file__, "memory"], check=True, env=peak.ENV)
        simulations()
        audits()
