"""Recipes in Python, and simulations of real models."""

import copy
import re

import mixprec
import mixprec.torch
import ml_dtypes
import models
import numpy as np
import pytest
import torch
from mixprec import numerics
from torch import nn

AUTOCAST = {"autocast": {"cuda": {"enabled": True, "dtype": "bfloat16"}}}
FP8 = {**AUTOCAST, "recipe": "fp8"}


def error(got, exact):
    return float((got.detach().double() - exact.double()).norm() / exact.double().norm())


def through(x, dtype):
    """Per-tensor scaling, with PyTorch's own cast."""
    scale = torch.finfo(dtype).max / x.detach().float().abs().max()
    return (x.detach().float() * scale).to(dtype).double() / scale


def test_any_layout_gives_what_ml_dtypes_gives():
    x = np.random.default_rng(1).standard_normal((3, 2, 128), np.float32)[:, ::-1, ::2]
    x.flags.writeable = False
    got = numerics.quantize(x, "float8_e4m3fn", "mx_rceil")
    blocks = x.reshape(3, 2, 2, 32)
    scales = 2 ** np.ceil(np.log2(abs(blocks).max(-1, keepdims=True) / 448))
    codes = (blocks / scales).astype(ml_dtypes.float8_e4m3fn)
    np.testing.assert_array_equal(got.scales, np.log2(scales[..., 0]) + 127)
    np.testing.assert_array_equal(got.codes, codes.view(np.uint8).reshape(x.shape))
    np.testing.assert_array_equal(got.dequantize(), (codes * scales).reshape(x.shape))


def test_empty_arrays_and_scalars():
    for shape in [(0,), (0, 32), (4, 0), ()]:
        for scaling in ("tensor", "row", "block128x128", "mx_floor"):
            x = np.full(shape, 2, np.float32)
            np.testing.assert_array_equal(numerics.quantize(x, "f8e5m2", scaling).dequantize(), x)
    assert numerics.matmul(np.ones((2, 0)), np.ones((0, 3)), "mxfp8").sum() == 0


def test_bad_input(subtests):
    ones = np.ones((2, 2))
    for cause, call in {
        "real numbers": lambda: numerics.quantize(["a"], "float8_e4m3fn", "row"),
        "mx_rceil": lambda: numerics.quantize(ones, "float8_e4m3fn", "mx_rcel"),
        "float4_e2m1fn": lambda: numerics.quantize(ones, "float8_e4m3fn", "nvfp4"),
        "recipe such as": lambda: numerics.matmul(ones, ones, "mxfp9"),
        "sm_80 has no": lambda: numerics.matmul(ones, ones, "fp8", hardware="sm_80"),
        "inner": lambda: numerics.matmul(ones, np.ones((3, 2)), "fp8"),
    }.items():
        with subtests.test(cause), pytest.raises(mixprec.Error, match=cause):
            call()


def test_fast_accumulation_stops_where_hopper_does():
    a = np.ones((1, 65536))
    assert round(numerics.matmul(a, a.T, "fp8", hardware="sm_90").item()) == 65536
    fast = {"name": "fp8", "fast_accumulation": True}
    assert numerics.matmul(a, a.T, fast, hardware="sm_90").item() < 30000
    assert {"fp8", "mxfp8"} & {*numerics.accuracy(a, a.T, hardware="sm_90")} == {"fp8"}


def test_a_policy_says_what_runs():
    decision = mixprec.Policy(FP8).recipe("gfx942", (0, 768, 768))
    assert decision.formats["grad"] == ("float8_e5m2fnuz", "tensor", (0, 0), "float32")
    decision = mixprec.Policy(FP8).recipe("sm_90", (0, 768, 2))
    assert (decision.runs, decision.dtype) == (False, "bfloat16")


def test_all_three_products_use_the_recipe():
    torch.manual_seed(1)
    conv = models.transformers.pytorch_utils.Conv1D(48, 64)
    nn.init.normal_(conv.bias)
    for layer, as_linear in [(nn.Linear(64, 48), lambda w: w), (conv, torch.t)]:
        x, grad = torch.randn(32, 64, requires_grad=True), torch.randn(32, 48).bfloat16()
        with mixprec.torch.apply(layer, FP8, simulate="sm_90"):
            y = layer(x)
            y.backward(grad)
        x8, w8 = (through(t, torch.float8_e4m3fn) for t in (x, as_linear(layer.weight)))
        g8 = through(grad, torch.float8_e5m2)
        assert y.dtype == torch.bfloat16
        # fp8 itself is off by 3e-2. What is left here is the rounding of results to bfloat16.
        assert error(y, x8 @ w8.T + layer.bias.detach()) < 3e-3
        assert error(x.grad, g8 @ w8) < 3e-3
        assert error(as_linear(layer.weight.grad), g8.T @ x8) < 3e-3
        assert error(layer.bias.grad, grad.double().sum(0)) < 5e-3


