"""Searches on small models."""

import json
import math
import pickle
import statistics
from xml.etree import ElementTree

import mixprec
import models
import pytest
import torch
from audited import BFLOAT16, FLOAT16, Does, error, scaled
from mixprec.torch import apply, audit, tune
from torch import nn

RECIPES = {"ladder": ["nvfp4", "mxfp8", "bfloat16"], "simulate": "B200"}
# Each product of these fits every recipe.
FITTING = {"hidden_size": 64, "num_key_value_heads": 2, "tie_word_embeddings": True}


def batches(family, count, start=1):
    return [models.batch_for(family, seed) for seed in range(start, start + count)]


def noise(count, *shape):
    return list(torch.randn(count, *shape, generator=torch.Generator().manual_seed(count)))


@torch.no_grad()
def fresh_errors(model, family, policy):
    errors = []
    for batch in batches(family, 5, 21):
        exact = model.eval()(**batch).logits
        with apply(model, policy):
            errors.append(error(model(**batch).logits, exact))
    return errors


def test_overflows_are_mended_in_few_passes(subtests):
    for fault in ("wo", "wi", "down_proj", "product"):
        with subtests.test(fault):
            (model, family, _), calls = models.planted(fault, layers=4), []
            model.register_forward_pre_hook(lambda *_, calls=calls: calls.append(1))
            result = tune(model, batches(family, 3), FLOAT16, max_error=0.02)
            assert (result.passes, len(calls), result.meets_budget) == (3, 8, True)
            linear = [name for name, m in model.named_modules() if isinstance(m, nn.Linear)]
            dtypes = [result.policy.for_module(n).explain("cpu.dtype").value for n in linear]
            assert dtypes.count("float32") <= len(linear) / 4
            assert max(fresh_errors(model, family, result.policy.to_dict())) < 0.02


def test_a_layer_without_headroom_is_raised():
    model, _ = models.chain(a=scaled(2e4), b=scaled(1e-4), c=scaled(1))
    result = tune(model, [torch.ones(8)] * 3, FLOAT16, max_error=0.01)
    assert result.raised == {"a": "float32", "b": "float32"}
    narrow = tune(model, [torch.ones(32, 8)] * 3, {}, max_bits=32, ladder=["float16", "float16"])
    assert narrow.raised == result.raised


def test_an_op_that_fails_is_raised():
    hidden = torch.eye(4, 8).bool()
    model, _ = models.chain(
        a=scaled(1), mask=Does(lambda x: x.masked_fill(hidden, -1e9).softmax(-1))
    )
    assert tune(model, noise(3, 4, 8), FLOAT16, max_error=0.01).raised == {"mask": "float32"}


def test_the_error_of_bfloat16_is_halved():
    model, _ = models.build("llama")
    plain = statistics.mean(fresh_errors(model, "llama", models.ENABLED))
    result = tune(model, batches("llama", 9), BFLOAT16, max_error=plain / 2)
    fresh = statistics.mean(fresh_errors(model, "llama", result.policy))
    assert result.interval[0] < fresh < result.interval[1] <= plain / 2
    assert result.passes <= 12
    assert len(result.raised) < 12


def test_scores_predict_the_error_of_each_layer_alone(subtests):
    torch.manual_seed(1)
    model = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 64))
    model[2].weight.data *= 4
    given = noise(3, 256, 64)
    for metric in (None, "kl"):
        with subtests.test(metric=metric):
            ladder = {**RECIPES, "ladder": ["nvfp4", "bfloat16"]}
            first = tune(model, given, {}, max_bits=16, metric=metric, **ladder)
            search = first._again.__self__
            rungs = [mixprec.Policy({"dtype": "bfloat16", "recipe": x}) for x in ("nvfp4", "none")]
            with search.runner.session():
                found = search.runner.score(
                    range(1), mixprec.Policy(models.wide("**")), rungs, lambda: None
                )
            exact = model(given[0]).detach()
            for name, other in ("02", "20"):
                policy = {"dtype": "bfloat16", "recipe": "nvfp4", **models.wide(other)}
                with apply(model, policy, simulate="B200"):
                    got = model(given[0]).detach().double()
                divergence = torch.distributions.kl_divergence(
                    *(torch.distributions.Categorical(logits=x) for x in (exact.double(), got))
                )
                want = float(divergence.mean()) if metric else error(got, exact) ** 2
                assert found.modules[name].effects[0] == pytest.approx(want, rel=0.2)


