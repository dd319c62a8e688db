"""tune beside ModelOpt's auto_quantize, on SmolLM2. `./dev versus` installs what this needs.

Both score on the same tokens, with the same formats. Each one's choice of layers is then run in
mixprec's simulation, on other tokens.
"""

import copy
import statistics
import tempfile
import time
import warnings
from pydoc_data.topics import topics

import modelopt.torch.quantization as mtq
import torch
import transformers
from mixprec import numerics
from mixprec.torch import apply, tune
from mixprec.torch._measuring.searching import TorchSearchRunner
from modelopt.torch.quantization.nn.modules.tensor_quantizer import register_quant_backend

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
BUDGETS = (5, 6, 7.5)
FORMATS = {"nvfp4": ("float4_e2m1fn", "nvfp4", 4.5), "mxfp8": ("float8_e4m3fn", "mx_rceil", 8.25)}
ROWS = 2  # In a batch.


def windows():
    text = " ".join(" ".join(topics.values()).split())
    ids = transformers.AutoTokenizer.from_pretrained(NAME)(text, return_tensors="pt").input_ids[0]
    cut = ids[: len(ids) // 128 * 128].view(-1, 128)
    return cut[torch.randperm(len(cut), generator=torch.Generator().manual_seed(0))]


def config(name):
    """ModelOpt has no CPU code for these formats, so it gets ours."""
    element, scaling, bits = FORMATS[name]

    def quantize(x, quantizer):
        rounded = numerics.quantize(x.detach().numpy(), element, scaling).dequantize()
        return x + (torch.from_numpy(rounded) - x).detach()

    register_quant_backend(name, quantize)
    own = {"num_bits": 4 if bits < 8 else 8, "backend": name}
    quantizers = [{"quantizer_name": f"*{x}_quantizer", "cfg": own} for x in ("weight", "input")]
    return {"quant_cfg": quantizers, "algorithm": None, "effective_bits": bits}


def by_modelopt(stock, batches):
    """Gives its policies, and the seconds for the first budget and for all."""
    formats = [(config(name), name) for name in FORMATS]
    head = stock.lm_head.weight.numel()
    rest = sum(x.weight.numel() for x in stock.model.modules() if isinstance(x, torch.nn.Linear))
    policies, seconds = [], []
    with tempfile.TemporaryDirectory() as folder:
        for bits in BUDGETS:
            model, start = copy.deepcopy(stock), time.perf_counter()
            model, _ = mtq.auto_quantize(
                model,
                # Its budget counts the head, which stays in 16 bits.
                constraints={"effective_bits": (bits * rest + 16 * head) / (rest + head)},
                quantization_formats=formats,
                data_loader=batches,
                forward_step=lambda model, batch: model(batch, labels=batch),
                loss_func=lambda output, _: output.loss,
                disabled_layers=["*lm_head*"],
                num_calib_steps=len(batches),
                num_score_steps=len(batches),
                checkpoint=f"{folder}/scores",  # So it scores only once, too.
            )
            seconds.append(time.perf_counter() - start)
            rules = [
                {
                    "match": f"^{name}",
                    "recipe": quantizer.backend if quantizer.is_enabled else "none",
                }
                for name, layer in model.named_modules()
                if (quantizer := getattr(layer, "weight_quantizer", None)) is not None
            ]
            policies.append({"dtype": "bfloat16", "modules": rules})
    return policies, seconds[0], sum(seconds)


def by_mixprec(model, batches):
    """The same, with the seconds for scoring."""
    score, scoring = TorchSearchRunner.score, []

    def timed(*arguments):
        start, found = time.perf_counter(), score(*arguments)
        scoring.append(time.perf_counter() - start)
        return found

    TorchSearchRunner.score, start = timed, time.perf_counter()
    ladder = [*FORMATS, "bfloat16"]
    first = tune(
        model, batches, {}, max_bits=BUDGETS[0], ladder=ladder, metric="kl", simulate="B200"
    )
    results = [first, *(first.at(max_bits=bits) for bits in BUDGETS[1:])]
    return [one.policy for one in results], scoring[0], time.perf_counter() - start


@torch.no_grad()
def divergence(model, policy, tokens, exact):
    with apply(model, policy, simulate="B200", exact=False):
        got = [model(rows).logits.float().log_softmax(-1) for rows in tokens.split(4)]
    return float((exact.exp() * (exact - torch.cat(got))).sum(-1).mean())


def main():
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32).eval()
    model.config.use_cache = False
    tokens = windows()
    scored, checked, fresh = tokens[:8].split(ROWS), tokens[8:12].split(ROWS), tokens[12:28]
    runs = {"ModelOpt": by_modelopt(model, scored), "tune": by_mixprec(model, scored + checked)}
    with torch.no_grad():
        exact = model(fresh).logits.log_softmax(-1)
    for name, (policies, scoring, whole) in runs.items():
        kl = [divergence(model, policy, fresh, exact) for policy in policies]
        print(
            f"{name:9} KL {', '.join(f'{x:.4f}' for x in kl)} at {BUDGETS} bits, geometric mean "
            f"{statistics.geometric_mean(kl):.4f}; scoring {scoring:.1f} s, all {whole:.1f} s"
        )


if __name__ == "__main__":
    torch.set_num_threads(2)
    warnings.simplefilter("ignore")
    main()
