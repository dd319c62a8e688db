"""Builds users' programs against an installed copy of the build, and runs them."""

from support import BUILD, CACHE, pages_in, snippets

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


def run_program(shell, source, *arguments, cwd):
    """Gives what it prints. `source` is a .c or a .cc file."""
    prefix = shell.folder / "prefix"
    if not prefix.exists():
        shell.run(CACHE["CMAKE_COMMAND"], "--install", BUILD, "--prefix", prefix)
    compiler = [CACHE["CMAKE_CXX_COMPILER"], "-std=c++17"]
    if source.suffix == ".c":
        compiler = [CACHE["CMAKE_C_COMPILER"], "-std=c99"]
    flags = shell.pkg_config_flags(prefix, "mixprec_analysis")
    shell.run(*compiler, "-Werror", "-pthread", source, *flags, "-lm", "-o", "program")
    return shell.run(shell.folder / "program", *arguments, cwd=cwd).stdout


def run_cpp_snippets(shell, root):
    """Runs the C++ of the manual under `root`, and gives what its whole programs print."""

    def run(text):
        return run_program(shell, shell.write("doc.cc", text), cwd=root)

    blocks = [block for page in pages_in(root) for block in snippets("cpp", page)]
    fragments = [block for block in blocks if "int main" not in block]
    assert fragments
    reset = "SetProcessPolicy(Policy()).IgnoreError();"
    run(PREAMBLE + "int main() {" + "".join(f"{reset} {{\n{f}}}\n" for f in fragments) + "}")
    return [run(block) for block in blocks if "int main" in block]
