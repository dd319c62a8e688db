"""The C++ backend of examples/torch, loaded into Python, on real models."""

import contextlib
import ctypes
import functools
import itertools

import pytest
import torch
from models import BFLOAT16, build, checkpoint, differing, step
from support import BUILD, ROOT

BACKEND = ctypes.CDLL(BUILD / "lib" / "libautocast_backend.so")


@contextlib.contextmanager
def backend():
    BACKEND.InstallAutocastBackend()
    try:
        yield
    finally:
        BACKEND.RemoveAutocastBackend()


@pytest.fixture(autouse=True)
def reset_the_process_policy():
    yield
    empty = ctypes.c_void_p()
    BACKEND.mixprec_policy_create(ctypes.byref(empty))
    BACKEND.mixprec_set_process_policy(empty)


def test_outputs_and_gradients_equal_stock_autocasts(subtests):
    for name, dtype, reentrant in itertools.product(
        ["llama", "gpt2", "bert"], [torch.bfloat16, torch.float16], [None, False, True]
    ):
        with subtests.test(f"{name} {dtype} checkpointing={reentrant}"):
            model, batch = build(name)
            checkpoint(model, reentrant)
            region = functools.partial(torch.autocast, "cpu", dtype)
            stock = step(model, batch, region)
            with backend():
                ours = step(model, batch, region)
            assert ours["logits"].dtype == dtype
            assert differing(ours, stock) == []


def test_it_follows_pytorchs_switch():
    model, batch = build("llama")
    plain = step(model, batch)
    with backend():
        assert differing(step(model, batch), plain) == []


def test_a_rule_in_a_file_moves_an_op_to_float32():
    path = ROOT / "examples/torch/linear_in_float32.json"
    assert BACKEND.mixprec_apply_file(bytes(path)) == 0
    for name in ["llama", "gpt2", "bert"]:
        model, batch = build(name)
        with backend():
            assert step(model, batch, BFLOAT16)["logits"].dtype == torch.float32
        assert step(model, batch, BFLOAT16)["logits"].dtype == torch.bfloat16


def test_mixprec_is_the_only_op_list():
    assert BACKEND.mixprec_set(b"autocast.cpu.ops.mm", b"unlisted") == 0
    assert BACKEND.mixprec_set(b"autocast.cpu.ops.relu", b"lower_precision_fp") == 0
    x = torch.ones(2, 2)
    with backend(), BFLOAT16():
        assert [x.mm(x).dtype, x.relu().dtype] == [torch.float32, torch.bfloat16]
