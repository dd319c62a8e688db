"""Shared by the Python tests. MIXPREC_BUILD names the build folder that they test."""

import json
import os
import pathlib
import re
import subprocess

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[1]
BUILD = pathlib.Path(os.environ.get("MIXPREC_BUILD", ROOT / "build" / "test")).resolve()
CLI = BUILD / "bin" / "mixprec"
POLICIES = ROOT / "examples" / "policies"
CACHE = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M))
SANITIZED = "-fsanitize" in CACHE["CMAKE_CXX_FLAGS"]
# Everything else is passed on, the HF_HUB_* variables included.
ENV = {
    name: value
    for name, value in os.environ.items()
    if not re.search("TF32|FPMATH|MATMUL_PRECISION|MIXPREC_POLICY|NO_COLOR|COLUMNS", name)
}
# 1 GiB of address space. A sanitizer needs far more, so it goes without.
CAPPED = [] if SANITIZED else ["prlimit", f"--as={1 << 30}"]


class Shell:
    """Runs programs in a test's own folder, and checks how they end."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        if isinstance(content, dict):
            content = json.dumps(content)
        path = self.folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def run(self, *command, code=0, env=None, **options):
        options.setdefault("cwd", self.folder)
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run(
            command, capture_output=True, env={**ENV, **(env or {})}, timeout=1800, **options
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == code, f"{command}\n{done.stdout}{done.stderr}"
        assert not re.search("Sanitizer|runtime error", done.stderr), done.stderr
        return done

    def cli(self, words, *arguments, **options):
        return self.run(*CAPPED, CLI, *words.split(), *arguments, **options)

    def json(self, words, *arguments, **options):
        command, _, rest = words.partition(" ")
        text = self.cli(f"{command} --json {rest}", *arguments, **options).stdout
        return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))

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
        flags = self.run("pkg-config", "--cflags", "--libs", *packages, env=env).stdout
        return [*flags.split(), f"-Wl,-rpath,{library_dir}"]

    def commit_all(self, folder):
        """Makes `folder` a git repository with one commit on main."""
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in ["init -b main", "add .", "commit -m sources"]:
            self.run("git", *identity, *words.split(), cwd=folder)


def snippets(language, page):
    """The blocks of that language in a page of the manual."""
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def pages_in(root):
    return [root / "README.md", *sorted((root / "docs").glob("*.md"))]


PAGES = pages_in(ROOT)
