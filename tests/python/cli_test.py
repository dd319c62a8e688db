"""The command line, as people and scripts use it."""

import json
import subprocess
import unittest

from support import CLI, POLICIES, ROOT, Case

FLEET = POLICIES / "mixed_fleet.json"


class UsageTest(Case):
    def test_help_and_version(self):
        self.assertRegex(self.cli("--version").stdout, r"^mixprec \d+\.\d+\.\d+\n$")
        self.assertIn("autocast", self.cli("--help").stdout)
        self.assertIn("--min-bits", self.cli("accuracy --help").stdout)

    def test_wrong_usage_exits_2(self):
        for words in [
            "",
            "show --nope",
            "show --set key",
            "autocast",
            "diff",
            "diff a b c",
            "round 1",
            "accuracy --lhs a.npy",
            "autocast --device cpu --without-cuda",
            "hardware sm_80 sm_90",
            "accuracy --min-bits nan",
            "--json show",
        ]:
            with self.subTest(words):
                done = self.cli(words, code=2)
                self.assertEqual(done.stdout, "")
                self.assertNotEqual(done.stderr, "")
        self.assertIn('did you mean "show"', self.cli("shwo", code=2).stderr)

    def test_a_refusal_exits_1_and_is_json_too(self):
        for words, message in [
            ("show --set cuda.fp32_precision=bf16", "does not accept"),
            ("show --hardware sn_80", 'did you mean "sm_80"'),
            ("show missing.json", "missing.json: cannot open"),
            ("hardware z100", "expected one of: sm_70"),
            ("autocast --device meta", "unknown device type"),
            ("autocast --device cpu --op mm --inputs flaot32", '"float32"'),
            ("autocast --device cuda --op binary_cross_entropy --inputs half", "with_logits"),
            ("round --dtype int8 1", "cannot round"),
            ("round --dtype half 1,5", "not a number"),
        ]:
            with self.subTest(words):
                self.assertIn(message, self.cli(words, code=1).stderr)
                self.assertIn(message, self.json(words, code=1)["error"])

    def test_colour_only_on_a_terminal_and_not_under_no_color(self):
        self.assertIn("\x1b[", self.on_terminal("show"))
        self.assertNotIn("\x1b", self.on_terminal("show", NO_COLOR="1"))
        self.assertNotIn("\x1b", self.on_terminal("show --json"))
        self.assertNotIn("\x1b", self.cli("show").stdout)

    def test_users_text_stays_text(self):
        name = 'a"\x1b[31m\n\udcff.json'
        path = self.write(name, {"fp32_precision": "tf32"})
        self.assertIn(r'a"\x1b[31m\x0a\xff.json', self.cli("show", path).stdout)
        self.assertIn(r"\x1b", self.json("show", path)["fp32_precision"]["cuda"]["source"])
        for words, code in [("show --x\x1b[31m", 2), ("show --set \x1b[31m=1", 1), ("\x1b[31m", 2)]:
            self.assertNotIn("\x1b", self.cli(words, code=code).stderr)

    def test_a_full_disk_is_a_failure(self):
        with open("/dev/full", "w") as full:
            done = subprocess.run([CLI, "dtypes"], stdout=full, stderr=subprocess.PIPE)
        self.assertEqual(done.returncode, 1)


