"""Builds tests/consumer outside the checkout, in each way that a user would."""

import hashlib
import json
import os
import pathlib
import re
import shutil
import struct

import pytest
from support import BUILD, CACHE, POLICIES, ROOT

CMAKE = CACHE["CMAKE_COMMAND"]
GGML = ROOT / "build/conda/ggml"
EXPECTED = "cuda.matmul: tf32; mm under autocast: bfloat16\n"


# Each dependency's targets. `./dev cross` builds from their real sources, which takes minutes.
DEPENDENCIES = {
    "absl": "status statusor strings cleanup function_ref inlined_vector",
    "fmt": "fmt-header-only",
    "nlohmann_json": "nlohmann_json",
}
NOT_INSTALLED = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in DEPENDENCIES]


@pytest.fixture(autouse=True)
def consumer(shell):
    shutil.copytree(ROOT / "tests" / "consumer", shell.folder / "consumer")
    shutil.copy(ROOT / "examples" / "c_backend.c", shell.folder / "consumer")
    shutil.copytree(ROOT / "examples" / "ggml", shell.folder / "consumer" / "ggml")


def runs_a_llama(shell, program):
    """One block of width 2. Its output rows differ in sign, so that token 1 must win."""
    sizes = "num_hidden_layers num_attention_heads rms_norm_eps rope_theta"
    widths = dict.fromkeys(["hidden_size", "intermediate_size", "vocab_size"], 2)
    shell.write("config.json", {"model_type": "llama", **dict.fromkeys(sizes.split(), 1), **widths})
    block = [
        *(f"self_attn.{x}_proj" for x in "qkvo"),
        *(f"mlp.{x}_proj" for x in ["up", "gate", "down"]),
    ]
    block += ["input_layernorm", "post_attention_layernorm"]
    names = ["lm_head", "model.embed_tokens", "model.norm", *(f"model.layers.0.{x}" for x in block)]
    header, data = {}, b""
    for name in names:
        values = [-1, -1, 1, 1] if name == "lm_head" else [1] * (2 if "norm" in name else 4)
        start, data = len(data), data + struct.pack(f"<{len(values)}f", *values)
        shape = [2] * (len(values) // 2)
        header[f"{name}.weight"] = {
            "dtype": "F32",
            "shape": shape,
            "data_offsets": [start, len(data)],
        }
    text = json.dumps(header).encode()
    shell.write("model.safetensors", struct.pack("<Q", len(text)) + text + data)
    printed = shell.run(program, ".", POLICIES / "llama.json", "logits", "0", "1").stdout
    assert re.search(r"(?s)attn_q.weight +f32 .*ffn_up.weight +bf16 x bf16.*next token: 1", printed)


def does_the_main_job(shell, *programs):
    for program in programs:
        done = shell.run(program, POLICIES / "fast_training.json")
        assert done.stdout == EXPECTED


def build_consumer(shell, *options):
    compilers = ["-DCMAKE_C_COMPILER=clang", "-DCMAKE_CXX_COMPILER=clang++"]  # It is the quicker.
    shell.run(CMAKE, "-S", "consumer", "-B", "build", *compilers, f"-DGGML_PREFIX={GGML}", *options)
    shell.run(CMAKE, "--build", "build", "-j2")
    does_the_main_job(shell, "build/backend", "build/c_backend")
    runs_a_llama(shell, "build/ggml_llama")


def copy_sources(shell):
    """Only what the library needs, so a subproject that reached for more would fail."""
    source = shell.folder / "mixprec"
    for folder in ["cmake", "include", "src"]:
        shutil.copytree(ROOT / folder, source / folder)
    shutil.copy(ROOT / "CMakeLists.txt", source)
    return source


def stand_in_for(shell, package):
    """Sources whose own targets lead to the installed library."""
    lines = []
    for name in DEPENDENCIES[package].split():
        libraries = shell.run("pkg-config", "--libs", "absl_statusor").stdout.strip()
        lines += [
            f"add_library({package}_{name} INTERFACE)",
            f"add_library({package}::{name} ALIAS {package}_{name})",
            f"target_link_libraries({package}_{name} INTERFACE {libraries})",
            f"target_compile_definitions({package}_{name} INTERFACE FMT_HEADER_ONLY)",
        ]
    (shell.folder / "consumer" / package).mkdir()
    return shell.write(f"consumer/{package}/CMakeLists.txt", "\n".join(lines)).parent


def build_in_c_alone(shell, prefix, *options, pkg_config=()):
    """With CMake and with pkg-config. It gives the flags of the latter."""
    shell.write(
        "CMakeLists.txt",
        f"""cmake_minimum_required(VERSION 3.21)
        project(small C)
        find_package(mixprec 1.1 REQUIRED)
        add_executable(small {ROOT}/examples/c_runtime.c)
        target_link_libraries(small PRIVATE mixprec::c m)""",
    )
    shell.run(CMAKE, "-B", "small", f"-DCMAKE_PREFIX_PATH={prefix}", *options)
    shell.run(CMAKE, "--build", "small")
    flags = shell.pkg_config_flags(prefix, *pkg_config, "mixprec_c")
    source = ROOT / "examples/c_runtime.c"
    shell.run(
        CACHE["CMAKE_C_COMPILER"],
        "-std=c99",
        "-pedantic-errors",
        source,
        *flags,
        "-lm",
        "-o",
        "c",
    )
    for program in ("small/small", "./c"):
        assert "float8_e4m3fn" in shell.run(program, POLICIES / "fp8.json", "sm_90").stdout
    return " ".join(flags)


def test_another_abseil_is_refused_by_name(shell):
    shell.run(CMAKE, "--install", BUILD, "--prefix", "prefix")
    ours = shell.run("pkg-config", "--modversion", "absl_status").stdout.strip()
    both = rf"(?s)Abseil\s+{ours}.*Abseil\s+20990101"
    other = shell.folder / "other"
    (other / "absl/base").mkdir(parents=True)
    (other / "abslConfig.cmake").write_text("set(absl_VERSION 20990101)")
    (other / "absl/base/config.h").write_text(
        "#include_next <absl/base/config.h>\n#undef ABSL_LTS_RELEASE_VERSION\n"
        "#define ABSL_LTS_RELEASE_VERSION 20990101\n"
    )
    options = [f"-DCMAKE_PREFIX_PATH={shell.folder}/prefix", f"-Dabsl_DIR={other}"]
    assert re.search(
        both, shell.run(CMAKE, "-S", "consumer", "-B", "build", *options, code=1).stderr
    )
    source = shell.write("a.cc", "#include <mixprec/names.h>\nint main() {}")
    compiler = [CACHE["CMAKE_CXX_COMPILER"], "-std=c++17", f"-I{other}", source]
    flags = shell.pkg_config_flags(shell.folder / "prefix", "mixprec")
    assert re.search(both, shell.run(*compiler, *flags, code=1).stderr)
    # The checkout's headers do not know the library's release, but the linker still refuses.
    linked = shell.run(*compiler, f"-I{ROOT}/include", *flags, code=1)
    assert "LibraryBuiltWith(mixprec::detail::AbseilRelease<20990101>)" in linked.stderr


def test_no_symbol_of_a_compilers_runtime_detects_the_cpu(shell):
    """clang's toolchains for musl lack it."""
    assert "__cpu_model" not in shell.run("nm", *BUILD.glob("lib/libmixprec*.so")).stdout


def test_the_moved_archive_with_find_package_and_pkg_config(shell):
    shell.run(CACHE["CMAKE_CPACK_COMMAND"], "-B", shell.folder / "packed", cwd=BUILD)
    shell.run("tar", "-xf", *shell.folder.glob("packed/*.tar.gz"))
    prefix = next(shell.folder.glob("mixprec-*")).rename(shell.folder / "moved")
    shutil.rmtree(shell.folder / "packed")

    assert str(prefix) in shell.run("ldd", prefix / "bin/mixprec").stdout
    shell.run(prefix / "bin/mixprec", "check", prefix / "share/mixprec/policies/inference.json")
    build_consumer(shell, f"-DCMAKE_PREFIX_PATH={prefix}")

    flags = shell.pkg_config_flags(prefix, "mixprec")
    shell.run(CACHE["CMAKE_CXX_COMPILER"], "-std=c++17", "consumer/backend.cc", *flags, "-o", "cpp")
    does_the_main_job(shell, "./cpp")
    flags = shell.pkg_config_flags(prefix, "mixprec_analysis")
    flags += [
        f"-I{GGML}/include",
        f"-L{GGML}/lib",
        f"-Wl,-rpath,{GGML}/lib",
        "-lggml-cpu",
        "-lggml-base",
    ]
    shell.run("clang++", "-std=c++17", "consumer/ggml/llama.cc", *flags, "-o", "llama")
    runs_a_llama(shell, "./llama")
    assert "absl" not in build_in_c_alone(shell, prefix, *NOT_INSTALLED)


def test_the_headers_alone_need_no_dependency(shell):
    options = ["-DMIXPREC_HEADERS_ONLY=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_absl=ON"]
    shell.run(CMAKE, "-S", ROOT, "-B", "headers", *options)
    shell.run(CMAKE, "--install", "headers", "--prefix", "prefix")
    shell.write(
        "CMakeLists.txt",
        f"""cmake_minimum_required(VERSION 3.21)
        project(small CXX)
        find_package(mixprec 1.1 REQUIRED COMPONENTS headers)
        add_executable(small {ROOT}/examples/headers_only.cc)
        target_link_libraries(small PRIVATE mixprec::headers)""",
    )
    shell.run(CMAKE, "-B", "build", f"-DCMAKE_PREFIX_PATH={shell.folder}/prefix", *options)
    shell.run(CMAKE, "--build", "build")
    assert shell.run("build/small", "high").stdout.startswith(EXPECTED)
    assert not re.search("mixprec|absl", shell.run("ldd", "build/small").stdout)


@pytest.mark.slow
def test_add_subdirectory_after_the_parents_own_dependencies(shell):
    # A build file by file shows that each includes what it needs, but takes two minutes more.
    slow = ["-DCMAKE_UNITY_BUILD=OFF"] if os.environ.get("MIXPREC_FILE_BY_FILE") else []
    vendored = ";".join(str(stand_in_for(shell, name)) for name in DEPENDENCIES)
    build_consumer(
        shell,
        f"-DMIXPREC_FOLDER={copy_sources(shell)}",
        f"-DVENDORED={vendored}",
        "-DMIXPREC_FETCH=OFF",
        *slow,
    )
    assert (shell.folder / "build/mixprec/src/libmixprec.so").exists()


def test_a_missing_dependency_is_downloaded_and_its_hash_is_checked(shell):
    source = copy_sources(shell)
    archive = pathlib.Path(shutil.make_archive(source / "fmt", "gztar", stand_in_for(shell, "fmt")))
    pins = source / "cmake/dependencies.cmake"
    text = pins.read_text()

    def configure(sha256, code):
        pins.write_text(re.sub(r"(source_of_fmt)[^)]*", rf"\1 {archive.as_uri()} {sha256}", text))
        options = [f"-DMIXPREC_FOLDER={source}", "-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON"]
        return shell.run(CMAKE, "-S", "consumer", "-B", "build", *options, code=code)

    assert "its hash is wrong" in " ".join(configure("0" * 64, code=1).stderr.split())
    right = hashlib.sha256(archive.read_bytes()).hexdigest()
    assert "fmt is not installed, so it is built from source" in configure(right, code=0).stdout
    archive.unlink()
    configure(right, code=0)  # The build folder keeps its copy.


@pytest.mark.slow
def test_static_with_fetched_dependencies_and_without_exceptions_or_initial_exec_tls(shell):
    source = copy_sources(shell)
    for folder in ["docs", "examples"]:  # These are installed.
        shutil.copytree(ROOT / folder, source / folder)
    shell.commit_all(source)
    build_consumer(
        shell,
        f"-DMIXPREC_URL={source.as_uri()}",
        "-DMIXPREC_SHARED=OFF",
        "-DMIXPREC_INITIAL_EXEC_TLS=OFF",
        "-DMIXPREC_INSTALL=ON",
        "-DCMAKE_CXX_FLAGS=-fno-exceptions",
        *NOT_INSTALLED,
        *(
            f"-DFETCHCONTENT_SOURCE_DIR_{name.upper()}={stand_in_for(shell, name)}"
            for name in DEPENDENCIES
        ),
    )
    assert "mixprec" not in shell.run("ldd", "build/backend").stdout
    shell.run(CMAKE, "--install", "build", "--prefix", "prefix")
    build_in_c_alone(shell, shell.folder / "prefix", pkg_config=["--static"])
