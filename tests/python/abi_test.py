"""The exported symbols and the enum numbers. data/abi.txt may gain lines, but never lose one."""

import re
import sys
import unittest

from support import BUILD, POLICIES, ROOT, Case

INCLUDE = ROOT / "include" / "mixprec"
LIBRARY = BUILD / "lib" / "libmixprec.so"
C_HEADER = (INCLUDE / "c_api.h").read_text()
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
        self.assertEqual(len(in_c), 7)  # The status codes.

    def test_only_our_own_symbols_are_exported(self):
        symbols = self.exports(LIBRARY)
        self.assertEqual({s for s in symbols if not s.startswith("mixprec::")}, C_FUNCTIONS)
        for symbol in symbols | self.exports(BUILD / "lib" / "libmixprec_numerics.so"):
            self.assertRegex(symbol, "^mixprec")
            self.assertNotRegex(symbol, "fmt::|nlohmann")

    def test_the_soname_has_a_version(self):
        dynamic = self.run_program("readelf", "-d", LIBRARY).stdout
        self.assertIn("soname: [libmixprec.so.1]", dynamic)
        self.assertNotIn("libfmt", dynamic)

    def test_the_ctypes_example(self):
        script = ROOT / "examples" / "ctypes_query.py"
        done = self.run_program(sys.executable, script, LIBRARY, POLICIES / "fast_training.json")
        self.assertEqual(done.stdout, "cuda.matmul: tf32; inside the scope: ieee\n")

    def test_layers_import_upwards_only(self):
        layers = ["vocabulary", "policy", "process", "config", "c_api"]
        allowed = {name: layers[: i + 1] for i, name in enumerate(layers)}
        for source in (ROOT / "src").glob("*/*"):
            own = source.parent.name
            used = set(re.findall(r'#include "(\w+)/', source.read_text()))
            outside = {"mixprec", "absl", "fmt", "nlohmann"}
            self.assertLessEqual(used - outside, set(allowed.get(own, [own])), source)


if __name__ == "__main__":
    unittest.main()
