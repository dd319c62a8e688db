"""The releases' files keep their meaning, and their programs work when they are built again."""

import json
import lzma

import pytest
import releases
from cpp_programs import run_cpp_snippets, run_program
from support import CACHE, CLI, ROOT

# Each example's arguments, and a part of what the release's own build printed.
EXAMPLES = {
    "transformer_block.cc": ("examples/policies/inference.json", "bf16 bf16 bf16"),
    "fleet.cc": ("examples/policies/mixed_fleet.json", "bf16x3"),
    "c_backend.c": ("examples/policies/fast_training.json", "tf32; mm under autocast: bfloat16"),
    "c_runtime.c": ("examples/policies/fp8.json sm_90", "float8_e4m3fn"),
    "eager_modules.cc": ("examples/policies/llama.json", "rule 1"),
    "headers_only.cc": ("high", "tf32; mm under autocast: bfloat16"),
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    releases.unpack(folder)
    return folder


def assert_only_gains_keys(old, new, where):
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() - {"fingerprint"}:
            assert_only_gains_keys(old[key], new.get(key, "missing"), f"{where}: {key}")
    else:
        assert old == new, where


def test_their_files_give_the_same_answers(sources):
    recorded = json.loads(lzma.decompress(releases.ANSWERS.read_bytes()))
    ours = releases.answers(CLI, sources)
    assert ours.keys() == recorded.keys()
    assert_only_gains_keys(recorded, ours, "mixprec")


@pytest.mark.parametrize("version", releases.RELEASES)
def test_their_examples_and_their_manuals_programs_run(shell, sources, version):
    root = sources / version
    for name, (arguments, expected) in EXAMPLES.items():
        source, current = root / "examples" / name, ROOT / "examples" / name
        # ./dev test builds and runs an example that has not changed.
        if source.exists() and source.read_bytes() != current.read_bytes():
            assert expected in run_program(shell, source, *arguments.split(), cwd=root)
    assert run_cpp_snippets(shell, root) == ["tf32 bfloat16\n"]


def test_the_first_releases_tests_compile(shell, sources):
    """They call every public function, and are meant to be compiled as one unit."""
    root = sources / "1.0.0"
    (root / "src/text.h").write_text('#include "base/errors.h"\n')  # Private helpers.
    major = shell.run("pkg-config", "--modversion", "catch2").stdout.split(".")[0]
    flags = ["-std=c++17", "-fsyntax-only", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include"]
    flags += [f"-I{root}/src", f"-I{ROOT}/src", f"-I{root}/tests"]
    flags += ['-DMIXPREC_TESTS_DIR=""', f"-DMIXPREC_CATCH2_MAJOR={major}"]
    tests = [path for path in sorted(root.glob("tests/*_test.cc")) if "hot_path" not in path.name]
    unit = shell.write("tests.cc", "".join(f'#include "{path}"\n' for path in tests))
    shell.run(CACHE["CMAKE_CXX_COMPILER"], *flags, unit, root / "tests/consumer/backend.cc")
