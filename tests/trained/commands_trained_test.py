"""The commands, from a model's name to what they write."""

import json
import re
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
from catalogue import FLAN_T5, RESNET, SMOLLM2, error_of, windows
from support import ROOT, snippets

pytestmark = pytest.mark.slow


def mixprec(shell, line, code=0):
    words = shlex.split(line.removeprefix("mixprec "))
    return json.loads(
        shell.run(sys.executable, "-m", "mixprec", *words, "--json", code=code).stdout
    )


def test_the_tutorial(shell):
    """In order, as a reader follows it. Figures can differ between processors."""
    FLAN_T5.load(), SMOLLM2.load()
    page, program = (ROOT / "docs/tutorial.md").read_text(), ""
    for language, block in re.findall(r"^```(console|python)\n(.*?)^```", page, re.S | re.M):
        if language == "python":
            program += block
            continue
        command, shown = block.removeprefix("$ ").split("\n", 1)
        code = int(command.startswith("mixprec audit"))
        printed = shell.run(sys.executable, "-m", *command.split(), code=code).stdout
        assert re.sub(r"[\d.]+", "0", printed) == re.sub(r"[\d.]+", "0", shown)
    shell.run(sys.executable, "-c", program)
    readme = "".join(snippets("sh", ROOT / "README.md")).splitlines()
    assert all(f"$ {line}\n" in page for line in readme if line.startswith("mixprec "))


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
