"""The exported symbols and the enum numbers. data/abi.txt may gain lines, but never lose one."""

import ctypes
import re
import shutil
import sys

from support import BUILD, CACHE, POLICIES, ROOT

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
    "Support": "SUPPORT",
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
    code = shell.run("objdump", "-d", *BUILD.glob("lib/libmixprec*.so.1")).stdout
    assert re.findall(r".*%mm\d.*", code) == []


def test_the_soname_has_a_version(shell):
    dynamic = shell.run("readelf", "-d", LIBRARY).stdout
    assert "soname: [libmixprec.so.1]" in dynamic
    assert "libfmt" not in dynamic


def test_the_ctypes_example(shell):
    script = ROOT / "examples" / "ctypes_query.py"
    done = shell.run(sys.executable, script, LIBRARY, POLICIES / "fast_training.json")
    assert done.stdout == "cuda.matmul: tf32; inside the scope: ieee\n"


def test_a_plugin_exports_no_table_and_no_function_that_reads_one(shell):
    source = "#include <mixprec/mixprec.h>\n#include <mixprec/numerics/round.h>\n"
    flags = ["-std=c++17", "-fkeep-inline-functions", "-fPIC", "-c", f"-I{ROOT}/include"]
    shell.run("g++", *flags, shell.write("all.cc", source))
    symbols = shell.run("readelf", "-sWC", "all.o").stdout
    shared = re.findall(r" DEFAULT +\d+ (mixprec::[^(\n]*)", symbols)
    assert "mixprec::DTypeInfo::Max" in shared
    # Members of these classes read nothing but the object and the library's own symbols.
    plain = "DTypeInfo|Node|OpRule|OpHandle|Inputs|Codec|CallSite|Answer|Hardware|Source|Scope"
    plain += "|EnumSet|Module|Reader|Region|Frame|Policy::|Resolution|Effective|Diagnostic|Setting"
    plain += "|Translation|operator[=!<|]|PrecisionTree::(PrecisionTree|Cell)"
    plain += (
        "|Recipe::|RecipeDecision::(runs|Element)|ProductShape|DialectOp::|TakeUntil|PackRecipe"
    )
    plain += "| std::|::{lambda"  # These make the tables, while compiling.
    assert [name for name in shared if not re.search(plain, name)] == []


def test_a_plugin_with_longer_tables_keeps_its_own(shell):
    shutil.copytree(INCLUDE, shell.folder / "longer/mixprec")
    header = shell.folder / "longer/mixprec/dtype.h"
    row = '{DType{29}, "future", 8, 0, 0, 0, Encoding::kNotFloat, "", "", "", "", ""},\n'
    header.write_text(header.read_text().replace("};\n// clang", row + "};\n// clang"))
    source = """#include <mixprec/dtype.h>
        extern "C" const char* Ask(int n) { return Name(static_cast<mixprec::DType>(n)); }"""
    plugins = []
    for name, folder in [("first.so", ROOT / "include"), ("second.so", shell.folder / "longer")]:
        flags = ["-std=c++17", "-shared", "-fPIC", f"-I{folder}", "-o", name]
        shell.run(CACHE["CMAKE_CXX_COMPILER"], *flags, shell.write("plugin.cc", source))
        plugins.append(ctypes.CDLL(shell.folder / name, ctypes.RTLD_GLOBAL))
        plugins[-1].Ask.restype = ctypes.c_char_p
    assert [plugin.Ask(29) for plugin in plugins] == [b"none", b"future"]
