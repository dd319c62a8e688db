"""The script behind `./dev demo --model`."""

import re
import sys

import pytest
from catalogue import FLAN_T5, MINILM
from support import ROOT

SCRIPT = ROOT / "examples/torch/trained.py"


def demo(shell, trained):
    """What it prints, and the modules that its file keeps in float32."""
    model, _ = trained.load()
    printed = shell.run(sys.executable, SCRIPT, "--model", trained.name).stdout
    file, page = re.findall(r"^The (?:policy file|audit's page) is (.*)", printed, re.M)
    assert type(model).__name__ in (shell.folder / page).read_text()
    names = shell.write("names.txt", "\n".join(name for name, _ in model.named_modules() if name))
    modules = shell.json("modules", file, "--names", names)["modules"]
    return printed, [name for name, one in modules.items() if one["dtype"] == "float32"]


@pytest.mark.slow
def test_a_model_that_fits_float16(shell):
    printed, wide = demo(shell, MINILM)
    assert "0 overflow in plain float16, and 0 under the file" in printed
    assert wide == []


@pytest.mark.slow
def test_flan_t5_overflows_and_is_mended(shell):
    printed, wide = demo(shell, FLAN_T5)
    assert re.search(r" [1-9]\d* overflow in plain float16, and 0 under the file", printed)
    # transformers keeps every `wo` of this model in float32.
    assert wide and {*wide} < {*FLAN_T5.paths}


@pytest.mark.slow
def test_a_model_that_cannot_be_had(shell):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(shell.folder)}
    done = shell.run(sys.executable, SCRIPT, "--model", "no/such", env=offline, code=1)
    assert done.stderr.startswith("Could not get 'no/such' as a text model: ")
    assert list(shell.folder.glob("such.*")) == []
