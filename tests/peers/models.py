"""Small real models from transformers, with seeded weights, and one training step on them."""

import contextlib
import copy
import functools
import pathlib
import runpy

import mixprec.torch
import torch
import transformers
from torch import nn
from torch.utils._pytree import tree_map_only

transformers.logging.set_verbosity_error()
torch.set_num_threads(1)

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}
DECODER = {**SIZES, "vocab_size": 96, "num_key_value_heads": 2, "use_cache": False}
BFLOAT16 = functools.partial(torch.autocast, "cpu", torch.bfloat16)
ENABLED = {"autocast": {"cpu": {"enabled": True}}}

# For each model: patterns for the modules to keep in float32, and those modules' full names.
FLOAT32 = {
    "llama": (
        ["rotary_emb", "layers.0.self_attn", "lm_head"],
        ["model.rotary_emb", "model.layers.0.self_attn", "lm_head"],
    ),
    "mixtral": (
        ["mlp.gate", "lm_head"],
        ["model.layers.0.mlp.gate", "model.layers.1.mlp.gate", "lm_head"],
    ),
    "gpt2": (["h.0.mlp", "^lm_head"], ["transformer.h.0.mlp", "lm_head"]),
    "bert": (["layer.{0..0}.attention", "^cls"], ["bert.encoder.layer.0.attention", "cls"]),
    "t5": (
        ["encoder.**.wo", "lm_head"],
        [*(f"encoder.block.{i}.layer.1.DenseReluDense.wo" for i in range(2)), "lm_head"],
    ),
    "vit": (["patch_embeddings", "classifier"], ["vit.embeddings.patch_embeddings", "classifier"]),
}


@functools.cache
def digits():
    """The digits example's functions, and its model, test images and labels."""
    example = runpy.run_path(str(pathlib.Path(__file__).parents[2] / "examples/torch/digits.py"))
    return example, *example["train"](epochs=5)


def rules(name):
    return {**ENABLED, "modules": [{"match": FLOAT32[name][0], "dtype": "float32"}]}


def by_hand(model, name):
    return keep_in_float32(model, FLOAT32[name][1])


def llama_by_hand(model):
    """What llama.json says, for a model that is stored in 16 bits. The head gets its own weight."""
    paths = FLOAT32["llama"][1]
    for path in paths:
        model.set_submodule(path, copy.deepcopy(model.get_submodule(path)).float())
    return keep_in_float32(model, paths)


def keep_in_float32(model, paths):
    """The edit that people make today: autocast off, and the inputs widened."""

    def in_float32(forward, *args, **kwargs):
        def widen(x):
            return x.float() if x.is_floating_point() else x

        args, kwargs = tree_map_only(torch.Tensor, widen, (args, kwargs))
        with torch.autocast("cpu", enabled=False):
            return forward(*args, **kwargs)

    for path in paths:
        module = model.get_submodule(path)
        module.forward = functools.partial(in_float32, module.forward)
    return model


