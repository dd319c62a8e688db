"""The configs for torchao, run by torchao."""

import copy

import mixprec.numerics
import pytest
import torch
import transformers
from mixprec.torch import apply, recipe_filters, torchao_config, torchao_training_configs
from torch import nn
from torchao.float8 import Float8LinearConfig, convert_to_float8_training
from torchao.quantization import quantize_


def chain(dtype=torch.float32):
    torch.manual_seed(1)
    return nn.Sequential(*(nn.Linear(128, 128, bias=False) for _ in range(3))).to(dtype)


def error(got, exact):
    return float((got.double() - exact.double()).norm() / exact.double().norm())


@pytest.mark.parametrize(
    "recipe",
    [
        "int8",
        "int8_weights",
        "int4_weights",
        "fp8_weights",
        "fp8_rowwise_weights",
        "nvfp4_weights",
        "mxfp8",
        "mxfp4",
    ],
)
@torch.no_grad()
def test_it_computes_what_the_simulation_does(recipe):
    model, x = chain(torch.bfloat16), torch.randn(32, 128).bfloat16()
    policy = {"dtype": "bfloat16", "modules": [{"match": "0", "recipe": recipe}]}
    exact, theirs = x.double() @ model[0].weight.double().T, copy.deepcopy(model)
    quantize_(theirs, torchao_config(theirs, policy, emulate=True), filter_fn=None)
    assert [type(one.weight) is nn.Parameter for one in theirs] == [False, True, True]
    with apply(model, policy, simulate="sm_100"):
        assert error(theirs[0](x), exact) == pytest.approx(error(model[0](x), exact), 0.15)


def test_int8_on_a_chip_is_pytorchs_product_of_integers():
    a, b = torch.randn(2, 32, 64).numpy()
    left, right = (mixprec.numerics.quantize(x, "int8", "row") for x in (a, b))
    sums = torch._int_mm(
        *(torch.from_numpy(x).view(torch.int8) for x in (left.codes, right.codes.T))
    )
    got = mixprec.numerics.matmul(a, b.T, "int8", hardware="A100")
    assert got == pytest.approx(sums.numpy() * left.scales * right.scales.T, 1e-6)
    assert (
        mixprec.Policy({"dtype": "float16", "recipe": "int8"}).recipe("V100").reason
        == "sm_70 has no int8"
    )
    assert mixprec.Policy({"dtype": "float16", "recipe": "te_nvfp4_weights"}).recipe("V100").runs


def test_recipes_that_need_a_gpu_are_only_configured():
    for recipe, kind in {
        "fp8": "PerTensor",
        "fp8_rowwise": "PerRow",
        "fp8_blockwise": "PerBlock",
    }.items():
        config = torchao_config(chain(), {"recipe": recipe}).fqn_to_config["2"]
        assert [type(one).__name__ for one in config.granularity] == [kind, kind]
    assert "NVFP4Dynamic" in repr(torchao_config(chain(), {"recipe": "nvfp4"}))
    with pytest.raises(mixprec.Error, match="torchao has no such format.*fits is mxfp8"):
        torchao_config(chain(), {"recipe": "mxfp6"})


def odd_layers():
    experts = nn.Module()
    experts.down_proj = nn.Parameter(torch.ones(2, 32, 32))
    layers = {"good": nn.Linear(32, 32), "odd": nn.Linear(32, 10), "experts": experts}
    return nn.ModuleDict(
        layers | {"attention": nn.MultiheadAttention(32, 2), "conv": transformers.Conv1D(32, 32)}
    )


def test_a_layer_that_torchao_would_skip_is_listed():
    with pytest.warns(mixprec.PolicyWarning) as said:
        assert list(torchao_config(odd_layers(), {"recipe": "fp8_rowwise"}).fqn_to_config) == [
            "good"
        ]
    first, second = sorted(str(one.message) for one in said)
    assert (
        "no plain nn.Linear" in first
        and "4 module(s)" in first
        and "10 is no multiple of 16" in second
    )
    model = odd_layers()
    with pytest.warns(
        mixprec.PolicyWarning, match="odd, experts, attention, attention.out_proj, conv,"
    ):
        passes = recipe_filters({"recipe": "fp8"}, "H100", model=model)["fp8"]
    assert [name for name, module in model.named_modules() if passes(module, name)] == ["good"]


@pytest.mark.parametrize("name", ["tensorwise", "rowwise", "rowwise_with_gw_hp"])
def test_float8_training(name):
    policy = {
        "dtype": "bfloat16",
        "recipe": f"torchao_{name}",
        "modules": [{"match": "2", "recipe": "none"}],
    }
    ours, theirs, x = chain(), chain(), torch.randn(32, 128)
    for one in torchao_training_configs(ours, policy, "H100", emulate=True):
        convert_to_float8_training(ours, **one._asdict())
    own = Float8LinearConfig.from_recipe_name(name)
    object.__setattr__(own, "emulate", True)
    convert_to_float8_training(theirs, config=own, module_filter_fn=lambda _, name: name != "2")
    assert [type(one) for one in ours] == [type(one) for one in theirs]
    for model in ours, theirs:
        model(x).square().sum().backward()
    assert all(torch.equal(a.weight.grad, b.weight.grad) for a, b in zip(ours, theirs, strict=True))
    with pytest.raises(mixprec.Error, match="has no recipe mxfp8"):
        torchao_training_configs(ours, {"recipe": "mxfp8"}, "B200")
