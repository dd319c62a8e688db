"""Builds a wheel from a git URL, installs it in a new environment, and uses it from elsewhere."""

import shutil
import sys
import unittest

from support import POLICIES, ROOT, Case

USE = """
import mixprec, torch, pathlib
model = torch.nn.Sequential(torch.nn.Linear(2, 2))
with mixprec.torch.apply(model, {"autocast.cpu.enabled": True}):
    print(model(torch.ones(2)).dtype, mixprec.numerics.round(1.3, "float8_e4m3fn"))
package = pathlib.Path(mixprec.__file__).parent
print(package.parts[-5], *sorted(path.name for path in package.glob("*py[.i]*")))
"""


class WheelTest(Case):
    def test_pip_install(self):
        source = self.tmp / "source"
        for name in ["cmake", "docs", "examples", "include", "src"]:
            shutil.copytree(ROOT / name, source / name)
        for name in ["CMakeLists.txt", "README.md", "pyproject.toml"]:
            shutil.copy(ROOT / name, source)
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in ["init -b main", "add .", "commit -m sources"]:
            self.run_program("git", *identity, *words.split(), cwd=source)

        clean = {"PYTHONPATH": ""}
        pip = ["-m", "pip", "--disable-pip-version-check"]
        # Unoptimised, which only saves time.
        options = ["--no-build-isolation", "--no-index", "-Ccmake.build-type=None"]
        self.run_program(
            sys.executable, *pip, "wheel", *options, f"git+{source.as_uri()}", env=clean
        )
        shutil.rmtree(source)
        self.run_program(
            sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", "env"
        )
        python = self.tmp / "env/bin/python"
        self.run_program(python, *pip, "install", "--no-index", *self.tmp.glob("*.whl"), env=clean)

        printed = self.run_program(python, "-c", USE, env=clean).stdout
        self.assertEqual(printed, "torch.bfloat16 1.25\nenv _core.pyi py.typed\n")
        done = self.run_program("env/bin/mixprec", "check", POLICIES / "llama.json", env=clean)
        self.assertEqual(done.stdout, "ok\n")
        self.run_program("env/bin/mixprec", "diff", POLICIES / "llama.json", env=clean, code=1)


if __name__ == "__main__":
    unittest.main()
