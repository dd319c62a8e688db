"""Builds tests/consumer outside the checkout, in each way that a user would."""

import os
import shutil
import unittest

from support import BUILD, CACHE, POLICIES, ROOT, Case

CMAKE = CACHE["CMAKE_COMMAND"]
EXPECTED = "cuda.matmul: tf32; mm under autocast: bfloat16\n"


# Each dependency's targets. `./dev cross` builds from their real sources, which takes minutes.
DEPENDENCIES = {
    "absl": "status statusor strings cleanup function_ref inlined_vector",
    "fmt": "fmt-header-only",
    "nlohmann_json": "nlohmann_json",
}
NOT_INSTALLED = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in DEPENDENCIES]


class PackagingTest(Case):
    def setUp(self):
        super().setUp()
        shutil.copytree(ROOT / "tests" / "consumer", self.tmp / "consumer")
        shutil.copy(ROOT / "examples" / "c_backend.c", self.tmp / "consumer")

    def does_the_main_job(self, *programs):
        for program in programs:
            done = self.run_program(program, POLICIES / "fast_training.json")
            self.assertEqual(done.stdout, EXPECTED)

    def build_consumer(self, *options):
        compilers = [f"-D{key}={CACHE[key]}" for key in ["CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER"]]
        self.run_program(CMAKE, "-S", "consumer", "-B", "build", *compilers, *options)
        self.run_program(CMAKE, "--build", "build", "-j2", "--target", "backend", "c_backend")
        self.does_the_main_job("build/backend", "build/c_backend")

    def copy_sources(self):
        """Only what the library needs, so a subproject that reached for more would fail."""
        source = self.tmp / "mixprec"
        for folder in ["cmake", "include", "src"]:
            shutil.copytree(ROOT / folder, source / folder)
        shutil.copy(ROOT / "CMakeLists.txt", source)
        return source

    def stand_in_for(self, package):
        """Sources whose own targets lead to the installed library."""
        lines = []
        for name in DEPENDENCIES[package].split():
            libraries = self.run_program("pkg-config", "--libs", "absl_statusor").stdout.strip()
            lines += [
                f"add_library({package}_{name} INTERFACE)",
                f"add_library({package}::{name} ALIAS {package}_{name})",
                f"target_link_libraries({package}_{name} INTERFACE {libraries})",
                f"target_compile_definitions({package}_{name} INTERFACE FMT_HEADER_ONLY)",
            ]
        (self.tmp / "consumer" / package).mkdir()
        return self.write(f"consumer/{package}/CMakeLists.txt", "\n".join(lines)).parent

    def build_in_c_alone(self, prefix, *options, pkg_config=()):
        """With CMake and with pkg-config. It gives the flags of the latter."""
        self.write(
            "CMakeLists.txt",
            f"""cmake_minimum_required(VERSION 3.21)
            project(small C)
            find_package(mixprec 1.1 REQUIRED)
            add_executable(small {ROOT}/examples/c_runtime.c)
            target_link_libraries(small PRIVATE mixprec::c m)""",
        )
        self.run_program(CMAKE, "-B", "small", f"-DCMAKE_PREFIX_PATH={prefix}", *options)
        self.run_program(CMAKE, "--build", "small")
        flags = self.pkg_config_flags(prefix, *pkg_config, "mixprec_c")
        source = ROOT / "examples/c_runtime.c"
        self.run_program(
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
            self.assertIn(
                "float8_e4m3fn", self.run_program(program, POLICIES / "fp8.json", "sm_90").stdout
            )
        return " ".join(flags)

    def test_another_abseil_is_refused_by_name(self):
        self.run_program(CMAKE, "--install", BUILD, "--prefix", "prefix")
        ours = self.run_program("pkg-config", "--modversion", "absl_status").stdout.strip()
        both = rf"(?s)Abseil\s+{ours}.*Abseil\s+20990101"
        other = self.tmp / "other"
        (other / "absl/base").mkdir(parents=True)
        (other / "abslConfig.cmake").write_text("set(absl_VERSION 20990101)")
        (other / "absl/base/config.h").write_text(
            "#include_next <absl/base/config.h>\n#undef ABSL_LTS_RELEASE_VERSION\n"
            "#define ABSL_LTS_RELEASE_VERSION 20990101\n"
        )
        options = [f"-DCMAKE_PREFIX_PATH={self.tmp}/prefix", f"-Dabsl_DIR={other}"]
        self.assertRegex(
            self.run_program(CMAKE, "-S", "consumer", "-B", "build", *options, code=1).stderr, both
        )
        source = self.write("a.cc", "#include <mixprec/names.h>\nint main() {}")
        compiler = [CACHE["CMAKE_CXX_COMPILER"], "-std=c++17", f"-I{other}", source]
        flags = self.pkg_config_flags(self.tmp / "prefix", "mixprec")
        self.assertRegex(self.run_program(*compiler, *flags, code=1).stderr, both)
        # The checkout's headers do not know the library's release, but the linker still refuses.
        linked = self.run_program(*compiler, f"-I{ROOT}/include", *flags, code=1)
        self.assertIn("LibraryBuiltWith(mixprec::detail::AbseilRelease<20990101>)", linked.stderr)

    def test_no_symbol_of_a_compilers_runtime_detects_the_cpu(self):
        """clang's toolchains for musl lack it."""
        self.assertNotIn(
            "__cpu_model", self.run_program("nm", *BUILD.glob("lib/libmixprec*.so")).stdout
        )

    def test_the_moved_archive_with_find_package_and_pkg_config(self):
        self.run_program(CACHE["CMAKE_CPACK_COMMAND"], "-B", self.tmp / "packed", cwd=BUILD)
        shutil.unpack_archive(next(self.tmp.glob("packed/*.tar.gz")), self.tmp / "unpacked")
        prefix = next(self.tmp.glob("unpacked/*")).rename(self.tmp / "moved")
        shutil.rmtree(self.tmp / "packed")

        self.assertIn(str(prefix), self.run_program("ldd", prefix / "bin/mixprec").stdout)
        self.run_program(
            prefix / "bin/mixprec", "check", prefix / "share/mixprec/policies/inference.json"
        )
        self.build_consumer(f"-DCMAKE_PREFIX_PATH={prefix}")

        flags = self.pkg_config_flags(prefix, "mixprec")
        self.run_program(
            CACHE["CMAKE_CXX_COMPILER"], "-std=c++17", "consumer/backend.cc", *flags, "-o", "cpp"
        )
        self.does_the_main_job("./cpp")
        self.assertNotIn("absl", self.build_in_c_alone(prefix, *NOT_INSTALLED))

    def test_the_headers_alone_need_no_dependency(self):
        options = ["-DMIXPREC_HEADERS_ONLY=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_absl=ON"]
        self.run_program(CMAKE, "-S", ROOT, "-B", "headers", *options)
        self.run_program(CMAKE, "--install", "headers", "--prefix", "prefix")
        self.write(
            "CMakeLists.txt",
            f"""cmake_minimum_required(VERSION 3.21)
            project(small CXX)
            find_package(mixprec 1.1 REQUIRED COMPONENTS headers)
            add_executable(small {ROOT}/examples/headers_only.cc)
            target_link_libraries(small PRIVATE mixprec::headers)""",
        )
        self.run_program(CMAKE, "-B", "build", f"-DCMAKE_PREFIX_PATH={self.tmp}/prefix", *options)
        self.run_program(CMAKE, "--build", "build")
        self.assertEqual(self.run_program("build/small", "high").stdout, EXPECTED)
        self.assertNotRegex(self.run_program("ldd", "build/small").stdout, "mixprec|absl")

    def test_add_subdirectory_after_the_parents_own_dependencies(self):
        # A build file by file shows that each includes what it needs, but takes two minutes more.
        slow = ["-DCMAKE_UNITY_BUILD=OFF"] if os.environ.get("MIXPREC_FILE_BY_FILE") else []
        vendored = ";".join(str(self.stand_in_for(name)) for name in DEPENDENCIES)
        self.build_consumer(
            f"-DMIXPREC_FOLDER={self.copy_sources()}",
            f"-DVENDORED={vendored}",
            "-DMIXPREC_FETCH=OFF",
            *slow,
        )
        self.assertTrue((self.tmp / "build/mixprec/src/libmixprec.so").exists())

    def test_static_with_fetched_dependencies_and_without_initial_exec_tls(self):
        source = self.copy_sources()
        for folder in ["docs", "examples"]:  # These are installed.
            shutil.copytree(ROOT / folder, source / folder)
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in ["init -b main", "add .", "commit -m sources"]:
            self.run_program("git", *identity, *words.split(), cwd=source)
        self.build_consumer(
            f"-DMIXPREC_URL={source.as_uri()}",
            "-DMIXPREC_SHARED=OFF",
            "-DMIXPREC_INITIAL_EXEC_TLS=OFF",
            "-DMIXPREC_INSTALL=ON",
            *NOT_INSTALLED,
            *(
                f"-DFETCHCONTENT_SOURCE_DIR_{name.upper()}={self.stand_in_for(name)}"
                for name in DEPENDENCIES
            ),
        )
        self.assertNotIn("mixprec", self.run_program("ldd", "build/backend").stdout)
        self.run_program(CMAKE, "--install", "build", "--prefix", "prefix")
        self.build_in_c_alone(self.tmp / "prefix", pkg_config=["--static"])


if __name__ == "__main__":
    unittest.main()
