"""The numerics in a Python process: beside other threads, signals and PyTorch's float mode."""

import signal
import sys
import threading

import mixprec
import numpy as np
import pytest
import torch
from mixprec import numerics


def test_an_empty_product_is_empty():
    for arithmetic in "bf16x3", "bf16x9", "nvfp4":
        assert numerics.matmul(np.ones((0, 4)), np.ones((4, 3)), arithmetic).shape == (0, 3)


def test_flushing_subnormals_changes_no_bit():
    tiny, small = np.full(32, 1e-36), np.full((16, 16), 1e-20)

    def results():
        return [
            numerics.quantize(tiny, "float8_e4m3fn", "tensor").dequantize().tobytes(),
            numerics.quantize(tiny, "float4_e2m1fn", "nvfp4").dequantize().tobytes(),
            numerics.round(np.full(4, 1e-39), "bfloat16").tobytes(),
            numerics.matmul(small, small, "bfloat16", hardware="sm_80").tobytes(),
        ]

    expected = results()
    assert all(map(any, expected))
    if not torch.set_flush_denormal(True):
        pytest.skip("PyTorch cannot flush subnormals on this CPU")
    try:
        assert results() == expected
        assert np.float32(1e-36) / np.float32(1e4) == 0
    finally:
        torch.set_flush_denormal(False)


def test_a_signal_ends_a_long_product():
    """This product would take many minutes."""
    a = np.ones((2048, 16384), np.float32)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            numerics.matmul(a, a.T, "bf16x9", hardware="sm_80", threads=2)
    finally:
        signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("name", ["round", "encode", "decode", "mma"])
def test_other_threads_run_during_a_call(name, monkeypatch):
    rows = np.ones((1 << 13, 256), np.float32)
    call = {
        "round": lambda: numerics.round(rows, "bf16"),
        "encode": lambda: numerics.encode(rows, "bf16"),
        "decode": lambda: numerics.decode(np.zeros(1 << 22, np.uint8), "float8_e5m2"),
        "mma": lambda: numerics.mma(rows, rows, 0, hardware="sm_80", operands="bf16"),
    }[name]
    native, inside, seen = getattr(mixprec._core, name), [], threading.Event()

    def marked(*arguments):
        inside.append(True)
        native(*arguments)
        inside.clear()

    def watch():
        while not seen.wait(0.0001):
            if inside:
                seen.set()

    monkeypatch.setattr(mixprec._core, name, marked)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So the watcher runs only where the GIL is given up.
    try:
        threading.Thread(target=watch).start()
        assert any(call() is not None and seen.is_set() for _ in range(200))
    finally:
        seen.set()
        sys.setswitchinterval(interval)


def test_square_blocks():
    x = np.random.default_rng(1).standard_normal((32, 48))
    one, other = (numerics.quantize(m, "float4_e2m1fn", "nvfp4", block=(16, 16)) for m in (x, x.T))
    assert one.scales.shape == (2, 3)
    assert np.array_equal(one.dequantize(), other.dequantize().T)
