"""Shows what has drifted between the built-in tables and the installed PyTorch."""

import functools

import record_ops
import torch

observed = functools.cache(record_ops.observed)

# The tables follow the newest PyTorch. The manual's page on autocast lists these differences too.
IN_OLDER_VERSIONS = {
    "2.14": ["mps: _lstm_mps is unlisted in PyTorch, and lower_precision_fp in mixprec"],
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
    assert lines == IN_OLDER_VERSIONS.get(version, []), "./dev record takes PyTorch's side"


def test_drift_would_show(shell):
    changes = {"bmm": "fp32", "mm": "unlisted", "relu": "fp32"}
    settings = " ".join(f"--set autocast.cuda.ops.{op}.default={to}" for op, to in changes.items())
    assert [line.split()[1] for line in drift(shell, "cuda", settings)] == [*changes]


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


def test_no_real_op_is_taken_for_an_unknown_one(shell):
    names = torch._C._dispatch_get_all_op_names()
    ops = {name: "fp32" for name in names if name.startswith("aten::")}
    assert len(ops) > 2000
    out = shell.json("check", shell.write("all.json", {"autocast": {"cpu": {"ops": ops}}}))
    assert [line for line in out["warnings"] if "is known" in line] == []


def test_dtype_names_exist(shell):
    for name, row in shell.json("dtypes").items():
        assert hasattr(torch, row["names"]["torch"] or name) == bool(row["names"]["torch"]), name


def test_saturation_is_pytorchs(shell):
    values = torch.tensor([447.0, 464.0, 465.0, -1e9, float("inf"), float("nan")])
    codes = values.to(torch.float8_e4m3fn).view(torch.uint8).tolist()
    ours = shell.json("round --dtype float8_e4m3fn --saturate --", *map(str, values.tolist()))
    assert [row["bits"] for row in ours] == codes
