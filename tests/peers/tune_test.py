"""Audits and searches on real models."""

import copy
import dataclasses
import json
import pathlib
import random
import re
import runpy
import tempfile
from unittest import mock
from xml.etree import ElementTree

import mixprec
import models
import pytest
import torch
from mixprec.torch import apply, audit, tune
from support import ROOT
from torch import nn

FLOAT16 = {"autocast": {"cpu": {"dtype": "float16"}}}
BFLOAT16 = {"autocast": {"cpu": {"dtype": "bfloat16"}}}


def batches(family, *seeds):
    return [models.batch_for(family, seed) for seed in seeds]


@torch.no_grad()
def fresh_errors(model, family, policy):
    errors = []
    for batch in batches(family, 11, 12, 13, 14, 15):
        exact = model.eval()(**batch).logits
        with apply(model, policy):
            errors.append(float((model(**batch).logits - exact).norm() / exact.norm()))
    return errors


@dataclasses.dataclass
class Result:
    logits: torch.Tensor
    more: dict


class Awkward(nn.Module):
    """Dropout that ignores eval, a tied weight, a layer called twice, and state of every kind."""

    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(32, 16, max_norm=1), nn.BatchNorm1d(16)
        self.twice = self.alias = nn.Linear(16, 16)
        self.add_module("<img src=x>", nn.ReLU(inplace=True))
        self.head = nn.Linear(16, 32)
        self.head.weight = self.embed.weight
        self.register_buffer("calls", torch.zeros(()))
        self.fails_at = None

    def forward(self, tokens, offset):
        self.calls += 1
        if self.fails_at is not None:
            self.fails_at -= 1
            if not self.fails_at:
                raise KeyboardInterrupt
        x = self.norm(self.embed(tokens)) + offset.mul_(2) + self.calls + random.random()
        x = self.alias(self._modules["<img src=x>"](self.twice(x)))
        return Result(self.head(nn.functional.dropout(x, 0.5)), {"x": (x, tokens)})


def test_overflows_are_found_and_mended(subtests):
    for fault in ("wo", "wi", "down_proj", "product"):
        with subtests.test(fault):
            model, family, place = models.planted(fault, layers=4)
            report = audit(model, batches(family, 1), FLOAT16)
            assert report.suspects[0] == place
            assert report.modules[place].op == ("mul" if fault == "product" else "linear")
            assert report.modules[place].largest > 65504
            assert report.modules["lm_head"].verdict == "victim"

            calls = []
            model.register_forward_pre_hook(lambda *_, calls=calls: calls.append(1))
            result = tune(model, batches(family, 1, 2), FLOAT16, max_error=0.02)
            assert max(result.passes, len(calls) / 2) <= 30
            linear = [name for name, m in model.named_modules() if isinstance(m, nn.Linear)]
            dtypes = [result.policy.for_module(n).explain("cpu.dtype").value for n in linear]
            assert dtypes.count("float32") <= len(linear) / 5
            assert max(fresh_errors(model, family, result.policy.to_dict())) < 0.02


def test_the_example_draws_the_readmes_picture():
    with tempfile.TemporaryDirectory() as folder:
        picture = pathlib.Path(folder, "audit.svg")
        with mock.patch("sys.argv", ["", picture]):
            runpy.run_path(str(ROOT / "examples/torch/overflow.py"))
        titles = [
            one.text
            for one in ElementTree.parse(picture).findall(".//{*}path[@stroke='#c22f25']/{*}title")
        ]
    assert [title.split(":")[0] for title in titles] == ["model.layers.1.mlp", "model.layers.3.mlp"]


def test_the_error_of_bfloat16_is_halved():
    model, _ = models.build("llama")
    plain = max(fresh_errors(model, "llama", models.ENABLED))
    result = tune(model, batches("llama", 1, 2, 3), BFLOAT16, max_error=plain / 2)
    assert max(fresh_errors(model, "llama", result.policy)) < plain / 2 * 1.1
    assert len(result.raised) < 10


def test_an_fp8_ladder():
    _, model, images, _ = models.digits()
    ladder = ["mxfp8", "bfloat16", "float32"]
    result = tune(
        model,
        images[:128].chunk(2),
        {},
        max_error=0.015,
        ladder=ladder,
        simulate="sm_100",
        max_passes=60,
    )
    with apply(model, result.policy, simulate="sm_100") as applied, torch.no_grad():
        got = model(images[128:])
    exact = model(images[128:]).detach()
    assert (got - exact).norm() / exact.norm() < 0.017
    assert {"mxfp8", "bfloat16"} <= {one["forward"] for one in applied.report().simulated.values()}


