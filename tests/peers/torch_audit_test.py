"""Audits of small models, each with one thing wrong or with nothing."""

import copy
from xml.etree import ElementTree

import accelerate
import mixprec
import models
import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from audited import BFLOAT16, FLOAT16, Does, causes, error, scaled
from mixprec.torch import apply, audit
from torch import nn


def test_an_overflow_is_named_and_its_rule_mends_it(subtests):
    for fault in ("wo", "wi", "down_proj", "product"):
        with subtests.test(fault):
            model, family, place = models.planted(fault, layers=4)
            batch = models.batch_for(family, 1)
            report = audit(model, [batch], FLOAT16)
            assert report.suspects[0] == place
            assert report.modules[place].op == ("mul" if fault == "product" else "linear")
            assert report.modules[place].largest > 65504
            assert report.modules["lm_head"].verdict == "victim"
            assert report.headline.startswith(
                f"The output is not finite, because {place} overflows"
            )
            exact = model.eval()(**batch).logits
            with apply(model, {"dtype": "float16", "modules": report.rules}):
                assert error(model(**batch).logits, exact) == pytest.approx(
                    report.mended.output, rel=0.3
                )
            assert report.mended.output < 0.01


def test_an_infinity_counts_only_if_it_reaches_the_output():
    harmless = Does(lambda x: (x * 1000).pow(3).tanh())
    model, x = models.chain(a=scaled(1), cube=harmless, b=scaled(1))
    report = audit(model, [x], FLOAT16)
    assert report.modules["cube"].overflow > 0
    assert causes(report) == []
    model, x = models.chain(a=scaled(1), cube=harmless, b=scaled(6e4), c=scaled(2), d=scaled(1e-4))
    assert causes(audit(model, [x], FLOAT16))[0] == ("c", "overflows", "linear")
    # Here the result stays finite, but it is zero.
    norm = Does(lambda x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True)))
    model, x = models.chain(a=scaled(500), norm=norm)
    assert causes(audit(model, [x], FLOAT16)) == [("norm", "overflows", "pow")]
    assert audit(model, [x], {"dtype": "float16"}, simulate="H100").error < 1e-3


def test_a_value_needs_headroom():
    model, x = models.chain(a=scaled(1e4), b=scaled(1e-3))[0], torch.ones(8)
    assert causes(audit(model, [x], FLOAT16)) == []
    assert sorted(causes(audit(model, [2 * x], FLOAT16))) == [
        (x, "at_risk", "linear") for x in "ab"
    ]
    assert causes(audit(model[1:], [2e4 * x], FLOAT16)) == [("b", "at_risk", "linear")]


def test_masks(subtests):
    hidden = torch.ones(4, 8).bool()
    hidden[1:, :4] = False  # The first row sees nothing.

    def lowest(x):
        return (x - 40 + torch.zeros_like(x).masked_fill(hidden, torch.finfo(x.dtype).min)).softmax(
            -1
        )

    def cast(x):
        return (x + (hidden * torch.finfo(torch.float32).min).to(x.dtype)).softmax(-1)

    def filled(x):
        return x.masked_fill(hidden, -1e9).softmax(-1)

    def filled_in_place(x):
        return x.masked_fill_(hidden, -1e9).softmax(-1)

    ops = {lowest: "add", cast: "to", filled: "masked_fill", filled_in_place: "masked_fill_"}
    for function, op in ops.items():
        with subtests.test(op):
            model, x = models.chain(a=scaled(1), mask=Does(function))
            report = audit(model, [x], FLOAT16)
            assert causes(report) == [("mask", "overflows", op)]
            assert report.mended.output < 1e-2
            assert (report.failure is None) == (function in (lowest, cast))
    hidden[0, 0] = False
    assert causes(audit(models.chain(a=scaled(1), mask=Does(lowest))[0], [x], FLOAT16)) == []


