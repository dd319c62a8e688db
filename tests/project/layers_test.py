"""Each folder of src/ and each public header includes only what lies beneath it."""

import ast
import graphlib
import re

from support import CACHE, ROOT

INCLUDE = ROOT / "include" / "mixprec"

# Each group of public headers, with the groups that it may include besides itself.
HEADERS = {
    "unlinked": (
        "accumulation cast dtype enum_set legacy_flags limits op_tables precision tensor_cores "
        "dialects detail/dialect_rows chips/matrix_units chips/rates recipe recipe_decision "
        "scaling kernels op_facts "
        "translate tree version detail/aten_rows detail/codec detail/macros detail/table "
        "rules/* source detail/aten_names detail/pattern_tokens detail/shared detail/text "
        "detail/hints detail/quote detail/suggester",
        [],
    ),
    "kernel": ("autocast bound_hardware query detail/state", ["unlinked"]),
    "c": ("c_api c_analysis c_plan", ["unlinked"]),
    "abseil": ("detail/abseil_version", ["unlinked"]),
    "values": (
        "answers diagnostic modules names policy profile resolve "
        "chips/chip chips/built_in chips/caveats chips/names chips/reasons chips/running "
        "chips/target_findings chips/xla_region",
        ["unlinked", "abseil"],
    ),
    "core": (
        "config hardware legacy mixprec process registry warnings",
        ["unlinked", "kernel", "values", "abseil"],
    ),
    "numerics": ("numerics/*", ["unlinked", "abseil"]),
    "analysis": ("analysis/*", ["unlinked", "values", "numerics"]),
    "adapters": ("adapters/*", ["unlinked", "values", "analysis"]),
}
GROUP_OF = {
    path.relative_to(INCLUDE.parent).as_posix(): group
    for group, (names, _) in HEADERS.items()
    for name in names.split()
    for path in INCLUDE.glob(f"{name}.h")
}

# What each folder may include besides itself: folders, single files, and groups of public headers.
PURE = ["base", "unlinked", "values", "abseil"]
CORE = [*PURE, "kernel", "core"]
EXPORTED = ["process/held_scopes.h", "process/warn.h"]
FOLDERS = {
    "base": PURE,
    "vocabulary": PURE,
    "hardware": [*PURE, "vocabulary", "mixprec/hardware.h"],
    "policy": [*PURE, "vocabulary", "hardware"],
    "process": [*CORE, "vocabulary", "hardware", "policy"],
    "resolve": [
        *PURE,
        "vocabulary",
        "hardware",
        "policy",
        "mixprec/hardware.h",
        "process/registry.h",
    ],
    "io": [*CORE, "vocabulary", "hardware", "policy", "process"],
    "c_api": [*CORE, "c", "process"],
    "c_analysis": [*CORE, "c", "numerics", "analysis", "c_api/boundary.h"],
    "numerics": ["base", "unlinked"],
    "analysis": [*CORE, "numerics"],
    "python": [*CORE, "numerics", "analysis", "adapters", *EXPORTED],
    "cli": [*CORE, "numerics", "analysis", *EXPORTED],
}


def includes(path):
    found = re.findall(r'#include ["<](\w+/\S+)[">]', path.read_text())
    return [name for name in found if name.split("/")[0] in ["mixprec", *FOLDERS]]


def layer_of(name):
    return GROUP_OF.get(name, name.split("/")[0])


def test_public_headers():
    for path in INCLUDE.rglob("*.h"):
        group = GROUP_OF[path.relative_to(INCLUDE.parent).as_posix()]
        for name in includes(path):
            assert layer_of(name) in [group, *HEADERS[group][1]], f"{path}: {name}"


def test_sources():
    for path in [*(ROOT / "src").rglob("*.h"), *(ROOT / "src").rglob("*.cc")]:
        folder = path.relative_to(ROOT / "src").parts[0]
        allowed = {folder, *FOLDERS[folder]}
        for name in includes(path):
            assert {name, layer_of(name)} & allowed, f"{path}: {name}"


def test_the_python_package_has_no_import_cycle():
    package = ROOT / "src/python"
    files = {
        ".".join(path.relative_to(package).with_suffix("").parts).removesuffix(".__init__"): path
        for path in package.rglob("*.py")
    }
    imports = {name: set() for name in files}
    for name, path in files.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imports[name] |= {one.name for one in node.names}
            elif isinstance(node, ast.ImportFrom):
                whole = {f"{node.module}.{one.name}" for one in node.names}
                are_modules = whole <= {*files, "mixprec._core"}
                imports[name] |= whole if are_modules else {node.module}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > len(files)
    for name in (name for name in files if name.startswith("mixprec.measure")):
        assert not re.search("torch|onnx|jax", " ".join(imports[name]))


def test_light_headers_need_only_the_standard_library(shell):
    def unit(*groups):
        lines = [f"#include <{name}>\n" for name, one in GROUP_OF.items() if one in groups]
        return shell.write("unit.cc", "".join(lines) + "int main() {}\n")

    compiler = [CACHE["CMAKE_CXX_COMPILER"], "-std=c++17", "-fno-exceptions"]
    compiler.append(f"-I{ROOT}/include")
    listed = shell.run(*compiler, "-M", unit("unlinked", "kernel", "c")).stdout
    assert not re.search("/(absl|fmt|nlohmann)/", listed)
    shell.run(*compiler, "-fkeep-inline-functions", unit("unlinked"))


def test_the_kernels_header_includes_next_to_nothing():
    seen, pending = set(), ["mixprec/query.h"]
    while pending:
        text = (INCLUDE.parent / pending.pop()).read_text()
        seen.update(re.findall(r"#include <(.*)>", text))
        pending += re.findall(r'#include "(.*)"', text)
    assert seen == {"cstddef", "cstdint", "initializer_list"}
