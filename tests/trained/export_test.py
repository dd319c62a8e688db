"""From SmolLM2 to a checkpoint that transformers loads."""

import sys

import catalogue
import mixprec
import pytest
import torch
import transformers
from checkpoints import PRESETS, assert_as_the_library, kl, run_without_mixprec, tensors_in
from mixprec.torch import save_compressed, tune

pytestmark = pytest.mark.slow
NAME = catalogue.SMOLLM2.name


def test_every_recipe_is_stored_as_the_library_does(tmp_path, subtests):
    """The widths are no multiples of 128, so fp8_blockwise has to be refused."""
    model, batches = catalogue.SMOLLM2.load()[0], catalogue.windows(NAME, 1, 32)
    mlp = model.model.layers[11].mlp
    gate, up, down = (x.weight.detach() for x in (mlp.gate_proj, mlp.up_proj, mlp.down_proj))
    for name in PRESETS:
        group = 64 if name == "int4_weights" else None
        recipe = {"name": name, "weight": {"block": [1, group]}} if group else name
        policy = {"dtype": "bfloat16", "modules": [{"match": "layers.11", "recipe": recipe}]}
        with subtests.test(name):
            if "blockwise" in name:
                with pytest.raises(mixprec.Error, match="576 is no multiple of 128"):
                    save_compressed(model, policy, tmp_path, batches)
                continue
            save_compressed(model, policy, tmp_path, batches)
            stored = tensors_in(tmp_path)
            assert_as_the_library(
                stored, "model.layers.11.mlp.up_proj", name, up, [gate, up], group
            )
            assert_as_the_library(
                stored, "model.layers.11.mlp.down_proj", name, down, [down], group
            )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ladder": ["nvfp4", "fp8", "bfloat16"], "simulate": "sm_100"},
        {"ladder": ["mxfp4_weights", "int8", "bfloat16"]},
    ],
    ids=["integers", "static scales", "mx and int8"],
)
def test_a_tuned_mix(tmp_path, options):
    """Rounded activations make the KL of a few hundred tokens vary by 5%, so the check has more."""
    model, windows = catalogue.SMOLLM2.load()[0], catalogue.windows(NAME, 1, 128, rows=20)[0]
    batches = list(windows.split([1, 1, 1, 1, 8, 8]))
    result = tune(
        model, batches, {}, max_bits=6, metric="kl", destination="compressed-tensors", **options
    )
    folder = tmp_path / "tuned"
    assert save_compressed(model, result.policy, folder, batches[:4]) == result.policy
    ((logits, tokens),) = run_without_mixprec([folder], batches[4:])
    with torch.no_grad():
        true = kl(logits, [model.float()(x).logits for x in batches[4:]])
    stored = sum(x.nbytes for name, x in tensors_in(folder).items() if "_proj" in name)
    bits = 8 * stored / sum(x.numel() for name, x in model.named_parameters() if "_proj" in name)
    text = transformers.AutoTokenizer.from_pretrained(folder).decode(tokens)
    print(f"KL {true:.4f} for {result.error:.4f}; {bits:.3f} bits for {result.bits:.3f}: {text!r}")
    assert len(tokens) == 16
    assert true == pytest.approx(result.error, 0.05) and bits == pytest.approx(result.bits, 0.02)


def test_memory_stays_within_the_model_and_a_shard(shell):
    script = f"""import re, mixprec.torch, transformers, compressed_tensors
def held(key):
    return int(re.search(key + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
model = transformers.AutoModelForCausalLM.from_pretrained("{NAME}")
tokenizer = transformers.AutoTokenizer.from_pretrained("{NAME}")
sum(x.sum() for x in model.state_dict().values())
before = held("VmRSS")
policy = {{"recipe": "int8_weights", "modules": [{{"match": "lm_head", "recipe": "none"}}]}}
mixprec.torch.save_compressed(model, policy, "out", tokenizer=tokenizer, max_shard_bytes=2**24)
print(held("VmHWM") - before)"""
    growth = float(shell.run(sys.executable, "-c", script).stdout)
    print(f"{growth:.0f} MiB more")
    assert growth < 80  # The packed layers take 102 MiB in all.
