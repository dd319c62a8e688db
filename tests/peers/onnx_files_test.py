"""Reading and writing ONNX files with external data."""

import os
import pathlib
import sys

import mixprec
import numpy as np
import onnx
import pytest
from mixprec.onnx import convert, convert_to_file
from onnx_models import BFLOAT16, FLOAT16, casts, error, normal, parsed, run

W, X = normal(2, 64, 64)


@pytest.fixture
def source(shell):
    model = parsed("g (float[64,64] x) => (float[64,64] y) { y = MatMul(x, w) }", w=W)
    onnx.save(model, shell.folder / "in.onnx", save_as_external_data=True, location="a.onnx.data")
    return shell.folder / "in.onnx"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_command(shell, source):
    def command(*words, code=0):
        return shell.run(sys.executable, "-m", "mixprec.onnx", *words, code=code)

    command("in.onnx", "-o", "out.onnx")
    assert (shell.folder / "out.onnx.data").stat().st_size == W.nbytes / 2
    assert error(run(shell.folder / "out.onnx", X), X @ W) < 1e-3
    assert "part of the input" in command("in.onnx", "-o", "a.onnx", code=1).stderr
    with pytest.raises(mixprec.Error, match="part of the input"):
        convert_to_file(source, {}, source)


def test_data_that_cannot_be_read(source):
    with pytest.warns(mixprec.PolicyWarning, match="not loaded"):
        assert casts(convert(onnx.load(source, load_external_data=False), {})) == 3
    source.with_name("a.onnx.data").write_bytes(b"cut")
    with pytest.raises(mixprec.Error, match="cannot read the data of 'w'"):
        convert(source, {})


def test_a_hubs_cache_of_links(source):
    snapshot = source.parent / "snapshot"
    snapshot.mkdir()
    for name in ("in.onnx", "a.onnx.data"):
        (snapshot / name).symlink_to(
            source.with_name(name).rename(source.with_name(f"{name}.blob"))
        )
    assert error(run(convert(snapshot / "in.onnx", {}), X), X @ W) < 1e-3


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("renames", [0, 1, 2, None])
def test_a_failed_write_leaves_the_earlier_files(source, monkeypatch, failure, renames):
    convert_to_file(source, FLOAT16, source.with_name("out.onnx"))
    before, replace, calls = contents(source.parent), pathlib.Path.replace, iter(range(9))

    def fail(*args, **_):
        if renames is None or next(calls) == renames:
            raise failure
        return replace(*args)

    monkeypatch.setattr(*((onnx, "save") if renames is None else (pathlib.Path, "replace")), fail)
    with pytest.raises(type(failure)):
        convert_to_file(source, BFLOAT16, source.with_name("out.onnx"))
    assert contents(source.parent) == before


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_model_over_2_gb(shell, dtype):
    count, side = 40, 4096
    steps = " ".join(f"x{i + 1} = MatMul(x{i}, w{i})" for i in range(count))
    model = parsed(f"g (float[1,{side}] x0) => (float[1,{side}] x{count}) {{ {steps} }}")
    weight, x = np.roll(np.eye(side, dtype=np.float32), 1, 1), normal(1, side)
    with open(shell.folder / "weights", "wb") as file:
        for i in range(count):
            stored = model.graph.initializer.add(
                name=f"w{i}", data_type=1, dims=[side, side], data_location=1
            )
            place = {"location": "weights", "offset": file.tell(), "length": weight.nbytes}
            for key, value in place.items():
                stored.external_data.add(key=key, value=str(value))
            weight.tofile(file)
    onnx.save(model, shell.folder / "in.onnx")
    script = f"""import mixprec.onnx, re
mixprec.onnx.convert_to_file("in.onnx", {{"dtype": "{dtype}"}}, "out.onnx")
print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])"""
    peak = 1024 * int(shell.run(sys.executable, "-c", script).stdout)
    print(f"{peak / 2**20:.0f} MiB for {count * weight.nbytes / 2**20:.0f} MiB of weights")
    assert peak < count * weight.nbytes
    assert error(run(shell.folder / "out.onnx", x), np.roll(x, count)) < 1e-3
    for name in ("weights", "out.onnx.data"):
        os.remove(shell.folder / name)
