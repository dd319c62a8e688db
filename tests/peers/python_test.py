"""The Python package, without any framework."""

import asyncio
import concurrent.futures
import ctypes
import gc
import inspect
import pickle
import re
import sys
import warnings

import mixprec
import ml_dtypes
import numpy as np
import pytest
from mixprec import Policy, numerics, translate
from support import BUILD, POLICIES

TF32 = {"fp32_precision": "tf32"}


def matmul():
    return mixprec.fp32_precision("cuda.matmul")


@pytest.fixture(autouse=True)
def leaves_nothing_behind():
    yield
    mixprec.set_process_policy({})
    assert mixprec.current_policy() == Policy()


def test_files_dicts_and_pickles_agree_with_the_command(shell):
    paths = [POLICIES / "mixed_fleet.json", str(POLICIES / "llama.json")]
    policy = Policy.load(*paths)
    assert policy.to_dict() == shell.json("merge", *paths)
    assert policy.fingerprint() == shell.json("show", *paths)["fingerprint"]
    shown = shell.json("show --hardware sm_70", *paths)
    assert policy.fingerprint("sm_70") == shown["fingerprint"]
    assert {Policy.from_dict(policy.to_dict()), pickle.loads(pickle.dumps(policy))} == {policy}
    answer = policy.explain("cuda.matmul", "sm_70")
    assert answer.value == "ieee"
    assert answer.details["reason"] == shown["fp32_precision"]["cuda.matmul"]["reason"]
    head = policy.for_module("lm_head").explain("autocast.cuda.dtype")
    assert re.search(r"llama.json, module rule 0 \(lm_head\)", head.source)
    assert mixprec.hardware("sm_90") == shell.json("hardware sm_90")
    assert "tpu_v4" in mixprec.hardware_names()


def test_settings_decisions_and_differences():
    policy = Policy().with_settings({"cudnn.allow_tf32": False, "autocast.cuda.dtype": np.float16})
    assert f"call {__file__}:" in policy.explain("cuda.conv").source
    assert Policy().diff(policy)[0] == ("fp32_precision.cuda.conv", "tf32", "ieee")
    on = Policy({"autocast.cuda": {"enabled": True, "dtype": np.dtype(ml_dtypes.bfloat16)}})
    decision = on.decide("cuda", "mm", ["float32", ("float32", "cpu")])
    assert decision == (("bfloat16", "float32"), None, "lower_precision_fp", "default")
    assert on.decide("cuda", "softmax.int", ["half"]).dtype_arg == "float32"
    widened = on.decide("cuda", "mm", ["half"], hardware="sm_70", if_not_native="widen")
    assert widened.dtypes == ("float32",)


def test_errors_say_what_to_write():
    for call, message in [
        (lambda: Policy.load("missing.json"), "cannot open"),
        (lambda: Policy.load({}), "a path such as"),
        (lambda: Policy.from_dict("policy.json"), "a dict such as"),
        (lambda: Policy('{"version": 1}'), "json.loads"),
        (lambda: Policy({"fp32_precision": object()}), "a str such as"),
        (lambda: Policy({"fp32_precision": "tf23"}), 'did you mean "tf32"'),
        (lambda: Policy().explain("cuda.matmull"), "did you mean 'cuda.matmul'"),
        (lambda: mixprec.fp32_precision(3), "a str such as 'cuda.matmul', but found the int 3"),
        (lambda: mixprec.fp32_precision("\udcff"), "unknown backend"),
        (lambda: mixprec.autocast("cuda", enabled="no"), "True or False"),
        (lambda: mixprec.decide("cuda", "mm", "float32"), "a list of dtypes"),
        (
            lambda: mixprec.update_process_policy({"cuda": "tf32", "xpu": "x"}),
            "unknown precision",
        ),
        (lambda: mixprec.override(None), "a Policy, a dict or the path"),
        (lambda: numerics.round(["a"], "bf16"), "an array of real numbers"),
        (lambda: numerics.round([1j], "bf16"), "an array of real numbers"),
        (lambda: numerics.decode([256], "float8_e5m2"), "from 0 to 255"),
        (lambda: numerics.matmul([1.0], [1.0], "tf32"), "two matrices"),
        (lambda: numerics.matmul([[1.0]], [[1.0]], "tf33"), "unknown arithmetic"),
        (lambda: numerics.matmul([[1.0, 2.0]], [[1.0]], "tf32"), "inner dimensions differ"),
    ]:
        with pytest.raises(mixprec.Error, match=message):
            call()


