"""Trained models, loaded by name and as they are stored, with real text and pictures for them."""

import dataclasses
import functools
import random
from pydoc_data.topics import topics

import pytest
import skimage.data
import timm
import torch
import transformers
from PIL import Image

transformers.logging.set_verbosity_error()


@dataclasses.dataclass(frozen=True)
class Trained:
    name: str
    kind: str
    """A class of transformers, or "timm"."""
    patterns: list[str]
    """For the modules to keep in float32."""
    paths: list[str]
    """The same modules, by their full names."""
    is_slow: bool = False

    def load(self):
        """The model in eval mode, and a batch of keyword arguments. It skips if there is none."""
        try:
            if self.kind == "timm":
                model = timm.create_model(f"hf-hub:{self.name}", pretrained=True)
            else:
                model = getattr(transformers, self.kind).from_pretrained(self.name)
                tokenizer = transformers.AutoTokenizer.from_pretrained(self.name)
        except OSError as error:
            pytest.skip(f"{self.name} could not be downloaded: {error}")
        return model.eval(), pictures(model) if self.kind == "timm" else prose(model, tokenizer)


def prose(model, tokenizer):
    """Two passages of different lengths, so that one is padded."""
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tokenizer.padding_side = "left" if model.can_generate() else "right"
    texts = [" ".join(topics[key].split()[2:end]) for key, end in [("truth", 22), ("objects", 16)]]
    tokens = tokenizer(texts, padding=True, return_tensors="pt")
    batch = {"input_ids": tokens.input_ids, "attention_mask": tokens.attention_mask}
    if model.config.is_encoder_decoder:
        batch["decoder_input_ids"] = model.prepare_decoder_input_ids_from_labels(tokens.input_ids)
    return batch


@functools.cache
def _reference_manual(name):
    text = " ".join(" ".join(topics.values()).split())
    return transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids[0]


def windows(name, count, tokens, rows=1, seed=0):
    """Batches of the prose in Python's language reference, shuffled."""
    ids = _reference_manual(name)
    cut = ids[: len(ids) // tokens * tokens].view(-1, tokens)
    order = torch.randperm(len(cut), generator=torch.Generator().manual_seed(seed))
    return list(cut[order[: count * rows]].split(rows))


def crops(count, side, rows=1, seed=0):
    """Batches of squares from scikit-image's photographs, scaled about as ImageNet's are."""
    photos = [
        getattr(skimage.data, name)() for name in ("chelsea", "coffee", "astronaut", "rocket")
    ]
    draw = random.Random(seed)

    def crop():
        photo = torch.from_numpy(draw.choice(photos)).permute(2, 0, 1)
        top, left = (draw.randrange(size - 2 * side) for size in photo.shape[1:])
        return photo[:, top : top + 2 * side : 2, left : left + 2 * side : 2] / 58 - 2

    return [torch.stack([crop() for _ in range(rows)]) for _ in range(count)]


def pictures(model):
    """A cat and a cup of coffee, prepared as the model's own record says."""
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    images = [skimage.data.chelsea(), skimage.data.coffee()]
    return {"x": torch.stack([prepare(Image.fromarray(image)) for image in images])}


GPT2 = Trained(
    "openai-community/gpt2",
    "AutoModelForCausalLM",
    ["h.{0..1}.mlp", "lm_head"],
    ["transformer.h.0.mlp", "transformer.h.1.mlp", "lm_head"],
    is_slow=True,
)
FLAN_T5 = Trained(
    "google/flan-t5-base",
    "AutoModelForSeq2SeqLM",
    ["encoder.**.wo"],
    [f"encoder.block.{i}.layer.1.DenseReluDense.wo" for i in range(12)],
    is_slow=True,
)
SMOLLM2 = Trained(
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "AutoModelForCausalLM",
    ["rotary_emb", "layers.11.mlp.down_proj", "lm_head"],
    ["model.rotary_emb", "model.layers.11.mlp.down_proj", "lm_head"],
)
MINILM = Trained(
    "sentence-transformers/all-MiniLM-L6-v2",
    "AutoModel",
    ["layer.0.attention", "layer.5.output"],
    ["encoder.layer.0.attention", "encoder.layer.5.output"],
)
RESNET = Trained(
    "timm/resnet18.a1_in1k", "timm", ["^conv1", "layer4.1", "fc"], ["conv1", "layer4.1", "fc"]
)


def error_of(got, exact):
    """The largest relative error of any of a model's outputs."""
    if isinstance(exact, torch.Tensor):
        return float((got - exact).norm() / exact.norm())
    return max(error_of(got[k], x) for k, x in exact.items() if isinstance(x, torch.Tensor))


def cases(*models, slow=False):
    """For parametrize. CI leaves out the slow ones."""
    return [
        pytest.param(one, id=one.name, marks=[pytest.mark.slow] * (slow or one.is_slow))
        for one in models
    ]
