"""What mixprec.torch.apply costs: for a token of SmolLM2, and for a model with many modules."""

import contextlib
import copy
import statistics
import time

import mixprec.torch
import models
import torch
import transformers
from torch import nn

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 150


def tokens(model, region):
    """Gives the time of each token that follows a prompt."""
    given, cache = torch.arange(100, 132)[None], transformers.DynamicCache()
    while True:
        start = time.perf_counter()
        with region(), torch.no_grad():
            model(given, cache=cache)
        yield time.perf_counter() - start
        given = given[:, -1:]


def compare(label, stock, policy, edited, region):
    # Both read the same memory for most weights, and take turns.
    model = copy.deepcopy(stock, {id(x): x for x in stock.model.layers[1:].parameters()})
    with mixprec.torch.apply(model, policy):
        pairs = zip(tokens(model, contextlib.nullcontext), tokens(edited, region), strict=True)
        times = [next(pairs) for _ in range(TOKENS)]
    ratio = statistics.median(ours / theirs for ours, theirs in times)
    theirs = statistics.median(theirs for _, theirs in times) * 1e3
    print(f"a token, {label}: {ratio:.3f} times the edit's {theirs:.1f} ms (target 1.05)")


def edit(stock, paths, narrows=()):
    model = copy.deepcopy(stock, {id(x): x for x in stock.parameters()})
    for path in paths:
        model.set_submodule(path, copy.deepcopy(model.get_submodule(path)).float())
    for path in narrows:
        model.get_submodule(path).register_forward_hook(lambda _, x, y: y.bfloat16())
    return models.keep_in_float32(model, paths)


def token_times():
    stock = transformers.AutoModelForCausalLM.from_pretrained(NAME).eval()
    edited = edit(stock, models.FLOAT32["llama"][1])
    compare("llama.json", stock, "examples/policies/llama.json", edited, models.BFLOAT16)
    for paths, narrows in [(["lm_head"], []), (["model.layers.0.mlp"], ["model.layers.0.mlp"])]:
        label = f"{paths[0]} in float32, without autocast"
        edited = edit(stock, paths, narrows)
        compare(label, stock, models.wide(*paths), edited, contextlib.nullcontext)


def apply_times():
    for blocks in (1000, 3000, 10_000):
        layers = (nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2)) for _ in range(blocks))
        model = nn.Sequential(*layers).bfloat16()
        start = time.perf_counter()
        with mixprec.torch.apply(model, models.wide("^{-1}", "^*.1", region="bfloat16")):
            taken = time.perf_counter() - start
        each = taken / (3 * blocks) * 1e6
        print(f"apply on {3 * blocks:,} modules: {taken:.2f} s, or {each:.0f} us for each")


if __name__ == "__main__":
    torch.set_num_threads(2)
    token_times()
    apply_times()
