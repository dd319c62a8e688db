"""Recipes and skip lists on the command line."""

import json
import unittest

from support import POLICIES, SANITIZED, Case


class RecipesTest(Case):
    def warnings(self, policy, chip):
        done = self.cli(f"check --hardware {chip}", self.write("p.json", policy))
        return done.stdout + done.stderr

    def test_check_says_what_a_chip_cannot_run(self):
        for rule, chip, cause in [
            ("float8_e5m2", "sm_90", "cuBLASLt has no product of e5m2 by e5m2"),
            ("float8_e4m3fn", "sm_86", "sm_86 lacks float8_e4m3fn"),
            ("tf32", "sm_90", "no operand is stored as tf32"),
            ("float8_e8m0fnu", "sm_100", "no operand is stored as float8_e8m0fnu"),
        ]:
            settings = {"autocast": {"cuda": {"ops": {"mm": rule}}}}
            self.assertIn(cause, self.warnings(settings, chip))
            self.assertIn(cause, self.warnings({"modules": [{"match": "a", **settings}]}, chip))
            self.assertNotIn("warning", self.warnings(settings, "tpu_v4"))
        policy = {"modules": [{"match": "mlp", "recipe": "mxfp8"}]}
        self.assertIn("module rule 0: the recipe mxfp8", self.warnings(policy, "sm_90"))
        self.assertNotIn("warning", self.warnings(policy, "sm_100"))

    def test_show_and_modules_have_the_recipe(self):
        rules = [{"match": "mlp", "recipe": "mxfp8"}, {"match": "gate", "dtype": "float32"}]
        policy = self.write("p.json", {"recipe": "fp8", "modules": rules})
        self.assertRegex(self.cli("show", policy).stdout, "recipe +fp8")
        self.assertEqual(self.json("show --module mlp", policy)["recipe"]["value"], "mxfp8")
        found = self.json("modules --names", self.write("n", "mlp\nmlp.gate\nhead\n"), policy)
        self.assertEqual(
            [one["recipe"] for one in found["modules"].values()], ["mxfp8", None, None]
        )

    def test_show_fits_the_terminal(self):
        files = [POLICIES / name for name in ("reproducible.json", "llama.json", "fp8.json")]
        for words in ("show --hardware sm_80", "show --all --hardware tpu_v4"):
            text = self.cli(words, *(file.name for file in files), cwd=POLICIES).stdout
            self.assertLessEqual(max(map(len, text.splitlines())), 80)
            self.assertEqual(text.count("llama.json"), 1)
            self.assertEqual("├─ matmul" in text, "--all" in words)
            self.assertRegex(text, "recipe +runs none: .* has no float8_e4m3fn")
        narrow = self.cli("show --hardware sm_70 --set generic=tf32", env={"COLUMNS": "50"}).stdout
        self.assertLessEqual(max(map(len, narrow.splitlines())), 50)

    def test_accuracy_lists_recipes(self):
        recipes = self.json(f"accuracy --hardware sm_90 --size {32 if SANITIZED else 128}")[
            "recipes"
        ]
        # Rounding to 4 significant bits leaves a relative error of 2^-5.25 in each operand.
        self.assertAlmostEqual(recipes["fp8"]["rms_bits"], 4.75, delta=0.2)
        self.assertLess(recipes["mxfp4"]["rms_bits"], 3)
        self.assertIsNone(recipes["fp8"]["obstacle"])
        self.assertEqual(recipes["mxfp8"]["obstacle"], "sm_90 has no mx_rceil scales")

    def test_skip_lists_become_rules(self):
        entries = {
            "lm_head": "lm_head",
            "model.layers.*.self_attn": "model.layers.**.self_attn",
            "re:.*mlp.gate$": "*mlp.gate",
            r"re:model\.layers\.\d+\.(q|k)_proj": "^model.layers.*.{q,k}_proj*",
            r"re:visual\..*": "^visual",
            "router.weight": "router",
        }
        lost = ["re:layers.[0-3]", "re:a.*b", 7]
        config = {
            "quantization_config": {"quant_method": "fp8", "ignore": [*entries, *lost]},
            "_keep_in_fp32_modules": ["wo"],
            "time_step_limit": [0, float("inf")],
        }
        got = self.json("import", self.write("config.json", json.dumps(config).encode("utf-16")))
        skipped, wide = got["policy"]["modules"]
        self.assertEqual(skipped, {"match": [*entries.values()], "recipe": "none"})
        self.assertEqual(wide["dtype"], "float32")
        self.assertEqual(len(got["not_carried"]), 4)
        self.assertIn("quant_method", got["not_carried"][-1])

    def test_a_file_without_skip_lists_is_refused(self):
        for text, cause in [
            ("{}", "quantization_config"),
            ("[1]", "config.json"),
            ('{"a": 1,}', "trailing comma"),
        ]:
            self.assertIn(cause, self.cli("import", self.write("c.json", text), code=1).stderr)


if __name__ == "__main__":
    unittest.main()
