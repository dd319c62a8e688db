"""Runs the Python that the README and the manual show, one page to a process."""

import importlib
import re
import sys

import pytest
from support import PAGES, ROOT, snippets

# The tutorial's needs trained models, and so tests/trained runs it.
WITH_PYTHON = [page for page in PAGES if snippets("python", page) and page.stem != "tutorial"]
assert len(WITH_PYTHON) > 1


@pytest.mark.parametrize("page", WITH_PYTHON, ids=lambda page: page.name)
def test_python_runs_and_its_assertions_hold(shell, page):
    (shell.folder / "examples").symlink_to(ROOT / "examples")
    done = shell.run(sys.executable, "-c", "".join(snippets("python", page)))
    assert "PolicyWarning" not in done.stderr


@pytest.mark.parametrize("part", ["", ".torch", ".onnx", ".jax", ".numerics", ".translate"])
def test_every_public_name_is_documented(part):
    module = importlib.import_module(f"mixprec{part}")
    names = getattr(module, "__all__", None) or re.findall(r"\bto_\w+", " ".join(vars(module)))
    if not part:
        names = [*names, *(x for x in vars(module.Policy) if x[0] != "_")]
    sections = (ROOT / "docs/python.md").read_text().split("\n## mixprec")
    text = next(one for one in sections if one.startswith(part or "# "))
    assert [x for x in names if not re.search(rf"`{x}[`(]", text) and x != "translate"] == []
