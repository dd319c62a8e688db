"""Trained ONNX models, with real inputs for them. Other seeds give other batches."""

import functools
import json
import random
import shutil
import subprocess
from pydoc_data.topics import topics

import catalogue
import exports
import huggingface_hub
import numpy as np
import pytest


def download(repository, name):
    try:
        return huggingface_hub.hf_hub_download(repository, name)
    except OSError as error:
        pytest.skip(f"{repository} could not be downloaded: {error}")


def exported(model, batch, path):
    """By the older exporter, which takes seconds, with any batch size and length."""
    axes = {k: {0: "batch"} | ({1: "tokens"} if x.ndim == 2 else {}) for k, x in batch.items()}
    return exports.exported(model, batch, path, dynamo=False, dynamic_axes=axes)


def text(name, tokens, count, seed):
    """Up to a quarter of a batch's tokens are padding."""
    return [
        {
            "input_ids": x.numpy(),
            "attention_mask": np.int64([np.arange(tokens) < tokens - i % 3 * tokens // 8]),
        }
        for i, x in enumerate(catalogue.windows(name, count, tokens, seed=seed))
    ]


def minilm(folder, file="onnx/model.onnx"):
    def batches(count, seed):
        given = text(catalogue.MINILM.name, 64, count, seed)
        return [x | {"token_type_ids": 0 * x["input_ids"]} for x in given]

    return download("Xenova/all-MiniLM-L6-v2", file), batches


def flan_t5_encoder(folder):
    model, batch = catalogue.FLAN_T5.load()
    del batch["decoder_input_ids"]
    path = exported(model.encoder, batch, folder / "flan-t5-encoder.onnx")
    return path, functools.partial(text, catalogue.FLAN_T5.name, 64)


def resnet(folder):
    model, batch = catalogue.RESNET.load()
    return exported(model, batch, folder / "resnet18.onnx"), lambda count, seed: [
        {"x": np.repeat(np.repeat(x.numpy(), 2, 2), 2, 3)}
        for x in catalogue.crops(count, 112, seed=seed)
    ]


def piper(folder, voice="ljspeech"):
    """Without its noise, which no two runtimes draw alike."""
    if shutil.which("espeak-ng") is None:
        pytest.skip("espeak-ng is needed for the phonemes")
    name = f"en/en_US/{voice}/medium/en_US-{voice}-medium.onnx"
    with open(download("rhasspy/piper-voices", name + ".json"), encoding="utf-8") as file:
        codes = json.load(file)["phoneme_id_map"]
    sentences = " ".join(" ".join(topics.values()).split()).split(". ")
    sentences = [x for x in sentences if 30 < len(x) < 70 and x.replace(" ", "").isalpha()]

    def batch(sentence):
        speak = ["espeak-ng", "-q", "--ipa", "-v", "en-us", sentence]
        phonemes = subprocess.run(speak, capture_output=True, text=True, check=True).stdout
        ids = [codes[x][0] for x in "_".join(f"^{phonemes.strip()}.$") if x in codes]
        return {
            "input": np.array([ids]),
            "input_lengths": np.array([len(ids)]),
            "scales": np.array([0, 1, 0], np.float32),
        }

    return download("rhasspy/piper-voices", name), lambda count, seed: [
        *map(batch, random.Random(seed).sample(sorted(set(sentences)), count))
    ]


GRAPHS = {make.__name__: make for make in (minilm, flan_t5_encoder, resnet, piper)}
