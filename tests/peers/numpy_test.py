"""`mixprec accuracy` on files that NumPy wrote, against NumPy's own arithmetic."""

import ml_dtypes
import numpy as np
import pytest


def measure(shell, lhs, rhs, words=""):
    np.save(shell.folder / "a.npy", lhs)
    np.save(shell.folder / "b.npy", rhs)
    return shell.json(f"accuracy --lhs a.npy --rhs b.npy {words}")["algorithms"]


def test_one_pass_figures(shell):
    random = np.random.default_rng(1)
    lhs = np.asfortranarray(random.normal(size=(300, 520)).astype(">f4"))
    rhs = random.normal(size=(520, 270)).astype(np.float16)
    reference = lhs.astype(float) @ rhs.astype(float)
    narrow = [x.astype(np.float32).astype(ml_dtypes.bfloat16).astype(float) for x in (lhs, rhs)]
    error = narrow[0] @ narrow[1] - reference
    ours = measure(shell, lhs, rhs)["bf16"]
    for key, norm in [("rms_bits", np.linalg.norm), ("worst_bits", lambda x: abs(x).max())]:
        assert ours[key] == pytest.approx(-np.log2(norm(error) / norm(reference)), abs=5e-3)


@pytest.mark.slow
def test_the_tpu_test_at_full_size(shell):
    random = np.random.default_rng(2)
    lhs, rhs = (np.diag(random.uniform(0.99, 1.01, 1024)) for _ in range(2))
    results = {split: measure(shell, lhs, rhs, f"--split {split}") for split in ["xla", "triton"]}
    for name, split, lower_bound, tolerance in [
        ("bf16", "xla", 1.96e-3, 7.83e-3),
        ("bf16x3", "xla", 3.05e-5, 1.22e-4),
        ("bf16x6", "triton", 1.19e-7, 4.77e-7),
    ]:
        worst = 2 ** -results[split][name]["worst_bits"] * (lhs * rhs).max()
        assert lower_bound < worst <= tolerance, (name, worst)
