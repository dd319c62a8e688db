"""A governed model under PyTorch's other tools: the compiler, export and copies."""

import copy
import io
import json

import mixprec
import mixprec.torch
import pytest
import torch
import transformers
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
    wide,
)
from torch import nn


def logits(model, batch):
    with torch.no_grad():
        return model(**batch).logits


def forward(model, batch):
    return {"logits": logits(model, batch)}


def assert_equal(ours, theirs):
    assert differing({"": ours}, {"": theirs}) == []


@pytest.mark.parametrize(
    "names",
    [["llama", "bert"], pytest.param(["mixtral", "gpt2", "t5", "vit"], marks=pytest.mark.slow)],
)
def test_it_compiles_as_one_graph_with_eager_results(names, subtests):
    for name in names:
        with subtests.test(name):
            model, batch = build(name, layers=1)
            with mixprec.torch.apply(model.eval(), rules(name)) as applied:
                compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
                # With stock autocast too, Mixtral's backward pass does not compile, and T5's
                # adds its gradients in another order.
                run = step if name not in ("mixtral", "t5") else forward
                ours = run(compiled, batch)
                assert applied.report().never_fired == []
                eager = run(model, batch)
            assert_equal(ours["logits"], eager["logits"])
            # A float32 module's gradients would be off by 2^-9 if they had run in bfloat16.
            for key in ours:
                error = (ours[key] - eager[key]).norm() / eager[key].norm().clamp_min(1e-6)
                assert error < 2**-12, key


def test_op_rules_and_16_bit_weights_compile_too():
    model, batch = build("llama", layers=1)
    policy = rules("llama")
    policy["modules"].append({"match": "mlp", "autocast.cpu.ops": {"linear": "fp32"}})
    with mixprec.torch.apply(model.bfloat16().eval(), policy) as applied:
        compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
        ours = logits(compiled, batch)
        assert applied.report().never_fired == []
        assert_equal(ours, logits(model, batch))


@pytest.mark.slow
def test_compiled_code_is_never_stale():
    model, x = nn.Sequential(nn.Linear(4, 4)), torch.ones(2, 4)
    compiled = torch.compile(model, fullgraph=True)
    dtypes = [compiled(x).dtype]
    for dtype in ["float16", "bfloat16", "float32"]:
        with mixprec.torch.apply(
            compiled, {**ENABLED, "modules": [{"match": "^0", "dtype": dtype}]}
        ):
            dtypes.append(compiled(x).dtype)
    dtypes.append(compiled(x).dtype)
    assert dtypes == [torch.float32, torch.float16, torch.bfloat16] + [torch.float32] * 2


def test_one_graph_is_refused_only_where_it_would_be_less_accurate():
    model, x = nn.Sequential(nn.Linear(4, 4)), torch.ones(4)
    stricter = {"fp32_precision": "tf32", "modules": [{"match": "0", "dtype": "float32"}]}
    with mixprec.torch.apply(model, stricter), pytest.raises(Exception, match="stricter precision"):
        torch.compile(model, fullgraph=True, backend="eager")(x)
    with mixprec.torch.apply(model, {"modules": [{"match": "0", "fp32_precision": "tf32"}]}):
        assert torch.compile(model, fullgraph=True, backend="eager")(x).shape == (4,)


@pytest.mark.slow
def test_it_exports(subtests):
    for name in FLOAT32:
        model, batch = build(name, layers=1)
        with mixprec.torch.apply(model.eval(), rules(name)):
            expected = logits(model, batch)
            kinds = [False, True] if name == "llama" else [False]
            programs = [torch.export.export(model, (), batch, strict=one) for one in kinds]
        for program in programs:
            with subtests.test(name):
                assert_equal(logits(program.module(), batch), expected)


