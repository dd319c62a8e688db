"""mixprec.torch.apply on real models, against stock autocast and against edits made by hand."""

import contextlib
import functools
import itertools
import re
import warnings

import mixprec
import mixprec.torch
import pytest
import torch
from models import (
    BFLOAT16,
    ENABLED,
    FLOAT32,
    build,
    by_hand,
    chain,
    checkpoint,
    differing,
    rules,
    step,
    torch_state,
)
from torch import nn
from torch.utils._pytree import tree_map_only

pytestmark = pytest.mark.filterwarnings("error::mixprec.PolicyWarning")


def test_without_rules_it_is_stock_autocast(subtests):
    for name, dtype in itertools.product(FLOAT32, [torch.bfloat16, torch.float16]):
        with subtests.test(f"{name} {dtype}"):
            model, batch = build(name)
            stock = step(model, batch, functools.partial(torch.autocast, "cpu", dtype))
            with mixprec.torch.apply(model, {"autocast.cpu": {"enabled": True, "dtype": dtype}}):
                assert differing(step(model, batch), stock) == []
            with mixprec.torch.apply(model, {"autocast.cpu.dtype": dtype}):
                ours = step(model, batch, functools.partial(torch.autocast, "cpu"))
            assert differing(ours, stock) == []


def test_with_rules_it_is_the_edit_made_by_hand(subtests):
    for name, reentrant in itertools.product(FLOAT32, [None, False, True]):
        with subtests.test(f"{name} checkpointing={reentrant}"):
            edited, batch = build(name)
            checkpoint(edited, reentrant)
            stock = step(edited, batch, BFLOAT16)
            expected = step(by_hand(edited, name), batch, BFLOAT16)
            assert "logits" in differing(expected, stock)
            model = checkpoint(build(name)[0], reentrant)
            with mixprec.torch.apply(model, rules(name)) as applied:
                assert differing(step(model, batch), expected) == []
                assert applied.report().never_fired == []
            assert differing(step(model, batch, BFLOAT16), stock) == []


def test_a_rule_above_a_checkpoint_reaches_the_recomputation():
    policy = {
        **ENABLED,
        "modules": [
            {"match": "^model", "dtype": "float32", "autocast.cpu.ops.silu": "float16"},
            {"match": "layers.1.self_attn", "dtype": "float16"},
        ],
    }
    results = []
    for reentrant in [None, False, True]:
        model, batch = build("llama")
        with mixprec.torch.apply(checkpoint(model, reentrant), policy):
            dtypes = {}
            for name, module in model.named_modules():
                module.register_forward_hook(
                    lambda _, x, y, name=name, found=dtypes: found.update({name: y})
                )
            results.append(step(model, batch))
        found = [
            dtypes[f"model.layers.{name}"].dtype
            for name in ["0.self_attn.q_proj", "1.self_attn.q_proj", "1.mlp.act_fn"]
        ]
        assert found == [torch.float32, torch.float16, torch.float16]
    assert [differing(one, results[0]) for one in results[1:]] == [[], []]


def test_op_rules_equal_casts_made_by_hand():
    for reentrant in [None, False, True]:
        edited, batch = build("llama")
        for name, module in edited.named_modules():
            if "mlp." in name and isinstance(module, nn.Linear):
                module.forward = torch.autocast("cpu", enabled=False)(
                    lambda x, own=module: nn.functional.linear(x.float(), own.weight)
                )
        expected = step(checkpoint(edited, reentrant), batch, BFLOAT16)
        model = checkpoint(build("llama")[0], reentrant)
        policy = {**ENABLED, "modules": [{"match": "mlp", "autocast.cpu.ops.linear": "fp32"}]}
        with mixprec.torch.apply(model, policy):
            assert differing(step(model, batch), expected) == []


def test_an_op_rule_that_never_fires_is_reported():
    model, batch = build("gpt2")
    ops = {"linear": "fp32", "addmm": "float16"}
    policy = {**ENABLED, "modules": [{"match": "mlp", "autocast.cpu.ops": ops}]}
    with mixprec.torch.apply(model, policy) as applied:
        model(**batch)
        (line,) = applied.report().never_fired
    assert re.search(r"^linear = fp32 on cpu, from file <dict>, module rule 0 \(mlp\)", line)