def build(name, layers=2, **config):
    """Gives the model, in training mode, and one batch of keyword arguments."""
    t = transformers
    depth = {"num_hidden_layers": layers}
    kind, make_config, sizes = {
        "llama": (lambda: t.LlamaForCausalLM, t.LlamaConfig, {**DECODER, **depth}),
        "mixtral": (
            lambda: t.MixtralForCausalLM,
            t.MixtralConfig,
            {**DECODER, **depth, "num_local_experts": 4},
        ),
        "gpt2": (
            lambda: t.GPT2LMHeadModel,
            t.GPT2Config,
            {"n_embd": 32, "n_head": 4, "n_layer": layers, "vocab_size": 96, "use_cache": False},
        ),
        "bert": (lambda: t.BertForMaskedLM, t.BertConfig, {**SIZES, **depth, "vocab_size": 96}),
        "t5": (
            lambda: t.T5ForConditionalGeneration,
            t.T5Config,
            {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_heads": 4, "num_layers": layers}
            | {"vocab_size": 96, "decoder_start_token_id": 0, "use_cache": False},
        ),
        "vit": (
            lambda: t.ViTForImageClassification,
            t.ViTConfig,
            {**SIZES, **depth, "image_size": 16, "patch_size": 4},
        ),
    }[name]
    torch.manual_seed(1)
    model = kind()(make_config(**{**sizes, **config})).train()
    if name == "gpt2":
        model.loss_type = "ForCausalLM"  # Without it, transformers logs, which cannot be compiled.
    return model, batch_for(name)


def batch_for(name, seed=2):
    random = torch.Generator().manual_seed(seed)
    if name == "vit":
        images = torch.randn(2, 3, 16, 16, generator=random)
        return {"pixel_values": images, "labels": torch.tensor([0, 1])}
    tokens = torch.randint(96, (2, 12), generator=random)
    return {"input_ids": tokens, "labels": tokens}


def planted(fault, layers=6):
    """A model that overflows float16 in two places, its family, and the first of those places."""
    family = "t5" if fault in ("wo", "wi") else "llama"
    model, _ = build(family, layers)
    where = "encoder.block.{}.layer.1.DenseReluDense" if family == "t5" else "model.layers.{}.mlp"
    # Each weight still fits float16, and the layer's result keeps its size if that is possible.
    factors = {
        "wo": {"wi": 300, "wo": 600},
        "wi": {"wi": 6e4, "wo": 1e-3},
        "down_proj": {"up_proj": 3e4, "down_proj": 5e3},
        "product": {"gate_proj": 4e3, "up_proj": 4e3, "down_proj": 1e-2},
    }[fault]
    with torch.no_grad():
        for layer in (1, 3):
            for name, factor in factors.items():
                model.get_submodule(f"{where.format(layer)}.{name}").weight *= factor
    return model, family, where.format(1) + ("" if fault == "product" else f".{fault}")


def checkpoint(model, reentrant):
    """None leaves checkpointing off."""
    if reentrant is not None:
        model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    return model


def step(model, batch, region=contextlib.nullcontext):
    """The logits, the loss and every gradient, by name."""
    model.zero_grad()
    torch.manual_seed(3)  # For dropout.
    with region():
        out = model(**batch)
    out.loss.backward()
    gradients = [p.grad for p in model.parameters() if p.grad is not None]
    assert len(gradients) > 10
    named = {f"gradient {i}": gradient.clone() for i, gradient in enumerate(gradients)}
    return {"logits": out.logits.detach(), "loss": out.loss.detach(), **named}


def differing(ours, theirs):
    """The names of the tensors that are not equal bit for bit."""

    def bits(tensor):
        return tensor.dtype, tensor.shape, tensor.flatten().view(torch.uint8).numpy().tobytes()

    assert ours.keys() == theirs.keys()
    return [name for name in ours if bits(ours[name]) != bits(theirs[name])]


def chain(**names):
    """The named modules in a row, or else two linear layers, and an input."""
    torch.manual_seed(0)
    model = nn.Sequential()
    for name, module in (names or {"a": nn.Linear(8, 8), "b": nn.Linear(8, 8)}).items():
        model.add_module(name, module)
    return model, torch.randn(4, 8)


def wide(*patterns, region=None):
    """A policy that keeps those modules in float32."""
    rule = {"match": list(patterns), "dtype": "float32"}
    return {"modules": [rule], **({"dtype": region} if region else {})}


def torch_state():
    def or_error(read):
        with contextlib.suppress(RuntimeError):
            return read()
        return "error"

    backends = torch.backends
    return {
        "policy": mixprec.torch.read_flags().to_json(),
        "level": or_error(torch.get_float32_matmul_precision),
        "cublas": or_error(lambda: backends.cuda.matmul.allow_tf32),
        "cudnn": or_error(lambda: backends.cudnn.allow_tf32),
        "autocast": (torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")),
        "cache": torch.is_autocast_cache_enabled(),
        "nesting": (torch.autocast_increment_nesting(), torch.autocast_decrement_nesting()),
        "modes": torch._C._len_torch_function_stack(),
        "backward": torch._functorch.config.backward_pass_autocast,
    }
