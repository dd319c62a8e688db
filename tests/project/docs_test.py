"""Runs what the README and the manual show: C++, policy files, commands and links."""

import re
import shlex

from cpp_programs import run_cpp_snippets
from support import CLI, PAGES, POLICIES, ROOT, snippets


def blocks(language):
    found = [(page, block) for page in PAGES for block in snippets(language, page)]
    assert found, language
    return found


def test_cpp_compiles_and_its_assertions_hold(shell):
    assert run_cpp_snippets(shell, ROOT) == ["tf32 bfloat16\n"]


def test_policies_are_clean(shell, subtests):
    for page, block in blocks("json"):
        with subtests.test(page.name):
            assert shell.cli("check -", input=block.encode()).stdout == "ok\n"
    assert (POLICIES / "mixed_fleet.json").read_text() in (ROOT / "docs/backends.md").read_text()


def test_commands_print_what_is_shown(shell, subtests):
    for page, block in blocks("console"):
        for command, shown in re.findall(r"^\$ mixprec (.*)\n((?:[^$].*\n)*)", block, re.M):
            if command.split()[0] in ("audit", "tune", "export"):
                continue  # tests/trained runs these.
            with subtests.test(f"{page.name}: {command}"):
                script = f"{shlex.quote(str(CLI))} {command} 2>&1 || true"
                printed = shell.run("sh", "-c", script, cwd=ROOT).stdout
                parts = re.split(r"^ *\.\.\.\n", shown, flags=re.M)
                assert re.search("(?s)^" + ".*".join(map(re.escape, parts)) + "$", printed)


def test_links_lead_somewhere():
    for page in PAGES:
        for path, part in re.findall(r"[^[]\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if part else [""]
            anchors = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in titles]
            assert part in anchors, f"{page.name}: {path}"
