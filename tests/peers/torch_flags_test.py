"""PyTorch's one set of precision flags, shared among modules, models and threads."""

import collections
import concurrent.futures
import itertools
import sys
import time

import mixprec
import mixprec.torch
import pytest
import torch
from functorch.compile import make_boxed_func
from mixprec.torch._state import claims, process, torch_flags
from models import chain, torch_state, wide
from torch import nn
from torch._dynamo.backends.common import aot_autograd
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("error::mixprec.PolicyWarning")
BF16 = {"fp32_precision.mkldnn": "bf16"}


def matmul_flag():
    return torch.backends.mkldnn.matmul.fp32_precision.replace("none", "ieee")


class Kernels(TorchDispatchMode):
    """The flags that products see, by the sizes other than 8 of their operands."""

    def __init__(self):
        super().__init__()
        self.seen = collections.defaultdict(set)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket in (torch.ops.aten.addmm, torch.ops.aten.mm):
            before = matmul_flag()
            time.sleep(1e-5)  # Another thread gets its chance.
            (size,) = {n for x in args[-2:] for n in x.shape} - {8}
            self.seen[size] |= {before, matmul_flag()}
        return func(*args, **(kwargs or {}))


class Bottleneck(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.down, self.up = nn.Linear(8, size), nn.Parameter(torch.randn(size, 8))

    def forward(self, x):
        return self.down(x) @ self.up


def train(model, steps=1):
    with Kernels() as kernels:
        for _ in range(steps):
            torch.autograd.grad(model(torch.ones(8, 8)).sum(), list(model.parameters()))
    return kernels.seen


def together(*jobs):
    with concurrent.futures.ThreadPoolExecutor(len(jobs)) as pool:
        return [one.result(timeout=60) for one in [pool.submit(job) for job in jobs]]


def test_a_modules_flags_hold_in_its_forward_and_its_backward():
    seen = []

    class Spy(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            seen.append(matmul_flag())
            return x + 1

        @staticmethod
        def backward(ctx, gradient):
            seen.append(matmul_flag())
            return gradient

    class Spying(nn.Module):
        def forward(self, x):
            torch.get_float32_matmul_precision()
            return Spy.apply(x) * 2

    model, x = chain(a=Spying(), b=Spying(), c=Spying())
    with mixprec.torch.apply(model, {**wide("b"), "legacy.float32_matmul_precision": "medium"}):
        before = torch_state()
        model(x.requires_grad_()).sum().backward()
        assert torch_state() == before
    assert seen == ["bf16", "ieee", "bf16"] * 2


def test_a_recomputation_has_each_modules_flags():
    model, _ = chain(a=Bottleneck(2), b=Bottleneck(3))
    with mixprec.torch.apply(model, {**wide("b"), **BF16}), Kernels() as kernels:
        checkpoint(model, torch.ones(8, 8), use_reentrant=False).sum().backward()
    assert kernels.seen == {2: {"bf16"}, 3: {"ieee"}}


def test_compiled_code_has_each_modules_flags():
    model, _ = chain(a=Bottleneck(2), b=Bottleneck(3), c=Bottleneck(4))
    kernels = Kernels()

    def watched(graph, _):
        return make_boxed_func(torch._disable_dynamo(lambda *xs: run(graph, xs)))

    def run(graph, xs):
        with kernels:
            return graph(*xs)

    with mixprec.torch.apply(model, {**wide("b"), **BF16}):
        compiled = torch.compile(model, backend=aot_autograd(fw_compiler=watched), dynamic=False)
        for _ in range(2):
            compiled(torch.ones(8, 8)).sum().backward()
    assert kernels.seen == {2: {"bf16"}, 3: {"ieee"}, 4: {"bf16"}}


def test_threads_that_share_a_model_never_see_each_others_flags():
    model, _ = chain(a=Bottleneck(2), b=Bottleneck(3))
    with mixprec.torch.apply(model, {**wide("b"), **BF16}):
        before = torch_state()
        assert together(*[lambda: train(model, 30)] * 4) == [{2: {"bf16"}, 3: {"ieee"}}] * 4
        assert torch_state() == before


def test_several_models_have_their_own_flags_at_once():
    first, second = Bottleneck(2), Bottleneck(3)
    with mixprec.torch.apply(first, {}), mixprec.torch.apply(second, BF16):
        expected = [{2: {"ieee"}}, {3: {"bf16"}}]
        assert [train(first), train(second)] == expected
        assert together(lambda: train(first, 30), lambda: train(second, 30)) == expected


def test_a_policy_that_comes_between_two_tokens_does_not_reach_the_second():
    class Generating(Bottleneck):
        def generate(self, x):
            self(x)
            with mixprec.torch.apply(Bottleneck(3), BF16):
                self(x)

    with mixprec.torch.apply(model := Generating(2), {}), Kernels() as kernels:
        model.generate(torch.ones(8, 8))
    assert kernels.seen == {2: {"ieee"}}


def test_threads_that_apply_and_remove_leave_the_flags_as_they_were():
    def serve(policy):
        model = Bottleneck(2)
        for _ in range(20):
            with mixprec.torch.apply(model, policy):
                model(torch.ones(8))

    before = torch_state()
    together(lambda: serve(BF16), lambda: serve({"fp32_precision.cuda": "tf32"}))
    assert torch_state() == before


def test_another_threads_policy_is_not_taken_for_a_flag_that_failed(monkeypatch):
    begin, others = process.Layer, []

    def begin_and_be_overtaken(model, flags):
        layer = begin(model, flags)
        others.append(begin(model, torch_flags.flags_for(mixprec.Policy()._native)))
        return layer

    monkeypatch.setattr(process, "Layer", begin_and_be_overtaken)
    with mixprec.torch.apply(Bottleneck(2), BF16) as applied:
        others.pop().remove()
        assert not [line for line in applied.report().not_held if "mkldnn" in line]


def test_a_module_can_wait_for_threads_that_need_other_flags():
    class Parallel(nn.ModuleList):
        def forward(self, x):
            return together(*(lambda one=one: train(one) for one in self))

    model, x = chain(both=Parallel([Bottleneck(2), Bottleneck(3)]))
    rules = [{"match": "both", **BF16}, {"match": "both.1", "dtype": "float32"}]
    with mixprec.torch.apply(model, {"modules": rules}):
        assert model(x) == [{2: {"bf16"}}, {3: {"ieee"}}]


@pytest.mark.parametrize("fails_in", ["a custom function", "a product"])
def test_an_error_in_a_backward_pass_leaves_the_flags_right(fails_in):
    class Fails(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 1)

        @staticmethod
        def backward(ctx, gradient):
            raise torch.OutOfMemoryError("planted")

    class Head(nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            x.mul_(2)  # The product's node has saved it.
            return Fails.apply(y) if fails_in == "a custom function" else y

    model, x = chain(a=nn.Linear(8, 8), b=Head(8, 8))
    with mixprec.torch.apply(model, {**wide("b"), **BF16}):
        loss = model(x).sum()
        with pytest.raises(RuntimeError, match="planted|inplace"):
            loss.backward()
        assert matmul_flag() == "bf16"
        assert together(lambda: model(x).shape) == [x.shape]


def test_only_a_module_with_products_touches_the_flags(monkeypatch):
    class Norm(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.ones(8))

        def forward(self, x):
            return x * self.weight

    model, x = chain(a=Norm(), b=nn.LayerNorm(8), c=nn.Linear(8, 8), d=nn.Conv1d(4, 4, 1))
    with mixprec.torch.apply(model, {**wide("*"), "fp32_precision.mkldnn.conv": "bf16"}):
        for layer in model[:3]:  # With no warning.
            torch.compile(layer, fullgraph=True, backend="eager")(x)
        written, write = [], torch._C._set_fp32_precision_setter
        monkeypatch.setattr(
            torch._C, "_set_fp32_precision_setter", lambda *a: written.append(a) or write(*a)
        )
        for layer in model[:3]:
            layer(x).sum().backward()
        assert written == []
        model.d(x)
        assert written == [("mkldnn", "conv", "ieee"), ("mkldnn", "conv", "bf16")]


def convolutions_follow_generic():
    with torch.backends.flags(fp32_precision="ieee"):
        return torch.backends.cudnn.conv.fp32_precision == "ieee"


@pytest.mark.slow
def test_cudnns_nodes_stay_unset(shell):
    assert shell.run(sys.executable, __file__).stdout == "done\n"


def check_cudnns_nodes():
    """In a process of its own, since nothing can make them unset again."""
    before = convolutions_follow_generic()
    exact = mixprec.Policy({"dtype": "float32"})._native
    with claims.Claim(torch_flags.DeviceFlags(exact, "cuda").wanted(("conv", "matmul"))):
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    model, x = chain()
    mixprec.torch.audit(model, [x], {"dtype": "bfloat16", "fp32_precision": "ieee"})
    with mixprec.torch.apply(model, wide("b", region="bfloat16")):
        model(x).sum().backward()
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"
    assert convolutions_follow_generic() == before
    print("done")


def test_flags_are_set_read_back_and_restored(subtests):
    model, _ = chain()
    policies = [
        {"fp32_precision": "tf32"},
        {"fp32_precision": "ieee", "accumulation.cuda.matmul.allow_fp16_accumulation": True},
        {"legacy.float32_matmul_precision": "medium", "legacy.cudnn.allow_tf32": False},
        {"fp32_precision.mkldnn": "bf16", "fp32_precision.cuda.matmul": "tf32"},
        {"accumulation.cuda.matmul.allow_bf16_reduced_precision_reduction_split_k": False},
    ]
    for outer, inner in itertools.product([{}, *policies], policies):
        with subtests.test(f"{outer} {inner}"), mixprec.torch.apply(chain()[0], outer):
            before, policy = torch_state(), mixprec.Policy(inner)
            with mixprec.torch.apply(model, inner):
                state = torch_state()
                found = {one.key.split(".")[1] for one in policy.diff(mixprec.torch.read_flags())}
            assert found <= {"xpu", "xla"}
            for key, flag in [
                ("level", "float32_matmul_precision"),
                ("cublas", "cuda.matmul.allow_tf32"),
                ("cudnn", "cudnn.allow_tf32"),
            ]:
                assert str(state[key]).lower() == policy.explain(flag).value
            assert torch_state() == before


def test_inheritance_is_restored():
    model, _ = chain()
    torch.backends.mkldnn.conv.fp32_precision = "ieee"
    torch.backends.fp32_precision = "ieee"
    try:
        mixprec.torch.apply(model, {"fp32_precision.mkldnn": "bf16"}).remove()
        torch.backends.fp32_precision = "tf32"
        mkldnn = torch.backends.mkldnn
        assert [mkldnn.conv.fp32_precision, mkldnn.matmul.fp32_precision] == ["ieee", "tf32"]
    finally:
        torch.backends.fp32_precision = torch.backends.mkldnn.conv.fp32_precision = "none"
        torch.backends.cudnn.allow_tf32 = True


if __name__ == "__main__":
    check_cudnns_nodes()
