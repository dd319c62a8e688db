"""KL against size for SmolLM2: each uniform preset, tune's mix, and random mixes of that size.

Every figure is that of a saved checkpoint, which transformers has loaded, on tokens that tune did
not see.
"""

import random
import statistics
import tempfile
import warnings

import catalogue
import torch
import transformers
from checkpoints import kl
from mixprec.torch import save_compressed, tune

INT4 = {"name": "int4_weights", "weight": {"block": [1, 64]}}
PRESETS = [
    *["mxfp4_weights", INT4, "nvfp4_weights", "mxfp4", "nvfp4"],
    *["int8_weights", "fp8_rowwise_weights", "fp8_weights", "mxfp8_weights"],
    *["int8", "fp8_rowwise", "fp8", "mxfp8"],
]
PAIRS = [(INT4, "int8_weights"), ("nvfp4_weights", "fp8_rowwise_weights")]
PARTS = ["{q,k,v}_proj", "o_proj", "{gate,up}_proj", "down_proj"]  # Servers fuse those in braces.


def label(recipe):
    return recipe if isinstance(recipe, str) else recipe["name"]


def main():
    model = catalogue.SMOLLM2.load()[0]
    tokenizer = transformers.AutoTokenizer.from_pretrained(catalogue.SMOLLM2.name)
    batches = catalogue.windows(catalogue.SMOLLM2.name, 8, 128, rows=2)
    seen, fresh = batches[:6], batches[6:]
    with torch.no_grad():
        exact = [model.float()(x).logits for x in fresh]
    model.bfloat16()
    weights = sum(x.numel() for name, x in model.named_parameters() if "_proj" in name)

    @torch.no_grad()
    def measured(policy):
        with tempfile.TemporaryDirectory() as folder:
            save_compressed(model, policy, folder, seen[:2], tokenizer=tokenizer)
            loaded = transformers.AutoModelForCausalLM.from_pretrained(folder)
            size = sum(x.nbytes for name, x in loaded.state_dict().items() if "_proj" in name)
            return 8 * size / weights, kl([loaded(x).logits for x in fresh], exact)

    def uniform(recipe, *rules):
        return {"modules": [{"match": "*_proj", "recipe": recipe}, *rules]}

    def at_random(low, high, seed):
        """Half of the layers of each kind, so that the size is halfway."""
        draw, layers = random.Random(seed), range(model.config.num_hidden_layers)
        raised = [f"layers.{i}.*.{x}" for x in PARTS for i in draw.sample(layers, len(layers) // 2)]
        return uniform(low, {"match": raised, "recipe": high})

    print("| Recipe | Bits | KL |")
    bits = {}
    for recipe in PRESETS:
        bits[label(recipe)], error = measured(uniform(recipe))
        print(f"| {label(recipe)} | {bits[label(recipe)]:.2f} | {error:.3g} |", flush=True)
    for low, high in PAIRS:
        halfway = (bits[label(low)] + bits[label(high)]) / 2
        options = {"ladder": [low, high], "metric": "kl", "destination": "compressed-tensors"}
        size, error = measured(tune(model, seen, {}, max_bits=halfway, **options).policy)
        chance = statistics.mean(measured(at_random(low, high, seed))[1] for seed in range(3))
        print(f"| {label(low)} and {label(high)} | {size:.2f} | {error:.3g} |", end=" ")
        print(f"at random {chance:.3g}, a ratio of {error / chance:.2f}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    transformers.logging.disable_progress_bar()
    main()