class ShowTest(Case):
    def test_environment_then_files_then_set(self):
        first = self.write("1.json", {"fp32_precision": {"cuda.conv": "ieee", "xpu": "bf16"}})
        second = self.write("2.json", {"fp32_precision": {"xpu": "tf32", "xla": "bf16"}})
        out = self.json(
            "show --set xla.fp32_precision=tf32 --set torch.backends.xla.fp32_precision=ieee",
            first.name,
            second.name,
            env={"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"},
        )
        found = {node: (e["value"], e["source"]) for node, e in out["fp32_precision"].items()}
        self.assertEqual(found["generic"], ("none", "default"))
        self.assertEqual(
            found["cuda.matmul"], ("tf32", "variable TORCH_ALLOW_TF32_CUBLAS_OVERRIDE")
        )
        self.assertEqual(found["xpu.rnn"], ("tf32", "file 2.json"))
        self.assertEqual(found["xla.conv"], ("ieee", "call --set"))
        self.assertIs(out["legacy"]["cuda.matmul.allow_tf32"]["value"], True)
        self.assertEqual(out["legacy"]["float32_matmul_precision"], {"value": "high"})
        self.assertIn("1.json", out["legacy"]["cudnn.allow_tf32"]["error"])

    def test_hardware_adds_effective_answers_on_its_own_ops(self):
        tree = self.json("show --hardware tpu_v4", POLICIES / "reproducible.json")["fp32_precision"]
        self.assertEqual(
            [node for node in tree if "effective" in tree[node]],
            ["xla.matmul", "xla.conv", "xla.rnn"],
        )
        self.assertEqual(tree["xla.conv"]["effective"], "bf16x6")
        self.assertIn("falls short", tree["xla.conv"]["reason"])
        tree = self.json("show --hardware gfx942", FLEET)["fp32_precision"]
        self.assertEqual(tree["cuda.matmul"]["value"], "ieee")

    def test_the_veto_shows_without_hardware_too(self):
        self.assertIn("forbids tf32", self.cli("show", env={"NVIDIA_TF32_OVERRIDE": "0"}).stdout)
        self.assertIs(self.json("show")["nvidia_tf32_vetoed"], False)

    def test_accumulation_is_shown_compared_and_hashed(self):
        flag = "cuda.matmul.allow_fp16_accumulation"
        out = self.json(f"show --set {flag}=true")
        self.assertEqual(out["accumulation"][flag], {"value": True, "source": "call --set"})
        self.assertNotEqual(out["fingerprint"], self.json("show")["fingerprint"])
        self.assertIn(flag, self.cli(f"diff --set {flag}=true", code=1).stdout)

    def test_merge_writes_a_file_that_another_process_reads_alike(self):
        layers = [ROOT / "tests/data/v1/every_section.json", FLEET]
        merged = self.write("merged.json", self.cli("merge", *layers).stdout)
        for words in ["show", "show --hardware pinned_chip"]:
            self.assertEqual(
                self.json(words, merged)["fingerprint"], self.json(words, *layers)["fingerprint"]
            )
        self.assertEqual(
            self.json("hardware pinned_chip", merged), self.json("hardware pinned_chip", *layers)
        )


class AutocastTest(Case):
    def decide(self, words, *arguments):
        out = self.json(f"autocast {words}", *arguments)
        return [out[key] for key in ["enabled", "dtype", "policy", "inputs", "dtype_arg"]]

    def test_one_decision(self):
        self.assertEqual(
            self.decide("--device cuda --op aten::mm --inputs float32,float32@cpu"),
            [True, "float16", "lower_precision_fp", ["float16", "float32"], None],
        )
        words = "--device cuda --dtype bf16 --op softmax.int --inputs bf16"
        self.assertEqual(self.decide(words)[2:], ["fp32_set_opt_dtype", ["bfloat16"], "float32"])
        self.assertIsNone(self.decide(words + " --dtype-arg half")[4])
        self.assertEqual(
            self.decide("--device cpu --dtype float64 --op mm --inputs float32"),
            [False, "float64", "unlisted", ["float32"], None],
        )
        self.assertIn("softmax.int", self.cli("autocast --device cuda --op softmax").stdout)

    def test_the_table(self):
        ops = self.json("autocast --device cuda", POLICIES / "inference.json")["ops"]
        self.assertEqual(
            [ops[op]["policy"] for op in ["mm", "bmm", "bmm.*"]],
            ["lower_precision_fp", "fp32", "fp32"],
        )
        self.assertRegex(self.cli("autocast --device xla").stdout, r"relu +lower_precision_fp")

    def test_xla_regions(self):
        for words, expected in [
            ("sm_80", [True, "float16", "cuda"]),
            ("sm_80 --dtype bfloat16 --without-cuda", [True, "bfloat16", "xla"]),
            ("sm_70 --dtype bfloat16 --without-cuda", [True, "float16", "cuda"]),
            ("tpu_v4 --dtype float16", [False, "float16", "xla"]),
        ]:
            out = self.json(f"autocast --device xla --hardware {words}")
            self.assertEqual([out["enabled"], out["dtype"], out["backend"]], expected)
        self.cli("autocast --device xla --hardware sm_70 --dtype bfloat16", code=1)

    def test_fp8_is_native_or_refused_or_reported(self):
        words = "--device xla --set autocast.xla.ops.mm=float8_e4m3 --op mm --inputs float32"
        self.assertEqual(self.decide(f"{words} --hardware trn1")[3], ["float8_e4m3"])
        self.assertIn("--fallback", self.cli(f"autocast {words} --hardware tpu_v7", code=1).stderr)
        self.assertEqual(
            self.json(f"autocast {words} --hardware tpu_v7 --fallback")["fallback"],
            {"requested": "float8_e4m3", "used": "bfloat16"},
        )


