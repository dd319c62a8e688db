"""Each row of the table of products in a simulation, against PyTorch's own op in float64."""

import pickle

import mixprec.torch
import models
import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn

BFLOAT16 = {"dtype": "bfloat16"}
TF32 = {"fp32_precision": "tf32"}
ENDS = torch.tensor([8, 8, 32], dtype=torch.int32)
KEEP = torch.ones(5, 7).tril(-1).bool()  # The first query sees no key.


def by_experts(x, weights):
    return torch.cat([rows @ w for rows, w in zip(x.split([8, 0, 24]), weights, strict=True)])


def grouped(x, weights):
    if x.dtype is torch.float64:
        return by_experts(x, weights)
    return torch._grouped_mm(x, weights, ENDS)


def attention(**options):
    return lambda *qkv: F.scaled_dot_product_attention(*qkv, **options)


QKV = (2, 4, 5, 8), (2, 4, 7, 8), (2, 4, 7, 6)
# Each op, with the shapes of its operands and the number of its multiplications.
OPS = {
    "linear": (F.linear, [(2, 3, 8), (5, 8), (5,)], 240),
    "addmm": (lambda *x: torch.addmm(*x, beta=2, alpha=0.5), [(5,), (3, 8), (8, 5)], 120),
    "broadcast": (torch.matmul, [(2, 1, 3, 8), (4, 8, 5)], 960),
    "vector": (torch.matmul, [(8,), (4, 8, 5)], 160),
    "baddbmm": (torch.baddbmm, [(3, 5), (2, 3, 8), (2, 8, 5)], 240),
    "addbmm": (torch.addbmm, [(3, 5), (2, 3, 8), (2, 8, 5)], 240),
    "addmv": (torch.addmv, [(9,), (9, 8), (8,)], 72),
    "einsum": (lambda *x: torch.einsum("b...hk,hdk->b...d", *x), [(2, 3, 4, 5), (4, 6, 5)], 720),
    "attention": (attention(), QKV, 3920),
    "masked": (attention(attn_mask=KEEP, scale=0.2), QKV, 3920),
    "grouped queries": (
        attention(is_causal=True, enable_gqa=True),
        [(2, 4, 5, 8), (2, 2, 5, 8), (2, 2, 5, 8)],
        3200,
    ),
    "conv1d": (lambda *x: F.conv1d(*x, padding="same", dilation=2), [(4, 9), (6, 4, 3)], 648),
    "conv2d": (
        lambda *x: F.conv2d(*x, stride=(2, 1), padding=1, groups=2),
        [(2, 4, 6, 5), (6, 2, 3, 2), (6,)],
        2592,
    ),
    "conv3d": (F.conv3d, [(1, 2, 3, 4, 5), (3, 2, 2, 2, 2)], 1152),
    "transposed": (
        lambda *x: F.conv_transpose2d(*x, stride=2, padding=(1, 3), output_padding=1, groups=2),
        [(1, 4, 3, 5), (4, 3, 3, 3)],
        3888,
    ),
}
# Autocast leaves these in float32.
UNCAST = {
    "tensordot": (torch.tensordot, [(3, 4, 5), (4, 5, 6)], 360),
    "cdist": (torch.cdist, [(30, 4), (26, 4)], 4680),
    "bilinear": (F.bilinear, [(3, 4), (3, 5), (2, 4, 5), (2,)], 144),
    "experts": (grouped, [(32, 16), (3, 16, 8)], 4096),
}


class Call(nn.Module):
    def __init__(self, function, *weights):
        super().__init__()
        self.function, self.weights = function, nn.ParameterList(weights)

    def forward(self, *inputs):
        return self.function(*inputs, *self.weights)


def error(got, exact):
    return float((got.detach().double() - exact.detach()).norm() / exact.detach().norm())


