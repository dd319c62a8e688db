"""`mixprec modules`, and --module on the other commands."""

import json
import re
import struct

import pytest

POLICY = {
    "autocast": {"cuda": {"dtype": "bfloat16", "enabled": True}},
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


@pytest.fixture
def policy(shell):
    return shell.write("policy.json", POLICY)


@pytest.fixture
def names(shell):
    return shell.write("names.txt", "\n".join(NAMES))


def test_json_lists_every_name_and_the_rules_that_do_nothing(shell, policy, names):
    out = shell.json("modules", policy, "--names", names)
    assert list(out["modules"]) == NAMES
    found = {name: (one["rules"], one["dtype"]) for name, one in out["modules"].items()}
    assert found["model.layers.1.mlp.gate"] == ([0, 1, 2], "float32")
    assert found["model.layers.1.mlp.up_proj"] == ([0, 1], "bfloat16")
    assert found["model.layers.10.mlp.up_proj"] == ([], None)
    assert (out["dead"], out["shadowed"]) == (["lm_haed"], [0])
    out = shell.json("modules --hardware sm_70", policy, "--names", names)
    assert out["modules"]["model.layers.10.mlp.up_proj"]["rules"] == [3]


def test_like_layers_fold_and_strict_exits_1(shell, policy, names):
    text = shell.cli("modules --strict", policy, "--names", names, code=1).stdout
    assert re.search(r"\n +\{0,30\.\.31\}.mlp +1\n +gate +float32 +1, 2\n", text)
    assert "{2..29}.mlp\n" in text
    assert '"lm_haed" matches no module (did you mean "lm_head"?)' in text
    assert "module rule 0 never wins" in text
    clean = shell.write("clean.json", {"modules": POLICY["modules"][2:]})
    shell.cli("modules --strict", clean, "--names", names)


def test_the_plan_is_for_a_device_or_a_chip(shell, names):
    rules = [
        {"match": "layers.{-1}", "recipe": "none", "x-ggml": {"type": "Q6_K"}},
        {"match": "lm_head", "dtype": "float32", "storage": "bfloat16"},
    ]
    policy = shell.write("p.json", {"dtype": "float16", "recipe": "mxfp8", "modules": rules})

    def plan_of(name, target):
        found = shell.json(f"modules {target} --names", names, policy)
        return found["plans"][found["modules"][name]["plan"]]

    assert plan_of(NAMES[0], "--hardware sm_100")["products"]["weight_grad"] == "mxfp8"
    assert plan_of(NAMES[0], "--hardware sm_90")["products"]["forward"] == "float16"
    last = plan_of(NAMES[-2], "--device mps")
    assert (last["dtype"], last["recipe"], last["x-ggml"]) == ("float16", "none", {"type": "Q6_K"})
    head = plan_of("lm_head", "")
    assert (head["region"], head["storage"], head["sums"][0][-7:]) == (
        "full_precision",
        "bfloat16",
        "split_k",
    )
    assert head["sources"]["storage"].endswith("module rule 1 (lm_head)")
    assert "float32, stored in bfloat16" in shell.cli("modules --names", names, policy).stdout
    assert (
        "not the recipe mxfp8" in shell.cli("modules --hardware H100 --names", names, policy).stdout
    )
    assert "counts from the end" in shell.cli("check --strict", policy, code=1).stderr


def test_check_says_what_has_no_effect_on_a_device(shell, policy):
    shell.cli("check --strict --device cuda", policy)
    assert "no effect on cpu" in shell.cli("check --strict --device cpu", policy, code=1).stderr
    assert shell.json("check --device cpu", policy)["findings"][0]["kind"] == "other_device"


def test_suggestions(shell, names):
    for pattern, suggestion in [
        ("^layers.3", "layers.3"),
        ("MLP.Gate", "mlp.gate"),
        ("proj", "*proj*"),
        ("lm_head.weight", "lm_head"),
        ("transformer.layers.3", "layers.3"),
    ]:
        path = shell.write("p.json", {"modules": [{"match": pattern, "dtype": "half"}]})
        (warning,) = shell.json("modules", path, "--names", names)["warnings"]
        assert f'did you mean "{suggestion}"' in warning


def test_each_source_of_names_gives_the_same(shell, policy, names):
    tensors = [f"{name}.{part}" for name in NAMES for part in ["weight", "bias"]]
    entry = {"dtype": "F32", "shape": [1 << 40], "data_offsets": [0, 1 << 42]}

    def plans_from(file):
        found = shell.json("modules", policy, "--names", file)
        by_name = {name: found["plans"][one["plan"]] for name, one in found["modules"].items()}
        return by_name, found["findings"]

    expected = plans_from(names)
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
        assert plans_from(shell.write(name, content)) == expected


def test_a_file_that_names_no_modules_says_why(shell, policy):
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
        done = shell.cli("modules", policy, "--names", shell.write(name, content), code=1)
        assert re.search(f"{name}: .*{cause}", done.stderr)


def test_the_other_commands_answer_for_a_module(shell, policy):
    conv = shell.json("show --module lm_head", policy)["fp32_precision"]["cuda.conv"]
    assert conv["value"] == "ieee"
    assert re.search(r"policy.json, module rule 2 \(lm_head\)$", conv["source"])
    words = "autocast --device cuda --op mm --inputs float32 --module model.layers.5.mlp.up_proj"
    assert shell.json(words, policy)["inputs"] == ["bfloat16"]
    assert shell.json(f"{words} --set hardware.sm_70.generic=ieee --hardware sm_70", policy)[
        "inputs"
    ] == ["float16"]
    other = shell.write("other.json", {**POLICY, "modules": POLICY["modules"][:2]})
    shell.cli("diff --module model.layers.0.mlp.up_proj", policy, other)
    assert "autocast.cuda.dtype" in shell.cli("diff --module lm_head", policy, other, code=1).stdout
    assert shell.json("diff", policy, other, code=1)["differences"][0] == {
        "key": "modules.2",
        "left": "lm_head | mlp.gate: dtype=float32",
        "right": "absent",
    }
    merged = json.loads(shell.cli("merge", other, policy).stdout)
    assert merged["modules"] == POLICY["modules"][:2] + POLICY["modules"]


def test_names_from_a_gguf_file_with_aliases(shell):
    def text(word):
        return struct.pack("<Q", len(word)) + word.encode()

    names = ["blk.0.attn_q.weight", "blk.1.attn_q.weight", "output.weight"]
    body = b"".join(text(name) + struct.pack("<IQIQ", 1, 32, 0, 0) for name in names)
    whole = b"GGUF" + struct.pack("<IQQ", 3, 3, 0) + body
    shell.write("a.gguf", whole)
    rule = {"match": ["layers.0.self_attn", "blk.1.attn_q.weight"], "dtype": "float32"}
    shell.write("p.json", {"dtype": "bfloat16", "modules": [rule]})
    command = "modules p.json --names a.gguf"
    assert shell.json(command)["dead"] == ["layers.0.self_attn"]
    for alias in "llama", "blk.{}.attn_q=layers.{}.self_attn":
        modules = shell.json(f"{command} --alias {alias}")["modules"]
        assert [modules[name]["rules"] for name in names] == [[0], [0], []]
    assert "expected OWN=OTHER" in shell.cli(f"{command} --alias lama", code=1).stderr
    for content, cause in [
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"ggjt" + whole[4:], "not a .gguf file"),
        (b"GGUF" + struct.pack(">I", 3) + whole[8:], "big-endian"),
        (b"GGUF" + struct.pack("<IQQ", 3, 1 << 62, 0) + body, "truncated"),
    ]:
        shell.write("a.gguf", content)
        assert cause in shell.cli(command, code=1).stderr
