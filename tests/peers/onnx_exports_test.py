"""A converted export computes as PyTorch does under the same file."""

import random

import exports
import families
import models
import pytest
import torch

pytestmark = pytest.mark.filterwarnings("ignore::mixprec.PolicyWarning")


def build(family):
    """The vision models have no head, since the error of a few logits is mostly chance."""
    if family == "resnet":
        model = families.FAMILIES[family]()[0]
        return model.eval().resnet, {"pixel_values": torch.randn(2, 3, 32, 32)}
    model, batch = models.build(
        family, **{"attn_implementation": "eager"} if family == "t5" else {}
    )
    if family == "vit":
        return model.eval().vit, {"pixel_values": batch["pixel_values"]}
    model.config.use_cache, tokens = False, batch["input_ids"]
    batch = {
        "input_ids": tokens,
        "attention_mask": (torch.arange(12) < torch.tensor([[12], [9]])).long(),
    }
    return model.eval(), batch | ({"decoder_input_ids": tokens.flip(1)} if family == "t5" else {})


@pytest.mark.parametrize(
    "family",
    [
        "llama",
        "bert",
        "resnet",
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("gpt2", "t5", "vit")),
    ],
)
def test_random_files(family, tmp_path):
    model, batch = build(family)
    paths = [
        exports.exported(model, batch, tmp_path / "older.onnx", dynamo=False, opset_version=20),
        exports.exported(
            model, batch, tmp_path / "newer.onnx", opset_version=22 + (family == "llama")
        ),
    ]
    draw, has_conv = random.Random(1), family in ("vit", "resnet")
    both = [exports.random_file(draw, model, ["float16", "bfloat16"]) for _ in range(6)]
    half = [exports.random_file(draw, model, ["float16"]) for _ in range(6)]
    # Conv takes bfloat16 only from opset 22, which the older exporter lacks.
    ratios = exports.compare(model, batch, paths[:1], half if has_conv else both)
    ratios += exports.compare(model, batch, paths[1:], both)
    print(f"{family}: the error is {min(ratios):.2f} to {max(ratios):.2f} of PyTorch's")
