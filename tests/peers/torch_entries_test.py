"""A policy holds through any method of any module, and the report says what had no effect."""

import concurrent.futures
import copy
import inspect
import pickle
import sys

import mixprec
import mixprec.torch
import pytest
import torch
from models import build, chain, wide
from torch import nn
from torch.utils.checkpoint import checkpoint

F32, BF16, F16 = torch.float32, torch.bfloat16, torch.float16

pytestmark = pytest.mark.filterwarnings("error::mixprec.PolicyWarning")


def on_a_thread(job, *args):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(job, *args).result()


class Methods(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.net, self.w = nn.Linear(8, 8), nn.Parameter(torch.randn(8, 8))

    def decode(self, batch):
        return batch["x"] @ self.w

    def stream(self, x):
        for _ in range(2):
            yield x @ self.w

    def table(self, size):
        return torch.ones(size, 8) @ self.w

    def sample(self, size):
        return self.net(torch.ones(size, 8)) @ self.w

    def merge(self):
        self.net.weight.data += self.w @ self.w

    def exactly(self, x):
        with torch.autocast("cpu", enabled=False):
            return self.net(x)

    def fit(self, x):
        losses = []
        for _ in range(2):
            losses.append(self.net(x).sum().item() + (x @ self.w).sum().item())
            self.net.weight.data += 1
            self.w.data += 1
        return losses


X = torch.randn(4, 8, generator=torch.Generator().manual_seed(0))


def test_methods_generators_and_submodules():
    model = Methods()
    with mixprec.torch.apply(model, {"dtype": "float16"}):
        assert model.decode({"x": X}).dtype == model.net(X).dtype == F16
        assert on_a_thread(model.decode, {"x": X}).dtype == F16
        for y in model.stream(X):
            assert y.dtype == F16 and not torch.is_autocast_enabled("cpu")
        assert model.exactly(X).dtype == F32
        assert list(inspect.signature(model.decode).parameters) == ["batch"]
        kept = model.decode
    assert kept({"x": X}).dtype == F32


def test_a_method_without_a_batch_gets_no_region_and_still_runs():
    model, stock = Methods(), Methods()
    stock.merge()
    with mixprec.torch.apply(model, {"dtype": "bfloat16"}):
        model.merge()
        assert torch.equal(model.net.weight, stock.net.weight)
        assert torch.equal(model.sample(2), model.net(torch.ones(2, 8)).float() @ model.w)


def test_a_float32_rule_holds_in_every_method():
    model, _ = chain(part=Methods())
    exact = model.part.table(2)
    with mixprec.torch.apply(model, wide("part")), torch.autocast("cpu"):
        assert torch.equal(model.part.table(2), exact)


def test_a_method_that_changes_weights_never_sees_an_old_cast():
    stock, expected = Methods(), []
    for _ in range(2):
        with torch.autocast("cpu"):
            expected.append(stock.net(X).sum().item() + (X @ stock.w).sum().item())
        stock.net.weight.data += 1
        stock.w.data += 1
    model = Methods()
    with mixprec.torch.apply(model, {"dtype": "bfloat16"}):
        assert model.fit(X) == expected


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_recomputation_has_the_region_of_its_forward(reentrant):
    class Router(Methods):
        def forward(self, x):
            with torch.autocast("cpu", enabled=False):
                return checkpoint(self.net, x, use_reentrant=reentrant)

    def gradient(run):
        model.zero_grad()
        run(X.clone().requires_grad_()).square().sum().backward()
        return model.net.weight.grad.clone()

    model = Router()
    exact, narrow = gradient(model), gradient(torch.autocast("cpu")(model.net))
    with mixprec.torch.apply(model, {"dtype": "bfloat16"}):
        assert torch.equal(gradient(model), exact)
        from_outside = gradient(lambda x: checkpoint(model.net, x, use_reentrant=reentrant))
        assert torch.equal(from_outside, narrow)


def test_each_model_keeps_its_dtype_on_every_thread():
    def in_a_region(model):
        with torch.autocast("cpu"):
            return model(X).dtype

    (first, _), (second, _) = chain(), chain()
    with (
        mixprec.torch.apply(first, {"autocast.cpu.dtype": "float16"}),
        mixprec.torch.apply(second, {"dtype": "bfloat16"}) as applied,
    ):
        assert [in_a_region(first), on_a_thread(in_a_region, first)] == [F16, F16]
        assert on_a_thread(second, X).dtype == BF16
        on_a_thread(applied.remove)
    assert torch.get_autocast_dtype("cpu") == BF16


def test_a_model_that_another_calls_keeps_its_own_dtype():
    teacher, _ = chain()

    class Student(Methods):
        def forward(self, x):
            return self.net(x).dtype, teacher(x).dtype

    student = Student()
    with (
        mixprec.torch.apply(teacher, {"dtype": "bfloat16"}),
        mixprec.torch.apply(student, {"dtype": "float16"}),
    ):
        assert student(X) == (F16, BF16)


@pytest.mark.skipif(torch.__version__ < "2.11", reason="its compiler crashes on a second thread")
def test_compiled_code_has_the_policy_on_any_thread():
    def gradient(run):
        model.zero_grad()
        run(X).square().sum().backward()
        return model.b.weight.grad

    model, _ = chain()
    with mixprec.torch.apply(model, wide("b", region="bfloat16")):
        whole, part = (
            torch.compile(m, fullgraph=True, backend="aot_eager") for m in (model, model.a)
        )
        assert torch.equal(on_a_thread(gradient, whole), gradient(model))
        assert [part(X).dtype, on_a_thread(part, X).dtype] == [BF16, BF16]


def test_a_fused_path_does_not_skip_a_ruled_child():
    torch.manual_seed(0)
    model = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval().bfloat16()
    with mixprec.torch.apply(model, wide("linear2")) as applied:
        expected = model(X[None].bfloat16())
        with torch.no_grad():
            assert model(X[None].bfloat16()).dtype == expected.dtype == F32
        assert applied.report().never_fired == []


def test_other_tools_can_still_edit_the_classes():
    model, x = chain()
    nn.utils.parametrizations.weight_norm(model.a)
    with mixprec.torch.apply(model, wide("a", region="bfloat16")):
        nn.utils.parametrize.remove_parametrizations(model.a, "weight")
        assert [model.a(x).dtype, model[1:](x).dtype] == [F32, BF16]
        assert type(model.b)(8, 8)(x).dtype == F32
        mixprec.torch.remove(twin := copy.deepcopy(model))
        assert [twin.b(x).dtype, model.b(x).dtype] == [F32, BF16]
    assert [type(one) for one in model] == [nn.Linear] * 2


def test_a_weight_norm_that_comes_or_goes_gets_the_dtype_back():
    model, x = chain()
    with pytest.warns(FutureWarning):
        nn.utils.weight_norm(model.a)
    with mixprec.torch.apply(model.bfloat16(), wide("a", "b")):
        nn.utils.remove_weight_norm(model.a)
        nn.utils.parametrizations.weight_norm(model.b)
        assert model(x).dtype == F32
    assert {one.dtype for one in model.parameters()} == {BF16}


def test_lazy_modules_sparse_buffers_graphs_and_a_call_without_forward():
    class Called(Methods):
        def __call__(self, x):
            return x @ self.w

    graph = torch.fx.symbolic_trace(chain()[0])
    model, x = chain(a=nn.LazyLinear(8), b=graph, c=Called())
    model.c.register_buffer("edges", torch.eye(3).to_sparse())
    with mixprec.torch.apply(model, wide("^b", region="bfloat16")):
        assert [model(x).dtype, model.b(x).dtype, model.c(x).dtype] == [BF16, F32, BF16]
        assert pickle.loads(pickle.dumps(graph))(x).dtype == F32


def test_remove_finds_a_policy_after_a_part_was_replaced():
    (model, _), before = chain(), mixprec.torch.read_flags()
    mixprec.torch.apply(model, {"fp32_precision.mkldnn": "bf16"})
    old, model.b = model.b, nn.Linear(8, 8)
    mixprec.torch.remove(model)
    assert (mixprec.torch.read_flags(), type(old)) == (before, nn.Linear)


def test_an_old_handle_leaves_a_later_policy_alone():
    model, x = chain()
    first = mixprec.torch.apply(model, {"dtype": "bfloat16"})
    mixprec.torch.remove(model.b)
    with mixprec.torch.apply(model.b, {"dtype": "float16"}):
        first.remove()
        assert [model.a(x).dtype, model.b(x).dtype] == [F32, F16]


def test_a_model_that_could_move_to_a_gpu_runs_and_compiles_on_the_cpu(monkeypatch):
    devices = [torch.device("cpu"), torch.device("cuda")]
    monkeypatch.setattr("mixprec.torch._applying.plan.devices_of", lambda _: devices)
    model, batch = build("llama", layers=1)
    with mixprec.torch.apply(model, wide("lm_head", region="bfloat16")) as applied, torch.no_grad():
        compiled = torch.compile(model, fullgraph=True, backend="eager")
        assert torch.equal(compiled(**batch).logits, model(**batch).logits)
        assert applied.report().never_fired == []


def test_the_report_names_each_setting_that_had_no_effect():
    model, x = chain(a=nn.Linear(8, 8), b=nn.Linear(8, 8), act=nn.ReLU())
    rules = [
        {"match": "a", "dtype": "float16"},
        {"match": "act", "storage": "float16"},
        {"match": "b", "x-mine": 1},
    ]
    with mixprec.torch.apply(model, {"modules": rules}) as applied:
        model(x)
        assert applied.report().never_fired == [
            "module rule 0: its modules were called only with autocast off",
            "module rule 1: its modules have no tensors",
            "module rule 2: it sets nothing that PyTorch reads on this device",
        ]
    with mixprec.torch.apply(model, {"dtype": "bfloat16"}) as applied:
        assert str(applied.report()) == (
            "never fired: the dtype bfloat16: the model has not been called"
        )
        with torch.autocast("cpu", F16):
            assert model(x).dtype == F16
        assert str(applied.report()) == (
            "not held: the dtype bfloat16, where a caller opened a float16 region"
        )
    with mixprec.torch.apply(model, wide("b")) as applied:
        model.b.weight.data = model.b.weight.data.bfloat16()
        with pytest.warns(mixprec.PolicyWarning, match="ran with 16-bit weights"):
            assert model(x).dtype == F32
        assert "float32 storage in b" in str(applied.report())


def test_names_stay_text():
    shared = nn.Linear(8, 8)
    model, _ = chain(**{"a\x1b[2J": shared, "b": shared})
    with pytest.warns(mixprec.PolicyWarning) as heard:
        applied = mixprec.torch.apply(model, wide("a*"))
    with applied:
        said = [str(applied.report()), *applied.report().not_held, str(heard[0].message)]
    assert all("\x1b" not in line and "\\x1b[2J" in line for line in said)


def test_the_work_of_apply_grows_linearly():
    def calls(layers):
        model = nn.Sequential(*(nn.Sequential(nn.Linear(1, 1)) for _ in range(layers))).bfloat16()
        count = 0

        def note(*_):
            nonlocal count
            count += 1

        sys.setprofile(note)
        try:
            mixprec.torch.apply(model, wide("{-1}.0", "*1.0")).remove()
        finally:
            sys.setprofile(None)
        return count

    calls(20)
    assert calls(1000) < 10.5 * calls(100)


@pytest.mark.slow
def test_an_older_pytorch_is_refused(shell):
    code = "import torch; torch.__version__ = '2.9.1+cpu'; import mixprec.torch"
    done = shell.run(sys.executable, "-c", code, code=1)
    assert "needs PyTorch 2.10 or later, but this is 2.9.1+cpu" in done.stderr


def test_a_static_cache_takes_float32_keys(subtests):
    options = {"max_new_tokens": 3, "do_sample": False, "use_cache": True, "disable_compile": True}
    for stored in (F32, BF16):
        model, batch = build("llama")
        with subtests.test(str(stored)), mixprec.torch.apply(model, "examples/policies/llama.json"):
            tokens = batch["input_ids"][:1]
            static = model.to(stored).generate(tokens, cache_implementation="static", **options)
            assert torch.equal(static, model.generate(tokens, **options))
