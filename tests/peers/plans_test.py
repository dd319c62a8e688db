"""Plans and findings in Python, and what `apply` makes of them."""

import copy
import pickle
import re
import sys

import mixprec
import mixprec.torch
import pytest
import torch
from mixprec import Policy
from support import BUILD, ROOT
from torch import nn

pytestmark = pytest.mark.filterwarnings("error::mixprec.PolicyWarning")


def two_layers():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 32)), torch.randn(16, 32)


def test_the_stub_is_the_generated_one(shell):
    source = ROOT / "src/python"
    options = ["-i", BUILD / "python/mixprec", "-p", source / "stub_patterns.txt", "-o", "new.pyi"]
    shell.run(sys.executable, "-m", "nanobind.stubgen", "-m", "_core", *options)
    stub = (source / "mixprec/_core.pyi").read_text()
    assert (shell.folder / "new.pyi").read_text() == stub, "run ./dev stub"
    called = re.sub(r"\.setter\n.*", "", stub)  # Nobody sees the argument of an assignment.
    assert not re.search(r"\barg\d*:", called), "an argument has no name"


def test_a_plan_is_records_with_names():
    policy = Policy({"dtype": "float16", "modules": [{"match": ["a.{-1}", "c"], "dtype": "f32"}]})
    plan = policy.resolve(["a.0", "a.1", "b"], device="cpu")
    assert (plan["a.0"].region, plan["a.0"].rules) == (("narrow", "float16"), [])
    assert (plan["a.1"].region.state, plan["a.1"].storage) == ("full_precision", "float32")
    (finding,) = plan.findings
    assert (finding.kind, finding.rule, finding.is_warning) == ("dead_pattern", 0, True)
    assert repr(finding).startswith("Finding(kind='dead_pattern', message=")
    assert pickle.loads(pickle.dumps(finding)).message == finding.message
    with pytest.raises(mixprec.Error, match="unknown device"):
        policy.resolve(device="gpu0")


def test_a_declared_chip_belongs_to_its_policy():
    one, other = (
        Policy(
            {"declare": {"hardware": {"mine": {"base": base}}}, "dtype": "bf16", "recipe": "fp8"}
        )
        for base in ("sm_90", "sm_80")
    )
    assert (one.recipe("mine").runs, other.recipe("mine").runs) == (True, False)
    assert mixprec.hardware("mine", one)["tensor_core"] == "hopper"
    assert "mine" not in mixprec.hardware_names()
    with mixprec.scoped_policy(other):
        assert mixprec.hardware("mine")["tensor_core"] == "ampere"


def test_a_setting_without_effect_is_reported():
    model, x = two_layers()
    for policy, chip in ({"autocast.cpu.dtype": "bf16"}, None), ({"recipe": "nvfp4"}, "B200"):
        with mixprec.torch.apply(model, policy, simulate=chip) as applied:
            assert model(x).dtype is torch.float32
        assert [one.kind for one in applied.report().findings] == ["autocast_off"]
        assert "no effect unless the caller opens a region" in str(applied.report())


def test_a_top_level_float32_computes_a_16_bit_model_in_float32():
    model, x = two_layers()
    expected = copy.deepcopy(model.bfloat16()).float()(x.bfloat16().float())
    with mixprec.torch.apply(model, {"dtype": "float32"}):
        assert torch.equal(model(x.bfloat16()), expected)


def test_float32_sums_reach_pytorchs_flags():
    model, _ = two_layers()
    lax = {"accumulation": {"cuda.matmul.allow_fp16_accumulation": True}}
    matmul = torch.backends.cuda.matmul
    for later, allowed in (
        ({}, True),
        ({"accumulation": "float32"}, False),
        ({"dtype": "f32"}, False),
    ):
        with mixprec.torch.apply(model, Policy(lax, later)):
            assert matmul.allow_fp16_accumulation is allowed
            assert matmul.allow_bf16_reduced_precision_reduction is allowed


def test_an_fp8_rule_for_linear_layers_is_the_scaled_recipe():
    model, x = two_layers()
    with pytest.warns(mixprec.PolicyWarning, match="means the scaled recipe fp8"):
        by_rule = Policy({"dtype": "bfloat16", "autocast.cuda.ops.linear": "float8_e4m3fn"})
    results = []
    for policy in by_rule, {"dtype": "bfloat16", "recipe": "fp8"}:
        with mixprec.torch.apply(model, policy, simulate="H100"):
            results.append(model(x * 1e4))  # Far above e4m3's 448.
    assert torch.equal(*results) and results[0].isfinite().all()


def test_a_simulation_gives_each_product_its_own_arithmetic():
    model, x = two_layers()
    policy = {"dtype": "bfloat16", "recipe": {"name": "mxfp8", "input_grad": "none"}}
    with mixprec.torch.apply(model, policy, simulate="B200") as applied:
        model(torch.cat([x, x])).sum().backward()
    ran = applied.report().simulated["1"]
    assert (ran["input_grad"], ran["weight_grad"]) == ("bfloat16", "mxfp8 input_grad=none")


def test_filters_leave_out_what_torch_refuses():
    model, _ = two_layers()
    rules = [{"match": "{-1}", "recipe": "torchao_tensorwise"}]
    with pytest.warns(
        mixprec.PolicyWarning, match="_scaled_mm has no fp6|no filter passes 0,"
    ) as said:
        filters = mixprec.torch.recipe_filters(
            {"recipe": "mxfp6", "modules": rules}, "B200", model=model
        )
    assert len(said) == 2 and not filters["mxfp6"](model[0], "0")
    assert [filters["torchao_tensorwise"](model[i], str(i)) for i in (0, 1)] == [False, True]


def test_a_float32_module_keeps_the_containers_that_it_is_given():
    class Appends(nn.Module):
        def forward(self, x, log):
            log.append(x)

    model, log = Appends(), [torch.ones(1)]
    with mixprec.torch.apply(model, {"dtype": "float32"}):
        model(torch.ones(1).half(), log=log)
    assert [x.dtype for x in log] == [torch.float32] * 2
