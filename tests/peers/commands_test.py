"""mixprec audit, tune and export, on small models. tests/trained has them on real ones."""

import json
import logging
import os
import pathlib
import shlex
import sys
import types

import numpy as np
import onnx
import onnx.parser
import onnx.reference
import pytest
import soundfile
import tokenizers
import torch
import transformers
from checkpoints import kl
from mixprec._commands import data, options
from mixprec._commands.main import main
from PIL import Image

SIZES = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}
SMALL = "--batches 3 --tokens 16"
GRAPH = """<ir_version: 9, opset_import: ["": 18]>
    net (float[N, 2] x) => (float[N, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
        [scores] a = MatMul(x, w)
        [weights] b = Softmax(a)
        [head] y = MatMul(b, w)
    }"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("USE_HUB_KERNELS", "1")

    def run(line, code=0):
        capsys.readouterr()
        command, *words = shlex.split(line.removeprefix("mixprec "))
        try:
            status = main(command, words)
        except SystemExit as exit:
            status = exit.code
        out, err = capsys.readouterr()
        assert status == code, out + err
        told = json.loads(out) if "--json" in words and out else None
        return types.SimpleNamespace(out=out, err=err, json=told)

    yield run
    logging.disable(logging.NOTSET)


def refusal(run, line, code=1):
    """It is one line, and nothing is written."""
    before = {path: path.stat().st_mtime_ns for path in pathlib.Path().rglob("*.*")}
    done = run(line, code)
    assert before == {path: path.stat().st_mtime_ns for path in pathlib.Path().rglob("*.*")}
    last = done.err.splitlines()[-1]
    assert last.startswith("mixprec: error: ") and "PYTHONDEVMODE" not in last and not done.out
    return last


def save_llama(folder):
    torch.manual_seed(0)
    letters = {chr(code): code for code in range(128)}
    bpe = tokenizers.Tokenizer(tokenizers.models.BPE(letters, [], unk_token="\0"))
    transformers.TokenizersBackend(tokenizer_object=bpe, eos_token="\0").save_pretrained(folder)
    config = transformers.LlamaConfig(vocab_size=128, num_hidden_layers=1, **SIZES)
    model = transformers.LlamaForCausalLM(config)
    model.save_pretrained(folder)
    return model


def save_graph():
    """Its first product overflows float16 on this data."""
    onnx.save(onnx.parser.parse_model(GRAPH), "net.onnx")
    np.savez("large.npz", np.random.default_rng(0).uniform(2e4, 3e4, (6, 2)))


def test_a_language_model_becomes_a_checkpoint(run):
    model = save_llama("llama")
    text = "one short line\nand a second one\nhere is a third\n"
    pathlib.Path("lines.jsonl").write_text("\n".join(map(json.dumps, text.splitlines())))
    tuned = run(f"tune llama --data lines.jsonl --max-bits 6.5 {SMALL} --json")
    assert "left" in tuned.err and tuned.json["files"] == ["llama.mixprec.json"]
    assert tuned.json["metric"] == "kl" and 4.25 < tuned.json["tuned"]["bits"] <= 6.5

    told = run(tuned.json["next"] + " --json").json
    folder = pathlib.Path(told["files"][0])
    assert len({path.stat().st_mode for path in folder.iterdir()}) == 1
    loaded = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        lines = [tokenizer(x, return_tensors="pt").input_ids for x in text.splitlines()]
        errors = [kl([loaded(x).logits], [model(x).logits]) for x in lines]
    assert any(
        told["measured"] == pytest.approx(one, 0.01) for one in errors
    )  # The held-out line's.

    earlier = {path.name: path.read_bytes() for path in folder.iterdir()}
    pathlib.Path("int4.json").write_text(
        json.dumps({"recipe": {"name": "int4_weights", "weight": {"block": [1, 64]}}})
    )
    missed = run(f"export llama --policy int4.json --max-error 1e-9 {SMALL}", code=1).out
    assert "over the budget" in missed and "Wrote: nothing" in missed and "built-in" in missed
    assert earlier == {path.name: path.read_bytes() for path in folder.iterdir()}


def test_an_onnx_model_goes_from_overflow_to_a_safe_file(run):
    save_graph()
    audited = run("audit net.onnx --data large.npz --json", code=1).json
    assert audited["report"]["error"] == "inf" and audited["report"]["to_mend"] == ["scores"]
    assert "scores" in pathlib.Path(audited["files"][0]).read_text()

    pathlib.Path("half.json").write_text('{"dtype": "float16"}')
    assert "not finite" in run("export net.onnx --data large.npz --policy half.json", code=1).out
    assert not os.path.exists("net.mixprec.onnx")

    tuned = run(audited["next"] + " --json").json
    assert run(tuned["next"] + " --json").json["ok"]
    x = np.float32([[2.5e4, 2.5e4]])
    (y,) = onnx.reference.ReferenceEvaluator("net.mixprec.onnx").run(None, {"x": x})
    assert y.tolist() == [[3, 4]]
    assert "not checked" in run("export net.onnx --policy half.json --output blind.onnx").out


def test_an_onnx_model_of_fixed_sizes_takes_text(run):
    save_llama("home")
    graph = """<ir_version: 9, opset_import: ["": 18]>
        net (int64[3, 7] input_ids, int64[3, 7] position_ids, float[3, P] "past_key_values.0.key")
            => (float[3, L] y) {
            sums = Add(input_ids, position_ids)
            new = Cast<to = 1>(sums)
            y = Concat<axis = 1>("past_key_values.0.key", new)
        }"""
    os.mkdir("home/onnx")
    onnx.save(onnx.parser.parse_model(graph), "home/onnx/model.onnx")
    assert run("audit home/onnx/model.onnx --json").json["report"]["batches"] == 8


def test_a_missed_budget_exits_with_1_and_writes_nothing(run):
    save_graph()
    for command in "tune", "export":
        told = run(f"{command} net.onnx --data large.npz --max-bits 3 --json", code=1).json
        assert (told["ok"], told["files"]) == (False, []) and "NOT" in told["verdict"]
    assert sorted(os.listdir()) == ["large.npz", "net.onnx"]


def test_pictures_and_sounds(run):
    config = transformers.ViTConfig(image_size=16, patch_size=8, num_hidden_layers=1, **SIZES)
    transformers.ViTForImageClassification(config).save_pretrained("vit")
    transformers.ViTImageProcessor(size=16).save_pretrained("vit")
    layers = {"conv_dim": [8], "conv_kernel": [40], "conv_stride": [40], "num_hidden_layers": 1}
    transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(**layers, **SIZES)).save_pretrained(
        "ctc"
    )
    transformers.Wav2Vec2FeatureExtractor().save_pretrained("ctc")
    os.makedirs("pictures/cats")
    os.makedirs("sounds")
    for i, (mode, rate) in enumerate([("RGBA", 8000), ("L", 44100), ("P", 16000)]):
        Image.effect_noise((20 + i, 30), 50).convert(mode).save(f"pictures/cats/{i}.PNG")
        soundfile.write(f"sounds/{i}.wav", np.sin(np.arange(900 + i)[:, None] / [3, 5]), rate)
    pathlib.Path("pictures/cats/._0.png").write_text("what macOS leaves behind")

    assert run("audit vit --data pictures --json").json["data"] == "3 pictures of pictures"
    assert "Data: 2 pictures" in run("audit vit --data pictures --batches 2").out
    assert run("audit ctc --data sounds --batches 1 --json").json["report"]["error"] < 0.01
    assert "a folder of pictures" in refusal(run, "audit vit")
    assert "takes sounds and not pictures" in refusal(run, "audit ctc --data pictures")
    pathlib.Path("pictures/cut.jpg").write_bytes(b"\xff\xd8")
    assert "cut.jpg" in refusal(run, "audit vit --data pictures")


def test_files_are_read_as_they_are_meant(tmp_path):
    seconds = np.arange(44100) / 44100
    tone = np.sin(2 * np.pi * 440 * seconds)
    soundfile.write(tmp_path / "a.flac", np.stack([0.8 * tone, 0.2 * tone], 1), 44100)
    expected = 0.5 * np.sin(2 * np.pi * 440 * np.arange(16000) / 16000)
    assert abs(data.sound(tmp_path / "a.flac", 16000) - expected)[100:-100].max() < 1e-3

    exif = Image.Exif()
    exif[0x0112] = 6  # The camera was held on its side.
    Image.new("CMYK", (4, 2)).save(tmp_path / "a.jpg", exif=exif)
    picture = data.picture(tmp_path / "a.jpg")
    assert (picture.size, picture.mode) == ((2, 4), "RGB")

    def passages(name, content, **more):
        (tmp_path / name).write_bytes(content.encode())
        given = options.Options("audit", "model", tmp_path / name, tokens=2, **more)
        return sorted(data.read(given).examples)

    assert passages("a.txt", "\ufeffone\r\ntwo three\r\n") == ["one\ntwo", "three"]
    assert passages("a.txt", "一二三四五六七八九十") == ["一二三四五六七", "八九十"]
    lines = '\ufeff{"q": "a\u2028b"}\r\n\r\n"c"\r\n"c"'
    assert passages("a.JSONL", lines, field="q") == ["a\u2028b", "c"]


def test_a_models_own_code_runs_only_when_asked(run, tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "hf"))
    save_llama("own")
    pathlib.Path("own/code_.py").write_text(
        "import pathlib, transformers\npathlib.Path('ran').touch()\n"
        "class OwnConfig(transformers.LlamaConfig): model_type = 'own'\n"
        "class Own(transformers.LlamaForCausalLM): config_class = OwnConfig\n"
    )
    config = json.loads(pathlib.Path("own/config.json").read_text())
    config |= {"model_type": "own", "architectures": ["Own"]}
    config["auto_map"] = {"AutoConfig": "code_.OwnConfig", "AutoModelForCausalLM": "code_.Own"}
    config["attn_implementation"] = "no-such/kernel"  # transformers would download and run that.
    pathlib.Path("own/config.json").write_text(json.dumps(config))
    assert "--trust-remote-code" in refusal(run, "audit own") and not os.path.exists("ran")
    run(f"export own --trust-remote-code --max-bits 9 {SMALL}")
    assert os.path.exists("ran") and os.path.exists("own-mixprec/code_.py")


def test_each_refusal_names_its_cure(run, subtests, monkeypatch):
    save_graph()
    save_llama("llama").save_pretrained("bare")
    os.mkdir("empty")
    files = {
        "wide.txt": "some text".encode("utf-16"),
        "blank.txt": b" \n",
        "short.txt": b"too little to hold any out",
        "keys.jsonl": b'{"text": "a"}\n{"prompt": "b", "label": 1}',
        "indented.json": b'[\n "a"\n]',
        "text.npz": b"no archive",
        "fp8.json": b'{"recipe": "fp8"}',
        "tf32.json": b'{"dtype": "float32", "fp32_precision": "tf32"}',
    }
    for name, content in files.items():
        pathlib.Path(name).write_bytes(content)
    np.savez("ragged.npz", x=np.ones((3, 2)), y=np.ones(2))
    np.savez("pickled.npz", x=np.array([{}]))
    for line, cure in {
        "audit llama --data none.txt": "there is no 'none.txt'",
        "audit llama --data wide.txt": "not UTF-8",
        "audit llama --data blank.txt": "is empty",
        "audit llama --data empty": "no pictures or sounds",
        "audit llama --data keys.jsonl": "line 2 of 'keys.jsonl' has no text under 'text'; give "
        "--field one of: prompt",
        "audit llama --data indented.json": "one object on each line",
        "tune llama --data short.txt": "more --data",
        "audit bare": "--processor",
        "audit empty": "save_pretrained",
        "audit ./no/such": "check the name",
        "audit none.onnx": "there is no file",
        "audit net.onnx": "an .npz file with x",
        "audit net.onnx --data text.npz": "numpy.savez",
        "audit net.onnx --data pickled.npz": "numpy.savez",
        "audit net.onnx --data ragged.npz": "first axis",
        "audit llama --hardware H10O": "sm_90",
        "audit llama --output report.pdf": ".html",
        "audit llama --output no/report.html": "another --output",
        "tune llama --policy fp8.json --output fp8.json": "one of the inputs",
        "tune llama --ladder int8,bfloat17": "bfloat16",
        "export net.onnx --data large.npz --policy fp8.json": "no recipe",
        "export net.onnx --data large.npz --policy tf32.json": "cannot ask for tf32",
        "export net.onnx --output folder": "in .onnx",
        "export llama --output blank.txt": "is a file",
    }.items():
        with subtests.test(line):
            assert cure in refusal(run, line)
    for line in "--max-bits 6 --max-error 1", "--max-error nan", "--policy a.json --max-bits 6":
        assert "--help" in refusal(run, f"export llama {line}", code=2)
    assert "no file" in run("audit none.onnx --json", code=1).json["error"]
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert refusal(run, "audit net.onnx").endswith("pip install onnxruntime")


def test_a_name_cannot_write_to_the_terminal(run):
    save_graph()
    os.rename("net.onnx", "\x1b[2J.onnx")
    done = run("tune '\x1b[2J.onnx' --data large.npz")
    assert "\x1b" not in done.out + done.err and "\\x1b[2J.mixprec.json" in done.out