def test_weights_stored_in_16_bits(subtests):
    for name, on, reentrant in itertools.product(FLOAT32, [True, False], [None, True]):
        with subtests.test(f"{name} autocast={on} checkpointing={reentrant}"):
            model, batch = build(name)
            checkpoint(model.bfloat16(), reentrant)
            batch = tree_map_only(
                torch.Tensor, lambda x: x.bfloat16() if x.is_floating_point() else x, batch
            )
            stored = {name: x.clone() for name, x in model.state_dict().items()}
            policy = {**rules(name), "autocast": {"cpu": {"enabled": on}}}
            warnings.filterwarnings("ignore", "buffers were already")
            seen = {}
            head = model.get_output_embeddings() or model.classifier
            head.register_forward_hook(lambda _, x, y, found=seen: found.update(x=x[0], y=y))
            with mixprec.torch.apply(model, policy):
                result = step(model, batch)
            bias = None if head.bias is None else head.bias.float()
            exact = nn.functional.linear(seen["x"].float(), head.weight.float(), bias)
            assert torch.equal(result["logits"], exact)
            assert differing(model.state_dict(), stored) == []
            assert all(x.isfinite().all() for x in result.values())


def test_generate_runs_the_encoder_under_autocast_too():
    model, batch = build("t5")
    dtypes = set()
    model.encoder.block[0].layer[1].DenseReluDense.wi.register_forward_hook(
        lambda _, x, y: dtypes.add(y.dtype)
    )
    with mixprec.torch.apply(model.eval(), rules("t5")):
        model.generate(batch["input_ids"], max_new_tokens=2)
    assert dtypes == {torch.bfloat16}


def test_ctrl_c_leaks_nothing():
    def interrupt(*_):
        raise KeyboardInterrupt

    model, batch = build("llama")
    policy = {**rules("llama"), "fp32_precision": "tf32", "autocast.cpu.ops.silu": "fp32"}
    with mixprec.torch.apply(model, policy):
        before, expected = torch_state(), step(model, batch)
        q_proj = model.model.layers[0].self_attn.q_proj
        with q_proj.register_forward_hook(interrupt), pytest.raises(KeyboardInterrupt):
            model(**batch)
        assert torch_state() == before
        assert differing(step(model, batch), expected) == []


def with_rule(match, **settings):
    return {**ENABLED, "modules": [{"match": match, **settings}]}


def test_backward_inside_a_region_keeps_a_float32_module_exact():
    model, x = chain()
    gradients = []
    with mixprec.torch.apply(model, with_rule("b", dtype="float32")):
        for region in [contextlib.nullcontext, BFLOAT16]:
            model.zero_grad()
            with region():
                model(x).square().sum().backward()
            gradients.append(model.b.weight.grad.clone())
    assert torch.equal(*gradients)


def test_a_shared_module_has_both_of_its_names():
    shared = nn.Linear(8, 8)
    model, x = chain(a=shared, b=shared)
    with pytest.warns(mixprec.PolicyWarning, match="a and b, which are one module"):
        applied = mixprec.torch.apply(model, with_rule("b", dtype="float32"))
    with applied:
        assert model(x).dtype == torch.float32


def test_one_weight_in_two_dtypes():
    model, x = chain()
    model.b.weight = model.a.weight
    with mixprec.torch.apply(model, with_rule("b", dtype="float16")):
        assert model(x).dtype == torch.float16


def test_a_modules_dtype_switches_autocast_neither_on_nor_off():
    model, x = chain()
    with mixprec.torch.apply(model, {"modules": [{"match": "b", "dtype": "float16"}]}):
        assert model(x).dtype == torch.float32
        with torch.autocast("cpu", torch.float32, enabled=False):
            assert model(x).dtype == torch.float32
        with BFLOAT16():
            assert model(x).dtype == torch.float16
    policy = {"modules": [{"match": "b", "autocast.cpu.enabled": True}]}
    with mixprec.torch.apply(model, policy):
        assert [model.a(x).dtype, model(x).dtype] == [torch.float32, torch.bfloat16]


def test_a_modules_dtype_ends_a_fixed_dtype():
    model, x = chain()
    policy = {**with_rule("b", dtype="bfloat16"), "autocast.cpu.ops.linear": "float16"}
    with mixprec.torch.apply(model, policy), BFLOAT16():
        assert [model.a(x).dtype, model(x).dtype] == [torch.float16, torch.bfloat16]


