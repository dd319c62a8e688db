"""Policy files as people save them, and the limits on them."""

import json
import subprocess
import unittest

from support import Case

CLEAN = {
    "fp32_precision": {"cuda": {"matmul": "tf32"}},
    "legacy": {"cudnn.allow_tf32": True},
    "autocast": {
        "cuda": {"dtype": "bfloat16", "ops": {"bmm": "float16", "my::\U0001d453é": "fp32"}}
    },
}
TEXT = json.dumps(CLEAN, indent=2, ensure_ascii=False)


class SavedFormsTest(Case):
    def test_each_form_gives_the_clean_policy(self):
        crlf = TEXT.replace("\n", "\r\n")
        forms = {
            "utf-8 with a mark": TEXT.encode("utf-8-sig"),
            "PowerShell": b"\xff\xfe" + crlf.encode("utf-16-le"),
            "utf-16 big-endian": b"\xfe\xff" + TEXT.encode("utf-16-be"),
            "utf-16 without a mark": TEXT.encode("utf-16-le"),
            "crlf": crlf,
            "comments": '// it\'s "here"\r\n' + TEXT.replace("{", "{ /* True, } */") + " // end",
            "letter case": TEXT.replace("cuda", "CUDA")
            .replace("tf32", "TF32")
            .replace("bmm", "Bmm"),
            "spaces": TEXT.replace('"tf32"', '" tf32\\t"').replace("  ", "\u00a0"),
            "dotted keys": {
                "fp32_precision": {"cuda.matmul": "tf32"},
                "legacy.cudnn": {"allow_tf32": 1},
                "autocast": CLEAN["autocast"],
            },
            "dtype spellings": TEXT.replace('"bfloat16"', '"bf16"').replace('"float16"', '"half"'),
            "torch dtypes": TEXT.replace('"bfloat16"', '"torch.bfloat16"'),
            "a quoted boolean": TEXT.replace("true", '"true"'),
            "null and $schema": {**CLEAN, "hardware": None, "version": None, "$schema": "x.json"},
        }
        clean = self.cli("merge", self.write("clean.json", TEXT)).stdout
        self.assertEqual(json.loads(clean)["autocast"], CLEAN["autocast"])
        for name, content in forms.items():
            with self.subTest(name):
                done = self.cli("merge", self.write("политика 1.json", content))
                self.assertEqual((done.stdout, done.stderr), (clean, ""))
        self.assertEqual(self.cli("merge -", input=forms["PowerShell"]).stdout, clean)

    def test_what_is_not_a_policy_names_the_cause(self):
        for path, cause in [
            (self.write("empty.json", ""), "the file is empty"),
            (self.tmp, "is a folder"),
            (self.write("half.json", TEXT.encode("utf-16")[:-1]), "half a character"),
            (self.write("wide.json", TEXT.encode("utf-32")), "expected text in UTF-8 or UTF-16"),
            (self.write("repr.json", repr(CLEAN)), "single quotes"),
            (self.write("true.json", TEXT.replace("true", "True")), "Python's True"),
        ]:
            self.assertIn(cause, self.cli("check", path, code=1).stderr)


class LimitsTest(Case):
    """Each of these runs under a cap of 1 GiB."""

    def test_endless_inputs(self):
        self.assertIn("the limit is 4 MiB", self.cli("check /dev/zero", code=1).stderr)
        with subprocess.Popen(["yes", "["], stdout=subprocess.PIPE) as endless:
            self.assertIn(
                "the limit is 4 MiB", self.cli("show -", stdin=endless.stdout, code=1).stderr
            )
            endless.kill()

    def test_large_files_below_the_size_limit(self):
        keys = ",".join(f'"k{i}":0' for i in range(100_000))
        for content, message in [
            ("[" * 1_000_000, "the limit is 32 levels"),
            ('{"legacy": {' + keys + "}}", "the limit is 1000 shown"),
            ('{"hardware": {' + keys + "}}", "the limit is 1000 shown"),
            ("[" + "True," * 200_000, "Python's True"),
            ('{"fp32_precision": "' + "x" * 2_000_000 + '"}', '"...; expected one of'),
            (
                '{"declare": {"backends": {' + keys.replace(":0", ':{"accepts":[]}') + "}}}",
                "limit is 64",
            ),
        ]:
            self.assertIn(
                message, self.cli("check", self.write("big.json", content), code=1).stderr
            )

    def test_merge_writes_only_what_it_can_read(self):
        def large(name, device):
            ops = {f"my::op{i}": "fp32" for i in range(140_000)}
            text = json.dumps({"autocast": {device: {"ops": ops}}}, separators=(",", ":"))
            return self.write(name, text)

        first = large("first.json", "cpu")
        merged = self.write("merged.json", self.cli("merge", first).stdout)
        self.assertEqual(self.cli("check", merged).stdout, "ok\n")
        done = self.cli("merge", first, large("second.json", "cuda"), code=1)
        self.assertEqual(done.stdout, "")
        self.assertIn("too large to load", done.stderr)

    def test_ten_thousand_rules(self):
        ops = {f"my::op{i}": "fp32" for i in range(10_000)}
        path = self.write("many.json", {"autocast": {"cpu": {"ops": ops}}})
        self.assertEqual(json.loads(self.cli("merge", path).stdout)["autocast"]["cpu"]["ops"], ops)
        out = self.json("autocast --device cpu --op my::op9999 --inputs half", path)
        self.assertEqual(out["inputs"], ["float32"])


if __name__ == "__main__":
    unittest.main()