def test_a_rounding_that_a_sine_amplifies():
    class Positions(nn.Module):
        @torch.no_grad()
        def forward(self, x):
            angles = torch.arange(900, 900 + len(x)).to(x.dtype)[:, None]
            return x + angles.sin()

    model, _ = models.chain(a=nn.Linear(8, 8), positions=Positions(), b=nn.Linear(8, 8))
    report = audit(model, [torch.randn(64, 8)], BFLOAT16)
    assert report.error > 0.3
    assert causes(report) == [("positions", "inexact", "to")]
    assert report.modules["positions"].own_error < 0.005 < 0.99 < report.modules["positions"].share
    assert report.modules["positions"].rule == {"match": "^positions", "dtype": "float32"}
    assert report.mended.output < 0.01


def test_shares_follow_a_value_through_views_writes_and_complex_numbers(subtests):
    def written(x):
        out = torch.zeros(len(x), 16)
        out[:, ::2] = x
        out.mT[1::2].add_(1)
        return out[:, ::2]

    def turned(x):
        pairs = torch.view_as_complex(x.float().unflatten(-1, (4, 2)))
        return torch.view_as_real(pairs * 1j).flatten(1)

    for function in (lambda x: x.detach().mT.contiguous().mT, written, turned):
        with subtests.test(function.__name__):
            # Each layer rounds its input, its weight and its result, but that of `b` is exact.
            model, _ = models.chain(a=nn.Linear(8, 8), between=Does(function), b=scaled(1))
            report = audit(model, [torch.randn(512, 8)], BFLOAT16)
            assert report.suspects == ["a"]
            assert report.modules["a"].own_error == pytest.approx(report.error, rel=1e-3)


def test_shares_are_the_squared_errors_that_each_module_causes_alone():
    torch.manual_seed(1)
    layers = {name: nn.Linear(64, 64) for name in "abc"}
    model, _ = models.chain(
        a=layers["a"], sine=Does(lambda x: (3 * x.float()).sin()), b=layers["b"]
    )
    x, alone = torch.randn(256, 64), []
    for name in "ab":
        with apply(model, {"dtype": "bfloat16", **models.wide(name)}):
            rough = model(x)
        alone.append(error(rough, model(x)) ** 2)
    report = audit(model, [x], BFLOAT16)
    assert report.modules["b"].share == pytest.approx(alone[0] / sum(alone), rel=0.15)


def test_suspects_follow_the_output_with_the_largest_error():
    class Heads(nn.Module):
        def __init__(self):
            super().__init__()
            self.lone, self.chain = (
                nn.Linear(64, 64),
                models.chain(**{x: scaled(1.1, 64) for x in "abcdef"})[0],
            )

        def forward(self, x):
            return self.lone(x), self.chain(x)

    report = audit(Heads(), [torch.randn(64, 64)], BFLOAT16)
    assert report.modules["lone"].own_error > report.modules["chain.f"].own_error
    assert report.suspects[-1] == "lone"


def test_a_rounding_inside_an_op_with_a_wide_result():
    loss = Does(lambda x: F.cross_entropy(x, torch.zeros(4).long()))
    report = audit(loss, [torch.randn(4, 8).bfloat16()], {"dtype": "bfloat16"}, simulate="H100")
    assert report.modules[""].own_error == pytest.approx(report.error, rel=0.01)
    assert report.error > 0


def test_each_arithmetic_has_its_own_remedy():
    model, x = models.chain(a=nn.Linear(32, 32))[0], torch.randn(32, 32)
    for policy, name, remedy in [
        ({"fp32_precision": "tf32"}, "tf32", {"fp32_precision": {"generic": "ieee"}}),
        ({"dtype": "bfloat16", "recipe": "mxfp8"}, "mxfp8", {"recipe": "none"}),
    ]:
        report = audit(model, [x], policy, simulate="B200", max_error=1e-5)
        assert report.title == f"Sequential in {name} on B200"
        assert report.rules == [{"match": "a", **remedy}]
        assert report.mended.output < report.error / 5


