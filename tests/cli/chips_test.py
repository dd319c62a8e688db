"""Real chips on the command line: variables, caveats, declared names and recommendations."""

import pytest

ONEDNN = {"ONEDNN_DEFAULT_FPMATH_MODE": "bf16"}
PRESET = {"JAX_DEFAULT_MATMUL_PRECISION": "F32_F32_F32"}


def effective(shell, chip, node, *words, **options):
    shown = shell.json("show", "--hardware", chip, *words, **options)
    return shown["fp32_precision"][node]["effective"]


def test_a_jax_preset_never_reaches_a_convolution(shell):
    written = shell.write("p.json", shell.json("merge", env=PRESET))
    for words, env in [([], PRESET), ([written], {})]:
        assert effective(shell, "sm_90", "xla.matmul", *words, env=env) == "ieee"
        assert effective(shell, "sm_90", "xla.conv", *words, env=env) == "tf32"
        legacy = shell.json("show", *words, env=env)["legacy"]
        assert legacy["xla.mat_mul_precision"] == {"value": "highest"}
    level = {"JAX_DEFAULT_MATMUL_PRECISION": "highest"}
    assert effective(shell, "sm_90", "xla.conv", env=level) == "ieee"


def test_onednns_variable_reaches_intels_gpus(shell):
    assert effective(shell, "xe_hpc", "xpu.matmul", env=ONEDNN) == "bf16"
    written = shell.write(
        "p.json", shell.json("merge --set mkldnn.fp32_precision=ieee", env=ONEDNN)
    )
    assert effective(shell, "xe_hpc", "xpu.matmul", written) == "bf16"
    assert effective(shell, "x86_amx_bf16", "mkldnn.matmul", written) == "ieee"


def test_caveats_fit_the_chip_and_the_environment(shell, subtests):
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
        with subtests.test(setting):
            command = f"show --hardware {chip} {words}".strip()
            assert setting not in str(shell.json(command)["caveats"])
            (caveat,) = shell.json(command, env={name: value})["caveats"]
            assert caveat.startswith(setting)
            assert caveat in shell.cli(command, env={name: value, "COLUMNS": "999"}).stdout
            elsewhere = shell.json(command.replace(chip, other), env={name: value})
            assert elsewhere["caveats"] == []
    assert shell.json("show --hardware x86_amx_bf16", env=ONEDNN)["caveats"] == []
    for chip, cause, off in [
        ("trn2", "before 2.27", {"NEURON_CC_FLAGS": "--auto-cast=none"}),
        ("apple_m5", "MLX", {"MLX_ENABLE_TF32": "0"}),
    ]:
        assert cause in shell.json("show --hardware", chip)["caveats"][0]
        assert shell.json("show --hardware", chip, env=off)["caveats"] == []


def test_a_declared_name_beats_one_that_is_built_in_now(shell):
    for name in ["sm_90", "sm_121", "h100", "sm_90a"]:
        section = {name: {"fp32_precision": "tf32"}}
        policy = {"declare": {"hardware": {name: {"base": "sm_70"}}}, "hardware": section}
        path = shell.write("p.json", policy)
        for file in [path, shell.write("merged.json", shell.json("merge", path))]:
            assert effective(shell, name, "cuda.matmul", file) == "ieee"
            assert shell.json("hardware", name, file)["tensor_core"] == "volta"
    many = {f"chip_{i}": {"base": "sm_90"} for i in range(128)}
    shell.cli("check", shell.write("many.json", {"declare": {"hardware": many}}))
    many["one_more"] = {"base": "sm_90"}
    shell.cli("check", shell.write("many.json", {"declare": {"hardware": many}}), code=1)


def test_the_recommendation_uses_the_chips_model(shell):
    out = shell.json("accuracy --size 64 --hardware gfx942 --min-bits 11")
    assert out["algorithms"]["tf32"]["rms_bits"] == pytest.approx(10.3, abs=0.15)
    assert out["recommended_for"] == {"cuda": "ieee", "xla": "bf16x3"}
    assert "recordings of MI300X" in out["algorithms"]["tf32"]["sums"]
    assert "for lack of a model" in shell.cli("accuracy --size 8 --hardware tpu_v4").stdout


def test_devices_by_their_runtime_names(shell):
    for words in ["--device cuda:0", "--device mps --hardware apple_mps"]:
        out = shell.json(f"autocast {words} --op mm --inputs float32")
        assert out["inputs"] == ["float16"]
