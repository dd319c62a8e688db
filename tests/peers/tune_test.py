"""Searches on real models."""

import mixprec
import models
import pytest
import torch
from mixprec.torch import apply, audit, tune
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


def test_overflows_are_found_and_mended(subtests):
    for fault in ("wo", "wi", "down_proj", "product"):
        with subtests.test(fault):
            model, family, _ = models.planted(fault, layers=4)
            calls = []
            model.register_forward_pre_hook(lambda *_, calls=calls: calls.append(1))
            result = tune(model, batches(family, 1, 2), FLOAT16, max_error=0.02)
            assert max(result.passes, len(calls) / 2) <= 30
            linear = [name for name, m in model.named_modules() if isinstance(m, nn.Linear)]
            dtypes = [result.policy.for_module(n).explain("cpu.dtype").value for n in linear]
            assert dtypes.count("float32") <= len(linear) / 5
            assert max(fresh_errors(model, family, result.policy.to_dict())) < 0.02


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
