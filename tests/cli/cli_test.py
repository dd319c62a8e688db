"""The command line, as people and scripts use it."""

import json
import re
import subprocess

from support import CLI, POLICIES, ROOT

FLEET = POLICIES / "mixed_fleet.json"


def test_the_commands_that_run_a_model_say_how_to_get_them(shell):
    for command in "audit", "tune", "export":
        assert command in shell.cli("--help").stdout
        refusal = shell.cli(f"{command} some/model --max-bits 6", code=1).stderr
        assert "pip install '.[commands]'" in refusal and refusal.count("\n") == 1


def test_help_and_version(shell):
    assert re.search(r"^mixprec \d+\.\d+\.\d+\n$", shell.cli("--version").stdout)
    assert "autocast" in shell.cli("--help").stdout
    assert "--min-bits" in shell.cli("accuracy --help").stdout


def test_wrong_usage_exits_2(shell, subtests):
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
        with subtests.test(words):
            done = shell.cli(words, code=2)
            assert done.stdout == ""
            assert done.stderr != ""
    assert 'did you mean "show"' in shell.cli("shwo", code=2).stderr


def test_a_refusal_exits_1_and_is_json_too(shell, subtests):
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
        with subtests.test(words):
            assert message in shell.cli(words, code=1).stderr
            assert message in shell.json(words, code=1)["error"]


def test_colour_only_on_a_terminal_and_not_under_no_color(shell):
    assert "\x1b[" in shell.on_terminal("show")
    assert "\x1b" not in shell.on_terminal("show", NO_COLOR="1")
    assert "\x1b" not in shell.on_terminal("show --json")
    assert "\x1b" not in shell.cli("show").stdout


def test_users_text_stays_text(shell):
    name = 'a"\x1b[31m\n\udcff.json'
    path = shell.write(name, {"fp32_precision": "tf32"})
    assert r'a"\x1b[31m\x0a\xff.json' in shell.cli("show", path).stdout
    assert r"\x1b" in shell.json("show", path)["fp32_precision"]["cuda"]["source"]
    for words, code in [("show --x\x1b[31m", 2), ("show --set \x1b[31m=1", 1), ("\x1b[31m", 2)]:
        assert "\x1b" not in shell.cli(words, code=code).stderr