def test_tf32_is_the_chips_and_no_flag_changes():
    layer, x = nn.Linear(64, 8, bias=False), torch.randn(1, 64)
    flags = mixprec.torch.read_flags()
    for chip, algorithm in [("sm_80", "tf32"), ("sm_70", "ieee"), ("gfx942", "tf32")]:
        with mixprec.torch.apply(layer, {"fp32_precision": "tf32"}, simulate=chip):
            assert mixprec.torch.read_flags() == flags
            want = numerics.matmul(x, layer.weight.detach().T, algorithm, hardware=chip)
            np.testing.assert_array_equal(layer(x).detach(), want)


def test_real_models_in_float32_and_in_fp8(subtests):
    for name in ("llama", "gpt2", "bert", "t5", "vit", "mixtral"):
        with subtests.test(name):
            model, batch = models.build(name)
            exact = models.step(model, batch)
            with mixprec.torch.apply(model, {"fp32_precision": "ieee"}, simulate="sm_90"):
                assert error(models.step(model, batch)["logits"], exact["logits"]) < 1e-5
            with mixprec.torch.apply(model, FP8, simulate="sm_90") as applied:
                got = models.step(model, batch)
            assert 8e-3 < error(got["logits"], exact["logits"]) < 0.3
            assert error(got["gradient 0"], exact["gradient 0"]) < 0.5
            linear = {
                n for n, m in model.named_modules() if type(m).__name__ in ("Linear", "Conv1D")
            }
            assert linear <= applied.report().simulated.keys()
            assert applied.report().not_simulated == {}
            assert re.search("simulated bfloat16: .*(attn|ttention)", str(applied.report()))
            assert models.differing(models.step(model, batch), exact) == []


def test_rules_and_shapes_choose_each_layers_arithmetic():
    model, batch = models.build("llama", vocab_size=100)
    rules = [
        {"match": "layers.0.mlp", "dtype": "float32"},
        {"match": "q_proj", "recipe": "none"},
        {"match": "k_proj", "autocast": {"cuda": {"ops": {"linear": "lower_precision_fp"}}}},
        {"match": "v_proj", "autocast": {"cuda": {"ops": {"linear": "fp32"}}}},
    ]
    policy = {**FP8, "fp32_precision": "tf32", "modules": rules}
    with mixprec.torch.apply(model, policy, simulate="sm_90") as applied:
        plain = models.step(model, batch)
        again = models.step(models.checkpoint(copy.deepcopy(model), False), batch)
    assert models.differing(plain, again) == []
    ran = applied.report().simulated
    first = [
        ran[f"model.layers.0.{n}_proj"]["forward"]
        for n in ("mlp.up", *(f"self_attn.{c}" for c in "qkv"))
    ]
    assert first == ["ieee", "bfloat16", "fp8", "tf32"]
    assert re.search("bfloat16 .*100 is no multiple of 16", ran["lm_head"]["forward"])


def test_without_a_simulation_no_recipe_is_pretended():
    model, batch = models.build("gpt2")
    with mixprec.torch.apply(model, models.ENABLED):
        plain = models.step(model, batch)
    policy = {**models.ENABLED, "modules": [{"match": "h.0.mlp", "recipe": "mxfp8"}]}
    with (
        pytest.warns(mixprec.PolicyWarning, match=r"no kernels for recipes \(2 module"),
        mixprec.torch.apply(model, policy) as applied,
    ):
        assert models.differing(models.step(model, batch), plain) == []
    assert applied.report().recipes_not_run["transformer.h.0.mlp.c_fc"] == "mxfp8"


def test_filters_apply_rules_and_shapes():
    model, _ = models.build("llama", layers=1)
    policy = {
        "recipe": "mxfp8",
        "modules": [{"match": "mlp", "recipe": "fp8"}, {"match": "lm_head", "recipe": "none"}],
    }

    def passed(chip, **options):
        filters = mixprec.torch.recipe_filters(policy, chip, **options)
        return {
            recipe: "".join(n.split(".")[-1][0] for n, m in model.named_modules() if takes(m, n))
            for recipe, takes in filters.items()
        }

    # k_proj and v_proj have 16 outputs, which is half a block for their input's gradient.
    assert passed("sm_100") == {"mxfp8": "qo", "fp8": "gud"}
    assert passed("sm_100", training=False)["mxfp8"] == "qkvo"
    assert passed("sm_90") == {"mxfp8": "", "fp8": "gud"}


def test_a_models_own_lists():
    model, _ = models.build("t5")
    model.config.quantization_config = {"modules_to_not_convert": ["lm_head", "absent"]}
    policy, not_carried = mixprec.import_skip_lists(model)
    assert [rule["match"] for rule in policy.to_dict()["modules"]] == ["lm_head", "wo"]
    assert re.search("absent.*names no module", not_carried[0])


def test_the_digits_example():
    example, *trained = models.digits()
    results = example["compare"](*trained)
    errors = [results[name][1] for name in ("float32", "tf32", "bfloat16", "mxfp8", "nvfp4")]
    assert errors == sorted(errors)
    assert min(accuracy for accuracy, _ in results.values()) > 0.8
