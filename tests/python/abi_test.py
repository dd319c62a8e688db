"""The exported symbols and the enum numbers. data/abi.txt may gain lines, but never lose one."""

import ctypes
import re
import shutil
import sys
import unittest

from support import BUILD, CACHE, POLICIES, ROOT, Case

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


class AbiTest(Case):
    def exports(self, library):
        lines = self.run_program("nm", "-DC", "--defined-only", library).stdout.splitlines()
        return {line.split(" ", 2)[2] for line in lines}

    def test_functions_and_numbers_are_pinned(self):
        self.assertEqual(promises(), (ROOT / "tests/data/abi.txt").read_text().splitlines())

    def test_c_and_cpp_share_their_numbers(self):
        in_c = {name.replace("_", ""): number for name, number in C_NUMBERS.items()}
        for qualified, number in CPP_NUMBERS.items():
            enum, name = qualified.split("::k")
            if enum in C_PREFIXES:
                self.assertEqual(in_c.pop(f"MIXPREC{C_PREFIXES[enum]}{name.upper()}"), number)
        for name in ("Error", "Warning", "Override"):
            self.assertEqual(
                in_c.pop(f"MIXPRECDIAGNOSTIC{name.upper()}"), CPP_NUMBERS[f"Kind::k{name}"]
            )
        self.assertEqual(len(in_c), 7)  # The status codes.

    def test_only_our_own_symbols_are_exported(self):
        symbols = self.exports(LIBRARY).union(
            *map(self.exports, BUILD.glob("lib/libmixprec_[an]*.so"))
        )
        self.assertEqual({s for s in symbols if not s.startswith("mixprec::")}, C_FUNCTIONS)
        for symbol in symbols:
            self.assertRegex(symbol, "^mixprec")
            self.assertNotRegex(symbol, "fmt::|nlohmann")

    def test_no_mmx_register_spoils_a_callers_long_doubles(self):
        code = self.run_program("objdump", "-d", *BUILD.glob("lib/libmixprec*.so.1")).stdout
        self.assertEqual(re.findall(r".*%mm\d.*", code), [])

    def test_the_soname_has_a_version(self):
        dynamic = self.run_program("readelf", "-d", LIBRARY).stdout
        self.assertIn("soname: [libmixprec.so.1]", dynamic)
        self.assertNotIn("libfmt", dynamic)

    def test_the_ctypes_example(self):
        script = ROOT / "examples" / "ctypes_query.py"
        done = self.run_program(sys.executable, script, LIBRARY, POLICIES / "fast_training.json")
        self.assertEqual(done.stdout, "cuda.matmul: tf32; inside the scope: ieee\n")

    def test_a_plugin_exports_no_table_and_no_function_that_reads_one(self):
        source = "#include <mixprec/mixprec.h>\n#include <mixprec/numerics/round.h>\n"
        flags = ["-std=c++17", "-fkeep-inline-functions", "-fPIC", "-c", f"-I{ROOT}/include"]
        self.run_program("g++", *flags, self.write("all.cc", source))
        symbols = self.run_program("readelf", "-sWC", "all.o").stdout
        shared = re.findall(r" DEFAULT +\d+ (mixprec::[^(\n]*)", symbols)
        self.assertIn("mixprec::DTypeInfo::Max", shared)
        # Members of these classes read nothing but the object and the library's own symbols.
        plain = "DTypeInfo|Node|OpRule|OpHandle|Inputs|Codec|CallSite|Answer|Hardware|Source|Scope"
        plain += (
            "|EnumSet|Module|Reader|Region|Frame|Policy::|Resolution|Effective|Diagnostic|Setting"
        )
        plain += "|Translation|operator[=!<|]|PrecisionTree::(PrecisionTree|Cell)"
        plain += (
            "|Recipe::|RecipeDecision::(runs|Element)|ProductShape|DialectOp::|TakeUntil|PackRecipe"
        )
        plain += "| std::|::{lambda"  # These make the tables, while compiling.
        self.assertEqual([name for name in shared if not re.search(plain, name)], [])

    def test_a_plugin_with_longer_tables_keeps_its_own(self):
        shutil.copytree(INCLUDE, self.tmp / "longer/mixprec")
        header = self.tmp / "longer/mixprec/dtype.h"
        row = '{DType{29}, "future", 8, 0, 0, 0, Encoding::kNotFloat, "", "", "", "", ""},\n'
        header.write_text(header.read_text().replace("};\n// clang", row + "};\n// clang"))
        source = """#include <mixprec/dtype.h>
            extern "C" const char* Ask(int n) { return Name(static_cast<mixprec::DType>(n)); }"""
        plugins = []
        for name, folder in [("first.so", ROOT / "include"), ("second.so", self.tmp / "longer")]:
            flags = ["-std=c++17", "-shared", "-fPIC", f"-I{folder}", "-o", name]
            self.run_program(CACHE["CMAKE_CXX_COMPILER"], *flags, self.write("plugin.cc", source))
            plugins.append(ctypes.CDLL(self.tmp / name, ctypes.RTLD_GLOBAL))
            plugins[-1].Ask.restype = ctypes.c_char_p
        self.assertEqual([plugin.Ask(29) for plugin in plugins], [b"none", b"future"])


if __name__ == "__main__":
    if sys.argv[1:] == ["--record"]:
        print(*promises(), sep="\n")
    else:
        unittest.main()
