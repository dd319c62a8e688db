"""Small models of many families, each with the ways in which people enter it.

An entry takes the model, and a function that casts inputs to the dtype in which it is stored.
"""

import functools

import diffusers
import torch
import transformers
from models import build
from torch import nn


def generate(model, inputs, **options):
    options |= {"return_dict_in_generate": True, "output_logits": True, "do_sample": False}
    output = model.eval().generate(
        inputs, min_new_tokens=3, max_new_tokens=3, use_cache=True, disable_compile=True, **options
    )
    return output.sequences, output.logits


def of_transformers(name):
    model, batch = build(name)
    inputs = batch[model.main_input_name]
    entries = {
        "train": lambda model, cast: model(**cast(batch)).logits,
        "body": lambda model, cast: model.base_model(cast(inputs))[0],
    }
    if name == "t5":
        entries["body"] = lambda model, _: model.encoder(inputs)[0]
    if model.can_generate():
        entries["generate"] = lambda model, _: generate(model, inputs)
        entries["static"] = lambda model, _: generate(model, inputs, cache_implementation="static")
    return model, entries


def whisper():
    sizes = {"d_model": 16, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "num_mel_bins": 8}
    sizes |= {f"{side}_layers": 1 for side in ("encoder", "decoder")}
    sizes |= {f"{side}_attention_heads": 2 for side in ("encoder", "decoder")}
    tokens = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0)
    config = transformers.WhisperConfig(
        vocab_size=64, max_source_positions=8, decoder_start_token_id=1, **sizes, **tokens
    )
    sound, text = torch.randn(2, 8, 16), torch.randint(1, 64, (2, 5))
    return transformers.WhisperForConditionalGeneration(config), {
        "train": lambda model, cast: model(cast(sound), labels=text).logits,
        "encoder": lambda model, cast: model.get_encoder()(cast(sound))[0],
    }


def resnet():
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    pictures = torch.randn(2, 3, 32, 32)
    return transformers.ResNetForImageClassification(config).train(), {
        "train": lambda model, cast: model(cast(pictures)).logits,
        "body": lambda model, cast: model.eval().resnet(cast(pictures))[0],
    }


def tiny_vae():
    return diffusers.AutoencoderKL(
        block_out_channels=(8, 16),
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
        norm_num_groups=4,
    )


def vae():
    pictures, latents = torch.randn(1, 3, 8, 8), torch.randn(1, 4, 4, 4)
    return tiny_vae(), {
        "forward": lambda model, cast: model(cast(pictures)).sample,
        "encode": lambda model, cast: model.encode(cast(pictures)).latent_dist.mean,
        "decode": lambda model, cast: model.decode(cast(latents)).sample,
    }


class CachedAttention(nn.Module):
    """Its keys and values are buffers, and it leaves a loss in an attribute."""

    def __init__(self):
        super().__init__()
        self.qkv, self.out, self.norm = nn.Linear(16, 48), nn.Linear(16, 16), nn.LayerNorm(16)
        self.register_buffer("keys", torch.zeros(1, 4, 16))
        self.register_buffer("values", torch.zeros(1, 4, 16))

    def forward(self, x, at):
        q, k, v = self.qkv(x).chunk(3, -1)
        self.keys[:, torch.tensor([at])] = k
        self.values.index_copy_(1, torch.tensor([at]), v)
        self.aux = q.square().mean()
        seen = self.keys[:, : at + 1], self.values[:, : at + 1]
        return self.norm(x + self.out(nn.functional.scaled_dot_product_attention(q, *seen)))


class Decoder(nn.Module):
    """It has no forward, and its method has a product of its own."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([CachedAttention(), CachedAttention()])
        self.head = nn.Parameter(torch.randn(16, 8))

    @torch.no_grad()
    def step(self, x, at):
        for layer in self.layers:
            x = layer(x, at)
        return x @ self.head


def decoder():
    x = torch.randn(4, 1, 1, 16)
    return Decoder(), {
        "steps": lambda model, cast: [model.step(cast(x[at]), at) for at in range(4)],
    }


def seeded(make):
    torch.manual_seed(1)
    return make()


FAMILIES = {
    name: functools.partial(of_transformers, name)
    for name in ("llama", "mixtral", "gpt2", "bert", "t5", "vit")
} | {make.__name__: functools.partial(seeded, make) for make in (whisper, resnet, vae, decoder)}
