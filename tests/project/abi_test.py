"""The exported symbols and the enum numbers. data/abi.txt may gain lines, but never lose one."""

import re
import sys

from support import BUILD, POLICIES, ROOT

INCLUDE = ROOT / "include" / "mixprec"
LIBRARY = BUILD / "lib" / "libmixprec.so"
C_HEADER = "".join(path.read_text() for path in INCLUDE.glob("c_*.h"))
C_FUNCTIONS = set(re.findall(r"^MIXPREC_API [^(]*?(\w+)\(", C_HEADER, re.M))
C_NUMBERS = dict(re.findall(r"(MIXPREC_\w+) = (\d+)", C_HEADER))
CPP_NUMBERS = {
    f"{enum}::{name}": number
    for header in INCLUDE.rglob("*.h")
    for enum, body in re.findall(r"enum class (\w+) : \S+ {(.*?)};", header.read_text(), re.S)
    for name, number in re.findall(r"(k\w+) = (\d+)", body)
}
C_PREFIXES = {
    "Precision": "PRECISION",
    "Backend": "BACKEND",
    "Op": "OP",
    "DType": "DTYPE",
    "DeviceType": "DEVICE",
    "CastPolicy": "CAST",
    "LegacyFlag": "LEGACY",
    "Accumulation": "ACCUMULATION",
    "Role": "ROLE",
    "Scaling": "SCALING",
    "Obstacle": "OBSTACLE",
    "Rounding": "ROUND",
    "LinearProduct": "PRODUCT",
    "PlanReason": "REASON",
    "TritonTarget": "TRITON",
    "OpClass": "CLASS",
    "RangeEffect": "RANGE",
    "Support": "SUPPORT",
    "State": "REGION",
    "FindingKind": "FINDING",
    "ScaleRounding": "SCALE",
    "ConstantShape": "CONSTANT",
    "Metric": "METRIC",
    "StepKind": "STEP",
    "IfNotNative": "IFNOTNATIVE",
}


def promises():
    numbers = {**C_NUMBERS, **CPP_NUMBERS}
    return sorted([*C_FUNCTIONS, *(f"{name} {number}" for name, number in numbers.items())])


def exports(shell, library):
    lines = shell.run("nm", "-DC", "--defined-only", library).stdout.splitlines()
    return {line.split(" ", 2)[2] for line in lines}


def test_functions_and_numbers_are_pinned():
    assert promises() == (ROOT / "tests/data/abi.txt").read_text().splitlines()


def test_c_and_cpp_share_their_numbers():
    in_c = {name.replace("_", ""): number for name, number in C_NUMBERS.items()}
    for qualified, number in CPP_NUMBERS.items():
        enum, name = qualified.split("::k")
        if enum in C_PREFIXES:
            assert in_c.pop(f"MIXPREC{C_PREFIXES[enum]}{name.upper()}") == number
    for name in ("Error", "Warning", "Override"):
        assert in_c.pop(f"MIXPRECDIAGNOSTIC{name.upper()}") == CPP_NUMBERS[f"Kind::k{name}"]
    assert len(in_c) == 7  # The status codes.


def test_only_our_own_symbols_are_exported(shell):
    symbols = exports(shell, LIBRARY).union(
        *(exports(shell, library) for library in BUILD.glob("lib/libmixprec_[an]*.so"))
    )
    assert {s for s in symbols if not s.startswith("mixprec::")} == C_FUNCTIONS
    for symbol in symbols:
        assert re.search("^mixprec", symbol)
        assert not re.search("fmt::|nlohmann", symbol)


def test_no_mmx_register_spoils_a_callers_long_doubles(shell):
    code = shell.run("objdump", "-d", *BUILD.glob("lib/libmixprec*.so")).stdout
    assert re.findall(r".*%mm\d.*", code) == []


def test_the_soname_follows_the_release(shell):
    major, minor, _ = shell.cli("--version").stdout.split()[1].split(".")
    dynamic = shell.run("readelf", "-d", LIBRARY).stdout
    assert f"soname: [libmixprec.so.{major}.{minor}]" in dynamic
    assert "libfmt" not in dynamic


def test_the_ctypes_example(shell):
    script = ROOT / "examples" / "ctypes_query.py"
    done = shell.run(sys.executable, script, LIBRARY, POLICIES / "fast_training.json")
    assert done.stdout == "cuda.matmul: tf32; inside the scope: ieee\n"