def test_figures_equal_those_worked_out_directly():
    torch.manual_seed(1)
    model, x = (
        nn.Sequential(nn.Linear(16, 16, bias=False), nn.Linear(16, 16)),
        torch.randn(8, 16),
    )
    model[0].weight.data[:4] *= 1e-10
    first, second = (audit(model, [x], FLOAT16).modules[name] for name in "01")
    with torch.no_grad():
        hidden, exact = model[0](x), model(x)
        with torch.autocast("cpu", torch.float16):
            own, so_far = model[1](hidden), model(x)
    assert (first.largest, first.underflow) == (float(hidden.abs().max()), 0.25)
    for got, rough in [(second.own_error, own), (second.error_so_far, so_far)]:
        assert got == pytest.approx(float((rough - exact).norm() / exact.norm()), abs=5e-9)


def test_every_family_in_both_storages(subtests):
    for family in models.FLOAT32:
        for stored in (torch.float32, torch.bfloat16):
            with subtests.test(family=family, stored=stored):
                model, batch = models.build(family, 1)
                report = audit(model.to(stored), [batch], BFLOAT16)
                assert {one.verdict for one in report.modules.values()} == {"fine"}
                assert 1e-3 < report.modules[report.suspects[0]].own_error < 0.02


def test_a_loss_scale_saves_the_gradients():
    model, batch = models.build("llama")
    report = audit(model, [batch], FLOAT16, loss=lambda out, _: out.loss / 1e3)
    assert report.modules["model.layers.0.mlp.up_proj"].gradient.underflow > 0
    assert report.modules["model.layers.0.mlp"].gradient.error_so_far > 0.02
    scaled = audit(model, [batch], FLOAT16, loss=lambda out, _: out.loss / 1e3 * report.loss_scale)
    assert scaled.modules["model.layers.0.mlp"].gradient.error_so_far < 0.003


def test_files_keep_names_as_text():
    report = audit(Awkward(), [(torch.arange(8), torch.ones(16))], FLOAT16)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("a.json", "a.html"):
            report.save(pathlib.Path(folder, name))
        data, page = (pathlib.Path(folder, name).read_text() for name in ("a.json", "a.html"))
    assert "<img src=x>" in json.loads(data)["modules"]
    assert "&lt;img src=x&gt;" in page
    assert not re.search("<img|<script|http", page)
    assert report.error < 2e-3


def test_nothing_changes_even_after_an_interrupt():
    model, batch = Awkward(), (torch.arange(8), torch.ones(16))
    model.twice.eval()
    model.head.bias.grad = torch.ones(32)

    def state():
        tensors = [
            *model.state_dict().values(),
            *batch,
            model.head.bias.grad,
            torch.get_rng_state(),
        ]
        parts = [(type(m), m.training, len(m._forward_hooks)) for m in model.modules()]
        modes = (
            torch.get_autocast_dtype("cpu"),
            torch.overrides._get_current_function_mode_stack(),
        )
        return (
            [x.tolist() for x in tensors],
            parts,
            modes,
            random.getstate(),
            model.twice.bias.grad,
        )

    def tune_within_budget():
        assert tune(model, [batch], FLOAT16, max_error=1e-5).meets_budget

    before = copy.deepcopy(state())
    for call in [
        lambda: audit(model, [batch], FLOAT16, loss=lambda out, _: out.logits.sum()),
        tune_within_budget,
    ]:
        for model.fails_at in (1, 2, 3):
            with pytest.raises(KeyboardInterrupt):
                call()
            assert state() == before
        model.fails_at = None
        call()
        assert state() == before


def test_a_budget_that_nothing_meets():
    with pytest.warns(mixprec.PolicyWarning, match="no policy that was tried"):
        result = tune(
            nn.Linear(4, 4),
            [torch.ones(4)],
            {},
            max_error=0.5,
            metric=lambda a, b: 1 + (a - b).abs().max(),
        )
    assert (result.meets_budget, result.error) == (False, 1)


def test_a_file_for_another_device_is_a_warning():
    with pytest.warns(mixprec.PolicyWarning, match="cuda have no effect on cpu"):
        audit(nn.Linear(2, 2), [torch.ones(2)], {"autocast": {"cuda": {"dtype": "float16"}}})


def test_bad_input(subtests):
    for cause, given in {
        "no batches": [],
        "list of batches": torch.ones(2),
        "no floating-point": [torch.arange(2)],
        "not finite even": [torch.tensor([torch.inf])],
    }.items():
        for call in (audit, lambda *arguments: tune(*arguments, max_error=1)):
            with subtests.test(cause), pytest.raises(mixprec.Error, match=cause):
                call(nn.Identity(), given, {})
    for cause, ladder in {
        "simulate": ["fp8", "float32"],
        "no rung": ["int8"],
        "two": ["half"],
    }.items():
        with pytest.raises(mixprec.Error, match=cause):
            tune(nn.Identity(), [torch.ones(2)], {}, max_error=1, ladder=ladder)
