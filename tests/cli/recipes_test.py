"""Recipes and skip lists on the command line."""

import json
import re

import pytest
from support import POLICIES, SANITIZED


def warnings(shell, policy, chip):
    done = shell.cli(f"check --hardware {chip}", shell.write("p.json", policy))
    return done.stdout + done.stderr


def test_check_says_what_a_chip_cannot_run(shell):
    for rule, chip, cause in [
        ("float8_e5m2", "sm_90", "cuBLASLt has no product of e5m2 by e5m2"),
        ("float8_e4m3fn", "sm_86", "sm_86 has no float8_e4m3fn"),
        ("tf32", "sm_90", "no operand is stored as tf32"),
        ("float8_e8m0fnu", "sm_100", "a plain cast to float8_e8m0fnu would break mm"),
    ]:
        settings = {"autocast": {"cuda": {"ops": {"mm": rule}}}}
        assert cause in warnings(shell, settings, chip)
        assert cause in warnings(shell, {"modules": [{"match": "a", **settings}]}, chip)
    assert "no effect on xla" in warnings(shell, settings, "tpu_v4")
    policy = {"modules": [{"match": "mlp", "recipe": "mxfp8"}]}
    assert "module rule 0: the recipe mxfp8" in warnings(shell, policy, "sm_90")
    assert "warning" not in warnings(shell, policy, "sm_100")


def test_show_and_modules_have_the_recipe(shell):
    rules = [{"match": "mlp", "recipe": "mxfp8"}, {"match": "gate", "dtype": "float32"}]
    policy = shell.write("p.json", {"recipe": "fp8", "modules": rules})
    assert re.search("recipe +fp8", shell.cli("show", policy).stdout)
    assert shell.json("show --module mlp", policy)["recipe"]["value"] == "mxfp8"
    found = shell.json("modules --names", shell.write("n", "mlp\nmlp.gate\nhead\n"), policy)
    assert [one["recipe"] for one in found["modules"].values()] == ["mxfp8", "none", None]


def test_show_fits_the_terminal(shell):
    files = [POLICIES / name for name in ("reproducible.json", "llama.json", "fp8.json")]
    for words in ("show --hardware sm_80", "show --all --hardware tpu_v4"):
        text = shell.cli(words, *(file.name for file in files), cwd=POLICIES).stdout
        assert max(map(len, text.splitlines())) <= 80
        assert text.count("llama.json") == 1
        assert ("├─ matmul" in text) == ("--all" in words)
        assert re.search("recipe +runs none: .* has no float8_e4m3fn", text)
    narrow = shell.cli("show --hardware sm_70 --set generic=tf32", env={"COLUMNS": "50"}).stdout
    assert max(map(len, narrow.splitlines())) <= 50


def test_accuracy_lists_recipes(shell):
    recipes = shell.json(f"accuracy --hardware sm_90 --size {32 if SANITIZED else 128}")["recipes"]
    # Rounding to 4 significant bits leaves a relative error of 2^-5.25 in each operand.
    assert recipes["fp8"]["rms_bits"] == pytest.approx(4.75, abs=0.2)
    assert recipes["mxfp4"]["rms_bits"] < 3
    assert recipes["fp8"]["obstacle"] is None
    assert recipes["mxfp8"]["obstacle"] == "sm_90 has no mx_rceil scales"


def test_skip_lists_become_rules(shell):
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
    got = shell.json(
        "import --skip-lists-only", shell.write("config.json", json.dumps(config).encode("utf-16"))
    )
    skipped, wide = got["policy"]["modules"]
    assert skipped == {"match": [*entries.values()], "recipe": "none"}
    assert wide["dtype"] == "float32"
    assert len(got["not_carried"]) == 4
    assert "quant_method" in got["not_carried"][-1]


def test_a_file_without_skip_lists_is_refused(shell):
    for text, cause in [
        ("{}", "quantization_config"),
        ("[1]", "config.json"),
        ('{"a": 1,}', "trailing comma"),
    ]:
        assert cause in shell.cli("import", shell.write("c.json", text), code=1).stderr
