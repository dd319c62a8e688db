"""The commands, from a model's name to what they write."""

import json
import shlex
import shutil
import sys
from pydoc_data.topics import topics

import numpy as np
import onnxruntime
import pytest
import skimage.data
import skimage.io
import torch
import transformers
from catalogue import FLAN_T5, RESNET, SMOLLM2, error_of, windows
from support import ROOT, snippets

pytestmark = pytest.mark.slow


def mixprec(shell, line, code=0):
    words = shlex.split(line.removeprefix("mixprec "))
    return json.loads(
        shell.run(sys.executable, "-m", "mixprec", *words, "--json", code=code).stdout
    )


def test_the_readme_takes_smollm2_to_a_checkpoint(shell):
    SMOLLM2.load()
    lines = "".join(snippets("sh", ROOT / "README.md")).splitlines()
    tuned, saved = (mixprec(shell, x) for x in lines if x.startswith("mixprec ") and "Smol" in x)
    assert saved["measured"] == pytest.approx(tuned["measured"], 0.05)
    shell.run(sys.executable, *shlex.split(saved["next"])[1:])
    folder = shell.folder / saved["files"][0]
    say = transformers.pipeline("text-generation", folder, do_sample=False, max_new_tokens=8)
    assert "Paris" in say("The capital of France is")[0]["generated_text"]


def test_flan_t5_overflows_and_is_mended(shell):
    model = FLAN_T5.load()[0]
    audited = mixprec(shell, f"audit {FLAN_T5.name} --batches 3", code=1)
    assert audited["report"]["error"] == "inf"
    tuned = mixprec(shell, audited["next"])
    # transformers keeps every `wo` of this model in float32.
    assert set() < {*tuned["tuned"]["raised"]} < {*FLAN_T5.paths}
    session = onnxruntime.InferenceSession(shell.folder / mixprec(shell, tuned["next"])["files"][0])
    (ids,) = windows(FLAN_T5.name, 1, 40, rows=3)
    batch = {
        "input_ids": ids,
        "attention_mask": torch.ones_like(ids),
        "decoder_input_ids": ids[:, :5],
    }
    (logits,) = session.run(["logits"], {name: x.numpy() for name, x in batch.items()})
    with torch.no_grad():
        assert error_of(torch.from_numpy(logits), model(**batch).logits) < 0.01


def test_a_model_of_pictures_exports_to_onnx(shell):
    model, batch = RESNET.load()
    (shell.folder / "photos").mkdir()
    for name in "astronaut", "rocket", "camera", "coins", "brick", "grass":
        skimage.io.imsave(shell.folder / f"photos/{name}.jpg", getattr(skimage.data, name)())
    (file,) = mixprec(shell, f"export {RESNET.name} --data photos")["files"]
    session = onnxruntime.InferenceSession(shell.folder / file)
    (logits,) = session.run(None, {"pixel_values": batch["x"].numpy()})
    assert np.array_equal(logits.argmax(1), model(**batch).argmax(1))


@pytest.mark.parametrize("name", ["openai/whisper-tiny", "facebook/wav2vec2-base-960h"])
def test_a_model_of_speech(shell, name):
    if shutil.which("espeak-ng") is None:
        pytest.skip("espeak-ng is needed for the speech")
    (shell.folder / "speech").mkdir()
    for key in "truth", "objects", "pass":
        shell.run("espeak-ng", "-w", f"speech/{key}.wav", " ".join(topics[key].split()[4:16]))
    report = mixprec(shell, f"audit {name} --data speech")["report"]
    assert report["batches"] == 3 and report["coverage"] == 1 and 0 < report["error"] < 0.05
