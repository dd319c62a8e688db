"""Storage under mixprec.torch.apply, and the state that a float32 module keeps."""

import copy
import gc
import warnings
import weakref

import mixprec
import mixprec.torch
import pytest
import torch
from families import CachedAttention
from models import build, chain, wide
from torch import nn

F32, BF16, F16 = torch.float32, torch.bfloat16, torch.float16

pytestmark = pytest.mark.filterwarnings("error::mixprec.PolicyWarning")


def dtypes(module):
    return {x.dtype for x in module.state_dict().values() if x.is_floating_point()}


def test_a_float32_module_keeps_its_values_through_every_cast():
    model, _ = chain(a=nn.Linear(8, 8), b=nn.BatchNorm1d(8), c=nn.Conv2d(2, 2, 3))
    nn.init.normal_(model.b.running_mean)
    exact, weights = copy.deepcopy(model.state_dict()), list(model.parameters())
    with mixprec.torch.apply(model, wide("b", "c")):
        for cast in [
            nn.Module.bfloat16,
            nn.Module.double,
            lambda one: one.to("cpu", F16, memory_format=torch.channels_last),
            lambda one: one.b.bfloat16().half(),
        ]:
            cast(model)
            for name, x in model.state_dict().items():
                assert name[0] == "a" or torch.equal(x, exact[name]), name
        assert [dtypes(one) for one in model] == [{F16}, {F32}, {F32}]
        assert model.c.weight.is_contiguous(memory_format=torch.channels_last)
        assert dtypes(copy.deepcopy(model).bfloat16().b) == {F32}
    assert dtypes(model) == {F16}
    assert all(a is b for a, b in zip(model.parameters(), weights, strict=True))


def test_storage_narrows_too_and_an_inner_rule_wins():
    inner, _ = chain()
    model, x = chain(first=nn.Linear(8, 8), inner=inner)
    policy = {
        "storage": "bfloat16",
        "modules": [
            {"match": "inner", "dtype": "float32"},
            {"match": "inner.b", "storage": "float16"},
        ],
    }
    first, a, b = (copy.deepcopy(one) for one in (model.first, *inner))
    expected = b.half().float()(a(first.bfloat16()(x.bfloat16()).float()))
    with mixprec.torch.apply(model, policy) as applied:
        for _ in range(2):
            assert [dtypes(one) for one in (model.first, *inner)] == [{BF16}, {F32}, {F16}]
            assert torch.equal(model(x), expected)
            model.float()
        assert applied.report().never_fired == []
    assert dtypes(model) == {F32}


def test_weights_that_stay_in_16_bits_are_widened_for_each_op():
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.log, self.rnn = nn.Parameter(torch.randn(8)), nn.GRU(8, 8)

        def forward(self, x):
            return self.rnn(x.to(self.log.dtype) * (1 + self.log.exp()))[0]

    model, x = chain(a=Scaled())
    expected = copy.deepcopy(model).bfloat16().float()(x)
    policy = {"modules": [{"match": "a", "dtype": "float32", "storage": "bfloat16"}]}
    with mixprec.torch.apply(model, policy):
        assert dtypes(model) == {BF16}
        assert torch.equal(model(x), expected)


def test_a_tied_weight_stays_one_and_its_embedding_keeps_its_dtype():
    model, batch = build("gpt2")
    table = model.bfloat16().transformer.wte
    expected = table(batch["input_ids"])
    with mixprec.torch.apply(model, wide("lm_head")):
        assert model.bfloat16().lm_head.weight is table.weight
        assert table.weight.dtype == F32
        found = table(batch["input_ids"])
    assert found.dtype == BF16 and torch.equal(found, expected)
    with pytest.warns(mixprec.PolicyWarning, match="storage in bfloat16 is not applied.*wte"):
        mixprec.torch.apply(model.float(), {**wide("lm_head"), "storage": "bfloat16"}).remove()


def test_shared_memory_stays_shared():
    model, _ = chain()
    model.bfloat16()
    model.b.weight.data = model.a.weight.data
    model.a.count = model.b.count = nn.Buffer(torch.zeros(1, dtype=BF16))
    with mixprec.torch.apply(model, wide("b")):
        assert model.a.weight.data_ptr() == model.b.weight.data_ptr()
        assert model.a.count is model.b.count and model.a.count.dtype == F32


@pytest.mark.parametrize("foreach", [False, True])
def test_an_optimizer_goes_on_across_apply_and_remove(foreach):
    model, x = chain()
    optimizer = torch.optim.AdamW(model.bfloat16().parameters(), foreach=foreach)

    def step():
        before = model.b.weight.clone()
        model(x.bfloat16()).float().square().sum().backward()  # The gradients add up.
        optimizer.step()
        assert not torch.equal(model.b.weight, before)
        return optimizer.state[model.b.weight]

    average = step()["exp_avg"].clone()
    with mixprec.torch.apply(model, wide("b")):
        assert torch.equal(optimizer.state[model.b.weight]["exp_avg"], average.float())
        assert step()["exp_avg"].dtype == F32
    assert (step()["exp_avg"].dtype, int(step()["step"])) == (BF16, 4)


@pytest.mark.parametrize("assign", [False, True])
def test_a_state_dict_loads_either_way(assign):
    model, x = chain()
    saved = copy.deepcopy(model).bfloat16().state_dict()
    model.to("meta" if assign else BF16)
    with mixprec.torch.apply(model, wide("a")):
        model.load_state_dict(saved, assign=assign)
        assert [dtypes(one) for one in model] == [{F32}, {BF16}]
        assert all(torch.equal(x, saved[name]) for name, x in model.state_dict().items())
        assert model(x).dtype == BF16
    assert dtypes(model) == {BF16}