def test_a_budget_of_bits(tmp_path):
    model, _ = models.build("llama", **FITTING)
    given = [batch["input_ids"] for batch in batches("llama", 6)]
    result = tune(model, given, {}, max_bits=7, metric="kl", **RECIPES)
    result.save(tmp_path / "tuned.json")
    with apply(model.eval(), tmp_path / "tuned.json", simulate="B200", exact=False) as applied:
        got = model(torch.cat(given[4:])).logits.detach().double().log_softmax(-1)
    want = model(torch.cat(given[4:])).logits.detach().double().log_softmax(-1)
    assert result.error == pytest.approx(float((want.exp() * (want - got)).sum(-1).mean()), rel=0.1)

    ran = {name: one["forward"] for name, one in applied.report().simulated.items()}
    assert ran.pop("lm_head") == "bfloat16"
    bits = {"nvfp4": 4.5, "mxfp8": 8.25, "bfloat16": 16}
    sizes = {n: m.weight.numel() for n, m in model.named_modules() if n.endswith("_proj")}
    mean = sum(bits[ran[name]] * size for name, size in sizes.items()) / sum(sizes.values())
    assert 6.5 < result.bits == pytest.approx(mean)
    assert (result.meets_budget, result.coverage, result.passes) == (True, 1, 3)
    for layer in ("model.layers.0", "model.layers.1"):
        assert len({ran[f"{layer}.self_attn.{x}_proj"] for x in "qkv"}) == 1
        assert ran[f"{layer}.mlp.gate_proj"] == ran[f"{layer}.mlp.up_proj"]
    file = json.loads((tmp_path / "tuned.json").read_text())
    assert (file["dtype"], file["x-mixprec"]["checked_on"]) == (
        "bfloat16",
        "sm_100, 2 held-out batch(es)",
    )

    assert [result.curve[i].bits for i in (0, -1)] == pytest.approx([4.5, 16])
    calls = []
    model.register_forward_pre_hook(lambda *_: calls.append(1))
    finer = result.at(max_bits=10)
    assert (finer.error < result.error, 9 < finer.bits <= 10, len(calls)) == (True, True, 4)
    assert result.at(max_error=result.error).interval[1] <= result.error
    result.save(tmp_path / "curve.svg")
    assert len(ElementTree.parse(tmp_path / "curve.svg").findall(".//{*}circle")) == 2
    assert pickle.loads(pickle.dumps(result)) == result
    with pytest.warns(mixprec.PolicyWarning, match="the least has 4.5"):
        assert not result.at(max_bits=4).meets_budget


def test_kl_leaves_out_padding_and_masked_logits():
    class Masked(nn.Linear):
        def forward(self, x, attention_mask):
            logits = super().forward(x)
            return logits.masked_fill(torch.arange(8) == 0, torch.finfo(logits.dtype).min * 0.99)

    torch.manual_seed(1)
    model, x = Masked(8, 8), torch.randn(4, 16, 8)
    keep = (torch.arange(16) < 5).expand(4, 16)
    given = [{"x": x.where(keep[..., None], 100 * x), "attention_mask": keep}] * 3
    result = tune(model, given, BFLOAT16, max_error=1, metric="kl")
    with models.BFLOAT16():
        got = model(x, keep)
    both = (
        torch.distributions.Categorical(logits=y[keep][:, 1:].double())
        for y in (model(x, keep), got)
    )
    assert result.error == pytest.approx(
        torch.distributions.kl_divergence(*both).mean().item(), rel=0.01
    )