class CheckAndDiffTest(Case):
    def test_the_shipped_policies_are_clean(self):
        for path in POLICIES.glob("*.json"):
            self.assertEqual(self.json("check", path), {"ok": True, "errors": [], "warnings": []})

    def test_check_goes_through_every_file(self):
        bad = self.write("bad.json", '{"legacy": {"a": 1, "b": 2}, "c": 3}')
        out = self.json("check", bad, "missing.json", FLEET, POLICIES / "reproducible.json", code=1)
        self.assertEqual(len(out["errors"]), 4)
        self.assertRegex(
            out["warnings"][0], "generic = ieee overrides tf32 from file .*mixed_fleet"
        )

    def test_check_warns_of_a_root_that_an_earlier_leaf_beats(self):
        env = {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}
        exact = self.write("exact.json", {"fp32_precision": "ieee"})
        (warning,) = self.json("check", exact, env=env)["warnings"]
        self.assertIn("ieee does not reach cuda.matmul, where tf32 from variable TORCH", warning)
        self.assertIn(warning, self.cli("show", exact, env=env).stderr)
        words = "check --set cuda.matmul.fp32_precision=tf32 --set fp32_precision=ieee"
        (warning,) = self.json(words)["warnings"]
        self.assertIn("ieee does not reach cuda.matmul, where tf32 from call --set", warning)

    def test_diff_of_files_that_declare_one_name_differently(self):
        def declaring(name, ops_like, base):
            names = {
                "devices": {"npu": {"dtype": "half", "ops_like": ops_like}},
                "hardware": {"chip": {"base": base}},
            }
            return self.write(name, {"declare": names, "autocast": {"npu": {"enabled": True}}})

        def differences(*arguments):
            out = self.json("diff", *arguments, code=1)
            self.assertNotEqual(*out["fingerprints"])
            return {row["key"]: (row["left"], row["right"]) for row in out["differences"]}

        left, right = declaring("a.json", "cuda", "sm_70"), declaring("b.json", "cpu", "sm_80")
        found = differences(left, right)
        self.assertEqual(found["declare.devices.npu.ops_like"], ("cuda", "cpu"))
        self.assertEqual(found["autocast.npu.ops.exp.default"], ("fp32", "unlisted"))
        found = differences(left, right, "--hardware", "chip")
        self.assertEqual(found["fp32_precision.cuda.conv"], ("ieee", "tf32"))
        uses = self.write("uses.json", {"autocast": {"npu": {"enabled": False}}})
        self.assertEqual(differences(left, uses)["autocast.npu.enabled"], ("true", "false"))
        only = self.write("only.json", {"declare": {"hardware": {"chip": {"base": "sm_90"}}}})
        self.cli("diff --hardware chip", only)

    def test_diff_compares_answers_not_spellings(self):
        old = self.write("old.json", {"legacy": {"float32_matmul_precision": "high"}})
        new = {"fp32_precision": {"cuda.matmul": "tf32", "mkldnn.matmul": "tf32"}}
        self.assertEqual(
            self.cli("diff", old, self.write("new.json", new)).stdout, "no differences\n"
        )
        new["hardware"] = {"sm_90": {"autocast": {"cuda": {"ops": {"mm.default": "fp32"}}}}}
        self.assertEqual(
            self.json("diff", old, self.write("new.json", new), code=1)["differences"],
            [
                {
                    "key": "hardware.sm_90.autocast.cuda.ops.mm.default",
                    "left": "lower_precision_fp",
                    "right": "fp32",
                }
            ],
        )

    def test_diff_of_a_setting_on_hardware_and_on_standard_input(self):
        self.cli("diff --set cuda.fp32_precision=tf32 --hardware sm_70")
        self.cli("diff --set cuda.fp32_precision=tf32 --hardware sm_80", code=1)
        text = json.dumps({"fp32_precision": "tf32"}).encode()
        self.cli("diff - --set cuda.fp32_precision=tf32", input=text)