def with_gradients(function, inputs):
    inputs = [x.clone().requires_grad_() for x in inputs]
    result = function(*inputs)
    seed = torch.randn(result.shape, generator=torch.Generator().manual_seed(1)).bfloat16()
    return result, *torch.autograd.grad(result, inputs, seed.to(result.dtype))


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(
    ("policy", "arithmetic", "least", "most"),
    [({"fp32_precision": "ieee"}, "ieee", 0, 2e-6), (TF32, "tf32", 3e-5, 3e-3)]
    + [(BFLOAT16, "bfloat16", 3e-4, 1e-2)],
)
def test_every_product_and_its_gradients(subtests, exact, policy, arithmetic, least, most):
    torch.manual_seed(1)
    for name, (function, shapes, count) in (OPS | ({} if policy is BFLOAT16 else UNCAST)).items():
        with subtests.test(name):
            inputs, model = [torch.randn(shape) for shape in shapes], Call(function)
            want = with_gradients(function, [x.double() for x in inputs])
            with mixprec.torch.apply(model, policy, simulate="H100", exact=exact) as applied:
                got = with_gradients(model, inputs)
            errors = [error(*pair) for pair in zip(got, want, strict=True)]
            assert max(errors) < most
            assert sum(one >= least for one in errors) >= 3, errors  # A bias has no product.
            report = applied.report()
            assert report.simulated[""] == dict.fromkeys(
                ["forward", "input_grad", "weight_grad"], arithmetic
            )
            assert (report.coverage, report.uncovered) == (1, [])
            tally = applied._governing.simulated[""].tally
            assert sum(n for one, n in tally.items() if one.product == "forward") == count


def through_fp8(x):
    scale = 448 / x.detach().abs().max()
    return (x.detach() * scale).to(torch.float8_e4m3fn).double() / scale


@pytest.mark.parametrize("exact", [True, False])
def test_a_recipe_reaches_each_product_with_a_weight(subtests, exact):
    torch.manual_seed(1)
    x, stack = torch.randn(32, 16), torch.randn(3, 16, 32) * torch.tensor([1, 9, 80]).view(3, 1, 1)
    x8, stack8 = through_fp8(x), torch.stack([through_fp8(w) for w in stack])
    rows8 = torch.cat([through_fp8(rows) for rows in x.split([8, 24])])
    cases = {
        "fused experts": (grouped, by_experts(rows8, stack8)),
        "chosen experts": (lambda x, w: x @ w[torch.tensor([2, 0])], x8 @ stack8[[2, 0]]),
        "on the left": (lambda x, w: w[1].T @ x.T, (x8 @ stack8[1]).T),
        "cast": (lambda x, w: x @ w[1].double().float(), x8 @ stack8[1]),
    }
    for name, (function, want) in cases.items():
        model, policy = Call(function, stack), {**BFLOAT16, "recipe": "fp8"}
        with subtests.test(name), mixprec.torch.apply(model, policy, simulate="H100", exact=exact):
            assert error(model(x), want) < 3e-3  # fp8 itself is off by 3e-2.
    model = Call(lambda x, w: torch.einsum("bhk,hdk->bd", x, w), torch.randn(4, 16, 4))
    with mixprec.torch.apply(model, policy, simulate="H100", exact=exact) as applied:
        model(torch.randn(32, 4, 4))
    assert applied.report().simulated[""] == {"forward": "fp8"}


def test_what_does_not_follow_the_policy_is_listed():
    layers = {"conv": nn.Conv1d(16, 16, 1), "rnn": nn.GRU(32, 32), "odd": nn.Linear(32, 5)}
    model = nn.ModuleDict({**layers, "linear": nn.Linear(32, 32)})
    with mixprec.torch.apply(model, {**BFLOAT16, "recipe": "fp8"}, simulate="H100") as applied:
        for layer in model.values():
            layer(torch.randn(16, 32))
    report = applied.report()
    counts = {"rnn": 16 * 6 * 32 * 32, "conv": 16 * 16 * 32, "odd": 16 * 32 * 5}
    total = sum(counts.values()) + 16 * 32 * 32
    assert [(one.modules, one.share) for one in report.uncovered] == [
        ([name], count / total) for name, count in counts.items()
    ]
    assert report.coverage == pytest.approx(16 * 32 * 32 / total)
    assert report.not_simulated == {"rnn": ["gru"]}
    assert "fp8 does not run, since a recipe reaches only matrix products" in str(report)