def test_no_recipe_is_certified_that_did_not_run():
    model, _ = models.build("mixtral", 1, **FITTING)
    result = tune(model, batches("mixtral", 3), {}, max_bits=5, **RECIPES)
    with apply(model.eval(), result.policy, simulate="B200", exact=False) as applied:
        model(**models.batch_for("mixtral"))
    ran = applied.report().simulated
    assert [ran[f"model.layers.0.mlp.{x}"]["forward"] for x in ("experts", "gate")] == [
        "nvfp4",
        "bfloat16",
    ]
    assert applied.report().coverage == 1

    net, _ = models.chain(conv=nn.Conv1d(32, 32, 1), a=nn.Linear(32, 32))
    net.a.unused = nn.Sequential(nn.Linear(32, 32))
    result = tune(net, noise(3, 32, 32), {}, max_error=1, **RECIPES)
    assert result.raised == {"conv": "bfloat16", "a.unused.0": "bfloat16"}
    assert result.notes[0].startswith("These modules never ran: a.unused.")
    with pytest.raises(mixprec.Error, match="nvfp4 cannot run: sm_90 has no"):
        tune(net, noise(3, 32, 32), {}, max_error=1, ladder=RECIPES["ladder"], simulate="H100")
    with pytest.warns(mixprec.PolicyWarning, match="recurrent layers are not simulated"):
        assert not tune(nn.GRU(8, 8), noise(3, 4, 8), {}, max_error=1, simulate="H100").meets_budget


def test_float32_algorithms_are_rungs():
    model, _ = models.chain(a=nn.Linear(64, 64), b=nn.Linear(64, 64))
    model.a.weight.data *= 1e-2
    given, tf32 = noise(3, 4096, 64), {"fp32_precision": "tf32"}
    budget = 0.9 * audit(model, given, tf32, simulate="A100").error
    for policy, ladder in [(tf32, None), ({}, ["tf32", "ieee"])]:
        result = tune(model, given, policy, max_error=budget, ladder=ladder, simulate="A100")
        assert result.policy.to_dict()["dtype"] == "float32"
        with apply(model, result.policy, simulate="A100") as applied:
            model(given[0])
        assert [x["forward"] for x in applied.report().simulated.values()] == ["tf32", "ieee"]


def test_what_the_policy_pins_stays():
    model, _ = models.chain(block=models.chain()[0], c=nn.Linear(8, 8))
    policy = {"dtype": "float16", "modules": [{"match": "block.b", "dtype": "bfloat16"}]}
    with pytest.warns(mixprec.PolicyWarning, match="No policy that was tried is within"):
        result = tune(model, noise(3, 64, 8), policy, max_error=1e-5)
    dtypes = [result.policy.resolve()[name].region.dtype for name in ("block.a", "block.b", "c")]
    assert dtypes[1] == "bfloat16"
    assert 1e-3 < result.error < 1e-2


def test_the_file_holds_where_pytorch_has_a_fused_path():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), 2).eval()
    model.layers[1].linear1.weight.data *= 1e5
    model.layers[1].linear2.weight.data /= 100
    given = noise(3, 2, 9, 32)
    result, exact = tune(model, given, FLOAT16, max_error=0.02), model(given[0])
    for gradients in (True, False):
        with apply(model, result.policy), torch.set_grad_enabled(gradients):
            assert error(model(given[0]), exact) < 0.02


def test_a_metric_without_a_gradient():
    _, model, images, _ = models.digits()

    def changed(output, reference):
        return (output.float().argsort(-1) != reference.argsort(-1)).float().mean().item()

    result = tune(model, images.chunk(8), {}, max_error=0.06, metric=changed, **RECIPES)
    assert result.meets_budget
    assert 4.5 < result.bits < 16
    assert result.passes <= 12


