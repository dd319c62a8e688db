"""The releases that this build is held to, and what the newest of them said about their files.

As a script, it records those answers: `releases.py PATH/TO/THE/RELEASES/mixprec`.
"""

import json
import lzma
import pathlib
import subprocess
import sys
import tempfile

ROOT = pathlib.Path(__file__).resolve().parents[2]
ANSWERS = ROOT / "tests/data/release_answers.json.xz"
RELEASES = {"1.0.0": "39d36cc", "1.1.0": "b025f5e"}

COMMANDS = [
    "show",
    "show --hardware gfx942",
    "show --hardware tpu_v4",
    "merge",
    "autocast --device cuda",
    "autocast --device cpu --op softmax.int --inputs float32",
    "autocast --device xla --hardware sm_90",
    "hardware sm_90",
]


def unpack(folder):
    """Puts each release's sources, from the git history, in a subfolder named for its version."""
    for version, commit in RELEASES.items():
        archive = ["git", "-C", ROOT, "archive", f"--prefix={version}/", commit]
        subprocess.run(["tar", "-xC", folder], input=subprocess.check_output(archive), check=True)


def answers(cli, folder):
    """By command line, for every policy file under `folder`."""
    files = sorted([*folder.glob("*/examples/**/*.json"), *folder.glob("*/tests/data/v1/*")])
    lines = ["dtypes", *(f"{words} {f.relative_to(folder)}" for words in COMMANDS for f in files)]
    options = {"cwd": folder, "env": {}, "capture_output": True, "check": True}
    return {
        line: json.loads(subprocess.run([cli, *line.split(), "--json"], **options).stdout)
        for line in lines
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as sources:
        unpack(sources)
        found = answers(pathlib.Path(sys.argv[1]).resolve(), pathlib.Path(sources))
    ANSWERS.write_bytes(lzma.compress(json.dumps(found, indent=1).encode()))
