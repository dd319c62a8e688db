"""The tensor-core models from Python, on a real model's weights too."""

from unittest import mock

import mixprec
import numpy as np
import pytest
import torch
from mixprec import numerics
from mixprec.torch._state import torch_flags
from models import build


def test_mma_takes_any_leading_shape():
    a, c = np.full((2, 3, 4), 2**-12), np.ones((2, 3))
    for chip, expected in [("V100", 1), ("A100", 1 + 2**-22)]:
        d = numerics.mma(a, a[0, 0], c, hardware=chip, operands=torch.float16)
        assert d.tolist() == [[expected] * 3] * 2
    # Only the path through the float16 unit keeps a term that is 2^-14 of the sum.
    on_h100 = {"hardware": "H100", "operands": "float8_e4m3fn"}
    assert numerics.mma([1], [1], 2**14, **on_h100) == 2**14
    assert numerics.mma([1], [1], 2**14, **on_h100, instruction="mma.sync") == 2**14 + 1


def test_bad_input():
    with pytest.raises(mixprec.Error, match=r"expected \(n, k\)"):
        numerics.mma([1, 2], [1], 0, hardware="A100", operands="float16")
    with pytest.raises(mixprec.Error, match="volta tensor cores do not take tf32"):
        numerics.matmul([[1]], [[1]], "tf32", hardware="V100")
    with pytest.warns(mixprec.PolicyWarning, match="for lack of a model"):
        assert numerics.matmul([[2]], [[3]], "bf16", hardware="TPU v4") == 6
    assert numerics.matmul(np.ones((2, 0)), np.ones((0, 1)), "tf32", hardware="H100").tolist() == [
        [0],
        [0],
    ]


def test_a_llamas_layer_from_its_checkpoint(shell):
    model, batch = build("llama", hidden_size=128, intermediate_size=512)
    name, inputs = "model.layers.1.mlp.down_proj", []
    layer = model.get_submodule(name)
    layer.register_forward_hook(lambda _, args, out: inputs.append(args[0].detach()))
    model(**batch)
    np.save(shell.folder / "x.npy", inputs[0].numpy())
    model.save_pretrained(shell.folder)
    words = f"--lhs x.npy --rhs model.safetensors --rhs-tensor {name}.weight --transpose-rhs"
    for chip, bits in [("H100", 11.7), ("MI300X", 10.4)]:
        out = shell.json(f"accuracy {words} --hardware {chip}")
        assert out["algorithms"]["tf32"]["rms_bits"] == pytest.approx(bits, abs=0.2)

    # PyTorch's own bfloat16 product is within the tolerance, and that of fp8 operands is not.
    x, w = inputs[0].flatten(0, 1).bfloat16(), layer.weight.detach().T.bfloat16()
    allowed = numerics.tolerance(
        x.float(), w.float(), "bfloat16", result="bfloat16", exact_operands=True
    )
    for weight, passes in [(w, True), (w.to(torch.float8_e5m2).bfloat16(), False)]:
        error = abs((x @ weight).double().numpy() - allowed.exact)
        assert (error <= allowed.likely).all() == passes


def test_bfx9_is_written_only_where_pytorch_and_the_gpu_have_it():
    policy = mixprec.Policy({"fp32_precision": {"cuda.matmul": "bfx9"}})
    for version, major, minor, expected in [
        ("2.15.0", 10, 3, "bfx9"),
        ("2.15.0", 12, 0, "ieee"),
        ("2.14.1", 10, 0, "ieee"),
    ]:
        properties = mock.Mock(major=major, minor=minor)
        with (
            mock.patch("torch.__version__", type(torch.__version__)(version)),
            mock.patch("torch.version.cuda", "13.0"),
            mock.patch("torch.cuda.device_count", return_value=1),
            mock.patch("torch.cuda.is_available", return_value=True),
            mock.patch("torch.cuda.get_device_properties", return_value=properties),
        ):
            assert torch_flags.flags_for(policy._native).stored.nodes["cuda.matmul"] == expected
