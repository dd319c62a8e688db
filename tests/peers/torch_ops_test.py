"""Shows what has drifted between the built-in tables and the installed PyTorch."""

import functools
import multiprocessing

import pytest
import record_ops
import torch

on_the_newest = pytest.mark.skipif(
    torch.__version__ < "2.14", reason="older releases have named tensors, and do not saturate"
)


@functools.cache
def observed():
    """In a new process, since mixprec.torch adds kernels to autocast's keys."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(record_ops.observed)


# The tables follow the newest PyTorch. The manual's page on autocast lists these differences too.
IN_OLDER_VERSIONS = {
    "2.10": [
        "cpu: cholesky is fp32 in PyTorch, and unlisted in mixprec",
        "cpu: qr is fp32 in PyTorch, and unlisted in mixprec",
        "mps: _lstm_mps is unlisted in PyTorch, and lower_precision_fp in mixprec",
        *(
            f"{device}: {op} is unlisted in PyTorch, and fp32 in mixprec"
            for op, devices in [
                ("linalg_matrix_sqrth", ["cpu", "cuda"]),
                ("rms_norm", ["cuda", "xpu", "mtia", "maia"]),
            ]
            for device in devices
        ),
    ],
}


def drift(shell, device, settings=""):
    table = shell.json(f"autocast --device {device} {settings}")["ops"]
    ours = {op: rule["policy"] for op, rule in table.items()}
    both = {
        op: [side.get(op, "unlisted") for side in (observed()[device], ours)]
        for op in sorted({*ours, *observed()[device]})
    }
    return [
        f"{device}: {op} is {a} in PyTorch, and {b} in mixprec"
        for op, (a, b) in both.items()
        if a != b
    ]


def test_every_op_has_the_same_policy(shell):
    lines = [line for device in observed() for line in drift(shell, device)]
    version = ".".join(torch.__version__.split(".")[:2])
    assert sorted(lines) == sorted(IN_OLDER_VERSIONS.get(version, [])), (
        "./dev record takes PyTorch's side"
    )


def test_drift_would_show(shell):
    changes = {"bmm": "fp32", "mm": "unlisted", "relu": "fp32"}
    settings = " ".join(f"--set autocast.cuda.ops.{op}.default={to}" for op, to in changes.items())
    found = {*drift(shell, "cuda", settings)} - {*drift(shell, "cuda")}
    assert sorted(line.split()[1] for line in found) == [*changes]


@on_the_newest
def test_a_familys_rule_skips_every_out_overload(shell):
    writers = [
        f"{schema.name}.{schema.overload_name}".removeprefix("aten::")
        for schema in torch._C._jit_get_all_schemas()
        if schema.name.startswith("aten::") and any(arg.is_out for arg in schema.arguments)
    ]
    assert len(writers) > 1000
    for op in writers:
        if "out" not in op.split(".")[1].split("_"):
            rule = f"--set autocast.cpu.ops.{op.split('.')[0]}=banned"
            assert shell.json(f"autocast --device cpu --op {op} {rule}")["policy"] == "unlisted"


@on_the_newest
def test_no_real_op_is_taken_for_an_unknown_one(shell):
    names = torch._C._dispatch_get_all_op_names()
    ops = {name: "fp32" for name in names if name.startswith("aten::")}
    assert len(ops) > 2000
    out = shell.json("check", shell.write("all.json", {"autocast": {"cpu": {"ops": ops}}}))
    assert [line for line in out["warnings"] if "is known" in line] == []


def test_dtype_names_exist(shell):
    for name, row in shell.json("dtypes").items():
        assert hasattr(torch, row["names"]["torch"] or name) == bool(row["names"]["torch"]), name


@on_the_newest
def test_saturation_is_pytorchs(shell):
    values = torch.tensor([447.0, 464.0, 465.0, -1e9, float("inf"), float("nan")])
    codes = values.to(torch.float8_e4m3fn).view(torch.uint8).tolist()
    ours = shell.json("round --dtype float8_e4m3fn --saturate --", *map(str, values.tolist()))
    assert [row["bits"] for row in ours] == codes
