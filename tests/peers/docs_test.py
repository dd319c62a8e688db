"""Runs the Python that the README and the manual show, one page to a process."""

import re
import unittest

from support import CACHE, ROOT, Case


class DocsTest(Case):
    def test_python_runs_and_its_assertions_hold(self):
        ran = 0
        (self.tmp / "examples").symlink_to(ROOT / "examples")
        for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
            blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M)
            if blocks:
                with self.subTest(page.name):
                    kind = "GRAPHS" if page.stem in ("onnx", "jax") else "TORCH"
                    done = self.run_program(CACHE[f"MIXPREC_{kind}_PYTHON"], "-c", "".join(blocks))
                    self.assertNotIn("PolicyWarning", done.stderr)
                ran += 1
        self.assertGreater(ran, 1)


if __name__ == "__main__":
    unittest.main()
