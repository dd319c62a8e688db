"""One file, written in transformers' names, governs a trained Llama in PyTorch and in ggml."""

import json
import pathlib
import re
import shutil

import huggingface_hub
import mixprec.torch
import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from catalogue import SMOLLM2
from support import BUILD, POLICIES
from torch.utils._python_dispatch import TorchDispatchMode

# A block's products, in the order in which PyTorch runs them.
PRODUCTS = "attn_q attn_k attn_v attn.scores attn.values attn_output ffn_gate ffn_up ffn_down"
TYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
FILES = {
    "llama.json": json.loads((POLICIES / "llama.json").read_text()),
    "float32": {"dtype": "float32"},
    "mixed": {
        "dtype": "float16",
        "modules": [
            {"match": "layers.{-2..-1}.mlp", "dtype": "bfloat16"},
            {"match": ["layers.3.self_attn.k_proj", "layers.11.mlp"], "dtype": "float32"},
            {"match": "layers.{4..5}", "autocast": {"cpu": {"ops": {"matmul": "fp32"}}}},
            {"match": "layers.6", "autocast": {"cpu": {"ops": {"linear": "fp32"}}}},
        ],
    },
}


class Products(TorchDispatchMode):
    """The operands' types in each product, but for that of the rotary embedding's angles."""

    def __init__(self):
        super().__init__()
        self.types = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        is_product = function.overloadpacket in (torch.ops.aten.mm, torch.ops.aten.bmm)
        if is_product and args[0].shape[-1] > 1:
            self.types.append((TYPES[args[0].dtype], TYPES[args[1].dtype]))
        return function(*args, **(kwargs or {}))


@pytest.fixture(scope="module")
def tokens():
    return SMOLLM2.load()[1]["input_ids"][0]


@pytest.fixture(scope="module")
def folder(tokens):
    return pathlib.Path(huggingface_hub.hf_hub_download(SMOLLM2.name, "model.safetensors")).parent


@pytest.fixture(scope="module")
def exact(folder, tokens):
    return in_torch(folder, tokens, {"dtype": "float32"})[0]


@torch.no_grad()
def in_torch(folder, tokens, policy):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    with mixprec.torch.apply(model, policy), Products() as products:
        logits = model(tokens[None]).logits[0]
    layers = range(model.config.num_hidden_layers)
    names = [*(f"blk.{i}.{name}" for i in layers for name in PRODUCTS.split()), "output"]
    return logits.double().numpy(), dict(zip(names, products.types, strict=True))


def in_ggml(shell, folder, tokens, policy, code=0):
    arguments = [folder, shell.write("policy.json", policy), "logits", *map(str, tokens.tolist())]
    printed = shell.run(BUILD / "bin/ggml_llama", *arguments, code=code).stdout
    rows = re.findall(r"^(\S+?)(?:\.weight)? +(\w+) +x (\w+) +-> f32$", printed, re.M)
    logits = np.fromfile(shell.folder / "logits", np.float32).reshape(len(tokens), -1)
    return logits, {name: (left, right) for name, left, right in rows}, printed


def error(logits, reference):
    return np.linalg.norm(logits - reference) / np.linalg.norm(reference)


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("llama.json", 2**-11, 8 * 2**-8),
        pytest.param("float32", 0, 2**-16, marks=pytest.mark.slow),
        pytest.param("mixed", 2**-14, 8 * 2**-8, marks=pytest.mark.slow),
    ],
)
def test_products_have_the_same_types_and_results_agree(
    shell, folder, tokens, exact, name, least, most
):
    expected, expected_types = in_torch(folder, tokens, FILES[name])
    logits, types, printed = in_ggml(shell, folder, tokens, FILES[name])
    print(name, error(logits, exact), error(expected, exact), error(logits, expected))
    assert types == expected_types
    assert "matches no module" not in printed
    assert error(logits, expected) < most
    # It does round, and loses about as much as PyTorch.
    assert least < error(logits, exact) < max(2 * error(expected, exact), 2**-16)


@pytest.mark.slow
def test_one_rule_mends_a_float16_overflow(shell, folder, tokens, exact):
    """A power of two moves from one weight to the other, which leaves the function as it was."""
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    weights["model.layers.11.mlp.up_proj.weight"] *= 256
    weights["model.layers.11.mlp.down_proj.weight"] /= 256
    safetensors.torch.save_file(weights, shell.folder / "model.safetensors")
    shutil.copy(folder / "config.json", shell.folder)
    policy = {"dtype": "float16"}
    assert not np.isfinite(in_ggml(shell, shell.folder, tokens, policy, code=1)[0]).any()
    policy["modules"] = [{"match": "layers.11.mlp.down_proj", "dtype": "float32"}]
    logits, types, _ = in_ggml(shell, shell.folder, tokens, policy)
    assert [name for name, pair in types.items() if pair != ("f16", "f16")] == ["blk.11.ffn_down"]
    print(error(logits, exact))
    assert error(logits, exact) < 8 * 2**-11
    (shell.folder / "model.safetensors").unlink()


@pytest.mark.slow
def test_the_runtimes_own_names_and_keys(shell, folder, tokens, exact):
    rules = [
        {"match": "blk.{3..4}.ffn_down.weight", "x-ggml": {"type": "Q4_K"}},
        {"match": "layers.4.mlp", "dtype": "float32"},
    ]
    logits, types, printed = in_ggml(shell, folder, tokens, {"dtype": "bfloat16", "modules": rules})
    assert types["blk.3.ffn_down"] == types["blk.4.ffn_down"] == ("q4_K", "f32")
    (warning,) = re.findall("warning: .*", printed)
    assert re.search(r'stays in "q4_K" \(1 node.*blk.4.ffn_down', warning)
    assert error(logits, exact) < 0.1
