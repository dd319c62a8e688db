"""Uses what `./dev wheel` built, and installs with pip in each other way, outside the checkout."""

import os
import re
import shutil
import socket
import sys
import sysconfig
import zipfile

import pytest
from support import POLICIES, ROOT, Shell

RUNTIMES = r"(libc|libm|libdl|libpthread|libgcc_s|libstdc\+\+|ld-linux[\w-]*)\.so\.\d"
FRAMEWORKS = """
import jax.numpy, onnx.parser, onnxruntime, torch
graph = "g (float[1] x) => (float[1] y) { y = Neg(x) }"
graph = onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18]>' + graph)
session = onnxruntime.InferenceSession(graph.SerializeToString())
assert jax.numpy.abs(session.run(None, {"x": torch.ones(1).numpy()})[0]) == 1
"""
OURS = """
import mixprec
assert mixprec.Policy({"fp32_precision": "tf32"}).explain("cuda.matmul").value == "tf32"
try:
    mixprec.Policy({"fp32_precision": "tf33"})
except mixprec.Error as error:  # This was an absl::Status.
    print(error)
"""


def built(pattern):
    return max((ROOT / "build/dist").glob(pattern), key=os.path.getmtime)


def pip_install(shell, *arguments, code=0):
    """Into a new venv, `env`. The folders are named so that ccache hits."""
    shell.run(sys.executable, "-m", "venv", "env")
    env = {"TMPDIR": str(shell.folder), "CCACHE_BASEDIR": str(shell.folder)}
    return shell.run(
        "env/bin/pip", "install", "-Cbuild-dir=build/pip", *arguments, env=env, code=code
    )


def checkout(shell):
    """What git has of the project, or would have after `git add`."""
    listing = shell.run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout
    for name in listing.splitlines():
        (shell.folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, shell.folder / "source" / name)
    return shell.folder / "source"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A shell beside a venv that has the wheel, and that sees this interpreter's frameworks."""
    shell = Shell(tmp_path_factory.mktemp("wheel"))
    pip_install(shell, "--no-index", built("*abi3*.whl"))
    (packages,) = shell.folder.glob("env/lib/*/site-packages")
    (packages / "frameworks.pth").write_text(sysconfig.get_path("purelib"))
    return shell


def test_the_wheel_needs_only_the_c_and_cpp_runtimes(shell):
    wheel = built("*abi3*.whl")
    assert "-cp312-abi3-manylinux_" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(shell.folder)
    package = shell.folder / "mixprec"
    assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
    for binary in package / "_core.abi3.so", package / "bin/mixprec":
        found = dict(re.findall(r"(\S+) => (\S+)", shell.run("ldd", binary).stdout))
        assert any(name.startswith("libmixprec.so.") for name in found)
        outside = [name for name, path in found.items() if not path.startswith(str(package))]
        assert [name for name in outside if not re.fullmatch(RUNTIMES, name)] == []


@pytest.mark.parametrize("parts", [(OURS, FRAMEWORKS), (FRAMEWORKS, OURS)], ids=["before", "after"])
def test_it_loads_beside_the_frameworks(installed, parts):
    assert installed.run("env/bin/python", "-c", "".join(parts * 2)).stdout.count("tf33") == 2


def test_its_command_runs_a_model(installed):
    prepare = """import numpy, onnx.parser, mixprec
graph = "g (float[N, 1] x) => (float[N, 1] y) <float[1, 1] w = {9}> { y = MatMul(x, w) }"
onnx.save(onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18]>' + graph), "g.onnx")
numpy.savez("x.npz", x=[[3e4]])
print(mixprec.__file__)"""
    assert str(installed.folder / "env") in installed.run("env/bin/python", "-c", prepare).stdout
    audit = "env/bin/mixprec", "audit", "g.onnx"
    assert "overflows" in installed.run(*audit, "--data", "x.npz", code=1).stdout
    assert "takes arrays" in installed.run(*audit, code=1).stderr  # It has read its sample.


@pytest.mark.parametrize(
    "way", ["checkout", *(pytest.param(way, marks=pytest.mark.slow) for way in ("sdist", "git"))]
)
def test_pip_builds_it_in_isolation(shell, way):
    source = built("*.tar.gz") if way == "sdist" else checkout(shell)
    if way == "git":
        shell.commit_all(source)
    # As in ./dev wheel. pip's own copy is in a new folder each time, and so ccache would miss.
    (nanobind,) = ROOT.glob("build/venv/wheel/lib/*/site-packages/nanobind/cmake")
    same = f"-Ccmake.define.nanobind_DIR={nanobind}"
    pip_install(shell, same, f"git+{source.as_uri()}" if way == "git" else source)
    shutil.rmtree(shell.folder / "source", ignore_errors=True)

    assert "tf33" in shell.run("env/bin/python", "-c", OURS).stdout
    assert shell.run("env/bin/mixprec", "check", POLICIES / "llama.json").stdout == "ok\n"
    shell.run("env/bin/mixprec", "diff", POLICIES / "llama.json", code=1)


def test_without_the_dependencies_pip_says_what_to_install(shell):
    """The server never answers, as behind a firewall that drops packets."""
    source = checkout(shell)
    pins = source / "cmake/dependencies.cmake"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        pins.write_text(pins.read_text().replace("https://github.com", address))
        hidden = "-Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_absl=ON"
        done = pip_install(shell, hidden, source, code=1)
    assert "Timeout" in done.stderr
    assert "sudo apt-get install libabsl-dev libfmt-dev" in done.stderr