def test_tuning_for_training():
    def total(output, _):
        return output.float().sum()

    model, _ = models.chain(a=scaled(1e4), drop=nn.Dropout(0.9), b=scaled(1e-3))
    given = [torch.ones(9, 8)] * 3
    assert tune(model, given, FLOAT16, max_error=0.01).raised == {}
    assert "drop" in tune(model, given, FLOAT16, max_error=0.01, loss=total).raised

    model, _ = models.chain(a=scaled(1e-3), b=scaled(1))
    given = [300 + x for x in noise(3, 512, 8)]
    result = tune(model, given, FLOAT16, max_error=0.01, loss=total)
    assert (result.raised, result.meets_budget) == ({"a": "float32"}, True)
    with apply(model, result.policy):
        total(model(given[0]), None).backward()
    assert all(x.grad.isfinite().all() for x in model.parameters())

    model, _ = models.build("llama", 1)
    result = tune(model, batches("llama", 3), BFLOAT16, max_error=0.1, loss=lambda out, _: out.loss)
    report = audit(model, batches("llama", 1, 3), result.policy, loss=lambda out, _: out.loss)
    assert result.error == pytest.approx(max(report.error, report.gradient_error), rel=0.05)


def test_what_falls_short_is_said():
    model, _ = models.build("llama")
    alone = tune(model, batches("llama", 1), BFLOAT16, max_error=0.5)
    assert (alone.meets_budget, alone.interval) == (False, None)
    assert "nothing was held out" in str(alone)
    on_tpu = tune(
        model, batches("llama", 3), {"dtype": "bfloat16"}, max_error=0.5, simulate="tpu_v7"
    )
    assert on_tpu.notes == ["There is no model of how tpu_v7 adds; sums were in float32."]
    cut = tune(
        model,
        batches("llama", 3),
        BFLOAT16,
        max_error=alone.error / 2,
        metric=lambda got, exact: error(got.logits, exact.logits),
        max_passes=4,
    )
    assert (cut.passes, cut.meets_budget, cut.cost) == (4, True, 1)
    assert cut.notes == ["The passes ran out, so a cheaper policy may meet the budget."]


def test_ctrl_c_gives_the_best_checked_result():
    model, calls = models.chain(**{name: nn.Linear(8, 8) for name in "abcdef"})[0], []

    def metric(got, exact):
        calls.append(1)
        if len(calls) > 5:  # Two policies on two batches, and a check of the second.
            raise KeyboardInterrupt
        return error(got, exact)

    result = tune(model, noise(3, 64, 8), BFLOAT16, max_error=1e-3, metric=metric)
    assert (result.meets_budget, result.error) == (True, 0)
    assert "interrupted" in result.notes[0]
    with pytest.raises(KeyboardInterrupt):
        tune(model, noise(3, 64, 8), BFLOAT16, max_error=1e-3, metric=metric)


def test_the_file_names_exactly_its_modules():
    class Heads(nn.ModuleDict):
        def forward(self, x):
            return [head(x) for head in self.values()]

    wide, others = ["c++", "1-2", "3-4", "a b", "glue"], ["cpp", "5-6", "a_b", "glue/sst2"]
    model = Heads({name: scaled(1e5 if name in wide else 1) for name in wide + others})
    result = tune(model, [torch.ones(8)] * 3, FLOAT16, max_error=0.01)
    with apply(model, json.loads(result.policy.to_json())):
        assert [x.dtype.itemsize for x in model(torch.ones(8))] == [4] * 5 + [2] * 4


def test_a_budget_that_nothing_meets():
    with pytest.warns(mixprec.PolicyWarning, match="No policy that was tried"):
        result = tune(
            nn.Linear(4, 4),
            [torch.ones(4)] * 3,
            {},
            max_error=0.5,
            metric=lambda a, b: 1 + (a - b).abs().max(),
        )
    assert (result.meets_budget, result.error) == (False, 1)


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
    for cause, options in {
        "simulate": {"ladder": ["fp8", "float32"]},
        "no rung": {"ladder": ["int16"]},
        "two": {"ladder": ["half"]},
        "one budget": {"max_bits": 8},
        "not negative": {"max_error": math.nan},
        "'kl'": {"metric": "mse"},
        "list of lists": {"ties": ["q_proj"]},
        "at least 3": {"max_passes": 2},
    }.items():
        with subtests.test(cause), pytest.raises(mixprec.Error, match=cause):
            tune(nn.Identity(), [torch.ones(2)], {}, **{"max_error": 1, **options})