def test_warnings_point_at_the_caller():
    with pytest.warns(mixprec.PolicyWarning, match='no op "lm_head"') as heard:
        Policy({"autocast.cuda.ops.lm_head": "fp32"})
    assert heard[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(mixprec.PolicyWarning):
            mixprec.autocast("cpu", "int8").__enter__()


def test_import_brings_no_framework_and_all_is_documented(shell):
    code = "import mixprec, sys; print({'torch', 'numpy', 'jax', 'onnx'} & {*sys.modules})"
    assert shell.run(sys.executable, "-c", code).stdout == "set()\n"
    for owner in [mixprec, numerics, translate, Policy]:
        for name, value in inspect.getmembers(owner, callable):
            if (
                name[0] != "_"
                and value.__module__.startswith("mixprec")
                and "_errors" not in value.__module__
            ):
                assert value.__doc__, name


def test_python_and_a_plugin_share_the_policy_and_the_scopes():
    plugin = ctypes.CDLL(BUILD / "lib" / "libfirst_plugin.so")
    assert plugin.SetTf32() == 1
    assert mixprec.legacy_flag("cuda.matmul.allow_tf32") is True
    with mixprec.override({"fp32_precision": "bf16x3"}):
        assert plugin.Matmul() == 5
    mixprec.update_process_policy({"cuda.matmul.fp32_precision": "ieee"})
    assert plugin.Matmul() == 1


def test_each_kind_of_scope():
    mixprec.set_process_policy(POLICIES / "llama.json")
    with mixprec.module("lm_head"):
        assert mixprec.decide("cpu", "mm", ["half"]).dtypes == ("float32",)
        with mixprec.autocast("cpu", "half"):
            assert mixprec.autocast_state("cpu") == (True, "float16")
        with mixprec.no_autocast(), mixprec.xla_autocast("sm_90", "half"):
            assert mixprec.explain("autocast.xla.tables").value == "cuda"
            assert not mixprec.autocast_state("cpu").enabled
    with mixprec.scoped_policy(TF32):
        assert [matmul(), mixprec.fp32_precision("cuda.matmul", "sm_70")] == ["tf32", "ieee"]
        assert not mixprec.allows("cuda.matmul.allow_fp16_accumulation")

    @mixprec.override(TF32)
    def recurse(depth):
        return recurse(depth - 1) if depth else matmul()

    assert [recurse(3), matmul()] == ["tf32", "ieee"]


def test_interleaved_tasks_leave_nothing_behind():
    shared = mixprec.override(TF32)

    async def task(scope, naps):
        with scope:
            for _ in range(naps):
                await asyncio.sleep(0)
            return mixprec.autocast_state("cpu").enabled

    async def main():
        cancelled = asyncio.ensure_future(task(shared, 99))
        scopes = [mixprec.autocast("cpu"), shared, shared]
        seen = await asyncio.gather(*(task(scope, 1 + 3 * i) for i, scope in enumerate(scopes)))
        cancelled.cancel()
        return seen

    assert asyncio.run(main()) == [True, False, False]


def test_generators_that_end_out_of_order_elsewhere_or_never():
    def holding(scope):
        with scope:
            yield

    first, second, third = map(
        holding, [mixprec.override(TF32), mixprec.autocast("cpu"), mixprec.autocast("xpu")]
    )
    for generator in [first, second, third]:
        next(generator)
    first.close()
    assert [matmul(), mixprec.autocast_state("cpu").enabled] == ["ieee", True]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(list, second).result()
    assert not mixprec.autocast_state("cpu").enabled
    del third, generator
    gc.collect()


def test_a_decorated_coroutine_or_generator_has_its_scope_only_while_it_runs():
    scope = mixprec.override(TF32)

    @scope
    def generator():
        yield (yield matmul())

    @scope
    async def stream():
        await asyncio.sleep(0)
        yield matmul()

    async def look():
        await asyncio.sleep(0)
        return matmul()

    async def main():
        return await asyncio.gather(scope(look)(), look()), [(x, matmul()) async for x in stream()]

    steps = generator()
    assert [next(steps), matmul(), steps.send(7)] == ["tf32", "ieee", 7]
    assert asyncio.run(main()) == (["tf32", "ieee"], [("tf32", "ieee")])


def test_rounding_is_ml_dtypes():
    x = np.random.default_rng(1).normal(0, 50, (40, 30)).astype(np.float32).T[::2]
    x.flags.writeable = False
    for dtype in [ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16, np.float16]:
        codes, theirs = numerics.encode(x, dtype), x.astype(dtype)
        np.testing.assert_array_equal(codes, theirs.view(codes.dtype))
        np.testing.assert_array_equal(numerics.round(x, dtype), theirs.astype(np.float32))
        np.testing.assert_array_equal(numerics.decode(codes, dtype), theirs.astype(np.float32))
        assert numerics.limits(dtype).max == float(ml_dtypes.finfo(dtype).max)
    assert numerics.round(500, "float8_e4m3fn", saturate=True) == 448
    assert numerics.round(np.empty((0, 3)), "bf16").shape == (0, 3)


def test_products():
    a, b = np.random.default_rng(2).normal(size=(2, 50, 50)).astype(np.float32)
    exact = a.astype(float) @ b.T.astype(float)
    bound = numerics.error_bound("tf32", 50) * (abs(a) @ abs(b.T))
    assert (abs(numerics.matmul(a, b.T, "tf32") - exact) <= bound).all()
    assert numerics.matmul([[1.2]], [[1.2]], "bf16").view(np.uint32) == 0x3FB94800
    assert numerics.accuracy(a, b)["bf16"].rms_bits == pytest.approx(8.7, abs=0.2)


def test_translations_are_the_vendors_numbers():
    assert translate.to_cublas("tf32") == ((77, 3), True)
    assert translate.to_cudnn("bf16x3") == (3, False)
    assert translate.to_hipblaslt("tf32") == (6, True)
    assert translate.to_onednn("tf32", 2, 6) == (0, False)
    assert translate.to_xla("bf16x3").setting == (0, 7, "BF16_BF16_F32_X3")
    assert translate.to_xla_level("ieee").setting == (2, 0, "highest")
    assert translate.to_stablehlo("xla_high").setting == ("HIGH", "")
    assert translate.to_triton("tf32", "other_amd") == ("ieee", False)