def test_a_full_disk_is_a_failure():
    with open("/dev/full", "w") as full:
        done = subprocess.run([CLI, "dtypes"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1


def test_environment_then_files_then_set(shell):
    first = shell.write("1.json", {"fp32_precision": {"cuda.conv": "ieee", "xpu": "bf16"}})
    second = shell.write("2.json", {"fp32_precision": {"xpu": "tf32", "xla": "bf16"}})
    out = shell.json(
        "show --set xla.fp32_precision=tf32 --set torch.backends.xla.fp32_precision=ieee",
        first.name,
        second.name,
        env={"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"},
    )
    found = {node: (e["value"], e["source"]) for node, e in out["fp32_precision"].items()}
    assert found["generic"] == ("none", "default")
    assert found["cuda.matmul"] == ("tf32", "variable TORCH_ALLOW_TF32_CUBLAS_OVERRIDE")
    assert found["xpu.rnn"] == ("tf32", "file 2.json")
    assert found["xla.conv"] == ("ieee", "call --set")
    assert out["legacy"]["cuda.matmul.allow_tf32"]["value"] is True
    assert out["legacy"]["float32_matmul_precision"] == {"value": "high"}
    assert "1.json" in out["legacy"]["cudnn.allow_tf32"]["error"]


def test_hardware_adds_effective_answers_on_its_own_ops(shell):
    tree = shell.json("show --hardware tpu_v4", POLICIES / "reproducible.json")["fp32_precision"]
    assert [node for node in tree if "effective" in tree[node]] == [
        "xla.matmul",
        "xla.conv",
        "xla.rnn",
    ]
    assert tree["xla.conv"]["effective"] == "bf16x6"
    assert "falls short" in tree["xla.conv"]["reason"]
    tree = shell.json("show --hardware gfx942", FLEET)["fp32_precision"]
    assert tree["cuda.matmul"]["value"] == "ieee"


def test_the_veto_shows_without_hardware_too(shell):
    assert "forbids tf32" in shell.cli("show", env={"NVIDIA_TF32_OVERRIDE": "0"}).stdout
    assert shell.json("show")["nvidia_tf32_vetoed"] is False


def test_accumulation_is_shown_compared_and_hashed(shell):
    flag = "cuda.matmul.allow_fp16_accumulation"
    out = shell.json(f"show --set {flag}=true")
    assert out["accumulation"][flag] == {"value": True, "source": "call --set"}
    assert out["fingerprint"] != shell.json("show")["fingerprint"]
    assert flag in shell.cli(f"diff --set {flag}=true", code=1).stdout


def test_merge_writes_a_file_that_another_process_reads_alike(shell):
    layers = [ROOT / "tests/data/v1/every_section.json", FLEET]
    merged = shell.write("merged.json", shell.cli("merge", *layers).stdout)
    for words in ["show", "show --hardware pinned_chip"]:
        assert shell.json(words, merged)["fingerprint"] == shell.json(words, *layers)["fingerprint"]
    assert shell.json("hardware pinned_chip", merged) == shell.json("hardware pinned_chip", *layers)


def decide(shell, words, *arguments):
    out = shell.json(f"autocast {words}", *arguments)
    return [out[key] for key in ["enabled", "dtype", "policy", "inputs", "dtype_arg"]]


def test_one_decision(shell):
    assert decide(shell, "--device cuda --op aten::mm --inputs float32,float32@cpu") == [
        True,
        "float16",
        "lower_precision_fp",
        ["float16", "float32"],
        None,
    ]
    words = "--device cuda --dtype bf16 --op softmax.int --inputs bf16"
    assert decide(shell, words)[2:] == ["fp32_set_opt_dtype", ["bfloat16"], "float32"]
    assert decide(shell, words + " --dtype-arg half")[4] is None
    assert decide(shell, "--device cpu --dtype float64 --op mm --inputs float32") == [
        False,
        "float64",
        "unlisted",
        ["float32"],
        None,
    ]
    assert "softmax.int" in shell.cli("autocast --device cuda --op softmax").stdout


def test_the_table(shell):
    ops = shell.json("autocast --device cuda", POLICIES / "inference.json")["ops"]
    assert [ops[op]["policy"] for op in ["mm", "bmm", "bmm.*"]] == [
        "lower_precision_fp",
        "fp32",
        "fp32",
    ]
    assert re.search(r"relu +lower_precision_fp", shell.cli("autocast --device xla").stdout)


def test_xla_regions(shell):
    for words, expected in [
        ("sm_80", [True, "float16", "cuda"]),
        ("sm_80 --dtype bfloat16 --without-cuda", [True, "bfloat16", "xla"]),
        ("sm_70 --dtype bfloat16 --without-cuda", [True, "float16", "cuda"]),
        ("tpu_v4 --dtype float16", [False, "float16", "xla"]),
    ]:
        out = shell.json(f"autocast --device xla --hardware {words}")
        assert [out["enabled"], out["dtype"], out["backend"]] == expected
    shell.cli("autocast --device xla --hardware sm_70 --dtype bfloat16", code=1)


def test_fp8_is_native_or_refused_or_reported(shell):
    words = "--device xla --set autocast.xla.ops.my::dot=float8_e4m3 --op my::dot --inputs float32"
    assert decide(shell, f"{words} --hardware trn1")[3] == ["float8_e4m3"]
    assert "--fallback" in shell.cli(f"autocast {words} --hardware tpu_v7", code=1).stderr
    assert shell.json(f"autocast {words} --hardware tpu_v7 --fallback")["fallback"] == {
        "requested": "float8_e4m3",
        "used": "bfloat16",
    }


def test_the_shipped_policies_are_clean(shell):
    for path in POLICIES.glob("*.json"):
        found = shell.json("check --strict", path)
        assert found == {"ok": True, "errors": [], "warnings": [], "findings": []}


def test_check_goes_through_every_file(shell):
    bad = shell.write("bad.json", '{"legacy": {"a": 1, "b": 2}, "c": 3}')
    out = shell.json("check", bad, "missing.json", FLEET, POLICIES / "reproducible.json", code=1)
    assert len(out["errors"]) == 4
    assert re.search("generic = ieee overrides tf32 from file .*mixed_fleet", out["warnings"][0])


def test_check_warns_of_a_root_that_an_earlier_leaf_beats(shell):
    env = {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}
    exact = shell.write("exact.json", {"fp32_precision": "ieee"})
    (warning,) = shell.json("check", exact, env=env)["warnings"]
    assert "ieee does not reach cuda.matmul, where tf32 from variable TORCH" in warning
    assert warning in shell.cli("show", exact, env=env).stderr
    words = "check --set cuda.matmul.fp32_precision=tf32 --set fp32_precision=ieee"
    (warning,) = shell.json(words)["warnings"]
    assert "ieee does not reach cuda.matmul, where tf32 from call --set" in warning


def test_diff_of_files_that_declare_one_name_differently(shell):
    def declaring(name, ops_like, base):
        names = {
            "devices": {"npu": {"dtype": "half", "ops_like": ops_like}},
            "hardware": {"chip": {"base": base}},
        }
        return shell.write(name, {"declare": names, "autocast": {"npu": {"enabled": True}}})

    def differences(*arguments):
        out = shell.json("diff", *arguments, code=1)
        assert len({*out["fingerprints"]}) == 2
        return {row["key"]: (row["left"], row["right"]) for row in out["differences"]}

    left, right = declaring("a.json", "cuda", "sm_70"), declaring("b.json", "cpu", "sm_80")
    found = differences(left, right)
    assert found["declare.devices.npu.ops_like"] == ("cuda", "cpu")
    assert found["autocast.npu.ops.exp.default"] == ("fp32", "unlisted")
    found = differences(left, right, "--hardware", "chip")
    assert found["fp32_precision.cuda.conv"] == ("ieee", "tf32")
    uses = shell.write("uses.json", {"autocast": {"npu": {"enabled": False}}})
    assert 'unknown device type "npu"' in shell.cli("diff", left, uses, code=1).stderr
    only = shell.write("only.json", {"declare": {"hardware": {"chip": {"base": "sm_90"}}}})
    shell.cli("diff --hardware chip", only)


def test_diff_compares_answers_not_spellings(shell):
    old = shell.write("old.json", {"legacy": {"float32_matmul_precision": "high"}})
    new = {"fp32_precision": {"cuda.matmul": "tf32", "mkldnn.matmul": "tf32"}}
    assert shell.cli("diff", old, shell.write("new.json", new)).stdout == "no differences\n"
    new["hardware"] = {"sm_90": {"autocast": {"cuda": {"ops": {"mm.default": "fp32"}}}}}
    assert shell.json("diff", old, shell.write("new.json", new), code=1)["differences"] == [
        {
            "key": "hardware.sm_90.autocast.cuda.ops.mm.default",
            "left": "lower_precision_fp",
            "right": "fp32",
        }
    ]


def test_diff_of_a_setting_on_hardware_and_on_standard_input(shell):
    shell.cli("diff --set cuda.fp32_precision=tf32 --hardware sm_70")
    shell.cli("diff --set cuda.fp32_precision=tf32 --hardware sm_80", code=1)
    text = json.dumps({"fp32_precision": "tf32"}).encode()
    shell.cli("diff - --set cuda.fp32_precision=tf32", input=text)


def test_dtypes(shell):
    table = shell.json("dtypes")
    assert table["float8_e4m3b11fnuz"]["max"] == 30
    assert table["float8_e4m3"]["names"] == {
        "torch": None,
        "xla": "f8e4m3",
        "mlir": "f8E4M3",
        "onnx": None,
        "numpy": "float8_e4m3",
    }
    assert re.search(r"float8_e4m3fn +8 +4 +3 +7 +448 ", shell.cli("dtypes").stdout)


def test_hardware(shell):
    profile = shell.json("hardware gfx950")
    assert [profile["dtypes"][t] for t in ["tf32", "float8_e4m3fn", "float8_e4m3fnuz"]] == [
        "emulated",
        "native",
        "unsupported",
    ]
    assert shell.json("hardware")["gfx950"] == profile
    assert re.search(r"tpu_v4 +xla ", shell.cli("hardware").stdout)
    assert re.search(r"cuda.conv +ieee tf32\n", shell.cli("hardware sm_80").stdout)


def test_host_agrees_with_the_kernel(shell):
    with open("/proc/cpuinfo") as file:
        flags = file.read().split()
    profiles = [f"x86_{f}" for f in ["amx_fp16", "amx_bf16", "avx512_bf16", "avx2"] if f in flags]
    expected = [*profiles, "arm_bf16" if "bf16" in flags else "generic_cpu"][0]
    detected = shell.json("hardware host")["detected"]
    # Linux does not list amx_fp16 on every version.
    assert detected.replace("amx_fp16", "amx_bf16") == expected.replace("amx_fp16", "amx_bf16")


def test_round(shell):
    def rounded(words):
        return [(row["bits"], row["value"]) for row in shell.json(f"round {words}")]

    assert rounded("--dtype float8_e4m3fn -- 1.3 -0 500 -inf") == [
        (0x3A, "1.25"),
        (0x80, "-0"),
        (0x7F, "nan"),
        (0xFF, "nan"),
    ]
    assert rounded("--dtype float8_e4m3fn --saturate -- -500") == [(0xFE, "-448")]
    assert rounded("--dtype tf32 --rounding away -- 0x1.002p0")[0][1] == "1.0009765625"
    out = shell.json("round --dtype bf16 -- 1e39 1e-50 1e-9999 1e9999 1.00000001 inf nan -0")
    assert [row["error"] for row in out] == ["out of range"] * 4 + ["-1.00e-08"] + ["exact"] * 3
    assert re.search("0 01111111 1000000 +exact", shell.cli("round --dtype bf16 1.5").stdout)