class TablesTest(Case):
    def test_dtypes(self):
        table = self.json("dtypes")
        self.assertEqual(table["float8_e4m3b11fnuz"]["max"], 30)
        self.assertEqual(
            table["float8_e4m3"]["names"],
            {
                "torch": None,
                "xla": "f8e4m3",
                "mlir": "f8E4M3",
                "onnx": None,
                "numpy": "float8_e4m3",
            },
        )
        self.assertRegex(self.cli("dtypes").stdout, r"float8_e4m3fn +8 +4 +3 +7 +448 ")

    def test_hardware(self):
        profile = self.json("hardware gfx950")
        self.assertEqual(
            [profile["dtypes"][t] for t in ["tf32", "float8_e4m3fn", "float8_e4m3fnuz"]],
            ["emulated", "native", "unsupported"],
        )
        self.assertEqual(self.json("hardware")["gfx950"], profile)
        self.assertRegex(self.cli("hardware").stdout, r"tpu_v4 +xla ")
        self.assertRegex(self.cli("hardware sm_80").stdout, r"cuda.conv +ieee tf32\n")

    def test_host_agrees_with_the_kernel(self):
        with open("/proc/cpuinfo") as file:
            flags = file.read().split()
        profiles = [
            f"x86_{f}" for f in ["amx_fp16", "amx_bf16", "avx512_bf16", "avx2"] if f in flags
        ]
        expected = [*profiles, "arm_bf16" if "bf16" in flags else "generic_cpu"][0]
        detected = self.json("hardware host")["detected"]
        # Linux does not list amx_fp16 on every version.
        self.assertEqual(
            detected.replace("amx_fp16", "amx_bf16"), expected.replace("amx_fp16", "amx_bf16")
        )

    def test_round(self):
        def rounded(words):
            return [(row["bits"], row["value"]) for row in self.json(f"round {words}")]

        self.assertEqual(
            rounded("--dtype float8_e4m3fn -- 1.3 -0 500 -inf"),
            [(0x3A, "1.25"), (0x80, "-0"), (0x7F, "nan"), (0xFF, "nan")],
        )
        self.assertEqual(rounded("--dtype float8_e4m3fn --saturate -- -500"), [(0xFE, "-448")])
        self.assertEqual(rounded("--dtype tf32 --rounding away -- 0x1.002p0")[0][1], "1.0009765625")
        out = self.json("round --dtype bf16 -- 1e39 1e-50 1e-9999 1e9999 1.00000001 inf nan -0")
        self.assertEqual(
            [row["error"] for row in out], ["out of range"] * 4 + ["-1.00e-08"] + ["exact"] * 3
        )
        self.assertRegex(self.cli("round --dtype bf16 1.5").stdout, "0 01111111 1000000 +exact")


if __name__ == "__main__":
    unittest.main()
