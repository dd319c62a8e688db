"""The Python package, without any framework."""

import asyncio
import concurrent.futures
import ctypes
import gc
import inspect
import pickle
import sys
import unittest
import warnings

import mixprec
import ml_dtypes
import numpy as np
from mixprec import Policy, numerics, translate
from support import BUILD, POLICIES, Case

TF32 = {"fp32_precision": "tf32"}


def matmul():
    return mixprec.fp32_precision("cuda.matmul")


class Fresh(Case):
    def tearDown(self):
        mixprec.set_process_policy({})
        self.assertEqual(mixprec.current_policy(), Policy())


class PolicyTest(Fresh):
    def test_files_dicts_and_pickles_agree_with_the_command(self):
        paths = [POLICIES / "mixed_fleet.json", str(POLICIES / "llama.json")]
        policy = Policy.load(*paths)
        self.assertEqual(policy.to_dict(), self.json("merge", *paths))
        self.assertEqual(policy.fingerprint(), self.json("show", *paths)["fingerprint"])
        shown = self.json("show --hardware sm_70", *paths)
        self.assertEqual(policy.fingerprint("sm_70"), shown["fingerprint"])
        self.assertEqual(
            {Policy.from_dict(policy.to_dict()), pickle.loads(pickle.dumps(policy))}, {policy}
        )
        answer = policy.explain("cuda.matmul", "sm_70")
        self.assertEqual(answer.value, "ieee")
        self.assertEqual(answer.details["reason"], shown["fp32_precision"]["cuda.matmul"]["reason"])
        head = policy.for_module("lm_head").explain("autocast.cuda.dtype")
        self.assertRegex(head.source, r"llama.json, module rule 0 \(lm_head\)")
        self.assertEqual(mixprec.hardware("sm_90"), self.json("hardware sm_90"))
        self.assertIn("tpu_v4", mixprec.hardware_names())

    def test_settings_decisions_and_differences(self):
        policy = Policy().with_settings(
            {"cudnn.allow_tf32": False, "autocast.cuda.dtype": np.float16}
        )
        self.assertIn(f"call {__file__}:", policy.explain("cuda.conv").source)
        self.assertEqual(Policy().diff(policy)[0], ("fp32_precision.cuda.conv", "tf32", "ieee"))
        on = Policy({"autocast.cuda": {"enabled": True, "dtype": np.dtype(ml_dtypes.bfloat16)}})
        decision = on.decide("cuda", "mm", ["float32", ("float32", "cpu")])
        self.assertEqual(decision, (("bfloat16", "float32"), None, "lower_precision_fp", "default"))
        self.assertEqual(on.decide("cuda", "softmax.int", ["half"]).dtype_arg, "float32")
        widened = on.decide("cuda", "mm", ["half"], hardware="sm_70", if_not_native="widen")
        self.assertEqual(widened.dtypes, ("float32",))

    def test_errors_say_what_to_write(self):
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
            self.assertRaisesRegex(mixprec.Error, message, call)

    def test_warnings_point_at_the_caller(self):
        with self.assertWarnsRegex(mixprec.PolicyWarning, 'no op "lm_head"') as heard:
            Policy({"autocast.cuda.ops.lm_head": "fp32"})
        self.assertEqual(heard.filename, __file__)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            self.assertRaises(mixprec.PolicyWarning, mixprec.autocast("cpu", "int8").__enter__)

    def test_import_brings_no_framework_and_all_is_documented(self):
        code = "import mixprec, sys; print({'torch', 'numpy', 'jax', 'onnx'} & {*sys.modules})"
        self.assertEqual(self.run_program(sys.executable, "-c", code).stdout, "set()\n")
        for owner in [mixprec, numerics, translate, Policy]:
            for name, value in inspect.getmembers(owner, callable):
                if (
                    name[0] != "_"
                    and value.__module__.startswith("mixprec")
                    and "_errors" not in value.__module__
                ):
                    self.assertTrue(value.__doc__, name)