def test_copies_pickles_and_saved_models(shell, subtests):
    for name in FLOAT32:
        with subtests.test(name):
            model, batch = build(name)
            kind, keys = type(model), list(model.state_dict())
            plain = logits(model.eval(), batch)
            with BFLOAT16():
                expected = logits(by_hand(build(name)[0].eval(), name), batch)
            with mixprec.torch.apply(model, rules(name)):
                assert list(model.state_dict()) == keys
                torch.save(model, saved := io.BytesIO())
                copies = [copy.deepcopy(model)]
                model.save_pretrained(shell.folder / name)
            assert type(model) is kind
            copies.append(torch.load(io.BytesIO(saved.getvalue()), weights_only=False))
            for one in copies:
                assert_equal(logits(one, batch), expected)
                mixprec.torch.remove(one)
                assert_equal(logits(one, batch), plain)
            config = json.loads((shell.folder / name / "config.json").read_text())
            assert config["architectures"] == [kind.__name__]
            assert_equal(logits(kind.from_pretrained(shell.folder / name), batch), plain)
            names = shell.json(
                "modules",
                shell.write("p.json", rules(name)),
                "--names",
                shell.folder / name / "model.safetensors",
            )
            assert "float32" in [one["dtype"] for one in names["modules"].values()]


def test_checkpoints_compile_as_one_graph_with_16_bit_weights():
    model, batch = build("gpt2", layers=1, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
    with mixprec.torch.apply(checkpoint(model, False), wide("attn", "mlp.c_fc", region="bfloat16")):
        compiled = torch.compile(model.bfloat16(), fullgraph=True, backend="aot_eager")
        assert_equal(step(compiled, batch)["logits"], step(model, batch)["logits"])


@pytest.mark.parametrize("region", [pytest.param(None, marks=pytest.mark.slow), "bfloat16"])
def test_a_static_cache_compiles_as_one_graph(region):
    def tokens(run):
        cache = transformers.StaticCache(model.config, max_cache_len=8)
        cache.early_initialization(2, 2, 8, torch.bfloat16, torch.device("cpu"))
        steps = batch["input_ids"][:, :2].split(1, 1)
        return torch.cat([logits(run, {"input_ids": x, "past_key_values": cache}) for x in steps])

    model, batch = build("llama")
    with mixprec.torch.apply(model.eval(), wide(*FLOAT32["llama"][0], region=region)):
        compiled = torch.compile(model.bfloat16(), fullgraph=True, backend="aot_eager")
        assert_equal(tokens(compiled), tokens(model))


@pytest.mark.parametrize("region", [pytest.param(None, marks=pytest.mark.slow), "bfloat16"])
def test_graph_breaks_and_compiled_blocks_keep_the_policy(region):
    class Breaks(nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            torch._dynamo.graph_break()
            self.last = y @ self.weight
            return self.last

    def counting(graph, inputs):
        graphs.append(str(graph.graph))
        return graph

    model, x = chain(**{name: Breaks(8, 8) for name in "abc"})
    with mixprec.torch.apply(model, wide("b", region=region)):
        expected = model.bfloat16()(x.bfloat16()), model.b.last
        for compiled in [model], model:
            graphs = []
            torch.compiler.reset()
            for one in compiled:
                one.compile(backend=counting)
            assert_equal(model(x.bfloat16()), expected[0])
            assert_equal(model.b.last, expected[1])
            assert sum("matmul" in one for one in graphs) >= 2


def test_blocks_that_are_compiled_one_by_one_have_their_own_rules():
    model, x = chain(**{f"block{i}": chain()[0] for i in range(6)})
    rules = [
        {"match": f"block{i}.b", "dtype": one} for i, one in enumerate(["float32", "float16"] * 2)
    ]
    with mixprec.torch.apply(model, {"dtype": "bfloat16", "modules": rules}):
        expected = model(x)
        for block in model:
            block.compile(fullgraph=True, backend="aot_eager")
        assert_equal(model(x), expected)


def test_an_exported_program_has_the_casts_for_a_16_bit_norm():
    model, x = chain(a=nn.Linear(8, 8), norm=nn.LayerNorm(8))
    with mixprec.torch.apply(model.bfloat16(), wide("a", region="bfloat16")):
        expected, program = model(x), torch.export.export(model, (x,))
        saved = copy.deepcopy(program.module())
    assert_equal(saved(x), expected)
