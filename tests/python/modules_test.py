"""`mixprec modules`, and --module on the other commands."""

import json
import struct
import unittest

from support import Case

POLICY = {
    "autocast": {"cuda": {"dtype": "bfloat16"}},
    "modules": [
        {"match": "layers.1.mlp", "dtype": "float16"},
        {"match": ["^model.layers.{0..1,30..31}", "lm_haed"], "dtype": "bfloat16"},
        {"match": ["mlp.gate", "lm_head"], "dtype": "float32"},
    ],
    "hardware": {"sm_70": {"modules": [{"match": "up_proj", "dtype": "float16"}]}},
}
NAMES = [f"model.layers.{i}.mlp.{leaf}" for i in range(32) for leaf in ["gate", "up_proj"]]
NAMES.append("lm_head")


def safetensors(header, data=b""):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


class ModulesTest(Case):
    def setUp(self):
        super().setUp()
        self.policy = self.write("policy.json", POLICY)
        self.names = self.write("names.txt", "\n".join(NAMES))

    def test_json_lists_every_name_and_the_rules_that_do_nothing(self):
        out = self.json("modules", self.policy, "--names", self.names)
        self.assertEqual(list(out["modules"]), NAMES)
        found = {name: (one["rules"], one["dtype"]) for name, one in out["modules"].items()}
        self.assertEqual(found["model.layers.1.mlp.gate"], ([0, 1, 2], "float32"))
        self.assertEqual(found["model.layers.1.mlp.up_proj"], ([0, 1], "bfloat16"))
        self.assertEqual(found["model.layers.10.mlp.up_proj"], ([], None))
        self.assertEqual((out["dead"], out["shadowed"]), (["lm_haed"], [0]))
        out = self.json("modules --hardware sm_70", self.policy, "--names", self.names)
        self.assertEqual(out["modules"]["model.layers.10.mlp.up_proj"]["rules"], [3])

    def test_like_layers_fold_and_strict_exits_1(self):
        text = self.cli("modules --strict", self.policy, "--names", self.names, code=1).stdout
        self.assertRegex(text, r"\n +\{0,30\.\.31\}.mlp +bfloat16 +1\n +gate +float32 +1, 2\n")
        self.assertIn("{2..29}.mlp\n", text)
        self.assertIn('"lm_haed" matches no module (did you mean "lm_head"?)', text)
        self.assertIn("module rule 0 never wins", text)
        clean = self.write("clean.json", {"modules": POLICY["modules"][2:]})
        self.cli("modules --strict", clean, "--names", self.names)

    def test_suggestions(self):
        for pattern, suggestion in [
            ("^layers.3", "layers.3"),
            ("MLP.Gate", "mlp.gate"),
            ("proj", "*proj*"),
            ("lm_head.weight", "lm_head"),
            ("transformer.layers.3", "layers.3"),
        ]:
            path = self.write("p.json", {"modules": [{"match": pattern, "dtype": "half"}]})
            (warning,) = self.json("modules", path, "--names", self.names)["warnings"]
            self.assertIn(f'did you mean "{suggestion}"', warning)

    def test_each_source_of_names_gives_the_same(self):
        tensors = [f"{name}.{part}" for name in NAMES for part in ["weight", "bias"]]
        entry = {"dtype": "F32", "shape": [1 << 40], "data_offsets": [0, 1 << 42]}
        expected = self.json("modules", self.policy, "--names", self.names)
        for name, content in [
            ("windows.txt", "\r\n".join(["# Names", "", *NAMES, " lm_head "]).encode("utf-16")),
            (
                "model.safetensors",
                safetensors({"__metadata__": {}, **dict.fromkeys(tensors, entry)}),
            ),
            (
                "model.safetensors.index.json",
                {"weight_map": dict.fromkeys(tensors, "1.safetensors")},
            ),
        ]:
            found = self.json("modules", self.policy, "--names", self.write(name, content))
            self.assertEqual(found, expected)

    def test_a_file_that_names_no_modules_says_why(self):
        for name, content, cause in [
            ("empty.txt", "\n", "names no module"),
            ("list.txt", repr(NAMES), "line 1: .* without quotes"),
            ("config.json", {"model_type": "llama"}, 'no "weight_map"'),
            ("lfs.safetensors", "version https://git-lfs", "Git LFS pointer"),
            ("cut.safetensors", safetensors({"a.weight": {}})[:-2], "truncated"),
            ("odd.safetensors", safetensors({"a.weight": 3}), "needs a dtype"),
            ("huge.safetensors", b"\xff" * 16, "over the limit"),
            ("model.bin", b"PK\x03\x04\0\0", "NUL"),
        ]:
            done = self.cli("modules", self.policy, "--names", self.write(name, content), code=1)
            self.assertRegex(done.stderr, f"{name}: .*{cause}")

    def test_the_other_commands_answer_for_a_module(self):
        conv = self.json("show --module lm_head", self.policy)["fp32_precision"]["cuda.conv"]
        self.assertEqual(conv["value"], "ieee")
        self.assertRegex(conv["source"], r"policy.json, module rule 2 \(lm_head\)$")
        words = (
            "autocast --device cuda --op mm --inputs float32 --module model.layers.5.mlp.up_proj"
        )
        self.assertEqual(self.json(words, self.policy)["inputs"], ["bfloat16"])
        self.assertEqual(
            self.json(f"{words} --set hardware.sm_70.generic=ieee --hardware sm_70", self.policy)[
                "inputs"
            ],
            ["float16"],
        )
        other = self.write("other.json", {**POLICY, "modules": POLICY["modules"][:2]})
        self.cli("diff --module model.layers.0.mlp.up_proj", self.policy, other)
        self.assertIn(
            "autocast.cuda.dtype",
            self.cli("diff --module lm_head", self.policy, other, code=1).stdout,
        )
        self.assertEqual(
            self.json("diff", self.policy, other, code=1)["differences"][0],
            {"key": "modules.2", "left": "lm_head | mlp.gate: dtype=float32", "right": "absent"},
        )
        merged = json.loads(self.cli("merge", other, self.policy).stdout)
        self.assertEqual(merged["modules"], POLICY["modules"][:2] + POLICY["modules"])


if __name__ == "__main__":
    unittest.main()
