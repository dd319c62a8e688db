"""Builds tests/consumer outside the checkout, in each way that a user would."""

import os
import shutil
import unittest

from support import BUILD, CACHE, POLICIES, ROOT, Case

CMAKE = CACHE["CMAKE_COMMAND"]
EXPECTED = "cuda.matmul: tf32; mm under autocast: bfloat16\n"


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
        self.run_program(
            CACHE["CMAKE_C_COMPILER"],
            "-std=c99",
            "-pedantic-errors",
            "consumer/c_backend.c",
            *flags,
            "-o",
            "c",
        )
        self.does_the_main_job("./cpp", "./c")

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

    def test_add_subdirectory(self):
        # A build file by file shows that each includes what it needs, but takes two minutes more.
        slow = ["-DCMAKE_UNITY_BUILD=OFF"] if os.environ.get("MIXPREC_FILE_BY_FILE") else []
        self.build_consumer(f"-DMIXPREC_FOLDER={self.copy_sources()}", *slow)
        self.assertTrue((self.tmp / "build/mixprec/src/libmixprec.so").exists())

    def test_fetch_content_static_and_without_initial_exec_tls(self):
        source = self.copy_sources()
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in ["init -b main", "add .", "commit -m sources"]:
            self.run_program("git", *identity, *words.split(), cwd=source)
        self.build_consumer(
            f"-DMIXPREC_URL={source.as_uri()}",
            "-DMIXPREC_SHARED=OFF",
            "-DMIXPREC_INITIAL_EXEC_TLS=OFF",
        )
        self.assertNotIn("mixprec", self.run_program("ldd", "build/backend").stdout)


if __name__ == "__main__":
    unittest.main()