def test_op_rules_reach_overloads_and_the_inside_of_python_functions():
    class Calls(nn.Module):
        def __init__(self):
            super().__init__()
            self.attention = nn.MultiheadAttention(8, 2)

        def forward(self, x):
            half = x.bfloat16()
            found = [
                self.attention(x, x, x)[0],
                half.sum(),
                half.sum(0),
                x @ x.T,
                half.softmax(0),
            ]
            return [one.dtype for one in found] + [half.clone().exp_().dtype]

    model, x = chain(calls=Calls())
    ops = {"linear": "fp32", "sum.dim_IntList": "fp32", "matmul": "float16", "exp": "fp32"}
    ops["softmax.int"] = "fp32_set_opt_dtype"
    with mixprec.torch.apply(model, {"autocast.cpu": {"enabled": True, "ops": ops}}):
        names = [str(dtype).removeprefix("torch.") for dtype in model(x)]
    assert names == ["float32", "bfloat16", "float32", "float16", "float32", "bfloat16"]
    policy = {"autocast.cpu": {"enabled": True, "ops.matmul": "banned"}}
    with (
        mixprec.torch.apply(model, policy),
        pytest.raises(mixprec.Error, match="matmul.* is banned"),
    ):
        model(x)


def test_a_module_with_its_own_forward_or_a_later_subclass():
    model, x = chain()
    model.b.forward = functools.partial(nn.Linear.forward, model.b)
    with mixprec.torch.apply(model, with_rule(["a", "b"], dtype="float32")):
        nn.utils.parametrizations.weight_norm(model.a)
        assert model(x).dtype == torch.float32
    with BFLOAT16():
        assert [model.a(x).dtype, model.b(x).dtype] == [torch.bfloat16] * 2


def test_a_hardware_section_applies_for_the_models_chip():
    model, x = chain()
    sections = {
        "host": with_rule("b", dtype="float16"),
        "sm_90": with_rule("b", dtype="float32"),
    }
    with mixprec.torch.apply(model, {"hardware": sections}):
        assert model(x).dtype == torch.float16


def test_nothing_is_dropped_in_silence():
    model, batch = build("llama")
    policy = {
        "fp32_precision": {"cuda.matmul": "bf16x3"},
        "autocast": {"cpu": {"enabled": True, "ops": {"exp": "float8_e4m3"}}},
        "modules": [
            {"match": "lm_haed", "dtype": "float32"},
            {"match": "mlp.up_proj", "dtype": "float16"},
            {"match": "mlp", "dtype": "bfloat16"},
        ],
    }
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        applied = mixprec.torch.apply(model, policy)
    with applied:
        assert "module rule 2: none of its modules" in str(applied.report())
        model(**batch)
        report = applied.report()
    assert [one.filename for one in heard] == [__file__] * 3
    assert report.modules["model.layers.1.mlp.up_proj"] == [2]
    assert report.modules["lm_head"] == []
    assert str(report).splitlines()[2:] == [
        "rule 2 (mlp): model.layers.0.mlp, model.layers.1.mlp",
        'never fired: module rule 0: "lm_haed" matches no module (did you mean "lm_head"?)',
        "never fired: module rule 1 never wins: later rules override all that it sets",
        "not held: the op rule exp = float8_e4m3 on cpu, from file <dict>",
        "not held: fp32_precision.cuda.matmul = bf16x3",
        "the float32 precision of cuda has no effect where mkldnn runs",
    ]


def test_bad_input_changes_nothing():
    model, _ = chain()
    before = torch_state()
    for target, policy, message in [
        (model, with_rule("re:.*b$", dtype="float32"), 'write "b"'),
        (model, with_rule("b"), "sets nothing"),
        (model, 3, "a Policy, a dict or the path"),
        (ENABLED, model, "a torch.nn.Module"),
    ]:
        with pytest.raises(mixprec.Error, match=message):
            mixprec.torch.apply(target, policy)
    misspelt = {**with_rule("c", dtype="float32"), "fp32_precision": "tf32"}
    with pytest.raises(mixprec.PolicyWarning):
        mixprec.torch.apply(model, misspelt)
    for policy in [{}, ENABLED]:
        with mixprec.torch.apply(model, policy):
            for again in [model, model.a, nn.Sequential(model)]:
                with pytest.raises(mixprec.Error, match=r"remove\(\)"):
                    mixprec.torch.apply(again, {})
    assert (type(model), torch_state()) == (nn.Sequential, before)