def test_values_that_were_rounded_before_are_a_finding():
    model, _ = chain(gate=nn.Linear(8, 8))
    with mixprec.torch.apply(model.bfloat16(), wide("gate")) as applied:
        assert [one.kind for one in applied.report().findings] == ["rounded_weights"]
    model.gate.register_buffer("offset", torch.rand(8).bfloat16())
    with pytest.raises(mixprec.PolicyWarning, match='buffers were already in bfloat16.*"gate"'):
        mixprec.torch.apply(model, wide("gate"))
    assert dtypes(model) == {BF16}


def test_a_tensor_that_would_overflow_is_not_narrowed():
    model, _ = chain()
    model.a.register_buffer("mask", torch.full([1], -1e9))
    with pytest.warns(mixprec.PolicyWarning, match='float16 is not applied.*"a"'):
        mixprec.torch.apply(model, {"storage": "float16"})
    assert (model.a.mask.item(), model.a.weight.dtype) == (-1e9, F16)


def test_a_float32_module_runs_as_itself():
    model, _ = chain(attention=CachedAttention())
    exact, x = (
        copy.deepcopy(model.bfloat16().attention).float(),
        torch.randn(4, 1, 1, 16).bfloat16(),
    )
    with mixprec.torch.apply(model, wide("attention")), torch.no_grad():
        for at in range(4):
            assert torch.equal(model.attention(x[at], at), exact(x[at].float(), at))
        assert torch.equal(model.attention.keys, exact.keys)
        assert torch.equal(model.attention.aux, exact.aux)


@pytest.mark.parametrize("how", ["no_grad", "inference_mode", "compiled", "in pieces"])
def test_writes_to_its_arguments_reach_the_caller(how):
    class Writes(nn.Module):
        def forward(self, x, keys, cache):
            keys[0] = x
            cache["values"][1].add_(x)
            if how == "in pieces":
                torch._dynamo.graph_break()
            cache["last"] = x
            return x * 2

    model, _ = chain(a=Writes())
    with (
        mixprec.torch.apply(model, wide("a")),
        torch.inference_mode() if how == "inference_mode" else torch.no_grad(),
    ):
        run = model.a
        if how in ("compiled", "in pieces"):
            run = torch.compile(run, fullgraph=how == "compiled", backend="aot_eager")
        x, keys = torch.ones(1, dtype=BF16).expand(2), torch.zeros(2, 2, dtype=BF16)
        values = [torch.zeros(2, dtype=BF16) for _ in range(2)]
        cache = {"values": values}
        assert run(x, keys, cache).dtype == F32
    assert keys.tolist() == [[1, 1], [0, 0]]
    assert cache["values"] is values and cache["last"] is x
    assert [(one.dtype, one.tolist()) for one in values] == [(BF16, [0, 0]), (BF16, [1, 1])]


@pytest.mark.parametrize("region", [None, "float16"])
def test_a_result_beyond_float16_reaches_the_next_norm(region):
    model, x = chain(a=nn.Linear(8, 8), norm=nn.LayerNorm(8), b=nn.Linear(8, 8))
    model.a.weight.data *= 1e6
    exact = model(x)
    with mixprec.torch.apply(model, wide("a", region=region)):
        found = model.half()(x.half())
    assert found.dtype == F16 and (found - exact).abs().max() < 0.01


def test_an_op_that_no_table_has_still_runs():
    class Rare(nn.Module):
        def __init__(self):
            super().__init__()
            self.a = nn.Linear(8, 8)

        def forward(self, x):
            return torch.heaviside(self.a(x), x)

    model, x = Rare().bfloat16(), torch.randn(8).bfloat16()
    with mixprec.torch.apply(model, wide("a")):
        assert torch.equal(model(x), (model.a(x) > 0).float())


def test_an_op_rule_can_bring_the_other_16_bit_dtype():
    model, batch = build("llama")
    with mixprec.torch.apply(model, {"dtype": "float16", "autocast.cpu.ops.linear": "bfloat16"}):
        assert model(**batch).logits.dtype == BF16


def test_pytorch_refuses_mixed_dtypes_again_after_remove():
    model, x = chain(a=nn.Linear(8, 8), norm=nn.LayerNorm(8))
    gc.collect()
    with mixprec.torch.apply(model.bfloat16(), wide("a", region="bfloat16")):
        assert model(x).dtype == F32
    with torch.autocast("cpu"), pytest.raises(RuntimeError, match="dtype"):
        model.norm(x)


def test_a_model_that_is_dropped_is_freed_with_its_flags():
    before = mixprec.torch.read_flags()
    model, x = chain()
    applied = mixprec.torch.apply(model.bfloat16(), {**wide("b"), "fp32_precision.mkldnn": "bf16"})
    model(x.bfloat16()).sum().backward()
    alive = [weakref.ref(one) for one in (*model.modules(), *model.parameters())]
    del model
    assert [one() for one in alive] == [None] * 7
    assert applied.report().never_fired == []
    del applied
    gc.collect()
    assert mixprec.torch.read_flags() == before


def test_an_audit_leaves_the_parameters_and_their_values_alone():
    model, x = chain()
    before = [(one, one.data_ptr(), one.clone()) for one in model.parameters()]
    with warnings.catch_warnings(action="ignore"):
        report = mixprec.torch.audit(model, [x], {"dtype": "float16", "storage": "bfloat16"})
    assert report.error > 2**-10  # More than float16 alone gives.
    for weight, (same, memory, value) in zip(model.parameters(), before, strict=True):
        assert weight is same and weight.data_ptr() == memory and torch.equal(weight, value)
