"""Runs the Python that the README and the manual show, one page to a process."""

import sys

import pytest
from support import PAGES, ROOT, snippets

WITH_PYTHON = [page for page in PAGES if snippets("python", page)]
assert len(WITH_PYTHON) > 1


@pytest.mark.parametrize("page", WITH_PYTHON, ids=lambda page: page.name)
def test_python_runs_and_its_assertions_hold(shell, page):
    (shell.folder / "examples").symlink_to(ROOT / "examples")
    done = shell.run(sys.executable, "-c", "".join(snippets("python", page)))
    assert "PolicyWarning" not in done.stderr
