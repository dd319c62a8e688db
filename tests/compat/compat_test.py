"""Holds this build to a release. MIXPREC_RELEASE names a folder with its source/ and its build/.

Both builds have debug information, which abidiff needs.
"""

import json
import os
import pathlib
import unittest

from support import BUILD, CACHE, CLI, ROOT, Case

RELEASE = pathlib.Path(os.environ["MIXPREC_RELEASE"])
SOURCE, OLD = RELEASE / "source", RELEASE / "build"
HERE = pathlib.Path(__file__).parent
ON_OUR_LIBRARIES = {"LD_LIBRARY_PATH": str(BUILD / "lib")}

# The release's own tests that pin a result which has been corrected since, with the correction.
CORRECTED = {
    "enumerators keep their numbers": "it also asks for exactly version 1.0.0",
    "recorded regions": "a refused dtype is not kept",
    "recorded XLA regions": "a refused dtype is not kept",
    "fingerprints keep their values": "they changed with revision 2 of the tables",
    "what runs*": "Xe2 has tf32",
    "errors say where*": "a code fence is reported at its first line",
    "one run reports slips*": "reading stops at a syntax error",
}

# Facts that the release left out: XLA's names for fp6.
FILLED_IN = [(None, "f6e2m3fn"), (None, "f6e3m2fn")]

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


class CompatTest(Case):
    def assert_only_gains_keys(self, old, new, where):
        if isinstance(old, dict) and isinstance(new, dict):
            for key in old.keys() - {"fingerprint"}:
                self.assert_only_gains_keys(old[key], new.get(key, "missing"), f"{where}: {key}")
        elif (old, new) not in FILLED_IN:
            self.assertEqual(old, new, where)

    def test_its_files_give_the_same_answers(self):
        files = [*(SOURCE / "examples").rglob("*.json"), *(ROOT / "tests/data/v1").iterdir()]
        for words in [["dtypes"], *([*c.split(), f] for c in COMMANDS for f in files)]:
            old, new = (
                json.loads(self.run_program(cli, *words, "--json").stdout)
                for cli in [OLD / "bin/mixprec", CLI]
            )
            self.assert_only_gains_keys(old, new, str(words))

    def test_its_binaries_run_on_our_libraries(self):
        def run(name, *arguments):
            return self.run_program(OLD / "bin" / name, *arguments, env=ON_OUR_LIBRARIES).stdout

        linked = self.run_program("ldd", OLD / "bin/core_test", env=ON_OUR_LIBRARIES).stdout
        self.assertIn(str(BUILD / "lib/libmixprec.so.1"), linked)
        self.assertIn("All tests passed", run("core_test", *(f"~{name}" for name in CORRECTED)))
        run("plugins_test")
        run("static_lifetime")
        fleet = SOURCE / "examples/policies/mixed_fleet.json"
        for name, *arguments in [
            ["transformer_block", fleet],
            ["fleet", fleet],
            ["c_backend", fleet],
            ["mixprec", "accuracy", "--size", "16"],
        ]:
            before = self.run_program(OLD / "bin" / name, *arguments).stdout
            self.assertEqual(run(name, *arguments), before)

    def test_its_programs_compile_against_our_headers(self):
        flags = ["-fsyntax-only", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include"]
        self.run_program(CACHE["CMAKE_C_COMPILER"], *flags, SOURCE / "examples/c_backend.c")
        flags += ["-std=c++17", f"-I{SOURCE}/src", f"-I{SOURCE}/tests", '-DMIXPREC_TESTS_DIR=""']
        major = self.run_program("pkg-config", "--modversion", "catch2").stdout.split(".")[0]
        # Its tests call every public function, and are meant to be compiled as one unit.
        tests = [f'#include "{path}"\n' for path in sorted(SOURCE.glob("tests/*_test.cc"))]
        for program in [
            self.write("tests.cc", "".join(line for line in tests if "hot_path" not in line)),
            SOURCE / "examples/transformer_block.cc",
            SOURCE / "examples/fleet.cc",
            SOURCE / "tests/consumer/backend.cc",
        ]:
            self.run_program(
                CACHE["CMAKE_CXX_COMPILER"], *flags, f"-DMIXPREC_CATCH2_MAJOR={major}", program
            )

    def test_the_pinned_layouts_are_the_releases_and_ours(self):
        for root in [SOURCE, ROOT]:
            flags = ["-std=c++17", "-fsyntax-only", f"-I{root}/include"]
            self.run_program(CACHE["CMAKE_CXX_COMPILER"], *flags, HERE / "layouts.cc")

    def test_abidiff_finds_only_additions(self):
        for library in ["libmixprec.so.1", "libmixprec_numerics.so.1"]:
            self.run_program(
                "abidiff",
                "--no-added-syms",
                "--fail-no-debug-info",
                "--suppressions",
                HERE / "private.abignore",
                OLD / "lib" / library,
                BUILD / "lib" / library,
            )


if __name__ == "__main__":
    unittest.main()
