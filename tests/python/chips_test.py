"""Real chips on the command line: variables, caveats, declared names and recommendations."""

import unittest

from support import Case

ONEDNN = {"ONEDNN_DEFAULT_FPMATH_MODE": "bf16"}
PRESET = {"JAX_DEFAULT_MATMUL_PRECISION": "F32_F32_F32"}


class ChipsTest(Case):
    def effective(self, chip, node, *words, **options):
        shown = self.json("show", "--hardware", chip, *words, **options)
        return shown["fp32_precision"][node]["effective"]

    def test_a_jax_preset_never_reaches_a_convolution(self):
        written = self.write("p.json", self.json("merge", env=PRESET))
        for words, env in [([], PRESET), ([written], {})]:
            self.assertEqual(self.effective("sm_90", "xla.matmul", *words, env=env), "ieee")
            self.assertEqual(self.effective("sm_90", "xla.conv", *words, env=env), "tf32")
            legacy = self.json("show", *words, env=env)["legacy"]
            self.assertEqual(legacy["xla.mat_mul_precision"], {"value": "highest"})
        level = {"JAX_DEFAULT_MATMUL_PRECISION": "highest"}
        self.assertEqual(self.effective("sm_90", "xla.conv", env=level), "ieee")

    def test_onednns_variable_reaches_intels_gpus(self):
        self.assertEqual(self.effective("xe_hpc", "xpu.matmul", env=ONEDNN), "bf16")
        written = self.write(
            "p.json", self.json("merge --set mkldnn.fp32_precision=ieee", env=ONEDNN)
        )
        self.assertEqual(self.effective("xe_hpc", "xpu.matmul", written), "bf16")
        self.assertEqual(self.effective("x86_amx_bf16", "mkldnn.matmul", written), "ieee")

    def test_caveats_fit_the_chip_and_the_environment(self):
        ieee, tf32 = "--set fp32_precision=ieee", "--set fp32_precision=tf32"
        for setting, chip, words, other in [
            (
                "ONEDNN_DEFAULT_FPMATH_MODE=bf16",
                "x86_amx_bf16",
                "--set mkldnn.conv.fp32_precision=ieee",
                "x86_avx2",
            ),
            ("NVIDIA_TF32_OVERRIDE=0", "sm_90", "", "sm_70"),
            ("NVIDIA_TF32_OVERRIDE=1", "sm_80", "", "gfx942"),
            ("CUBLAS_EMULATE_SINGLE_PRECISION=1", "sm_103", "", "sm_120"),
            ("TRITON_F32_DEFAULT=tf32", "sm_90", "", "tpu_v4"),
            ("HIPBLASLT_OVERRIDE_COMPUTE_TYPE_XF32=2", "gfx942", tf32, "sm_90"),
            ("HIPBLASLT_EMULATE_SINGLE_PRECISION=1", "gfx950", "", "sm_90"),
            ("MIOPEN_TF32_OVERRIDE=1", "gfx942", ieee, "gfx90a"),
            (
                "XLA_FLAGS=--x --xla_gpu_default_to_alg_dot_bf16_bf16_f32=true",
                "sm_90",
                "",
                "tpu_v4",
            ),
            ("XLA_USE_BF16=1", "tpu_v4", "", "xe2"),
            ("JAX_DEFAULT_MATMUL_PRECISION=F16_F16_F16", "sm_90", "", "xe2"),
            ("NEURON_CC_FLAGS=--auto-cast matmult", "trn1", "", "sm_90"),
        ]:
            name, _, value = setting.partition("=")
            with self.subTest(setting):
                command = f"show --hardware {chip} {words}".strip()
                self.assertNotIn(setting, str(self.json(command)["caveats"]))
                (caveat,) = self.json(command, env={name: value})["caveats"]
                self.assertTrue(caveat.startswith(setting))
                self.assertIn(caveat, self.cli(command, env={name: value, "COLUMNS": "999"}).stdout)
                elsewhere = self.json(command.replace(chip, other), env={name: value})
                self.assertEqual(elsewhere["caveats"], [])
        self.assertEqual(self.json("show --hardware x86_amx_bf16", env=ONEDNN)["caveats"], [])
        for chip, cause, off in [
            ("trn2", "before 2.27", {"NEURON_CC_FLAGS": "--auto-cast=none"}),
            ("apple_m5", "MLX", {"MLX_ENABLE_TF32": "0"}),
        ]:
            self.assertIn(cause, self.json("show --hardware", chip)["caveats"][0])
            self.assertEqual(self.json("show --hardware", chip, env=off)["caveats"], [])

    def test_a_declared_name_beats_one_that_is_built_in_now(self):
        for name in ["sm_121", "h100", "sm_90a"]:
            section = {name: {"fp32_precision": "tf32"}}
            policy = {"declare": {"hardware": {name: {"base": "sm_70"}}}, "hardware": section}
            path = self.write("p.json", policy)
            for file in [path, self.write("merged.json", self.json("merge", path))]:
                self.assertEqual(self.effective(name, "cuda.matmul", file), "ieee")
                self.assertEqual(self.json("hardware", name, file)["tensor_core"], "volta")
        # Version 1.0 had room for this many.
        many = {f"chip_{i}": {"base": "sm_90"} for i in range(99)}
        self.cli("check", self.write("many.json", {"declare": {"hardware": many}}))
        many["one_more"] = {"base": "sm_90"}
        self.cli("check", self.write("many.json", {"declare": {"hardware": many}}), code=1)

    def test_the_recommendation_uses_the_chips_model(self):
        out = self.json("accuracy --size 64 --hardware gfx942 --min-bits 11")
        self.assertAlmostEqual(out["algorithms"]["tf32"]["rms_bits"], 10.3, delta=0.15)
        self.assertEqual(out["recommended_for"], {"cuda": "ieee", "xla": "bf16x3"})
        self.assertIn("recordings of MI300X", out["algorithms"]["tf32"]["sums"])
        self.assertIn("for lack of a model", self.cli("accuracy --size 8 --hardware tpu_v4").stdout)

    def test_devices_by_their_runtime_names(self):
        for words in ["--device cuda:0", "--device mps --hardware apple_mps"]:
            out = self.json(f"autocast {words} --op mm --inputs float32")
            self.assertEqual(out["inputs"], ["float16"])


if __name__ == "__main__":
    unittest.main()
