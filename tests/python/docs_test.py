"""Runs what the README and the manual show: C++, policy files, commands and links."""

import re
import shlex
import unittest

from support import BUILD, CACHE, CLI, POLICIES, ROOT, Case

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PREAMBLE = """#include <cassert>
#include <cmath>
#include <thread>
#include <vector>
#include <mixprec/analysis/planner.h>
#include <mixprec/analysis/search.h>
#include <mixprec/mixprec.h>
#include <mixprec/numerics/matmul.h>
using namespace mixprec;
"""


def blocks(language):
    found = [
        (page, block)
        for page in PAGES
        for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)
    ]
    assert found, language
    return found


class DocsTest(Case):
    def test_cpp_compiles_and_its_assertions_hold(self):
        self.run_program(
            CACHE["CMAKE_COMMAND"], "--install", BUILD, "--prefix", self.tmp / "prefix"
        )
        flags = self.pkg_config_flags(self.tmp / "prefix", "mixprec_analysis")

        def run(source):
            compiler = [CACHE["CMAKE_CXX_COMPILER"], "-std=c++17", "-Werror", "-pthread"]
            self.run_program(*compiler, self.write("doc.cc", source), *flags, "-o", "doc")
            return self.run_program(self.tmp / "doc", cwd=ROOT).stdout

        programs = [block for _, block in blocks("cpp") if "int main" in block]
        self.assertEqual([run(program) for program in programs], ["tf32 bfloat16\n"])
        fragments = [block for _, block in blocks("cpp") if "int main" not in block]
        reset = "SetProcessPolicy(Policy()).IgnoreError();"
        run(PREAMBLE + "int main() {" + "".join(f"{reset} {{\n{f}}}\n" for f in fragments) + "}")

    def test_policies_are_clean(self):
        for page, block in blocks("json"):
            with self.subTest(page.name):
                self.assertEqual(self.cli("check -", input=block.encode()).stdout, "ok\n")
        self.assertIn(
            (POLICIES / "mixed_fleet.json").read_text(), (ROOT / "docs/backends.md").read_text()
        )

    def test_commands_print_what_is_shown(self):
        for page, block in blocks("console"):
            for command, shown in re.findall(r"^\$ mixprec (.*)\n((?:[^$].*\n)*)", block, re.M):
                with self.subTest(f"{page.name}: {command}"):
                    script = f"{shlex.quote(str(CLI))} {command} 2>&1 || true"
                    printed = self.run_program("sh", "-c", script, cwd=ROOT).stdout
                    parts = re.split(r"^ *\.\.\.\n", shown, flags=re.M)
                    self.assertRegex(printed, "(?s)^" + ".*".join(map(re.escape, parts)) + "$")

    def test_links_lead_somewhere(self):
        for page in PAGES:
            for path, part in re.findall(r"[^[]\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
                target = page.parent / path if path else page
                self.assertTrue(target.exists(), f"{page.name}: {path}")
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if part else [""]
                anchors = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in titles]
                self.assertIn(part, anchors, f"{page.name}: {path}")


if __name__ == "__main__":
    unittest.main()
