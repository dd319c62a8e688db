"""Shared by the Python tests, which CTest runs with MIXPREC_BUILD set to the build folder."""

import json
import os
import pathlib
import re
import resource
import subprocess
import tempfile
import unittest

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ["MIXPREC_BUILD"])
CLI = BUILD / "bin" / "mixprec"
POLICIES = ROOT / "examples" / "policies"
CACHE = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M))
SANITIZED = "-fsanitize" in CACHE["CMAKE_CXX_FLAGS"]
ENV = {
    name: value
    for name, value in os.environ.items()
    if not re.search("TF32|FPMATH|MATMUL_PRECISION|MIXPREC_POLICY|NO_COLOR|COLUMNS", name)
}


def cap_memory():
    """1 GiB of address space. A sanitizer needs far more, so it goes without."""
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


class Case(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.tmp = pathlib.Path(folder.name)

    def write(self, name, content):
        if isinstance(content, dict):
            content = json.dumps(content)
        path = self.tmp / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def run_program(self, *command, code=0, env=None, **options):
        options.setdefault("cwd", self.tmp)
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run(
            command, capture_output=True, env={**ENV, **(env or {})}, timeout=900, **options
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        self.assertEqual(done.returncode, code, f"{command}\n{done.stdout}{done.stderr}")
        self.assertNotRegex(done.stderr, "Sanitizer|runtime error")
        return done

    def cli(self, words, *arguments, **options):
        return self.run_program(CLI, *words.split(), *arguments, preexec_fn=cap_memory, **options)

    def json(self, words, *arguments, **options):
        command, _, rest = words.partition(" ")
        text = self.cli(f"{command} --json {rest}", *arguments, **options).stdout
        return json.loads(text, parse_constant=lambda word: self.fail(f"{word} is not JSON"))

    def on_terminal(self, words, **env):
        """Everything that the command writes to a terminal."""
        ours, theirs = os.openpty()
        env = {**ENV, "TERM": "xterm", **env}
        with subprocess.Popen([CLI, *words.split()], stdout=theirs, stderr=theirs, env=env):
            os.close(theirs)
            output = b""
            try:
                while chunk := os.read(ours, 4096):
                    output += chunk
            except OSError:  # Linux ends a terminal's output with EIO.
                pass
        os.close(ours)
        return output.decode()

    def pkg_config_flags(self, prefix, *packages):
        library_dir = prefix / CACHE["CMAKE_INSTALL_LIBDIR"]
        env = {"PKG_CONFIG_PATH": f"{library_dir}/pkgconfig:{ENV.get('PKG_CONFIG_PATH', '')}"}
        flags = self.run_program("pkg-config", "--cflags", "--libs", *packages, env=env).stdout
        return [*flags.split(), f"-Wl,-rpath,{library_dir}"]
