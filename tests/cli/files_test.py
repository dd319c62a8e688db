"""Policy files as people save them, and the limits on them."""

import json
import subprocess

CLEAN = {
    "fp32_precision": {"cuda": {"matmul": "tf32"}},
    "legacy": {"cudnn.allow_tf32": True},
    "autocast": {
        "cuda": {"dtype": "bfloat16", "ops": {"bmm": "float16", "my::\U0001d453é": "fp32"}}
    },
}
TEXT = json.dumps(CLEAN, indent=2, ensure_ascii=False)


def test_each_form_gives_the_clean_policy(shell, subtests):
    crlf = TEXT.replace("\n", "\r\n")
    forms = {
        "utf-8 with a mark": TEXT.encode("utf-8-sig"),
        "PowerShell": b"\xff\xfe" + crlf.encode("utf-16-le"),
        "utf-16 big-endian": b"\xfe\xff" + TEXT.encode("utf-16-be"),
        "utf-16 without a mark": TEXT.encode("utf-16-le"),
        "crlf": crlf,
        "comments": '// it\'s "here"\r\n' + TEXT.replace("{", "{ /* True, } */") + " // end",
        "letter case": TEXT.replace("cuda", "CUDA").replace("tf32", "TF32").replace("bmm", "Bmm"),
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
    clean = shell.cli("merge", shell.write("clean.json", TEXT)).stdout
    assert json.loads(clean)["autocast"] == CLEAN["autocast"]
    for name, content in forms.items():
        with subtests.test(name):
            done = shell.cli("merge", shell.write("политика 1.json", content))
            assert (done.stdout, done.stderr) == (clean, "")
    assert shell.cli("merge -", input=forms["PowerShell"]).stdout == clean


def test_what_is_not_a_policy_names_the_cause(shell):
    for path, cause in [
        (shell.write("empty.json", ""), "the file is empty"),
        (shell.folder, "is a folder"),
        (shell.write("half.json", TEXT.encode("utf-16")[:-1]), "half a character"),
        (shell.write("wide.json", TEXT.encode("utf-32")), "expected text in UTF-8 or UTF-16"),
        (shell.write("repr.json", repr(CLEAN)), "single quotes"),
        (shell.write("true.json", TEXT.replace("true", "True")), "Python's True"),
    ]:
        assert cause in shell.cli("check", path, code=1).stderr


def test_endless_inputs(shell):
    assert "the limit is 4 MiB" in shell.cli("check /dev/zero", code=1).stderr
    with subprocess.Popen(["yes", "["], stdout=subprocess.PIPE) as endless:
        assert "the limit is 4 MiB" in shell.cli("show -", stdin=endless.stdout, code=1).stderr
        endless.kill()


def test_large_files_below_the_size_limit(shell):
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
        assert message in shell.cli("check", shell.write("big.json", content), code=1).stderr


def test_merge_writes_only_what_it_can_read(shell):
    def large(name, device):
        ops = {f"my::op{i}": "fp32" for i in range(140_000)}
        text = json.dumps({"autocast": {device: {"ops": ops}}}, separators=(",", ":"))
        return shell.write(name, text)

    first = large("first.json", "cpu")
    merged = shell.write("merged.json", shell.cli("merge", first).stdout)
    assert shell.cli("check", merged).stdout == "ok\n"
    done = shell.cli("merge", first, large("second.json", "cuda"), code=1)
    assert done.stdout == ""
    assert "too large to load" in done.stderr


def test_ten_thousand_rules(shell):
    ops = {f"my::op{i}": "fp32" for i in range(10_000)}
    path = shell.write("many.json", {"autocast": {"cpu": {"ops": ops}}})
    assert json.loads(shell.cli("merge", path).stdout)["autocast"]["cpu"]["ops"] == ops
    out = shell.json("autocast --device cpu --op my::op9999 --inputs half", path)
    assert out["inputs"] == ["float32"]