def test_a_recipe_that_did_not_run_is_not_certified(subtests):
    model, x = models.chain(a=nn.Linear(32, 32))[0], torch.randn(32, 32)
    for options in ({"simulate": "H100"}, {}, {"exact": True}):
        with subtests.test(**options), pytest.warns(mixprec.PolicyWarning, match="nvfp4"):
            report = audit(model, [x], {"dtype": "bfloat16", "recipe": "nvfp4"}, **options)
            assert (report.coverage, report.uncovered[0].modules) == (0, ["a"])
            assert " in bfloat16 " in report.title
            assert report.headline.endswith("but not all of the policy was computed.")


def test_fused_experts():
    model, batch = models.build("mixtral")
    experts = model.model.layers[1].mlp.experts
    experts.gate_up_proj.data *= 4000
    experts.down_proj.data /= 100
    report = audit(model.half(), [batch], FLOAT16)
    assert causes(report)[0] == ("model.layers.1.mlp.experts", "overflows", "mul")
    assert report.mended.output < 0.01


def test_the_dtype_in_the_title_is_the_one_that_ran():
    model, family, place = models.planted("product", layers=4)
    try:
        model = accelerate.Accelerator(cpu=True, mixed_precision="bf16").prepare(model)
    finally:
        accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    report = audit(model, [models.batch_for(family)], FLOAT16)
    assert (report.title, report.suspects[0]) == ("LlamaForCausalLM in float16 on cpu", place)
    inner = Does(torch.autocast("cpu", torch.bfloat16)(lambda x: x @ x))
    assert audit(inner, [torch.eye(2)], FLOAT16).title == "Does in bfloat16 on cpu"


def test_a_model_that_was_rounded_before():
    class Shifted(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("offset", 100 + torch.rand(8))

        def forward(self, x):
            return (x + self.offset).sin()

    wide, x = models.chain(shifted=Shifted())
    rounded = copy.deepcopy(wide).bfloat16()
    assert "shifted.offset, were already in 16 bits" in audit(rounded, [x], BFLOAT16).notes[0]
    report = audit(rounded, [x], BFLOAT16, reference=wide)
    assert report.error == pytest.approx(error(rounded(x), wide(x)))
    assert (report.to_mend, report.notes) == (["shifted"], [])


def test_what_a_gradient_cannot_follow_is_said():
    model, _ = models.chain(a=nn.Linear(8, 64), top=Does(lambda x: (x + 30).argmax(-1).float()))
    report = audit(model, [torch.randn(256, 8)], BFLOAT16)
    assert "the choices that are made in top" in report.notes[-1]
    assert not report.headline.startswith("Nothing")


def test_the_plot_of_ranges_marks_the_overflow(tmp_path):
    model, x = models.chain(a=nn.Linear(8, 8), b=nn.Linear(8, 8), c=nn.Linear(8, 8))
    model.b.weight.data *= 1e7
    audit(model, [x], FLOAT16).save(tmp_path / "audit.svg")
    red = ElementTree.parse(tmp_path / "audit.svg").findall(
        ".//{*}path[@stroke='#c22f25']/{*}title"
    )
    assert [title.text.split(":")[0] for title in red][:1] == ["b"]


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
            given, rough = model[0](x), model(x)
        own = model[1](given.float())
    assert (first.largest, first.underflow) == (float(hidden.abs().max()), 0.25)
    assert second.own_error == pytest.approx(error(rough, own), rel=1e-3)
    assert second.error_so_far == pytest.approx(error(rough, exact), rel=1e-3)


def test_every_family_in_both_storages(subtests):
    for family in models.FLOAT32:
        for stored in (torch.float32, torch.bfloat16):
            with subtests.test(family=family, stored=stored):
                model, batch = models.build(family, 1)
                report = audit(model.to(stored), [batch], BFLOAT16)
                assert {one.verdict for one in report.modules.values()} == {"fine"}
                assert 1e-3 < report.modules[report.suspects[0]].own_error < 0.02
                assert sum(one.share for one in report.modules.values()) == pytest.approx(1)
                assert (report.to_mend, report.rules, report.coverage) == ([], [], 1)
                assert report.headline.startswith("Nothing needs mending")
                assert len(report.notes) == (stored is torch.bfloat16), report.notes