@pytest.mark.parametrize("chip", ["H100", "host"])
def test_other_ops_follow_the_chips_table(subtests, chip):
    functions = {
        "pow": lambda x: x.pow(2),
        "rdiv": lambda x: 1 / x,
        "softmax": lambda x: F.softmax(x, -1),
        "sum": lambda x: x.sum(-1),
        "sum with a dtype": lambda x: x.sum(-1, dtype=torch.float16),
        "layer_norm": lambda x: F.layer_norm(x, x.shape[-1:]),
        "normalize": F.normalize,
        "mean": lambda x: x.mean(),
        "avg_pool3d": lambda x: F.avg_pool3d(x, 1),
        "reflect": lambda x: F.pad(x, (1, 1, 1, 1), "reflect"),
        "softplus": F.softplus,
        "trace": lambda x: x[0, 0].trace(),
    }
    x, device = torch.rand(2, 3, 4, 4).half(), "cpu" if chip == "host" else "cuda"
    for name, function in functions.items():
        with subtests.test(name):
            with torch._subclasses.FakeTensorMode(), torch.autocast("cpu", torch.float16):
                try:
                    torch.set_autocast_enabled("cuda", True)
                    want = function(torch.empty(x.shape, dtype=x.dtype, device=device)).dtype
                finally:
                    torch.set_autocast_enabled("cuda", False)
            model = Call(function)
            with mixprec.torch.apply(model, {"dtype": "float16"}, simulate=chip):
                got = model(x)
            assert got.dtype is want
            assert error(got, function(x.double()).double()) < 1e-3


def test_a_small_loss_is_rounded_only_once():
    logits, model = torch.tensor([[9.0, 0]]), Call(lambda x: F.cross_entropy(x, torch.tensor([0])))
    with mixprec.torch.apply(model, {"dtype": "float16"}, simulate="H100"):
        got = model(logits.half())
    assert error(got, model(logits.double())) < 2e-3


def test_the_fast_way_keeps_a_weight_only_until_it_changes():
    model, x = models.chain(a=nn.Linear(32, 32, bias=False))[0], torch.eye(32)
    with mixprec.torch.apply(model, BFLOAT16, simulate="H100", exact=False), torch.no_grad():
        for change in (
            torch.neg,
            torch.neg,
            lambda w: w.mul_(3),
            lambda w: w.data.copy_(w.flip(1)),
        ):
            change(model.a.weight)
            assert torch.equal(model(x), model.a.weight.T.bfloat16())
        assert torch.equal(pickle.loads(pickle.dumps(model))(x), model(x))


def test_the_fast_way_adds_as_the_chip_where_that_matters():
    model, ones = nn.Linear(65536, 16, bias=False), torch.ones(16, 65536)
    nn.init.ones_(model.weight)
    policy = {**BFLOAT16, "recipe": {"name": "fp8", "fast_accumulation": True}}
    with mixprec.torch.apply(model, policy, simulate="H100", exact=False):
        assert model(ones).max() < 30000


def test_dropout_in_attention_and_second_derivatives():
    torch.manual_seed(1)
    qkv = [torch.randn(shape, requires_grad=True) for shape in QKV]

    def curvature(function):
        torch.manual_seed(2)
        (slope,) = torch.autograd.grad(function(*qkv).square().sum(), qkv[0], create_graph=True)
        return torch.autograd.grad(slope.square().sum(), qkv[1])[0]

    model = Call(attention(dropout_p=0.3))
    with mixprec.torch.apply(model, {}, simulate="H100"):
        got = curvature(model)
    assert error(got, curvature(model).double()) < 1e-5