class ScopesTest(Fresh):
    def test_python_and_a_plugin_share_the_policy_and_the_scopes(self):
        plugin = ctypes.CDLL(BUILD / "lib" / "libfirst_plugin.so")
        self.assertEqual(plugin.SetTf32(), 1)
        self.assertIs(mixprec.legacy_flag("cuda.matmul.allow_tf32"), True)
        with mixprec.override({"fp32_precision": "bf16x3"}):
            self.assertEqual(plugin.Matmul(), 5)
        mixprec.update_process_policy({"cuda.matmul.fp32_precision": "ieee"})
        self.assertEqual(plugin.Matmul(), 1)

    def test_each_kind_of_scope(self):
        mixprec.set_process_policy(POLICIES / "llama.json")
        with mixprec.module("lm_head"):
            self.assertEqual(mixprec.decide("cpu", "mm", ["half"]).dtypes, ("float32",))
            with mixprec.autocast("cpu", "half"):
                self.assertEqual(mixprec.autocast_state("cpu"), (True, "float16"))
            with mixprec.no_autocast(), mixprec.xla_autocast("sm_90", "half"):
                self.assertEqual(mixprec.explain("autocast.xla.tables").value, "cuda")
                self.assertFalse(mixprec.autocast_state("cpu").enabled)
        with mixprec.scoped_policy(TF32):
            self.assertEqual(
                [matmul(), mixprec.fp32_precision("cuda.matmul", "sm_70")], ["tf32", "ieee"]
            )
            self.assertFalse(mixprec.allows("cuda.matmul.allow_fp16_accumulation"))

        @mixprec.override(TF32)
        def recurse(depth):
            return recurse(depth - 1) if depth else matmul()

        self.assertEqual([recurse(3), matmul()], ["tf32", "ieee"])

    def test_interleaved_tasks_leave_nothing_behind(self):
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

        self.assertEqual(asyncio.run(main()), [True, False, False])

    def test_generators_that_end_out_of_order_elsewhere_or_never(self):
        def holding(scope):
            with scope:
                yield

        first, second, third = map(
            holding, [mixprec.override(TF32), mixprec.autocast("cpu"), mixprec.autocast("xpu")]
        )
        for generator in [first, second, third]:
            next(generator)
        first.close()
        self.assertEqual([matmul(), mixprec.autocast_state("cpu").enabled], ["ieee", True])
        with concurrent.futures.ThreadPoolExecutor() as pool:
            pool.submit(list, second).result()
        self.assertFalse(mixprec.autocast_state("cpu").enabled)
        del third, generator
        gc.collect()

    def test_a_decorated_coroutine_or_generator_has_its_scope_only_while_it_runs(self):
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
            return await asyncio.gather(scope(look)(), look()), [
                (x, matmul()) async for x in stream()
            ]

        steps = generator()
        self.assertEqual([next(steps), matmul(), steps.send(7)], ["tf32", "ieee", 7])
        self.assertEqual(asyncio.run(main()), (["tf32", "ieee"], [("tf32", "ieee")]))


class NumbersTest(Fresh):
    def test_rounding_is_ml_dtypes(self):
        x = np.random.default_rng(1).normal(0, 50, (40, 30)).astype(np.float32).T[::2]
        x.flags.writeable = False
        for dtype in [ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16, np.float16]:
            codes, theirs = numerics.encode(x, dtype), x.astype(dtype)
            np.testing.assert_array_equal(codes, theirs.view(codes.dtype))
            np.testing.assert_array_equal(numerics.round(x, dtype), theirs.astype(np.float32))
            np.testing.assert_array_equal(numerics.decode(codes, dtype), theirs.astype(np.float32))
            self.assertEqual(numerics.limits(dtype).max, float(ml_dtypes.finfo(dtype).max))
        self.assertEqual(numerics.round(500, "float8_e4m3fn", saturate=True), 448)
        self.assertEqual(numerics.round(np.empty((0, 3)), "bf16").shape, (0, 3))

    def test_products(self):
        a, b = np.random.default_rng(2).normal(size=(2, 50, 50)).astype(np.float32)
        exact = a.astype(float) @ b.T.astype(float)
        bound = numerics.error_bound("tf32", 50) * (abs(a) @ abs(b.T))
        self.assertTrue((abs(numerics.matmul(a, b.T, "tf32") - exact) <= bound).all())
        self.assertEqual(numerics.matmul([[1.2]], [[1.2]], "bf16").view(np.uint32), 0x3FB94800)
        self.assertAlmostEqual(numerics.accuracy(a, b)["bf16"].rms_bits, 8.7, delta=0.2)

    def test_translations_are_the_vendors_numbers(self):
        self.assertEqual(translate.to_cublas("tf32"), ((77, 3), True))
        self.assertEqual(translate.to_cudnn("bf16x3"), (3, False))
        self.assertEqual(translate.to_hipblaslt("tf32"), (6, True))
        self.assertEqual(translate.to_onednn("tf32", 2, 6), (0, False))
        self.assertEqual(translate.to_xla("bf16x3").setting, (0, 7, "BF16_BF16_F32_X3"))
        self.assertEqual(translate.to_xla_level("ieee").setting, (2, 0, "highest"))
        self.assertEqual(translate.to_stablehlo("xla_high").setting, ("HIGH", ""))
        self.assertEqual(translate.to_triton("tf32", "other_amd"), ("ieee", False))


if __name__ == "__main__":
    unittest.main()
